"""Published weights: where each file is, how its images were prepared, and its licence."""

from dataclasses import dataclass, replace

from kerasrepr.info import ResizeRule

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


@dataclass(frozen=True)
class Normalization:
    """The arguments of `ImageInput`: RGB in 0-255 less `mean`, over `std`, and reversed if `bgr`."""

    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    bgr: bool = False


CAFFE = Normalization((123.0, 117.0, 104.0), (1.0,), bgr=True)


@dataclass(frozen=True)
class Published:
    """Weights trained on ILSVRC-2012, with outputs in the order of `kerasrepr.imagenet.SYNSETS`.

    Attributes:
        architecture: The registry's name for the network.
        tag: Tells this entry from the architecture's others.
        repository: On the Hugging Face Hub, or "" if `file` is a URL.
        file: The file in that repository.
        licence: As the publisher states it.
        rule: How the publisher resized and cropped images to score these weights.
        normalization: How the publisher scaled the pixels.
        options: The builder's options that these weights need.
        checked: What this entry's output was compared on: "real weights", or "random weights" if only
            the importer was, in the publisher's own code.
    """

    architecture: str
    tag: str
    repository: str
    file: str
    licence: str
    rule: ResizeRule
    normalization: Normalization = Normalization()
    options: tuple[tuple[str, object], ...] = ()
    checked: str = "random weights"

    @property
    def name(self) -> str:
        return f"{self.architecture}.{self.tag}"

    @property
    def url(self) -> str:
        return (
            f"https://huggingface.co/{self.repository}/resolve/main/{self.file}"
            if self.repository
            else self.file
        )


_TORCHVISION_RULE = ResizeRule((224, 224), 256)
_TIMM_TAGS = {
    "a1_in1k": ("Apache-2.0", ResizeRule((224, 224), 235, "bicubic")),
    "tv_in1k": ("BSD-3-Clause", _TORCHVISION_RULE),
}


def _timm(architecture: str, tag: str, **options: object) -> Published:
    name, (licence, rule) = f"{architecture}.{tag}", _TIMM_TAGS[tag]
    entry = Published(
        architecture, tag, f"timm/{name}", "model.safetensors", licence, rule, options=tuple(options.items())
    )
    real = name in ("resnet18.a1_in1k", "resnet50.a1_in1k", "vgg16.tv_in1k")
    return replace(entry, checked="real weights") if real else entry


def _bvlc(architecture: str, release: str, size: int, **options: object) -> Published:
    rule = ResizeRule((size, size), 256, squash=True)
    files = f"onnxmodelzoo/{release}", f"{release}.onnx"
    return Published(architecture, "bvlc_in1k", *files, "BSD-3-Clause", rule, CAFFE, tuple(options.items()))


_TORCHVISION_ALEXNET = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"

_ENTRIES = (
    _bvlc("alexnet", "bvlcalexnet-12", 227, lrn="caffe", pool_first=False),
    _bvlc("caffenet", "caffenet-12", 227, lrn="caffe", pool_first=True),
    Published("alexnet_tv", "tv_in1k", "", _TORCHVISION_ALEXNET, "BSD-3-Clause", _TORCHVISION_RULE),
    *(_timm(f"vgg{depth}", "tv_in1k", lrn=False) for depth in (11, 13, 16, 19)),
    replace(
        _bvlc("googlenet", "googlenet-12", 224, auxiliaries=False), checked="real weights, from another file"
    ),
    *(_timm(f"resnet{depth}", tag, version="v1.5") for depth in (18, 34, 50, 101, 152) for tag in _TIMM_TAGS),
)

CATALOGUE = {entry.name: entry for entry in _ENTRIES}
"""Every entry by `architecture.tag`. An architecture's first entry is its default."""


def published_for(architecture: str) -> list[Published]:
    """Return an architecture's entries, the default first."""
    return [entry for entry in _ENTRIES if entry.architecture == architecture]


def find_published(architecture: str, tag: str) -> Published | None:
    """Return the entry for a tag or `architecture.tag`, if there is one. "imagenet" means the default."""
    wanted = tag.lower().removeprefix(f"{architecture}.")
    return next((entry for entry in published_for(architecture) if wanted in (entry.tag, "imagenet")), None)

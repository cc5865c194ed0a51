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
    """Published weights. A classifier's outputs are in the order of `kerasrepr.imagenet.SYNSETS`.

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
        revision: The repository's commit to download from.
        sha256: The file's hash, or the start of it. Empty if the entry is not pinned.
        trained_on: The data set: "imagenet" is ILSVRC-2012.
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
    revision: str = "main"
    sha256: str = ""
    trained_on: str = "imagenet"

    @property
    def name(self) -> str:
        return f"{self.architecture}.{self.tag}"

    @property
    def url(self) -> str:
        return (
            f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.file}"
            if self.repository
            else self.file
        )


_TORCHVISION_RULE = ResizeRule((224, 224), 256)
_TIMM_TAGS = {
    "a1_in1k": ("Apache-2.0", ResizeRule((224, 224), 235, "bicubic")),
    "tv_in1k": ("BSD-3-Clause", _TORCHVISION_RULE),
}
_TIMM_PINS = {
    "resnet18.a1_in1k": (
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "resnet34.a1_in1k": (
        "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
        "829a220f9529d2b1ffdc8719d3273463001e0daf411eaf1916865d9db62c0ed2",
    ),
    "resnet50.a1_in1k": (
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    "vgg16.tv_in1k": (
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    ),
}
"""The revision and SHA-256 of each file that has been downloaded."""


def _timm(architecture: str, tag: str, **options: object) -> Published:
    name, (licence, rule) = f"{architecture}.{tag}", _TIMM_TAGS[tag]
    entry = Published(
        architecture, tag, f"timm/{name}", "model.safetensors", licence, rule, options=tuple(options.items())
    )
    if name in _TIMM_PINS:
        revision, sha256 = _TIMM_PINS[name]
        entry = replace(entry, revision=revision, sha256=sha256)
    real = name in ("resnet18.a1_in1k", "resnet50.a1_in1k", "vgg16.tv_in1k")
    return replace(entry, checked="real weights") if real else entry


def _bvlc(architecture: str, release: str, size: int, **options: object) -> Published:
    rule = ResizeRule((size, size), 256, squash=True)
    files = f"onnxmodelzoo/{release}", f"{release}.onnx"
    return Published(architecture, "bvlc_in1k", *files, "BSD-3-Clause", rule, CAFFE, tuple(options.items()))


def _dinov2(form: str, revision: str, sha256: str) -> Published:
    """timm scores these at 518 pixels. At 224, the size of most of their training, they cost a seventh."""
    files = f"timm/vit_{form}_patch14_dinov2.lvd142m", "model.safetensors"
    rule = ResizeRule((224, 224), 224, "bicubic")
    entry = Published(f"dinov2_{form}", "lvd142m", *files, "Apache-2.0", rule, trained_on="lvd142m")
    return replace(entry, checked="real weights", revision=revision, sha256=sha256)


_TORCHVISION_ALEXNET = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"

_ENTRIES = (
    _bvlc("alexnet", "bvlcalexnet-12", 227, lrn="caffe", pool_first=False),
    _bvlc("caffenet", "caffenet-12", 227, lrn="caffe", pool_first=True),
    replace(
        Published("alexnet_tv", "tv_in1k", "", _TORCHVISION_ALEXNET, "BSD-3-Clause", _TORCHVISION_RULE),
        sha256="7be5be79",  # PyTorch ends a file's name with the start of its hash
    ),
    *(_timm(f"vgg{depth}", "tv_in1k", lrn=False) for depth in (11, 13, 16, 19)),
    replace(
        _bvlc("googlenet", "googlenet-12", 224, auxiliaries=False), checked="real weights, from another file"
    ),
    *(_timm(f"resnet{depth}", tag, version="v1.5") for depth in (18, 34, 50, 101, 152) for tag in _TIMM_TAGS),
    _dinov2(
        "small",
        "4610ca143709d58a633b6397a74412c2c3842454",
        "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    ),
    _dinov2(
        "base",
        "4685c99dabffe5affac90bd99dbffd25801ae58d",
        "55cbb5d887b336d430e649c277b85a1429e724871f9d02ac16203235886d8c7b",
    ),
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

"""Published weights: where each file is, how its images were prepared, and its licence."""

from dataclasses import dataclass

from kerasrepr.errors import InputError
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
        checked: What this entry's output was compared on: "real weights" or "random weights".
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


def _timm(architecture: str, tag: str) -> Published:
    name = f"{architecture}.{tag}"
    real = name in ("resnet18.a1_in1k", "resnet50.a1_in1k", "vgg16.tv_in1k")
    checked = "real weights" if real else "random weights"
    return Published(
        architecture, tag, f"timm/{name}", "model.safetensors", *_TIMM_TAGS[tag], checked=checked
    )


_ENTRIES = (
    *(_timm(f"vgg{depth}", "tv_in1k") for depth in (11, 13, 16, 19)),
    *(_timm(f"resnet{depth}", tag) for depth in (18, 34, 50, 101, 152) for tag in _TIMM_TAGS),
)

CATALOGUE = {entry.name: entry for entry in _ENTRIES}
"""Every entry by `architecture.tag`. An architecture's first entry is its default."""


def published_for(architecture: str) -> list[Published]:
    """Return an architecture's entries, the default first."""
    return [entry for entry in _ENTRIES if entry.architecture == architecture]


def find_published(architecture: str, tag: str) -> Published:
    """Return the entry for a tag or `architecture.tag`. The tag "imagenet" means the default."""
    entries = published_for(architecture)
    wanted = tag.lower().removeprefix(f"{architecture}.")
    for entry in entries:
        if wanted in (entry.tag, "imagenet"):
            return entry
    if tag.lower() in CATALOGUE:
        raise InputError(f"The weights {tag} are for {tag.partition('.')[0]}, not {architecture}.")
    tags = ", ".join(entry.tag for entry in entries) or "none; `kerasrepr models` lists those that have some"
    raise InputError(f"{tag!r} is neither a file nor a tag of {architecture}. Its published weights: {tags}.")

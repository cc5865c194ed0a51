"""Which images trained a model, or the weights and teachers that it comes from."""

import base64
import hashlib
import json
import os
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kerasrepr.files import StrPath, read_record
from kerasrepr.info import ModelInfo
from kerasrepr.records.exports import export_record
from kerasrepr.records.folders import MODEL_FILE
from kerasrepr.records.split import has_own_table, read_split

if TYPE_CHECKING:
    import keras

KEY_BYTES = 6
"""Of each file's digest. With 200,000 keys, another file is mistaken for one of them once in a billion."""

_IMAGENET_TRAINING_FILE = re.compile(r"(^|[/\\])n\d{8}_\d+\.\w+$")
_DIGEST = re.compile(r"[0-9a-f]{12,}")


@dataclass(frozen=True)
class SeenImages:
    """Images that a model has learned from, so that no score may count them.

    Attributes:
        keys: The start of each file's digest, in hex. A model carries them as `ModelInfo.trained_on`.
        imagenet: ImageNet's training files are among them too. Those are known by their names.
    """

    keys: frozenset[str] = frozenset()
    imagenet: bool = False

    @classmethod
    def with_digests(cls, digests: Iterable[str]) -> "SeenImages":
        return cls(frozenset(digest[: 2 * KEY_BYTES] for digest in digests if digest))

    @classmethod
    def by(cls, model: "StrPath | keras.Model", info: ModelInfo) -> "SeenImages":
        """Return what a model says that it has seen, and what the folder that it was read from lists.

        A study's model does not carry its own images, and no model of release 0.2 carries any.
        """
        keys = base64.b64decode(info.trained_on).hex(" ", KEY_BYTES).split()
        seen = cls(frozenset(keys), info.pretrained_on == "imagenet")
        if (place := _place_of(model)) is None:
            return seen
        folders = {_folder_of(place)} if keys else _with_forerunners(_folder_of(place), set())
        for table in filter(None, map(read_split, filter(has_own_table, folders))):
            seen |= cls.with_digests(filter(_DIGEST.fullmatch, table.of("train", "target").digests))
        return seen

    @classmethod
    def by_source_of(cls, export: Path, info: ModelInfo) -> "SeenImages | None":
        """Return what trained the model that a file was exported from, or None if that model is gone.

        An export holds no trace of any image, so the model is found by the path in the export's record.
        """
        source = export_record(export).get("source", {})
        if source.get("published"):
            return cls(imagenet=info.pretrained_on == "imagenet")
        file = place / MODEL_FILE if (place := Path(source.get("path", ""))).is_dir() else place
        if "path" not in source or not file.is_file() or file_hash(file) != source["sha256"]:
            return None
        return cls.by(place, replace(info, trained_on=_carried_keys(file)))

    def __or__(self, other: "SeenImages") -> "SeenImages":
        return SeenImages(self.keys | other.keys, self.imagenet or other.imagenet)

    def __bool__(self) -> bool:
        return bool(self.keys) or self.imagenet

    def holds(self, path: str, digest: str) -> bool:
        return digest[: 2 * KEY_BYTES] in self.keys or self.holds_by_name(path)

    def holds_by_name(self, path: str) -> bool:
        return self.imagenet and bool(_IMAGENET_TRAINING_FILE.search(path))

    def among(self, paths: np.ndarray, digests: np.ndarray) -> np.ndarray:
        """Return a mask of the files that it holds."""
        return np.fromiter(map(self.holds, paths, digests), bool, len(paths))

    def remark(self, paths: Iterable[str]) -> str:
        """Return a sentence to append if any of these files is held for its name, or else nothing."""
        if path := next(filter(self.holds_by_name, paths), None):
            name = Path(path).name
            return f" The weights come from ImageNet, and names such as {name} mark its training files."
        return ""

    def as_info(self) -> dict[str, str]:
        """Return the fields of `ModelInfo` that say this."""
        packed = base64.b64encode(bytes.fromhex("".join(sorted(self.keys)))).decode()
        return {"trained_on": packed} | ({"pretrained_on": "imagenet"} if self.imagenet else {})


def _place_of(model: "StrPath | keras.Model") -> Path | None:
    if isinstance(model, str | os.PathLike):
        return Path(model)
    from kerasrepr.models.saved import origin

    return origin(model)


def file_hash(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _carried_keys(file: Path) -> str:
    """Read the first `ModelInfo.trained_on` in a `.keras` file, without Keras."""
    found = []

    def note(config: dict[str, Any]) -> None:
        if "trained_on" in config and "rule" in config:
            found.append(config["trained_on"])

    with zipfile.ZipFile(file) as archive:
        json.loads(archive.read("config.json"), object_hook=note)
    return found[0] if found else ""


def _folder_of(model: Path) -> Path:
    return (model.parent if model.name == MODEL_FILE else model).expanduser().resolve()


def _with_forerunners(folder: Path, found: set[Path]) -> set[Path]:
    """Add a folder to `found`, and those that its `run.json` names as weights and teacher, and theirs."""
    found.add(folder)
    if (folder / "run.json").is_file() and has_own_table(folder):
        record = read_record(folder / "run.json", format_version=1)
        for name in filter(None, (record["settings"]["weights"], record.get("teacher", {}).get("source"))):
            # A relative name starts from wherever that run was started.
            places = (_folder_of(start / Path(name).expanduser()) for start in (*folder.parents, Path()))
            earlier = next((place for place in places if (place / MODEL_FILE).is_file()), folder)
            if earlier not in found:
                _with_forerunners(earlier, found)
    return found

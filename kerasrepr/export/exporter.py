"""Versions: a new one appears whole, checked, and only if clients can go on using it."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

import kerasrepr
from kerasrepr.data import Data, load_images
from kerasrepr.data.wording import some
from kerasrepr.errors import InputError, unknown
from kerasrepr.evaluation.support import with_support
from kerasrepr.export.litert import write_litert
from kerasrepr.export.onnx import write_onnx
from kerasrepr.export.samples import TOLERANCES
from kerasrepr.export.savedmodel import write_savedmodel
from kerasrepr.files import StrPath, atomic, claim, read_record, write_json
from kerasrepr.inference.exports import description
from kerasrepr.inference.opening import open_keras
from kerasrepr.inference.outputs import classifier_info
from kerasrepr.info import ModelInfo
from kerasrepr.layers.base import on_tensorflow
from kerasrepr.records.exports import FORMAT_VERSION, RECORD, versions_in
from kerasrepr.records.folders import MODEL_FILE
from kerasrepr.records.seen import SeenImages, file_hash

FORMATS = ("savedmodel", "onnx", "litert")


@dataclass(frozen=True)
class Export:
    """One exported version.

    Attributes:
        folder: `DIR/<version>`.
        record: Its source, classes and resize rule, and for int8 the accuracy before and after.
    """

    folder: Path
    record: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def name(self) -> str:
        """The name to serve it under: its folder's, in the characters that a URL takes."""
        return re.sub(r"[^A-Za-z0-9_-]+", "_", self._base.name)

    @property
    def _base(self) -> Path:
        return self.folder.parent.resolve()

    def docker_command(self) -> str:
        ports = ["-p", "127.0.0.1:8500:8500", "-p", "127.0.0.1:8501:8501"]
        model = ["-v", f"{self._base}:/models/{self.name}:ro", "-e", f"MODEL_NAME={self.name}"]
        return shlex.join(["docker", "run", "--rm", *ports, *model, "tensorflow/serving"])

    def server_command(self) -> str:
        model = [f"--model_name={self.name}", f"--model_base_path={self._base}"]
        return shlex.join(["tensorflow_model_server", "--rest_api_port=8501", *model])

    def request_command(self) -> str:
        body = """printf '{"instances": [{"b64": "%s"}]}' "$(base64 < photo.jpg | tr -d '\\n')" """
        return f"{body}| curl -s -d @- http://localhost:8501/v1/models/{self.name}:predict"


def export_model(
    model: StrPath | keras.Model,
    out: StrPath | None = None,
    *,
    format: str = "savedmodel",
    data: Data | None = None,
    precision: str = "float32",
    force: bool = False,
    support: Data | None = None,
) -> Export:
    """Write a model as the next version in `out`.

    Args:
        model: A run or study folder, a `.keras` file, `architecture.tag` or a model.
        out: The folder of versions. By default `saved_models/NAME`, after the model's folder or file.
        format: "savedmodel" for TensorFlow Serving, "onnx" or "litert".
        data: For LiteRT: labelled images on which to calibrate int8, and to score it.
        precision: For a SavedModel: "bfloat16" is quicker on servers that compute it natively.
        force: Export even if the classes differ from those of the newest version.
        support: A few labelled examples, whose classes take the place of the model's own.
    """
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if data is not None and format != "litert":
        raise InputError("--data calibrates int8, which needs --format litert.")
    if precision not in TOLERANCES:
        raise unknown("precision", precision, TOLERANCES)
    if precision != "float32" and format == "litert":
        raise InputError("LiteRT has no bfloat16. Leave out --precision, and give --data for int8.")
    if precision != "float32" and format == "onnx":
        raise InputError("An ONNX export is float32. Leave out --precision.")
    if not on_tensorflow():
        raise InputError(
            "Exporting needs TensorFlow. Set KERAS_BACKEND=tensorflow: the same model file loads there."
        )
    images = None if data is None else load_images(data)
    loaded = open_keras(model, "Exporting") if support is None else with_support(model, support)
    info, source = classifier_info(loaded), _source(model)
    base = (
        Path("saved_models", source["name"] + f"-{format}" * (format != "savedmodel"))
        if out is None
        else Path(out)
    )
    record = {
        "format_version": FORMAT_VERSION,
        "format": format,
        "precision": precision if images is None else "int8",
        "source": source if support is None else {**source, "support": True},
        **description(info),
        "versions": {
            "kerasrepr": kerasrepr.__version__,
            "keras": keras.__version__,
            "tensorflow": tf.__version__,
        },
    }
    with claim(base):
        folder = _next_version(base, format, info, force)
        with atomic(folder) as staged:
            if format == "savedmodel":
                write_savedmodel(loaded, staged, precision)
            elif format == "onnx":
                write_onnx(loaded, staged)
            else:
                record["quantization"] = write_litert(loaded, staged, images, SeenImages.by(model, info))
            write_json(staged / RECORD, record)
    return Export(folder, record)


def _source(model: StrPath | keras.Model) -> dict[str, Any]:
    """Name a model, and say which run made it."""
    if isinstance(model, keras.Model):
        return {"name": model.name}
    path = Path(model).expanduser().resolve()
    if not path.is_file() and not (path / MODEL_FILE).is_file():
        return {"name": str(model), "published": True}
    path = path.parent if path.name == MODEL_FILE else path
    file = path / MODEL_FILE if path.is_dir() else path
    return {"name": path.name.removesuffix(".keras"), "path": str(path), "sha256": file_hash(file)}


def _next_version(base: Path, format: str, info: ModelInfo, force: bool) -> Path:
    if not (versions := versions_in(base)):
        return base / "1"
    newest = versions[max(versions)]
    previous = read_record(newest / RECORD, FORMAT_VERSION) if (newest / RECORD).exists() else {}
    if previous.get("format", format) != format:
        raise InputError(
            f"{base} holds {previous['format']} exports, and a server could not load both. Change --out."
        )
    if previous.get("classes") != list(info.class_names) and not force:
        theirs = f"the classes {some(previous['classes'])}" if previous else "unknown classes"
        raise InputError(
            f"{newest} has {theirs}, and this model has {some(info.class_names)}. A running server would "
            "switch to it unasked. Change --out, or pass --force."
        )
    return base / str(max(versions) + 1)

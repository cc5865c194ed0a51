"""An ONNX file, through Keras's exporter."""

import json
import logging
from pathlib import Path
from types import ModuleType
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kerasrepr import onednn
from kerasrepr.errors import InputError, require
from kerasrepr.export.samples import require_same_answers, sample_crops
from kerasrepr.inference.exports import OnnxExport, description
from kerasrepr.models import model_info
from kerasrepr.models.inference import for_inference
from kerasrepr.records.exports import FILES

OPSET = 18


def write_onnx(model: keras.Model, folder: Path) -> None:
    """Write `model.onnx`, from uint8 `pixels` to `probabilities`, and check what was written."""
    onnx, *_ = (require(name, "onnx", "Exporting to ONNX") for name in ("onnx", "tf2onnx", "onnxruntime"))
    info, file = model_info(model), folder / FILES["onnx"]
    pixels = keras.Input((*info.rule.crop, 3), dtype="uint8", name="pixels")
    outputs = for_inference(model, "float32")(keras.ops.cast(pixels, "float32"), training=False)
    whole = keras.Model(pixels, keras.ops.softmax(outputs) if info.logits else outputs)
    signature = [tf.TensorSpec(pixels.shape, tf.uint8, "pixels")]
    folder.mkdir()
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # what it cannot convert is named below
    with onednn.portable():
        whole.export(file, format="onnx", verbose=False, input_signature=signature, opset_version=OPSET)

    content = onnx.load(file)
    _spell_out_erfc(content.graph, onnx)
    if foreign := sorted({node.op_type for node in content.graph.node if not onnx.defs.has(node.op_type)}):
        raise InputError(f"ONNX has no operation for {', '.join(foreign)}. Export a SavedModel instead.")
    (output,) = content.graph.output
    content.graph.node.append(onnx.helper.make_node("Identity", [output.name], ["probabilities"]))
    output.name = "probabilities"
    for tensor in (*content.graph.input, output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
    metadata = {name: json.dumps(value) for name, value in description(info).items()}
    onnx.helper.set_model_props(content, metadata)
    onnx.save(content, file)
    del content
    require_same_answers(model, OnnxExport(file).run(sample_crops(model)))


def _spell_out_erfc(graph: Any, onnx: ModuleType) -> None:
    """TensorFlow computes GELU with erfc, which ONNX lacks and the converter leaves as it is: 1 - erf."""
    places = [place for place, node in enumerate(graph.node) if node.op_type == "Erfc"]
    for place in reversed(places):
        node = graph.node[place]
        result, erf = node.output[0], f"{node.output[0]}/erf"
        node.op_type, node.output[0] = "Erf", erf
        graph.node.insert(place + 1, onnx.helper.make_node("Sub", ["erfc/one", erf], [result]))
    if places:
        graph.initializer.append(onnx.numpy_helper.from_array(np.ones((), np.float32), "erfc/one"))

"""BVLC's real graphs, which the `onnx` package ships without their weights, against ONNX Runtime."""

import math
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from kerasrepr import imagenet
from kerasrepr.errors import InputError
from kerasrepr.models import AlexNet, CaffeNet, GoogLeNet, model_info


def random_graph(name, size):
    """Return the graph with random weights, at Caffe's input size and ending in logits."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph, rng = model.graph, np.random.default_rng(0)
    shapes = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = tuple(shapes[node.input[0]])
        fan_in = shape[-1] if shape[0] == 1 else math.prod(shape[1:])
        values = (rng.random(shape, "float32") - 0.5) * math.sqrt(24 / fan_in)
        graph.initializer.append(onnx.numpy_helper.from_array(values, node.output[0]))
        graph.node.remove(node)
    del graph.input[:], graph.output[:]
    graph.input.append(
        onnx.helper.make_tensor_value_info("data_0", onnx.TensorProto.FLOAT, (1, 3, size, size))
    )
    graph.output.append(onnx.helper.make_empty_tensor_value_info(graph.node.pop().input[0]))
    model.ir_version = 4
    return model


def check(build, graph, path):
    onnx.save(graph, path)
    image = np.random.default_rng(1).integers(0, 256, (1, build.size, build.size, 3)).astype("float32")
    caffe = (image[..., ::-1] - np.float32([104, 117, 123])).transpose(0, 3, 1, 2)
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"data_0": caffe})
    model = build(weights=path, classifier_activation=None)
    np.testing.assert_allclose(model(image), expected, atol=1e-4 * np.abs(expected).max())
    assert model_info(model).synsets == imagenet.SYNSETS


def test_alexnet_and_caffenet(tmp_path):
    model = random_graph("bvlc_alexnet", 227)
    check(AlexNet, model, tmp_path / "net.onnx")
    nodes = model.graph.node
    for index in [index for index, node in enumerate(nodes) if node.op_type == "LRN"]:  # pool first
        norm, pool = nodes[index : index + 2]
        norm.op_type, pool.op_type, settings = "MaxPool", "LRN", [*pool.attribute, *norm.attribute]
        norm.attribute.extend(settings[:3])
        pool.attribute.extend(settings[3:])
        del norm.attribute[:4], pool.attribute[:3]
    check(CaffeNet, model, tmp_path / "net.onnx")
    with pytest.raises(InputError, match="Try caffenet"):
        AlexNet(weights=tmp_path / "net.onnx")


def test_googlenet(tmp_path):
    model = random_graph("inception_v1", 224)
    for (
        node
    ) in model.graph.node:  # this conversion lost Caffe's rounding up, and padded the last pool instead
        settings = {attribute.name: attribute.ints for attribute in node.attribute}
        if node.op_type == "AveragePool" or (node.op_type == "MaxPool" and settings["strides"][0] == 2):
            settings["pads"][:] = [0, 0, 1, 1] if node.op_type == "MaxPool" else [0, 0, 0, 0]
    check(GoogLeNet, model, tmp_path / "net.onnx")

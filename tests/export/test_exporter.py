import json
import shlex
import shutil
import socket
import subprocess
import time
from base64 import b64encode
from urllib.request import ProxyHandler, build_opener

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from keras import layers
from PIL import Image
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from kerasrepr.data import load_images
from kerasrepr.errors import InputError
from kerasrepr.evaluation import predict
from kerasrepr.export import export_model, litert, savedmodel, warmup
from kerasrepr.layers import AuxiliaryHeads, Classifier, DynamicAttentionPooling, LocalResponseNormalization
from kerasrepr.models import as_classifier, update_info
from kerasrepr.records.seen import SeenImages

SESSION_LOADER = """
import json, sys
sys.modules.update(keras=None, kerasrepr=None)
import tensorflow as tf
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    graph = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1])
    signature = graph.signature_def["serving_default"]
    files = [open(path, "rb").read() for path in sys.argv[2:]]
    fetches = {key: value.name for key, value in signature.outputs.items()}
    found = session.run(fetches, {signature.inputs["image_bytes"].name: files})
print(json.dumps({key: value.tolist() for key, value in found.items()}, default=bytes.decode))
"""


def by_colour(*names, std=64):
    dense = layers.Dense(len(names), kernel_initializer="identity")
    inner = keras.Sequential([keras.Input((8, 8, 3)), layers.GlobalAveragePooling2D(), dense])
    return as_classifier(inner, names, std=(std,), logits=True)


@pytest.fixture(scope="module")
def model():
    """Has each kind of layer that is hard to export."""
    keras.utils.set_random_seed(0)
    images = keras.Input((14, 14, 3))
    x = layers.BatchNormalization(beta_initializer="random_normal")(layers.Conv2D(64, 5, 3)(images))
    x = layers.Dropout(0.5)(layers.Conv2D(128, 3, groups=2)(LocalResponseNormalization()(x)))
    auxiliary = layers.Dense(7, "softmax")(layers.Flatten()(x))
    inner = Classifier(images, AuxiliaryHeads()([DynamicAttentionPooling(7)(x), auxiliary]))
    return as_classifier(inner, "abcdeéf", resize=16, interpolation="bicubic", mean=(128,), std=(16,))


@pytest.fixture(scope="module")
def export(model, tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    model.save(run / "model.keras")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(run))
        return export_model("~", run / "it's $mine")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, rng, turned = tmp_path_factory.mktemp("photos"), np.random.default_rng(0), Image.Exif()
    for number, size in enumerate([(40, 25), (9, 30), (300, 200), (14, 14)]):
        turned[0x112] = 2 * number + 2
        picture = Image.fromarray(rng.integers(0, 256, (6, 6, 3), dtype="uint8")).resize(size)
        picture.save(folder / f"{number}.{'png' if number % 2 else 'jpg'}", exif=turned)
    return sorted(folder.iterdir())


def test_without_keras_the_session_loader_answers_as_predict_does(model, export, photos, python):
    found = json.loads(python(SESSION_LOADER, export.folder, *photos))
    expected = predict(model, photos, precision="float32")
    assert found["label"] == [one.label for one in expected]
    assert found["labels"] == [[guess.label for guess in one.predictions] for one in expected]
    scores = [[guess.probability for guess in one.predictions] for one in expected]
    np.testing.assert_allclose(found["scores"], scores, atol=2e-3)
    assert np.shape(found["probabilities"]) == (4, 7)


def test_an_unreadable_file_gets_an_error_and_spares_its_batch(export, photos):
    jpeg, png = (path.read_bytes() for path in photos[:2])
    bad = [b"", b"notes", jpeg[:-40], jpeg[:30], png[:-30], png[:12]]
    served = tf.saved_model.load(str(export.folder)).signatures["serving_default"]
    found, alone = (served(image_bytes=tf.constant(files)) for files in ([jpeg, *bad, png], [jpeg, png]))
    errors = found["error"].numpy().tolist()
    assert [bool(error) for error in errors] == [False, *[True] * 6, False]
    assert b"cut short" in errors[3] and b"cut short" in errors[5]
    assert set(found["label"].numpy()[1:-1]) == {b""} and not found["probabilities"].numpy()[1:-1].any()
    np.testing.assert_allclose(found["probabilities"].numpy()[[0, -1]], alone["probabilities"], atol=1e-5)


def test_bfloat16_halves_the_kernels_and_answers_nearly_as_float32_does(model, photos, tmp_path):
    folder = export_model(model, tmp_path, precision="bfloat16").folder
    stored = tf.train.load_checkpoint(str(folder / "variables" / "variables")).get_variable_to_dtype_map()
    assert tf.bfloat16 in stored.values()
    loaded = tf.saved_model.load(str(folder))
    found = loaded.signatures["serving_default"](image_bytes=tf.constant([p.read_bytes() for p in photos]))
    scores = [[guess.probability for guess in one.predictions] for one in predict(model, photos)]
    assert found["scores"].dtype == tf.float32
    np.testing.assert_allclose(found["scores"], scores, atol=0.02)
    with pytest.raises(InputError, match="LiteRT has no bfloat16"):
        export_model(model, tmp_path, format="litert", precision="bfloat16")


def test_it_needs_no_xla_and_stores_each_weight_once(model, export):
    content = (export.folder / "saved_model.pb").read_bytes()
    functions = SavedModel.FromString(content).meta_graphs[0].graph_def.library.function
    assert not any(function.attr["_XlaMustCompile"].b for function in functions)
    variables = str(export.folder / "variables" / "variables")
    shapes = [shape for _, shape in tf.train.list_variables(variables)]
    constants = [
        node.attr["value"].tensor for each in functions for node in each.node_def if node.op == "Const"
    ]
    shapes += [[dim.size for dim in tensor.tensor_shape.dim] for tensor in constants]
    kernels = sorted(shape for shape in shapes if len(shape) == 4)
    assert kernels == [[1, 1, 64, 64], [3, 3, 32, 128], [5, 5, 3, 64]]  # the first is LRN's band
    others = sum(np.prod(shape) for _, shape in tf.train.list_variables(variables) if shape)
    folded_and_auxiliary = 4 * 64 + 513 * 7
    assert others + sum(map(np.prod, kernels[1:])) == model.count_params() - folded_and_auxiliary


def test_the_warm_up_requests_run(export):
    def inside(message, *numbers):
        for number in numbers:
            [message] = (
                f.data for f in UnknownFieldSet(Empty.FromString(message)) if f.field_number == number
            )
        return message

    loaded, names = tf.saved_model.load(str(export.folder)), []
    for record in tf.data.TFRecordDataset(str(export.folder / warmup.FILE)).as_numpy_iterator():
        request = inside(record, 6, 1)
        names.append(inside(request, 1, 3).decode())
        value = tf.constant(tf.make_ndarray(TensorProto.FromString(inside(request, 2, 2))))
        assert loaded.signatures[names[-1]](**{inside(request, 2, 1).decode(): value})["label"].shape == (1,)
    assert set(names) == {"serving_default", "pixels"}


def test_it_records_its_source_and_prints_commands_that_a_shell_reads_back(export):
    base = export.folder.parent
    assert json.loads((export.folder / "assets.extra" / "kerasrepr.json").read_text())["source"][
        "path"
    ] == str(base.parent)
    assert f"--model_base_path={base}" in shlex.split(export.server_command())
    assert f"{base}:/models/it_s_mine:ro" in shlex.split(export.docker_command())


def test_other_classes_are_refused_unless_forced_and_a_threshold_decides(export, tmp_path):
    shutil.copytree(export.folder, tmp_path / "9")
    model = by_colour("red", "green")
    update_info(model, threshold=0.2)
    with pytest.raises(InputError, match="--force"):
        export_model(model, tmp_path)

    assert export_model(model, tmp_path, force=True).folder == tmp_path / "10"

    loaded = tf.saved_model.load(str(tmp_path / "10"))
    answer = loaded.signatures["pixels"](pixels=tf.constant([[[[64, 0, 0]]], [[[255, 0, 0]]]], tf.uint8))
    assert answer["label"].numpy().tolist() == [b"green", b"red"]
    assert answer["probabilities"].numpy()[0, 1] == pytest.approx(1 / (1 + np.e), abs=1e-5)


def test_a_version_that_fails_its_check_never_appears(tmp_path, monkeypatch):
    monkeypatch.setattr(savedmodel, "for_inference", lambda *_: by_colour("red", "green", std=1))
    with pytest.raises(InputError, match="discarded"):
        export_model(by_colour("red", "green"), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {".lock"}


def test_litert_reports_int8_on_images_that_did_not_calibrate_it(colours, tmp_path):
    pytest.importorskip("ai_edge_litert")
    model = by_colour("red", "green", "blue")
    assert export_model(model, tmp_path, format="litert").record["quantization"] is None

    cost = export_model(model, tmp_path, format="litert", data=colours).record["quantization"]

    assert (cost["float32"]["top1"], cost["int8"]["top1"], cost["int8"]["images"]) == (1, 1, 36)
    calibration, scored = litert.calibration_and_scored(load_images(colours), SeenImages())
    assert set(calibration.paths).isdisjoint(scored.paths)
    assert (tmp_path / "2" / "labels.txt").read_text().split() == ["red", "green", "blue"]
    with pytest.raises(InputError, match="holds litert"):
        export_model(model, tmp_path, force=True)


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="TensorFlow Serving is not on PATH")
def test_a_real_server_answers_over_rest(model, export, photos):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        rest, grpc = one.getsockname()[1], other.getsockname()[1]
    command = [*shlex.split(export.server_command().replace("=8501", f"={rest}")), f"--port={grpc}"]
    body = json.dumps({"instances": [{"b64": b64encode(path.read_bytes()).decode()} for path in photos]})
    url, answers = f"http://127.0.0.1:{rest}/v1/models/{export.name}:predict", []
    with subprocess.Popen(command) as server:
        try:
            deadline = time.monotonic() + 60
            while not answers and server.poll() is None and time.monotonic() < deadline:
                try:
                    answers = json.load(build_opener(ProxyHandler({})).open(url, body.encode(), 30))[
                        "predictions"
                    ]
                except OSError:
                    time.sleep(0.5)
        finally:
            server.terminate()
    assert [one["label"] for one in answers] == [
        one.label for one in predict(model, photos, precision="float32")
    ]


def test_int8_keeps_small_probabilities(colours, tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    export = export_model(by_colour("red", "green", "blue", std=16), tmp_path, format="litert", data=colours)
    run = Interpreter(str(export.folder / "model.tflite")).get_signature_runner()
    [found] = run(pixels=np.full((1, 8, 8, 3), (190, 80, 64), "uint8")).values()
    np.testing.assert_allclose(np.log(found[0]), np.array([0, -110, -126]) / 16, atol=0.2)

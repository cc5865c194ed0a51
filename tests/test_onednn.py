"""oneDNN is turned on where it helps, and nothing falls to its reference convolution."""

import platform

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from kerasrepr import onednn
from kerasrepr.models.precision import choose_precision

AVX2, ZEN5 = {"avx2"}, {"avx2", "avx512vl", "avx512_vnni", "avx512_bf16"}

EVERY_PATH = """
import sys
import kerasrepr, numpy as np
from kerasrepr.export import export_model

data, out = sys.argv[1:]
photo = f"{data}/red/0-0.png"
run = kerasrepr.train("alexnet", data, f"{out}/run", epochs=0.1, batch_size=1, image_size=8)  # 2x2 maps
kerasrepr.predict(run.folder, [photo])
kerasrepr.explain(run.folder, [photo], out=f"{out}/maps")
model = kerasrepr.load_model(run.folder)
model(np.zeros((1, 8, 8, 3)))
model.predict(np.zeros((1, 8, 8, 3)), verbose=0)
print("exporting", flush=True)
export_model(run.folder, f"{out}/served")  # which sends single images to what it has written
"""

LOADED_BY = """
import os, sys, warnings
os.environ.pop("TF_ENABLE_ONEDNN_OPTS", None)
from kerasrepr import onednn
onednn._processor_flags = lambda: frozenset(["avx2"])
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    exec(sys.argv[1])
print(os.environ.get("TF_ENABLE_ONEDNN_OPTS"), sum("ONEDNN_OPTS=1" in str(each.message) for each in caught))
"""

on_x86_linux = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="It imitates an x86 processor"
)


@on_x86_linux
def test_without_avx512_no_path_runs_the_reference_convolution(python, colours, tmp_path):
    held = {"ONEDNN_MAX_CPU_ISA": "AVX2", "TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_VERBOSE": "1"}
    for log in python(EVERY_PATH, colours, tmp_path, **held).split("exporting"):
        convolutions = [line for line in log.splitlines() if ",exec,cpu,convolution," in line]
        assert any(",mb1_" in line or ",mb2_" in line for line in convolutions)
        assert [line for line in convolutions if ",convolution,ref" in line] == []


@on_x86_linux
@pytest.mark.parametrize(
    ("program", "setting_and_remarks"),
    [
        ("from kerasrepr.training import train", "1 0"),
        (
            "from kerasrepr.models import AlexNet; assert 'kerasrepr.tuning' not in sys.modules;"
            "from kerasrepr import predict, train",
            "None 1",
        ),
    ],
)
def test_our_functions_turn_it_on_but_a_builder_does_not(python, program, setting_and_remarks):
    assert python(LOADED_BY, program).strip() == setting_and_remarks


@pytest.mark.parametrize(
    ("flags", "environment", "precision", "slow_spots"),
    [
        (ZEN5, {}, "bfloat16", False),
        (ZEN5, {"TF_ENABLE_ONEDNN_OPTS": "0"}, "float32", False),
        (ZEN5, {"ONEDNN_MAX_CPU_ISA": "AVX2"}, "float32", True),
        (ZEN5, {"ONEDNN_MAX_CPU_ISA": "avx512_core"}, "float32", False),
        (AVX2, {"TF_ENABLE_ONEDNN_OPTS": "1"}, "float32", True),
    ],
)
def test_bfloat16_is_chosen_only_where_onednn_computes_it(
    monkeypatch, flags, environment, precision, slow_spots
):
    monkeypatch.setattr(onednn, "_processor_flags", lambda: frozenset(flags))
    monkeypatch.setattr("os.environ", environment)
    assert (choose_precision(gpu=False), onednn.has_slow_spots()) == (precision, slow_spots)


@given(st.tuples(*[st.integers(1, 4)] * 5), st.integers(1, 2))
def test_the_detours_change_no_answer_or_gradient(sizes, stride):
    batch, height, width, rows, columns = sizes
    rng = np.random.default_rng(0)
    x, kernel = (
        tf.constant(rng.normal(size=shape), "float32")
        for shape in ((batch, height, width, 2), (rows, columns, 2, 3))
    )

    def with_gradients(convolve):
        with tf.GradientTape() as tape:
            tape.watch([x, kernel])
            y = convolve(x, kernel, [stride, stride], "SAME")
            loss = tf.reduce_sum(tf.sin(y))
        return y, *tape.gradient(loss, [x, kernel])

    detours = onednn.with_detours(tf.nn.convolution)
    for found, expected in zip(with_gradients(detours), with_gradients(tf.nn.conv2d), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)

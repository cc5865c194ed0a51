"""The Vision Transformer, against the formulas in NumPy on a state dict with timm's names."""

import json

import keras
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from scipy.special import erf, expit, softmax

from kerasrepr.errors import InputError
from kerasrepr.explanation.evidence import Explainer
from kerasrepr.export import export_model
from kerasrepr.models import (
    ViT,
    as_backbone,
    build_from,
    class_token,
    classifier_layer,
    depths,
    load_model,
    model_info,
    stages,
    update_info,
)
from kerasrepr.models.inference import for_inference, forward
from kerasrepr.weights.catalogue import IMAGENET_MEAN, IMAGENET_STD

WIDTH, PATCH, GRID = 8, 4, 3


def state_dict(depth=4, scale=False, registers=0, gated=False, last_norm="norm", classes=0):
    shapes = {
        "patch_embed.proj.weight": (WIDTH, 3, PATCH, PATCH),
        "patch_embed.proj.bias": (WIDTH,),
        "cls_token": (1, 1, WIDTH),
        "pos_embed": (1, GRID**2 + (not registers), WIDTH),
    }

    def add(name, *shape):
        shapes[f"{name}.weight"], shapes[f"{name}.bias"] = shape, shape[:1]

    for block in (f"blocks.{index}" for index in range(depth)):
        add(f"{block}.attn.qkv", 3 * WIDTH, WIDTH)
        add(f"{block}.attn.proj", WIDTH, WIDTH)
        add(f"{block}.mlp.fc1", 24 if gated else 12, WIDTH)
        add(f"{block}.mlp.fc2", WIDTH, 12)
        for index in (1, 2):
            add(f"{block}.norm{index}", WIDTH)
            shapes |= {f"{block}.ls{index}.gamma": (WIDTH,)} if scale else {}
    add(last_norm, WIDTH)
    shapes |= {"reg_token": (1, registers, WIDTH)} if registers else {}
    if classes:
        add("head", classes, WIDTH)
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 0.5, shape).astype("float32") for name, shape in shapes.items()}


def reference(state, image, heads=1):
    """Return the tokens after each block, and the output."""

    def linear(x, name):
        return x @ state[f"{name}.weight"].reshape(-1, x.shape[-1]).T + state[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * state[f"{name}.weight"] + state[f"{name}.bias"]

    rows, columns = (side // PATCH for side in image.shape[:2])
    x = ((image - IMAGENET_MEAN) / IMAGENET_STD).reshape(rows, PATCH, columns, PATCH, 3)
    x = linear(x.transpose(0, 2, 4, 1, 3).reshape(rows * columns, -1), "patch_embed.proj")
    planes = state["pos_embed"][0, -(GRID**2) :].T.reshape(-1, GRID, GRID).copy()
    resized = [Image.fromarray(plane).resize((columns, rows), Image.BICUBIC) for plane in planes]
    x += np.reshape(resized, (WIDTH, -1)).T
    first = state["reg_token"][0] if "reg_token" in state else np.zeros((0, WIDTH))
    x = np.vstack([state["cls_token"][0] + (0 if len(first) else state["pos_embed"][0, 0]), first, x])
    blocks = []
    while f"{(block := f'blocks.{len(blocks)}')}.norm1.bias" in state:
        parts = (
            np.split(y, heads, 1)
            for y in np.split(linear(norm(x, f"{block}.norm1"), f"{block}.attn.qkv"), 3, 1)
        )
        y = np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1]), 1) @ v for q, k, v in zip(*parts, strict=True)])
        x = x + linear(y, f"{block}.attn.proj") * state.get(f"{block}.ls1.gamma", 1)
        y = linear(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        y = y * (1 + erf(y / 2**0.5)) / 2 if y.shape[1] == 12 else y[:, :12] * expit(y[:, :12]) * y[:, 12:]
        x = x + linear(y, f"{block}.mlp.fc2") * state.get(f"{block}.ls2.gamma", 1)
        blocks.append(x)
    patches = slice(1 + len(first), None)
    pooled = norm(x, "norm")[0] if "norm.bias" in state else norm(x[patches].mean(0), "fc_norm")
    return [each[patches] for each in blocks], linear(pooled, "head") if "head.bias" in state else pooled


def picture(height=12, width=12):
    return np.random.default_rng(1).integers(0, 256, (1, height, width, 3), "uint8")


@pytest.fixture
def saved(tmp_path):
    def save(state):
        save_file(state, tmp_path / "model.safetensors")
        return tmp_path / "model.safetensors"

    return save


@pytest.mark.parametrize(
    ("form", "size", "ends"),
    [
        ({"scale": True}, (8, 20), (0, 1, 2)),
        ({"registers": 2, "gated": True, "depth": 6}, (12, 12), (0, 2, 3)),
        ({"last_norm": "fc_norm"}, (16, 16), (0, 1, 2)),
    ],
)
def test_a_checkpoint_gives_the_formulas_answers(saved, form, size, ends):
    state, image = state_dict(classes=3, **form), picture(*size)
    blocks, logits = reference(state, image[0], heads=2)
    model = ViT(weights=saved(state), input_shape=(*size, 3), classifier_activation=None, heads=2)
    for name, end in zip(stages(model), ends, strict=False):
        found = keras.Model(model.input, model.get_layer(name).output)(image)[0]
        np.testing.assert_allclose(found, blocks[end].reshape(size[0] // PATCH, -1, WIDTH), atol=1e-3)
    np.testing.assert_allclose(model(image)[0], logits, atol=1e-4)
    np.testing.assert_allclose(forward(for_inference(model, "float32"))(image)[0], logits, atol=1e-4)


def test_a_pretraining_checkpoint_is_a_backbone_at_any_size(saved, tmp_path):
    state = state_dict()
    extras = dict.fromkeys(["mask_token", "decoder_pred.weight"], np.zeros(1, "float32"))
    path = saved({f"module.backbone.{name}": value for name, value in (state | extras).items()})
    model = load_model(path)
    assert (model_info(model).rule.crop, classifier_layer(model)) == ((12, 12), None)
    as_backbone(model, image_size=20).save(tmp_path / "larger.keras")
    larger, image = load_model(tmp_path / "larger.keras"), picture(20, 20)
    token = keras.Model(larger.input, larger.get_layer(class_token(larger)).output)(image)
    np.testing.assert_allclose(token[0], reference(state, image[0])[1], atol=1e-4)
    for head, new in ((None, "fc"), ("dap", "dap")):
        tuned, found = build_from("vit", path, classes=3, head=head)
        assert (found, tuned.output_shape, depths(tuned)[new]) == ((new,), (None, 3), 1)


def test_timms_config_beside_a_file_gives_the_preprocessing(saved):
    path = saved(state_dict())
    stated = {"mean": [0.5] * 3, "std": [0.5] * 3, "crop_pct": 0.9, "interpolation": "bilinear"}
    path.with_name("config.json").write_text(json.dumps({"pretrained_cfg": stated}))
    model = load_model(path)
    assert (model_info(model).rule.resize, model.get_layer("input").mean.tolist()) == (13, [127.5] * 3)


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({}, {"input_shape": (12, 14, 3)}, "multiple of 4, such as 12 or 16"),
        ({}, {"heads": 3}, "heads that divide its width"),
        ({"cls_token": None}, {}, "not a Vision Transformer with timm's names"),
        ({"blocks.1.norm2.bias": None}, {}, "no tensor for stage2_block1_norm2/beta"),
        ({"blocks.0.gamma_1": np.ones(8, "f")}, {}, r"no place for the tensor blocks\.0\.gamma_1"),
        ({"norm_pre.weight": np.ones(8, "f")}, {}, r"no place for the tensor norm_pre\.weight"),
    ],
)
def test_what_it_cannot_compute_is_refused(saved, changes, arguments, message):
    state = {name: value for name, value in (state_dict() | changes).items() if value is not None}
    with pytest.raises(InputError, match=message):
        ViT(weights=saved(state), **arguments)


def test_the_class_tokens_evidence_lies_on_the_patch_that_it_read(saved):
    """Attention is even, and the only value is a patch's brightness, which the classifier reads."""
    state = {name: np.zeros_like(value) for name, value in state_dict(classes=2).items()}
    state["patch_embed.proj.weight"][0] = 1
    state["cls_token"][..., 2] = state["norm.weight"][:] = state["blocks.2.norm1.weight"][:] = 1
    state["blocks.2.attn.qkv.weight"][2 * WIDTH, 0] = state["blocks.2.attn.proj.weight"][1, 0] = 1
    state["head.weight"][1, 1] = 1
    model = load_model(saved(state))
    update_info(model, class_names=("dark", "bright"))
    image = np.full((1, 12, 12, 3), np.floor(IMAGENET_MEAN), "uint8")
    image[0, 8:, 4:8] = 255
    (result,) = Explainer(model, "bright")([""], image)
    logits = reference(state, image[0])[1]
    assert np.unravel_index(result.evidence.argmax(), (3, 3)) == (2, 1)
    assert result.evidence.mean() == pytest.approx(logits[1] - logits.mean(), abs=1e-4)


def test_litert_takes_it(saved, tmp_path):
    """The export itself compares its answers with the model's."""
    model = load_model(saved(state_dict(classes=2, scale=True)))
    update_info(model, class_names="ab")
    folder = export_model(model, tmp_path / "out", format="litert").folder
    assert (folder / "model.tflite").exists()

"""Files in timm's layout, and how they are found."""

import errno
import hashlib
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from kerasrepr import imagenet
from kerasrepr.errors import InputError
from kerasrepr.info import ResizeRule
from kerasrepr.models import VGG16, ResNet18, ResNet34, load_model, model_info
from kerasrepr.weights import CATALOGUE
from kerasrepr.weights.download import download, own_copy


@pytest.fixture(autouse=True)
def _empty_caches(tmp_path, monkeypatch):
    monkeypatch.setenv("KERASREPR_CACHE", str(tmp_path / "ours"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture(scope="module")
def resnet18():
    """A state dict with timm's names and shapes."""
    shapes = {"fc.weight": (1000, 512), "fc.bias": (1000,)}

    def add(conv, norm, *shape):
        shapes[f"{conv}.weight"], shapes[f"{norm}.num_batches_tracked"] = shape, (1,)
        shapes.update(
            {f"{norm}.{part}": shape[:1] for part in ("weight", "bias", "running_mean", "running_var")}
        )

    add("conv1", "bn1", 64, 3, 7, 7)
    for stage, (before, width) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], start=1):
        for block, index in [(0, 1), (0, 2), (1, 1), (1, 2)]:
            name, inputs = f"layer{stage}.{block}", before if (block, index) == (0, 1) else width
            add(f"{name}.conv{index}", f"{name}.bn{index}", width, inputs, 3, 3)
        if before != width:
            add(f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", width, before, 1, 1)
    rng = np.random.default_rng(0)
    return {name: rng.random(shape, "float32") for name, shape in shapes.items()}


def test_offline_the_message_names_the_file_and_a_place_that_works(resnet18):
    with pytest.raises(
        InputError, match=r"timm/resnet18\.a1_in1k/resolve/[0-9a-f]{40}/model\.safetensors"
    ) as caught:
        load_model("resnet18.a1_in1k")
    place = own_copy(CATALOGUE["resnet18.a1_in1k"])
    assert str(caught.value).endswith(f"save it as {place}")
    assert "(no connection)" in str(caught.value)
    place.parent.mkdir(parents=True)
    save_file(resnet18, place)

    model = load_model("ResNet18.imagenet")
    info = model_info(model)
    assert (info.class_names[1], info.synsets[1], info.pretrained_on) == ("goldfish", "n01443537", "imagenet")
    assert info.rule == ResizeRule((224, 224), 235, "bicubic")
    kernel = model.get_layer("stage2_block2_conv1").kernel.numpy()
    assert kernel[0, 2, 5, 77] == resnet18["layer2.1.conv1.weight"][77, 5, 0, 2]
    np.testing.assert_array_equal(
        model.get_layer("stage3_block1_shortcut_bn").get_weights(),
        [
            resnet18[f"layer3.0.downsample.1.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        ],
    )
    body = ResNet18(include_top=False, weights="a1_in1k", input_shape=(64, 64, 3))
    assert (body.output_shape, model_info(body).rule.resize) == ((None, 2, 2, 512), 67)


def test_a_mismatch_names_the_tensor(resnet18, tmp_path):
    path = tmp_path / "model.safetensors"
    for build, changes, message in [
        (ResNet34, {}, "no tensor for stage1_block3_conv1/kernel"),
        (ResNet18, {"layer1.0.bn2.bias": np.zeros(3, "f")}, r"layer1\.0\.bn2\.bias is \(3,\)"),
        (ResNet18, {"layer1.2.bn1.bias": np.zeros(64, "f")}, r"no place for the tensor layer1\.2\.bn1\.bias"),
    ]:
        save_file(resnet18 | changes, path)
        with pytest.raises(InputError, match=message):
            build(weights=path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(InputError, match="damaged"):
        ResNet18(weights=path)


def test_vgg_numbers_its_layers_through_relus_and_pools():
    tensors = {f"module.features.{place}.bias": np.zeros(1) for place in (0, 2, 5, 7, 10, 12, 14, 17)}
    names = [layer for layer, _ in VGG16.contract.convert(tensors)]
    assert names == ["conv1_1", "conv1_2", "conv2_1", "conv2_2", "conv3_1", "conv3_2", "conv3_3", "conv4_1"]


@pytest.mark.parametrize(("name", "shape"), [("classifier.0", (3, -1)), ("pre_logits.fc1", (3, 512, 2, 2))])
def test_fc6_follows_the_other_order_of_flattening(name, shape):
    rng = np.random.default_rng(0)
    weight, pool5 = rng.random((3, 512 * 4)), rng.random((2, 2, 512))
    kernel = VGG16.contract.convert({f"{name}.weight": weight.reshape(shape)})["fc6", "kernel"].value
    np.testing.assert_allclose(
        pool5.ravel() @ kernel.reshape(-1, 3), weight @ pool5.transpose(2, 0, 1).ravel()
    )


def test_a_url_is_fetched_once_and_only_kept_whole(tmp_path):
    source, start = tmp_path / "net.pth", hashlib.sha256(b"weights").hexdigest()[:8]
    entry = replace(CATALOGUE["alexnet_tv.tv_in1k"], file=source.as_uri(), sha256=start)
    source.write_bytes(b"weig")
    with pytest.raises(InputError, match="arrived damaged"):
        download(entry)
    assert not own_copy(entry).exists()
    source.write_bytes(b"weights")
    download(entry)
    source.unlink()
    assert download(entry).read_bytes() == b"weights"


def test_a_read_only_home_is_not_blamed_on_the_network(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    with pytest.raises(InputError, match="Set HF_HOME to a writable folder"):
        download(CATALOGUE["resnet18.a1_in1k"])


def test_imagenets_classes():
    assert list(imagenet.SYNSETS) == sorted(set(imagenet.SYNSETS))
    assert len({name.lower() for name in imagenet.NAMES}) == len(imagenet.SYNSETS) == 1000

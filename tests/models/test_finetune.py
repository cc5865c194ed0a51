import keras
import numpy as np
import pytest

from kerasrepr.errors import InputError
from kerasrepr.models import LeNet5, ResNet20, build_from, model_info, update_info

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    model, folder = LeNet5(classes=3), tmp_path_factory.mktemp("run")
    update_info(model, class_names=("a", "b", "c"), pretrained_on="imagenet")
    model.save(folder / "model.keras")
    return model, folder


def same(first, second):
    """Return the names of the layers whose kernels the two models share."""
    kernels = {layer.name: layer.kernel for layer in first.layers if layer.weights}
    return [
        each.name
        for each in second.layers
        if each.weights and np.array_equal(each.kernel, kernels.get(each.name))
    ]


def test_a_run_folder_as_a_builders_weights(run):
    model = LeNet5(weights=run[1])
    np.testing.assert_array_equal(model(IMAGES), run[0](IMAGES))
    assert model_info(model) == model_info(run[0])


def test_the_classifier_is_new_even_for_as_many_classes(run):
    model, new = build_from("lenet5", run[1], classes=3)
    assert new == ("predictions",)
    assert same(run[0], model) == ["c1", "c3", "c5", "f6"]
    assert (model_info(model).class_names, model_info(model).pretrained_on) == ((), "imagenet")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"fresh": ["c3", "f6"]}, ("c3", "f6", "predictions")),
        ({"image_size": 48}, ("c5", "predictions")),
        ({"head": "dap"}, ("dap",)),
    ],
)
def test_new_layers_are_named_and_random(run, arguments, expected):
    model, new = build_from("lenet5", run[1] / "model.keras", classes=5, **arguments)
    assert new == expected
    assert same(run[0], model) == [
        layer.name for layer in model.layers if layer.weights and layer.name not in new
    ]
    assert all(model.get_layer(name).kernel.numpy().std() > 0.005 for name in new)
    assert model.output_shape == (None, 5)


def test_a_builder_never_hides_a_random_layer_under_the_old_classes(run):
    with pytest.raises(InputError, match=r"c5/kernel is \(400, 120\).*trained input size"):
        LeNet5(weights=run[1], input_shape=(48, 48, 3))
    assert model_info(LeNet5(weights=run[1], classes=4)).class_names == ()


def test_options_travel_with_the_weights(tmp_path):
    ResNet20(blocks=(1, 1, 1), shortcut="none", head="gmp").save(tmp_path / "plain.keras")
    model, new = build_from("resnet20", tmp_path / "plain.keras", classes=2, fresh=["stage3"])
    assert not any(isinstance(layer, keras.layers.Add) for layer in model.layers)
    assert new == (
        *(f"stage3_block1_conv{index}{part}" for index in (1, 2) for part in ("", "_bn")),
        "predictions",
    )
    with pytest.raises(InputError, match="trained with shortcut='none', not 'A'"):
        ResNet20(weights=tmp_path / "plain.keras", shortcut="A")


def test_keras_weights_files(run, tmp_path):
    run[0].save_weights(tmp_path / "x.weights.h5")
    np.testing.assert_array_equal(
        LeNet5(weights=tmp_path / "x.weights.h5", classes=3)(IMAGES), run[0](IMAGES)
    )
    with pytest.raises(InputError, match="built with other arguments"):
        LeNet5(weights=tmp_path / "x.weights.h5", classes=4)


def test_mistakes(run):
    for name, weights, fresh, message in [
        ("resnet20", run[1], (), "holds lenet5, not resnet20"),
        ("lenet5", run[1], ["fc7"], "Unknown layer 'fc7'"),
        ("resnet18", "vgg16.tv_in1k", (), "are for vgg16, not resnet18"),
        ("resnet18", "a9", (), "a1_in1k, tv_in1k"),
        ("nin", "imagenet", (), "weights of nin: none"),
    ]:
        with pytest.raises(InputError, match=message):
            build_from(name, weights, classes=2, fresh=fresh)

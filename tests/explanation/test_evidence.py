import keras
import numpy as np
import pytest
from keras import layers
from scipy.special import softmax

from kerasrepr.errors import InputError
from kerasrepr.explanation.evidence import Explainer
from kerasrepr.info import ModelInfo, ResizeRule
from kerasrepr.layers import (
    AuxiliaryHeads,
    Classifier,
    DynamicAttentionPooling,
    ImageInput,
    MeanOverOrientations,
    MomentPooling,
    Orientations,
)
from kerasrepr.models import as_classifier, update_info
from kerasrepr.models.heads import pooled_head

NAMES = ("a", "b", "c")
PICTURES = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), "uint8")


def randomised(model):
    rng = np.random.default_rng(1)
    model.set_weights([rng.normal(0, 0.4, weight.shape) for weight in model.weights])
    return model


def build(head, names=NAMES, kind=keras.Model):
    """Return a small model with this head, and its 4x4 feature maps of `PICTURES`."""
    images = keras.Input((16, 16, 3))
    x = ImageInput(ModelInfo(ResizeRule((16, 16)), class_names=names), (128,), (64,))(images)
    x = layers.Conv2D(5, 4, 4, activation="relu")(x)
    model = randomised(kind(images, head(x)))
    return model, np.asarray(keras.Model(images, x)(PICTURES))


def explained(model, label="b", pictures=PICTURES):
    return Explainer(model, label)(["path"] * len(pictures), pictures)


def evidence(model, label="b", pictures=PICTURES):
    return np.stack([each.evidence for each in explained(model, label, pictures)])


def cam(features, dense):
    kernel, bias = dense.get_weights()
    scores = features @ kernel.reshape(-1, 3) + bias
    return scores[..., 1] - scores.mean(axis=-1)


@pytest.mark.parametrize("scale", [1, 300])
def test_average_pooling_gives_the_exact_class_activation_map_even_when_saturated(scale):
    model, features = build(lambda x: pooled_head(x, "gap", 3, "softmax"))
    model.layers[-1].kernel.assign(model.layers[-1].kernel * scale)
    np.testing.assert_allclose(evidence(model), cam(features, model.layers[-1]), atol=1e-4 * scale)
    assert model.layers[-1].activation is keras.activations.softmax


def test_class_maps_are_their_own_explanation():
    def head(x):
        return layers.Activation("softmax")(
            layers.GlobalAveragePooling2D()(layers.Conv2D(3, 1, name="maps")(x))
        )

    model, features = build(head)
    np.testing.assert_allclose(evidence(model), cam(features, model.get_layer("maps")), atol=1e-4)


def test_max_pooling_credits_only_the_winning_cells():
    model, features = build(lambda x: pooled_head(x, "gmp", 3, "softmax"))
    winners = features * (features == features.max(axis=(1, 2), keepdims=True))
    np.testing.assert_allclose(evidence(model), cam(16 * winners, model.layers[-1]), atol=1e-3)


def test_a_dense_head_matches_finite_differences():
    head = keras.Sequential([layers.Flatten(), layers.Dense(8, "relu"), layers.Dense(3, "softmax")])
    model, features = build(head)
    nudged = features[0] * (1 + 1e-3 * np.eye(17, 16).reshape(17, 4, 4, 1))  # each cell, then none
    first, bias, last, _ = head.get_weights()
    logits = np.maximum(nudged.reshape(17, -1) @ first + bias, 0) @ last
    score = logits[:, 1] - logits.mean(axis=1)
    expected = 16 * (score[:16] - score[16]).reshape(4, 4) / 1e-3
    found = evidence(model)[0]
    np.testing.assert_allclose(found - found.mean(), expected - expected.mean(), atol=1e-2)


def test_auxiliary_heads_play_no_part():
    def head(x):
        side = layers.Dense(3, "softmax")(layers.Flatten()(layers.AveragePooling2D(2)(x)))
        return AuxiliaryHeads()([pooled_head(x, "gap", 3, "softmax"), side])

    model, features = build(head, kind=Classifier)
    np.testing.assert_allclose(evidence(model), cam(features, model.get_layer("predictions")), atol=1e-4)


@pytest.mark.parametrize("ending", [[], [layers.Softmax], [lambda: layers.Lambda(keras.ops.softmax)]])
def test_a_wrapped_model_with_nested_parts_and_channel_gates(ending):
    images = keras.Input((16, 16, 3))
    x = layers.Conv2D(5, 4, 4, name="twice")(images)
    gate = layers.Conv2D(5, 1, activation="sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(x))
    body = keras.Model(images, x * gate)
    top = [layers.GlobalAveragePooling2D(keepdims=True), layers.Flatten(), layers.Dense(3, name="twice")]
    theirs = randomised(keras.Sequential([body, *top, *(make() for make in ending)]))
    model = as_classifier(theirs, NAMES, std=(255,), logits=not ending)
    np.testing.assert_allclose(evidence(model), cam(np.asarray(body(PICTURES / 255)), top[-1]), atol=1e-4)


def test_the_windows_votes_fuse_to_the_prediction():
    model, features = build(DynamicAttentionPooling(3), kind=Classifier)
    kernel, bias, log_weight = model.layers[-1].get_weights()
    result = explained(model)[1]
    assert [vote.box for vote in result.votes] == [
        (0, 0, 0.75, 0.75),
        (0, 0.5, 0.75, 1),
        (0.5, 0, 1, 0.75),
        (0.5, 0.5, 1, 1),
    ]
    second = softmax((features[1, :3, 2:].mean(axis=(0, 1)) @ kernel[1] + bias[1]) * np.exp(log_weight[1]))
    assert result.votes[1].label == NAMES[second.argmax()]
    assert (result.votes[1].confidence, result.votes[1].support) == pytest.approx(
        (second.max(), second[1]), 1e-4
    )
    fused = sum(vote.weight * vote.support for vote in result.votes)
    assert [fused, result.probability] == pytest.approx([float(model(PICTURES)[1, 1])] * 2, 1e-4)


def test_the_map_of_dap_is_the_weighted_mean_of_its_windows_maps():
    model, features = build(DynamicAttentionPooling(3), kind=Classifier)
    kernel, _, log_weight = model.layers[-1].get_weights()
    expected = np.zeros((4, 4))
    for index, (row, column) in enumerate([(0, 0), (0, 2), (2, 0), (2, 2)]):
        window = np.s_[row : row + 3, column : column + 3]
        own = features[0][window] @ (kernel[index, :, 1] - kernel[index].mean(axis=1))
        expected[window] += softmax(log_weight)[index] * np.exp(log_weight[index]) * own * 16 / own.size
    found = evidence(model)[0]
    np.testing.assert_allclose(found - found.mean(), expected - expected.mean(), atol=1e-3)


def test_the_map_of_a_model_that_averages_turns_stays_on_the_object():
    images = keras.Input((16, 16, 3))
    x = Orientations()(ImageInput(ModelInfo(ResizeRule((16, 16)), class_names=NAMES), std=(255,))(images))
    fine = layers.AveragePooling2D(2)(x)
    moments = layers.Concatenate()([MomentPooling()(fine), MomentPooling()(layers.AveragePooling2D(2)(fine))])
    model = keras.Model(images, layers.Dense(3, "softmax")(MeanOverOrientations()(moments)))
    model.set_weights([np.tile([0, 1, 0], (12, 1)), np.zeros(3)])
    pictures = np.zeros((2, 16, 16, 3), "uint8")
    pictures[0, :4, 4:8] = pictures[1, 8:12, 12:] = 255
    expected = np.zeros((2, 4, 4))
    expected[0, 0, 1] = expected[1, 2, 3] = (
        16 * 2 / 3 * 6 * (1 + np.sqrt(15)) / 16
    )  # six means and deviations
    np.testing.assert_allclose(evidence(model, pictures=pictures), expected, atol=1e-2)


def test_the_class_explained_is_the_decision_at_the_models_threshold():
    model, _ = build(lambda x: pooled_head(x, "gap", 2, "softmax"), ("well", "ill"))
    chance = float(model(PICTURES)[0, 1])
    for threshold, label, probability in [
        (chance - 0.01, "ill", chance),
        (chance + 0.01, "well", 1 - chance),
    ]:
        update_info(model, threshold=threshold)
        result = explained(model, None)[0]
        assert (result.label, result.probability) == (label, pytest.approx(probability, abs=1e-5))


def test_an_unknown_class_and_outputs_that_are_not_probabilities_are_refused():
    model, _ = build(lambda x: pooled_head(x, "gap", 3, None))
    with pytest.raises(InputError, match="Unknown class 'd'"):
        explained(model, "d")
    with pytest.raises(InputError, match="logits=True"):
        explained(model)

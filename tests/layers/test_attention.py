import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from kerasrepr import InputError
from kerasrepr.layers import AuxiliaryHeads, Classifier, DynamicAttentionPooling, every_head
from kerasrepr.layers.attention import spans

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(6, 4, 4, 5)).astype("float32")
LABELS = np.array([0, 1, 2, 2, 1, 0])
WEIGHTS = [RNG.normal(size=shape) for shape in ((4, 5, 3), (4, 3), (4,))]


def build(loss="sparse_categorical_crossentropy", **options):
    features = keras.Input((4, 4, 5))
    model = Classifier(features, DynamicAttentionPooling(3, **options)(features))
    model.set_weights(WEIGHTS)
    model.compile(keras.optimizers.SGD(1.0), loss, metrics=["accuracy"])
    return model


def votes_by_loop(features, kernel, bias, log_weight):
    windows = [(rows, columns) for rows in ([0, 1, 2], [2, 3]) for columns in ([0, 1, 2], [2, 3])]
    votes = np.empty((len(features), 4, 3))
    for sample, cells in enumerate(features):
        for i, (rows, columns) in enumerate(windows):
            mean = np.mean([cells[row, column] for row in rows for column in columns], axis=0, dtype=float)
            votes[sample, i] = softmax(np.exp(log_weight[i]) * (mean @ kernel[i] + bias[i]))
    return votes


def fused_by_loop(features, weights):
    lambdas = np.exp(weights[2])
    return np.einsum("bwk,w->bk", votes_by_loop(features, *weights), lambdas) / lambdas.sum()


def loss_by_loop(weights, targets, routing="max", sample_weight=1):
    losses = -(targets[:, None] * np.log(votes_by_loop(FEATURES, *weights))).sum(axis=-1)
    routed = {"max": losses.max(1), "mean": losses.mean(1), "batch_max": losses[:, losses.mean(0).argmax()]}
    return (routed[routing] * sample_weight).mean()


def test_the_papers_two_settings_are_the_default():
    assert spans(4, None, None) == spans(4, 3, 2) == [(0, 3), (2, 4)]
    assert spans(8, None, None) == spans(8, 6, 2) == [(0, 6), (2, 8)]


@given(st.integers(2, 200))
def test_the_default_is_two_windows_a_side_that_cover_the_map(length):
    (start, first_stop), (second_start, stop) = spans(length, None, None)
    assert start == 0 < second_start <= first_stop < stop == length


@pytest.mark.parametrize(
    ("shape", "options"), [((1, 1, 8), {}), ((4, 4, 8), {"window": 5}), ((None, None, 8), {})]
)
def test_a_map_that_does_not_fit_is_refused(shape, options):
    with pytest.raises(InputError, match=r"2x2|does not fit|fixed image size"):
        DynamicAttentionPooling(3, **options)(keras.Input(shape))


def test_prediction_matches_a_loop():
    np.testing.assert_allclose(build()(FEATURES), fused_by_loop(FEATURES, WEIGHTS), atol=1e-6)


def test_one_window_is_average_pooling_and_a_dense_layer():
    layer = DynamicAttentionPooling(3, window=4)
    layer.build(FEATURES.shape)
    layer.set_weights([WEIGHTS[0][:1], WEIGHTS[1][:1], np.zeros(1)])
    expected = softmax(FEATURES.mean(axis=(1, 2)) @ WEIGHTS[0][0] + WEIGHTS[1][0], axis=1)
    np.testing.assert_allclose(layer(FEATURES), expected, atol=1e-6)


@pytest.mark.parametrize("routing", ["max", "batch_max", "mean"])
def test_a_step_follows_the_numerical_gradient_with_soft_labels_and_sample_weights(routing):
    targets, sample_weight = 0.7 * np.eye(3)[LABELS] + 0.1, np.linspace(0.5, 2, 6)
    model = build("categorical_crossentropy", routing=routing)
    loss, _ = model.train_on_batch(FEATURES, targets, sample_weight)
    assert loss == pytest.approx(loss_by_loop(WEIGHTS, targets, routing, sample_weight), rel=1e-4)
    for which, after in enumerate(model.get_weights()):
        for place in np.ndindex(after.shape):
            nudged = [array.copy() for array in WEIGHTS]
            nudged[which][place] += 1e-6
            rise = np.diff(
                [loss_by_loop(each, targets, routing, sample_weight) for each in (WEIGHTS, nudged)]
            )
            assert WEIGHTS[which][place] - after[place] == pytest.approx(rise[0] / 1e-6, abs=1e-3)


def test_a_sample_sends_gradient_to_its_worst_window_only():
    model, x = build(), tf.constant(FEATURES[:1])
    with tf.GradientTape() as tape, every_head():
        loss = model.compute_loss(x, tf.constant(LABELS[:1]), model(x, training=True))
    kernel = tape.gradient(loss, model.trainable_weights)[0].numpy()
    worst = votes_by_loop(FEATURES[:1], *WEIGHTS)[0, :, LABELS[0]].argmin()
    assert np.flatnonzero(np.abs(kernel).sum(axis=(1, 2))).tolist() == [worst]


def test_fit_takes_class_weights_and_scores_the_fused_answer():
    logs = build().fit(FEATURES, LABELS, class_weight={0: 1, 1: 2, 2: 3}, verbose=0).history
    assert logs["loss"][0] == pytest.approx(
        loss_by_loop(WEIGHTS, np.eye(3)[LABELS], "max", LABELS + 1), rel=1e-4
    )
    assert logs["accuracy"][0] == pytest.approx((fused_by_loop(FEATURES, WEIGHTS).argmax(1) == LABELS).mean())


def test_a_plain_model_refuses_to_train_the_fused_score():
    model = keras.Sequential([keras.Input((4, 4, 5)), DynamicAttentionPooling(3)])
    model.compile("sgd", "sparse_categorical_crossentropy")
    with pytest.raises(InputError, match="Classifier"):
        model.fit(FEATURES, LABELS, verbose=0)


def test_a_reloaded_model_still_routes_its_loss(tmp_path):
    build(routing="mean").save(tmp_path / "dap.keras")
    loss, _ = keras.saving.load_model(tmp_path / "dap.keras").train_on_batch(FEATURES, LABELS)
    assert loss == pytest.approx(loss_by_loop(WEIGHTS, np.eye(3)[LABELS], "mean"), rel=1e-4)


def test_auxiliary_heads_add_their_share_of_loss_in_training_only():
    inputs = keras.Input((5,))
    heads = [keras.layers.Dense(3, "softmax")(inputs) for _ in range(3)]
    x = FEATURES[:, 0, 0]
    losses = [-np.log(np.array(each)[range(6), LABELS]).mean() for each in keras.Model(inputs, heads)(x)]
    model = Classifier(inputs, AuxiliaryHeads()(heads))
    model.compile("sgd", "sparse_categorical_crossentropy")
    assert model.evaluate(x, LABELS, verbose=0) == pytest.approx(losses[0], rel=1e-5)
    model.reset_metrics()
    assert model.train_on_batch(x, LABELS) == pytest.approx(losses[0] + 0.3 * sum(losses[1:]), rel=1e-5)

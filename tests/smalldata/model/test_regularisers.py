import keras
import numpy as np
import pytest
from keras import layers
from sklearn.decomposition import DictionaryLearning, sparse_encode

from kerasrepr import InputError, load_model, train
from kerasrepr.layers import GroupedConv2D
from kerasrepr.smalldata.model import DropConnect, FilterStrengths, GuidedDropout
from kerasrepr.smalldata.model.dictionary import learn_dictionary, learn_filters, sparse_codes
from kerasrepr.smalldata.model.guided_dropout import active, strongest


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "float32")


def test_sparse_codes_match_scikit_learns_lasso():
    rows, atoms = normal(20, 12), normal(6, 12, seed=1)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    theirs = sparse_encode(rows, atoms, algorithm="lasso_lars", alpha=0.5)
    np.testing.assert_allclose(sparse_codes(rows, atoms, 0.5, steps=200), theirs, atol=1e-3)


def test_the_dictionary_is_as_good_as_scikit_learns():
    rng = np.random.default_rng(0)
    rows = (normal(150, 5) * (rng.random((150, 5)) < 0.3)).astype("float32") @ normal(5, 10, seed=1)

    def cost(atoms):
        codes = sparse_codes(rows, atoms, 0.5, steps=200)
        return np.square(rows - codes @ atoms).sum() / 2 + 0.5 * np.abs(codes).sum()

    ours = learn_dictionary(rows, 5, 0.5, rng)
    theirs = DictionaryLearning(5, alpha=0.5, max_iter=20, random_state=0).fit(rows).components_
    np.testing.assert_allclose(np.linalg.norm(ours, axis=1), 1, rtol=1e-5)
    assert cost(ours) < 1.05 * cost(theirs)


def two_convolutions():
    images = keras.Input((8, 8, 3))
    first, second = layers.Conv2D(4, 3), GroupedConv2D(6, 3, groups=2)
    maps = first(images)
    return keras.Model(images, [maps, second(layers.ReLU()(maps))]), [first, second]


def test_learned_filters_give_standardised_responses_at_every_depth():
    (model, chosen), images = two_convolutions(), 100 + 30 * normal(64, 8, 8, 3)
    learn_filters(model, chosen, images, 0.5, seed=0)
    for maps in map(np.array, model(images)):
        np.testing.assert_allclose(maps.mean(axis=(0, 1, 2)), 0, atol=0.1)
        assert maps.std() == pytest.approx(1, abs=0.1)


def test_blank_images_give_finite_filters():
    model, chosen = two_convolutions()
    learn_filters(model, chosen, np.zeros((2, 8, 8, 3)), 0.5, seed=0)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


@pytest.mark.parametrize("per", ["filter", "slice"])
def test_strengths_match_a_loop_and_fold_into_the_kernel(per):
    x, conv = normal(2, 4, 4, 3), layers.Conv2D(2, 3, bias_initializer="ones")
    layer = FilterStrengths(conv, per)
    layer(x)
    assert sorted(weight.name for weight in layer.trainable_weights) == ["bias", "strength"]
    layer.strength.assign(normal(*layer.strength.shape, seed=1))
    kernel, strength = conv.kernel.numpy(), np.broadcast_to(layer.strength.numpy(), (3, 2))
    wanted = np.ones((2, 2, 2, 2))
    for image, row, column, channel, out in np.ndindex(2, 2, 2, 3, 2):
        patch = x[image, row : row + 3, column : column + 3, channel]
        wanted[image, row, column, out] += strength[channel, out] * (patch * kernel[..., channel, out]).sum()
    np.testing.assert_allclose(layer(x), wanted, atol=1e-5)
    layer.fold()
    np.testing.assert_allclose(conv(x), wanted, atol=1e-5)


def test_the_nodes_that_may_be_dropped_match_numpy():
    strength = normal(500)
    counts, edges = np.histogram(strength, 100)
    fullest = (edges[counts.argmax()] <= strength) & (strength < edges[counts.argmax() + 1])
    np.testing.assert_array_equal(active(strength), ~fullest)
    np.testing.assert_array_equal(strongest(strength, 0.2), strength >= np.sort(strength)[-100])
    assert not np.any(active(np.ones(9, "float32")))


@pytest.mark.parametrize(("variant", "exposed"), [("top-k", [0, 0, 0, 1, 1, 1]), ("dr", [1, 0, 0, 1, 1, 1])])
def test_guided_dropout_waits_and_then_drops_whole_channels_without_bias(variant, exposed):
    x, strength = np.ones((4000, 2, 1, 6), "float32"), np.float32([0.1, 0.3, 0.3, 0.5, 0.7, 0.9])
    layer = GuidedDropout(0.25, variant, wait=1, seed=0)
    layer.build(x.shape)
    layer.strength.assign(strength)
    np.testing.assert_array_equal(layer(x, training=True), x * strength)
    dropped = np.array(layer(x, training=True))
    np.testing.assert_array_equal(dropped[:, 0], dropped[:, 1])
    np.testing.assert_allclose((dropped == 0).mean(axis=(0, 1, 2)), 0.25 * np.array(exposed), atol=0.02)
    np.testing.assert_allclose(dropped.mean(axis=(0, 1, 2)), strength, rtol=0.04)
    np.testing.assert_array_equal(layer(x), x * strength)


def test_dropconnect_has_the_distribution_of_a_mask_per_example():
    x, dense = normal(1, 100), layers.Dense(3, "relu", bias_initializer=keras.initializers.Constant(0.5))
    layer, rng = DropConnect(dense, 0.3, seed=0), np.random.default_rng(1)
    np.testing.assert_allclose(layer(x), dense(x), atol=1e-6)
    weights, inputs = np.vstack(dense.get_weights()), np.append(x, 1)
    slow = [np.maximum(inputs @ (weights * (rng.random((101, 3)) >= 0.3)) / 0.7, 0) for _ in range(8000)]
    fast = np.array(layer(x.repeat(8000, axis=0), training=True))
    for statistic in (np.mean, np.std):
        np.testing.assert_allclose(statistic(fast, axis=0), statistic(slow, axis=0), atol=0.05)


def test_the_layers_train_under_plain_fit_on_blank_images_and_reload(tmp_path):
    strengths = FilterStrengths(layers.Conv2D(2, 3, use_bias=False), "filter")
    parts = [strengths, layers.Flatten(), GuidedDropout(variant="top-k"), DropConnect(layers.Dense(2), 0.2)]
    model = keras.Sequential([keras.Input((4, 4, 3)), *parts])
    model.compile("sgd", "mse")
    model.fit(np.zeros((4, 4, 4, 3)), np.ones((4, 2)), verbose=0)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())
    model.save(tmp_path / "model.keras")
    again, x = keras.saving.load_model(tmp_path / "model.keras"), normal(2, 4, 4, 3)
    np.testing.assert_array_equal(again(x), model(x))
    assert again.layers[-1].rate == 0.2


@pytest.mark.parametrize(
    ("method", "head"),
    [("ssf", "own"), *(("guided-dropout", head) for head in ("own", "gap", "dap"))],
)
def test_the_saved_model_answers_as_the_one_that_trained(method, head, colours, tmp_path, monkeypatch):
    images, answers = 128 + 60 * normal(4, 32, 32, 3), []

    def shake(stage, *others):
        for at, weight in enumerate(stage.model.trainable_weights):
            weight.assign_add(0.03 * normal(*weight.shape, seed=at))
        answers.append(stage.model(images))
        return [{"epoch": 1, "step": 1, "loss": 1.0, "seconds": 1.0}]

    monkeypatch.setattr("kerasrepr.training.loop.run", shake)
    model = load_model(train("lenet5", colours, tmp_path, method=method, head=head).folder)
    np.testing.assert_allclose(model(images), answers[0], atol=1e-5)
    assert model.trainable_weights == model.weights


def test_ssf_changes_only_the_length_of_each_pretrained_slice(colours, tmp_path):
    first = train("lenet5", colours, tmp_path / "first", epochs=1).folder
    second = train("lenet5", colours, tmp_path / "second", method="ssf", weights=first, epochs=3, rate=0.02)
    before, after = (load_model(run).get_layer("c3").kernel.numpy() for run in (first, second.folder))
    factors = after / before
    assert factors.std(axis=(0, 1)).max() < 1e-5 < factors.mean(axis=(0, 1)).std()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "ssf", "per": "layer"}, "Unknown per.*slice, filter"),
        ({"method": "guided-dropout", "variant": "best"}, "Unknown variant"),
        ({"method": "guided-dropout", "wait": 1}, "wait is a share"),
        ({"method": "guided-dropout", "drop": 1}, "below 1"),
        ({"method": "dropconnect", "drop": 1}, "below 1"),
    ],
)
def test_a_bad_option_is_refused_before_training(options, message, colours, tmp_path):
    with pytest.raises(InputError, match=message):
        train("lenet5", colours, tmp_path, **options)
    assert not (tmp_path / "history.csv").exists()

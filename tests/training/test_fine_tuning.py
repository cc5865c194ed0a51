"""Fine-tuning, and the defaults that keep a label in view."""

import keras
import numpy as np
import pytest
from PIL import Image

from kerasrepr import InputError, load_model, train
from kerasrepr.data import load_images
from kerasrepr.data.cache import PixelCache
from kerasrepr.evaluation import probabilities
from kerasrepr.models import LeNet5, model_info
from kerasrepr.training import Recipe, loop
from kerasrepr.training.fine_tuning import FineTuning
from kerasrepr.training.optimizer import Momentum


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    keras.utils.set_random_seed(0)
    LeNet5(classes=5).save(path := tmp_path_factory.mktemp("weights") / "lenet.keras")
    return path


def tuning(images, clusters=None, **recipe):
    keras.utils.set_random_seed(0)
    model, rows = LeNet5(classes=len(images.class_names)), np.arange(len(images))
    pixels, recipe = PixelCache(images, model_info(model).rule), Recipe(**{"probe": 100, **recipe})
    return FineTuning(model, pixels, rows, rows if clusters is None else clusters, recipe, "float32")


def test_training_starts_from_a_classifier_that_is_already_right(colours):
    images, seen = load_images(colours), []
    job = tuning(images)
    assert job.run(lambda: seen.append(probabilities(job.model, images).argmax(axis=1)))
    np.testing.assert_array_equal(seen[0], images.labels)


def test_a_tuning_that_does_harm_is_undone(colours):
    job = tuning(images := load_images(colours), check=0.25)
    first = next(layer for layer in job.model.layers if layer.weights)
    before = first.kernel.numpy()
    assert not job.run(lambda: first.kernel.assign(0 * before))
    np.testing.assert_array_equal(first.kernel.numpy(), before)
    np.testing.assert_array_equal(probabilities(job.model, images).argmax(axis=1), images.labels)


def test_a_tuning_that_helps_is_kept(colours):
    job = tuning(load_images(colours), check=0.25)
    first = next(layer for layer in job.model.layers if layer.weights)
    useful = first.kernel.numpy()
    first.kernel.assign(0 * useful)
    real_fit = job._fit

    def train():
        first.kernel.assign(useful)
        real_fit(job._features(~job.checked), ~job.checked)

    assert job.run(train)
    np.testing.assert_array_equal(first.kernel.numpy(), useful)


def test_the_images_that_judge_the_tuning_share_no_group_with_those_it_sees(colours):
    images = load_images(colours)
    clusters = np.arange(len(images)) // 2
    job = tuning(images, clusters, check=0.25, probe=6)
    assert set(images.labels[job.checked]) == {0, 1, 2}
    assert set(clusters[job.checked]).isdisjoint(clusters[job.taught])
    assert np.bincount(images.labels[job.probed & ~job.checked]).tolist() == [2, 2, 2]


def test_freezing_all_only_fits_the_classifier(weights, colours, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "run", None)
    run = train("lenet5", colours, tmp_path, weights=weights, freeze="all")
    assert (run.record["kept"], run.results["val"]["top1"]) == ("frozen", 1)
    np.testing.assert_array_equal(load_model(tmp_path).get_weights()[0], load_model(weights).get_weights()[0])


def test_adam_takes_the_steps_of_keras():
    ours, theirs = (keras.Variable(np.linspace(-1, 1, 6, dtype="float32")) for _ in range(2))
    pairs = (Momentum(0.1, adam_ratio=0.5), ours), (keras.optimizers.Adam(0.05, epsilon=1e-8), theirs)
    for gradient in np.random.default_rng(0).normal(size=(4, 6)).astype("float32"):
        for optimizer, variable in pairs:
            optimizer.apply([keras.ops.convert_to_tensor(gradient)], [variable])
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-5)


def test_a_mark_at_the_edge_of_a_wide_image_is_seen_and_its_side_is_kept(tmp_path):
    rng = np.random.default_rng(0)
    for index in range(60):
        image = rng.integers(0, 90, (40, 160, 3), np.uint8)
        image[:, slice(0, 30) if index % 2 else slice(130, 160), 0] = 255
        (folder := tmp_path / "data" / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{index}.png")
    run = train("lenet5", tmp_path / "data", tmp_path / "run", image_size=128, epochs=4)
    assert not run.record["recipe"]["mirror"] and not model_info(load_model(run.folder)).mirror
    images = load_images(tmp_path / "data")
    for crops in ("center", "ten"):
        np.testing.assert_array_equal(
            probabilities(load_model(run.folder), images, crops=crops).argmax(axis=1), images.labels
        )


def test_callbacks_see_one_epoch_for_each_row_of_the_history(colours, tmp_path):
    history = keras.callbacks.History()
    train("lenet5", colours, tmp_path, epochs=3, sizes=(0.75, 1), callbacks=[history])
    assert history.epoch == [0, 1, 2] and len(history.history["val_accuracy"]) == 3
    with pytest.raises(InputError, match="only watch"):
        train("lenet5", colours, tmp_path / "other", callbacks=[keras.callbacks.EarlyStopping()])


def test_two_groups_are_enough_and_both_are_trained_on(colours):
    job = tuning(images := load_images(colours), np.arange(len(images)) % 2, check=0.125)
    assert job.run(lambda: None) and len(job.taught) == len(images)


def test_a_resumed_run_sets_the_same_images_aside_though_it_finds_no_copies(
    weights, make_images, tmp_path, monkeypatch
):
    make_images(data := tmp_path / "data", per_class=20)
    for file in sorted(data.glob("*/*"))[::4]:
        Image.open(file).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(file.with_stem(f"other{file.stem}"))
    taught = []

    def stop(stage, devices, precision, supervision):
        taught.append(stage.batches.pixels.images.paths[stage.batches.rows].tolist())
        supervision.checkpoint.touch()
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "run", stop)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            train("lenet5", data, tmp_path / "run", weights=weights, resume=True)
    assert taught[0] == taught[1]

import csv
import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from kerasrepr import InputError, load_images, load_model, train
from kerasrepr.data.batches import Batches
from kerasrepr.files import claim
from kerasrepr.layers.multihead import all_layers
from kerasrepr.models import LeNet5, model_info
from kerasrepr.training import Recipe, fit, loop

QUICK = {"epochs": 4, "batch_size": 16}


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.fixture(scope="module")
def data(make_images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    make_images(folder / "train", per_class=24)
    make_images(folder / "test", per_class=5, seed=1)
    return folder


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    return train("lenet5", data, tmp_path_factory.mktemp("run"), tensorboard=True, **QUICK)


@pytest.fixture
def unfinished(run, tmp_path):
    """The run as it stood just before it wrote its model."""
    folder = Path(
        shutil.copytree(run.folder, tmp_path / "run", ignore=shutil.ignore_patterns("tensorb*", "*.keras"))
    )
    (folder / "run.json").write_text(json.dumps({k: v for k, v in run.record.items() if k != "results"}))
    return folder


def test_a_run_learns_and_fills_its_folder(run):
    assert run.results["test"]["images"] == 15
    assert run.results["test"]["recall"] == {"blue": 1, "green": 1, "red": 1}
    assert json.loads((run.folder / "run.json").read_text()) == run.record
    assert [row["epoch"] for row in table(run.folder / "history.csv")] == ["1", "2", "3", "4"]
    assert (run.folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    model = load_model(run.folder)
    assert model_info(model).class_names == ("blue", "green", "red")
    assert {layer.dtype_policy.name for layer in all_layers(model)} == {"float32"}


def test_the_split_is_saved_and_validation_comes_from_the_training_images(run):
    rows = table(run.folder / "split.csv")
    places = {(row["split"], Path(row["path"]).parts[-3]) for row in rows}
    assert len(rows) == 87 and places == {("train", "train"), ("val", "train"), ("test", "test")}


def test_tensorboard_reads_the_history(run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(run.folder / "tensorboard")).Reload().Tensors("loss")
    assert [event.step for event in events] == [int(row["step"]) for row in table(run.folder / "history.csv")]


def test_the_test_split_has_no_influence_on_the_model(run, data, tmp_path):
    without = train("lenet5", data / "train", tmp_path, **QUICK)
    for ours, theirs in zip(*(load_model(each.folder).get_weights() for each in (run, without)), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_nothing_overwrites_a_run(unfinished, data, make_images, tmp_path):
    before = contents(unfinished)
    for source, options, message in (
        (data, {}, "already holds a run"),
        (data, {"resume": True, "epochs": 5}, "epochs 4, not 5"),
        (data, {"resume": True, "seed": 1}, "seed 0, not 1"),
        (make_images(tmp_path / "other", seed=9), {"resume": True}, "images or labels differ"),
    ):
        with pytest.raises(InputError, match=message):
            train("lenet5", source, unfinished, **options)
    with claim(unfinished), pytest.raises(InputError, match="Another process"):
        train("lenet5", data, unfinished, resume=True)
    assert contents(unfinished) == before


def test_resuming_after_the_last_step_only_scores(run, unfinished, data):
    assert train("lenet5", data, unfinished, resume=True).results == run.results


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-999], lambda data: data[:9999] + b"oops" + data[10003:]]
)
def test_a_damaged_checkpoint_is_named(unfinished, data, damage):
    checkpoint = unfinished / "checkpoint.npz"
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    with pytest.raises(InputError, match=r"checkpoint\.npz is damaged"):
        train("lenet5", data, unfinished, resume=True)


def test_a_damaged_split_table_is_named_and_a_lost_one_is_written_again(run, unfinished, data):
    table = (unfinished / "split.csv").read_text()
    (unfinished / "split.csv").write_text(table[: table.rindex("\n", 0, -1)])
    with pytest.raises(InputError, match=r"split\.csv is damaged"):
        train("lenet5", data, unfinished, resume=True)
    (unfinished / "split.csv").unlink()
    assert train("lenet5", data, unfinished, resume=True).results == run.results
    assert (unfinished / "split.csv").read_text() == table


def fail_from(monkeypatch, first, spoil):
    original = Batches.__call__

    def batch(self, step, **how):
        return (spoil if step >= first else tuple)(original(self, step, **how))

    monkeypatch.setattr(Batches, "__call__", batch)


def test_nan_stops_with_advice_and_keeps_the_last_good_checkpoint(data, tmp_path, monkeypatch):
    fail_from(monkeypatch, 10, lambda batch: (*batch[:2], batch[2] * np.nan))
    with pytest.raises(InputError, match=r"NaN.*--rate.*checkpoint is kept"):
        train("lenet5", data, tmp_path, **QUICK)
    with np.load(tmp_path / "checkpoint.npz") as saved:
        assert 0 < json.loads(saved["header.json"])["position"]["step"] <= 10
        assert all(np.isfinite(saved[name]).all() for name in saved.files if name.isdigit())


def test_a_file_that_goes_bad_is_named_and_the_run_is_saved(data, tmp_path, monkeypatch):
    def spoil(batch):
        raise InputError("7.png is damaged.")

    fail_from(monkeypatch, 3, spoil)
    with pytest.raises(InputError, match=r"^7\.png is damaged"):
        train("lenet5", data, tmp_path, **QUICK)
    with np.load(tmp_path / "checkpoint.npz") as saved:
        assert json.loads(saved["header.json"])["position"]["step"] == 3


def test_a_full_disk_leaves_the_previous_checkpoint_whole(run, data, tmp_path, monkeypatch):
    def save(file, value, original=np.save):
        if (tmp_path / "checkpoint.npz").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        original(file, value)

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*checkpoint\.npz"):
        patch.setattr(np, "save", save)
        train("lenet5", data, tmp_path, **QUICK)
    train("lenet5", data, tmp_path, resume=True)
    for ours, theirs in zip(
        *(load_model(each).get_weights() for each in (run.folder, tmp_path)), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_fine_tuning_freezes_up_to_a_layer(run, colours, tmp_path):
    tuned = train("lenet5", colours, tmp_path, weights=run.folder, freeze="c3", epochs=1, check=0)
    before, after = load_model(run.folder), load_model(tuned.folder)
    same = [np.array_equal(before.get_layer(n).kernel, after.get_layer(n).kernel) for n in ("c1", "c3", "c5")]
    assert same == [True, True, False]
    assert not after.non_trainable_weights


def test_images_that_trained_the_starting_weights_are_not_scored(run, data, make_images, tmp_path):
    make_images(tmp_path / "data" / "train", seed=2)
    make_images(tmp_path / "data" / "test", per_class=2, seed=3)
    seen = next(row for row in table(run.folder / "split.csv") if row["split"] == "train")
    shutil.copy(seen["path"], tmp_path / "data" / "test" / seen["label"])
    tuned = train("lenet5", tmp_path / "data", tmp_path / "run", weights=run.folder, epochs=1)
    assert tuned.results["test"]["images"] == 6


def test_a_users_own_table_is_not_overwritten(colours, tmp_path):
    (tmp_path / "split.csv").write_text("mine")
    with pytest.raises(InputError, match=r"holds split\.csv"):
        train("lenet5", colours, tmp_path)
    assert (tmp_path / "split.csv").read_text() == "mine"


def test_new_layers_move_ten_times_as_far(colours):
    images, moves = load_images(colours), []
    start = LeNet5(classes=3).get_weights()
    for new_layers in ((), ("f6",)):
        model = LeNet5(classes=3)
        model.set_weights(start)
        fit(
            model,
            images,
            Recipe(epochs=1, batch_size=72, rate=0.1),
            new_layers=new_layers,
            precision="float32",
        )
        moves.append([np.abs(now - was).sum() for now, was in zip(model.get_weights(), start, strict=True)])
    np.testing.assert_allclose(np.divide(*moves[::-1]), [1] * 6 + [10] * 2 + [1] * 2, rtol=1e-2)


def test_fine_tuning_moves_a_kernel_by_the_same_share_whatever_its_size(colours):
    shares = []
    for size in (1, 8):
        model = LeNet5(classes=3)
        kernel = model.get_layer("c1").kernel
        kernel.assign(before := size * kernel.numpy())
        recipe = Recipe(epochs=1, batch_size=72, muon_rate=0.01)
        fit(model, load_images(colours), recipe, new_layers=("predictions",), precision="float32")
        shares.append(np.linalg.norm(kernel.numpy() - before) / np.linalg.norm(before))
    assert shares[1] == pytest.approx(shares[0], rel=0.4)


@pytest.mark.parametrize(("policy", "changes"), [("frozen", False), ("update", True)])
def test_the_batch_norm_policy_is_kept(colours, policy, changes):
    import keras

    from kerasrepr import as_classifier

    norm = keras.layers.BatchNormalization()
    own = keras.Sequential(
        [keras.Input((8, 8, 3)), norm, keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
    )
    fit(as_classifier(own, "abc", std=(255,)), load_images(colours), Recipe(epochs=1, batch_norm=policy))
    assert norm.moving_mean.numpy().any() == changes


def test_a_plateau_lowers_the_rate_of_the_steps_after_it(colours, monkeypatch):
    monkeypatch.setattr("kerasrepr.training.supervisor.plateaus", lambda accuracies: 2)
    images, start = load_images(colours), LeNet5(classes=3).get_weights()

    def last_bias(**changes):
        model = LeNet5(classes=3)
        model.set_weights(start)
        fit(model, images, Recipe(batch_size=72, rate=0.1, momentum=0, **changes), precision="float32")
        return model.get_weights()[-1]

    before = last_bias(epochs=1, schedule="step")
    steady, dropped = (last_bias(epochs=2, schedule=name) - before for name in ("step", "plateau"))
    np.testing.assert_allclose(dropped, steady / 100, rtol=0.01, atol=1e-8)


def test_float16_trains_with_loss_scaling(colours):
    history = fit(
        LeNet5(classes=3), load_images(colours), Recipe(epochs=3, batch_size=12), precision="float16"
    )
    assert history[-1]["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devices": "7"}, "no device gpu:7"),
        ({"freeze": "c1"}, "Without --weights"),
        ({"per_class": 99}, "Cannot take 99"),
        ({"batch_size": 10**9}, "does not fit in memory"),
        ({"head": "top"}, "Unknown head"),
    ],
)
def test_a_refused_run_leaves_its_folder_free(colours, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train("lenet5", colours, tmp_path, **options)
    assert not (tmp_path / "checkpoint.npz").exists()


def test_batches_are_not_prefetched_under_the_autotuner_which_can_stall_the_end_of_a_fit():
    steps = loop._Steps(lambda step: (np.full((2, 3), step), np.zeros(2)), range(4, 7), side=32).for_keras()
    assert steps.options().autotune.enabled is False
    assert [int(x[0, 0]) for x, _ in steps] == [4, 5, 6] and len(steps) == 3

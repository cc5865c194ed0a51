"""`train` on someone's own network, and on one of its own choosing."""

import json

import keras
import numpy as np
import pytest

from kerasrepr import InputError, compare, load_model, train
from kerasrepr.models import ViT, model_info
from kerasrepr.models.describe import image_input
from kerasrepr.training import Stopped, budget, choice, network, timing
from kerasrepr.training.supervisor import Supervisor


def hand_built():
    convolutions = [keras.layers.Conv2D(width, 3, 2, activation="relu") for width in (4, 8)]
    top = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(5)]
    return keras.Sequential([keras.Input((24, 24, 3)), *convolutions, *top], name="mine")


def test_an_untrained_model_trains_from_scratch_resumes_and_is_left_alone(colours, tmp_path, monkeypatch):
    def stop(self, epoch, logs=None):
        self.signal_number = 2
        self._after(self.current.stop)

    model, options = hand_built(), {"epochs": 12, "rate": 0.03, "resume": True}
    before = model.get_weights()
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(Supervisor, "on_epoch_end", stop)
        train(model, colours, tmp_path, **options)
    run = train(hand_built(), colours, tmp_path, **options)
    assert (run.record["recipe"]["probe"], run.results["val"]["top1"]) == (0, 1)
    assert model_info(load_model(run)).class_names == ("blue", "green", "red")
    assert all(map(np.array_equal, before, model.get_weights()))


def test_a_trained_file_is_fine_tuned_with_its_stated_scaling(cli, colours, tmp_path):
    model = hand_built()
    model.layers[0].bias.assign([0.1, 0.2, 0.3, 0.4])
    model.save(file := tmp_path / "mine.keras")
    options = ("--std", 255, "--freeze", "all", "--json")
    record = json.loads(cli("train", file, "--data", colours, "--out", tmp_path / "run", *options).stdout)
    with pytest.raises(InputError, match="has network"):
        train(file, colours, tmp_path / "run", freeze="all", resume=True)
    trained = load_model(record["folder"])
    assert record["results"]["val"]["top1"] == 1 and image_input(trained).std.max() == 255
    np.testing.assert_array_equal(trained.get_weights()[0], model.get_weights()[0])


def test_heads_are_compared_on_a_model_in_memory(colours, tmp_path):
    found = compare(hand_built(), colours, tmp_path, heads=["own", "gmp"], seeds=2, epochs=1)
    assert [row.variant for row in found.rows] == ["own", "gmp"]
    assert load_model(tmp_path / "fast-gmp-all-seed1").get_layer("gmp")


def test_without_a_name_the_size_and_the_work_follow_the_time(colours, tmp_path, monkeypatch):
    keras.utils.set_random_seed(0)
    ViT(input_shape=(56, 56, 3), classes=2, patch=14, width=16, depth=4).save(file := tmp_path / "vit.keras")
    monkeypatch.setattr(network, "BEST", ("vit", str(file)))
    monkeypatch.setattr(timing, "time_network", lambda *_: 1.5)  # at 56 pixels; it leaves time for 84
    monkeypatch.setattr(timing, "time_scoring", lambda *_: (0.0, 1.0))
    monkeypatch.setattr(budget.Rehearsal, "fit", lambda self: None)
    monkeypatch.setattr(budget.Costs, "training", lambda self, epochs: 1e6 * epochs)
    run = train(data=colours, out=tmp_path / "run", minutes=10)
    assert run.record["settings"]["image_size"] == 84 in choice.SIDES
    assert (run.record["kept"], run.results["val"]["top1"]) == ("frozen", 1)
    assert train(data=colours, out=run.folder, resume=True).record == run.record
    assert train("vit", colours, tmp_path / "next", weights=run, freeze="all").record["kept"] == "frozen"


@pytest.mark.parametrize(
    ("name", "message"),
    [(None, "needs the name"), ("resnet18.a1_in1k", "already names"), ("a.keras", "its own"), (7, "not 7")],
)
def test_weights_beside_the_wrong_kind_of_name_are_refused(name, message, colours):
    with pytest.raises(InputError, match=message):
        train(name, colours, weights="a1_in1k")


def test_a_tag_in_the_name_means_weights():
    with network.network_of("ResNet18.a1_in1k", None, None) as found:
        assert (found.architecture, found.weights, found.title) == ("resnet18", "a1_in1k", "resnet18")

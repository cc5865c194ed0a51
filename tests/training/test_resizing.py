import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasrepr import load_images, load_model, train
from kerasrepr.info import ResizeRule
from kerasrepr.models import AlexNet, ResNet20, update_info
from kerasrepr.training import Recipe, Stopped, fit
from kerasrepr.training.resizing import Form, in_form, phases, silence_late_blocks
from kerasrepr.training.supervisor import Supervisor


@given(st.lists(st.sampled_from([0.5, 0.75, 1.0]), max_size=6), st.integers(1, 50), st.floats(0, 0.99))
def test_each_step_has_the_form_of_its_part(sizes, per_part, shallow):
    each = np.repeat(sizes or [1.0], per_part).tolist()
    expected = [(step, Form(size, step + 1 <= shallow * len(each))) for step, size in enumerate(each)]
    parts = phases(Recipe(sizes=tuple(sizes), shallow=shallow), len(each))
    assert [(step, form) for form, steps in parts for step in steps] == expected


def test_silenced_blocks_join_without_changing_the_answers():
    model, images = (
        ResNet20(input_shape=(16, 16, 3), classes=3),
        np.random.default_rng(0).random((2, 16, 16, 3)),
    )
    shallow = in_form(model, Form(shallow=True))
    assert len([layer for layer in shallow.layers if layer.name.endswith("_add")]) == 3
    assert not np.allclose(shallow(255 * images), model(255 * images), atol=1e-4)
    silence_late_blocks(model)
    np.testing.assert_allclose(shallow(255 * images), model(255 * images), atol=1e-6)


def test_blocks_that_have_trained_are_not_silenced():
    model = ResNet20(input_shape=(8, 8, 3), classes=3)
    model(np.random.default_rng(0).random((2, 8, 8, 3)), training=True)
    silence_late_blocks(model)
    assert model.get_layer("stage2_block2_conv2_bn").gamma.numpy().all()


@pytest.mark.parametrize(
    ("builder", "head", "side", "smaller"),
    [
        (AlexNet, None, 32, 16),
        (AlexNet, "gap", 128, 80),  # 64 is too small for the published form
        (AlexNet, "dap", 24, 16),
        (ResNet20, "dap", 32, 16),
        (ResNet20, None, 8, 8),
    ],
)
def test_a_smaller_twin_has_the_models_own_variables_in_order(builder, head, side, smaller):
    model = builder(input_shape=(side, side, 3), classes=3, head=head)
    twin = in_form(model, Form(0.5))
    assert list(map(id, twin.trainable_variables)) == list(map(id, model.trainable_variables))
    assert type(twin) is type(model) and twin.input_shape[1] == smaller
    np.testing.assert_allclose(np.sum(twin(np.zeros((2, smaller, smaller, 3))), axis=1), 1, rtol=1e-5)


def test_a_model_of_any_size_trains_at_its_rules(colours):
    model = ResNet20(input_shape=(None, None, 3), classes=3)
    update_info(model, rule=ResizeRule((8, 8)))
    assert np.isfinite(fit(model, load_images(colours), Recipe(epochs=1, batch_size=36))[-1]["loss"])


def test_a_run_stopped_between_sizes_ends_as_an_unbroken_one(colours, tmp_path, monkeypatch):
    options = {"sizes": "0.75,1", "head": "dap", "average": 0.9, "epochs": 4, "batch_size": 8, "resume": True}
    whole, shapes, begin = (
        train("lenet5", colours, tmp_path / "whole", **options),
        [],
        Supervisor.on_epoch_end,
    )

    def stop(self, epoch, logs=None):
        shapes.append(self.model.input_shape[1])
        self.signal_number = 2
        begin(self, epoch, logs)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(Supervisor, "on_epoch_end", stop)
        train("lenet5", colours, tmp_path / "broken", **options)
    resumed = load_model(train("lenet5", colours, tmp_path / "broken", **options).folder)
    assert (shapes, resumed.input_shape[1]) == ([24], 32)
    for ours, theirs in zip(resumed.get_weights(), load_model(whole.folder).get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)

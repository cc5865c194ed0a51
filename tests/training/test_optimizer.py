import keras
import numpy as np
import pytest

from kerasrepr.training import Recipe
from kerasrepr.training.optimizer import Momentum
from kerasrepr.training.schedule import Schedule, plateaus

RNG = np.random.default_rng(0)


def stepped(optimizer, start, gradients, name="kernel"):
    variable = keras.Variable(start.astype("float32"), name=name)
    for gradient in gradients:
        optimizer.apply([keras.ops.convert_to_tensor(gradient, "float32")], [variable])
    return variable.numpy()


@pytest.mark.parametrize(("name", "decay"), [("kernel", 0.05), ("bias", 0)])
def test_sgd_is_the_update_rule_of_alexnets_paper(name, decay):
    start, gradients = RNG.normal(size=(4, 3)), RNG.normal(size=(5, 4, 3))
    w, v = start, 0
    for gradient in gradients:
        v = 0.9 * v - decay * 0.1 * w - 0.1 * gradient
        w = w + v
    np.testing.assert_allclose(stepped(Momentum(0.1, decay=0.05), start, gradients, name), w, atol=1e-5)


def test_nesterov_momentum_equals_kerass():
    start, gradients = RNG.normal(size=(4, 3)), RNG.normal(size=(5, 4, 3))
    expected = stepped(keras.optimizers.SGD(0.1, 0.9, nesterov=True), start, gradients)
    np.testing.assert_allclose(stepped(Momentum(0.1, nesterov=True), start, gradients), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 3, 4, 8), (1, 1, 4, 16)])
def test_muon_applies_its_polynomial_to_the_singular_values(shape):
    start, gradients = RNG.normal(size=shape), RNG.normal(size=(3, *shape))
    w, v = start, 0
    for gradient in gradients:
        v = 0.9 * v + gradient
        left, values, right = np.linalg.svd((gradient + 0.9 * v).reshape(-1, shape[-1]), full_matrices=False)
        values /= np.linalg.norm(values)
        for _ in range(3):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        gain = max(1, shape[-1] / len(left)) ** 0.5
        w = (1 - 0.2 * 0.3) * w - 0.2 * gain * (left * values @ right).reshape(shape)
    found = stepped(Momentum(0.1, muon_ratio=2, muon_decay=0.3), start, gradients)
    np.testing.assert_allclose(found, w, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "rates"),
    [
        ({"warmup": 0.2}, {0: 0.05, 19: 1, 60: 0.5, 100: 0}),
        ({"schedule": "cosine"}, {0: 1, 25: 0.8536, 50: 0.5, 100: 0}),
        ({"schedule": "step", "drops": (0.5, 0.75)}, {0: 1, 49: 1, 50: 0.1, 75: 0.01}),
    ],
)
def test_schedules(changes, rates):
    schedule = Schedule(Recipe(rate=1, **changes), 100)
    assert {step: float(schedule(step)) for step in rates} == pytest.approx(rates, abs=1e-4)


def test_a_plateau_counts_only_once_learning_has_begun():
    assert plateaus([0.1] * 30) == plateaus(np.linspace(0.1, 0.9, 30)) == 0
    assert [plateaus([0.1] + [0.5] * length) for length in (5, 6, 11, 99)] == [0, 1, 2, 3]

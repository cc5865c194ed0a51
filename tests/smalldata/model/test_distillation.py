import csv

import keras
import numpy as np
import pytest
from keras import layers
from PIL import Image
from scipy.special import softmax
from scipy.stats import entropy

from kerasrepr import InputError, as_classifier, load_model, train
from kerasrepr.layers import Orientations, every_head
from kerasrepr.models import get_architecture
from kerasrepr.smalldata.model import DistillationLoss, FlowDistance, HintDistance, Teacher, flow_matrix
from kerasrepr.smalldata.model.data_distill import most_confident
from kerasrepr.smalldata.model.teacher import Resample
from kerasrepr.smalldata.model.trunk import stage_ends, tapped

ROW = {"epoch": 1, "step": 1, "loss": 1.0, "seconds": 1.0}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, "float32")


def save_teacher(path, names, side=48):
    """A foreign model of logits on BGR in 0-1, which reads the colour off and knows a fourth class too."""
    body = [layers.Conv2D(4, 3, activation="relu"), layers.Conv2D(4, 3, 2, activation="relu")]
    top = [layers.GlobalAveragePooling2D(), layers.Dense(4)]
    network = keras.Sequential([keras.Input((side, side, 3)), *body, *top])
    for layer in body:
        layer.kernel.assign(np.broadcast_to(np.eye(layer.kernel.shape[2], 4) / 9, layer.kernel.shape))
    top[1].kernel.assign(20 * np.eye(4)[:, [3, 2, 0, 1]])
    as_classifier(network, names, std=(255,), bgr=True, logits=True).save(path)
    return path


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return save_teacher(tmp_path_factory.mktemp("teacher") / "model.keras", ["grey", "Red", "blue", "green"])


@pytest.fixture
def stages(monkeypatch):
    """The stages that a method asks for, none of them trained."""
    seen = []
    monkeypatch.setattr("kerasrepr.training.loop.run", lambda stage, *others: seen.append(stage) or [ROW])
    return seen


def test_the_distillation_loss_matches_scipy():
    student, teacher, labels = 3 * normal(5, 4), 3 * normal(5, 4, seed=1), softmax(normal(5, 4, seed=2), 1)
    wanted = [
        -0.3 * y @ np.log(softmax(s)) + 0.7 * 4 * entropy(softmax(t / 2), softmax(s / 2))
        for s, t, y in zip(student, teacher, labels, strict=True)
    ]
    both = np.hstack([softmax(student, 1), softmax(teacher, 1)])
    np.testing.assert_allclose(DistillationLoss(2, 0.3, reduction=None)(labels, both), wanted, rtol=1e-4)


def test_flow_matrices_and_hints_match_loops():
    first, second = normal(2, 4, 4, 3), normal(2, 2, 2, 5, seed=1)
    wanted = np.zeros((2, 3, 5))
    for image, row, column in np.ndindex(2, 2, 2):
        pooled = first[image, 2 * row : 2 * row + 2, 2 * column : 2 * column + 2].max(axis=(0, 1))
        wanted[image] += np.outer(pooled, second[image, row, column]) / 4
    np.testing.assert_allclose(flow_matrix(first, second), wanted, atol=1e-5)

    theirs = [normal(2, 8, 8, 3, seed=2), normal(2, 8, 8, 5, seed=3)]
    pairs = zip(wanted, np.array(flow_matrix(*theirs)), strict=True)
    distances = [np.square(a / np.linalg.norm(a) - b / np.linalg.norm(b)).sum() for a, b in pairs]
    np.testing.assert_allclose(FlowDistance()([[first, second], theirs]), distances, rtol=1e-4)

    hints = 50 * normal(2, 4, 4, 3, seed=4)
    errors = [
        np.square(a - b / np.square(b).mean() ** 0.5).mean() / 2 for a, b in zip(first, hints, strict=True)
    ]
    np.testing.assert_allclose(HintDistance()([first, hints]), errors, rtol=1e-4)


def test_dead_maps_and_certain_answers_give_finite_gradients():
    import tensorflow as tf

    maps, answers = tf.Variable(tf.zeros((2, 4, 4, 3))), tf.Variable([[1.0, 0.0, 0.0, 1.0]])
    with tf.GradientTape() as tape:
        x = 1 * maps
        losses = HintDistance()([x, x]) + FlowDistance()([[x, x], [x, x]])
        losses += DistillationLoss()(np.float32([[0, 1]]), 1 * answers)
    assert all(np.isfinite(value).all() for value in (losses, *tape.gradient(losses, [maps, answers])))


def test_under_plain_fit_the_student_is_in_training_mode_and_the_teacher_is_not():
    images = keras.Input((2,))
    teacher, student = (
        keras.Sequential([keras.Input((2,)), layers.BatchNormalization(), layers.Softmax()]) for _ in range(2)
    )
    answers = Teacher(teacher)(images)
    model = keras.Model(images, layers.Concatenate()([student(answers), answers]))  # the teacher runs first
    model.compile("sgd", DistillationLoss())
    model.fit(normal(4, 2), np.eye(2)[[0, 1, 0, 1]], verbose=0)
    assert model.weights == student.weights
    assert student.layers[0].moving_mean.numpy().all() and not teacher.layers[0].moving_mean.numpy().any()


def test_resampling_matches_pillow():
    x = normal(1, 16, 12, 1)
    wanted = Image.fromarray(x[0, ..., 0]).resize((5, 4), Image.Resampling.BILINEAR, (3, 4, 9, 12))
    np.testing.assert_allclose(Resample((4, 5), 0.5)(x)[0, ..., 0], wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("network", "ends"),
    [
        ("lenet5", "c1 c3"),
        ("nin", "mlpconv1_1 mlpconv1 mlpconv2 mlpconv3"),
        ("resnet20", "conv1_relu stage1 stage2 stage3"),
        ("googlenet", "conv1_3x3 inception_3b inception_4e inception_5b"),
    ],
)
def test_stages_end_where_the_resolution_changes(network, ends):
    model = get_architecture(network)(input_shape=(32, 32, 3), classes=3, init="zeros")
    assert stage_ends(model) == ends.split()


def test_a_teacher_of_another_size_scaling_and_class_order_teaches_alone(teacher, make_images, tmp_path):
    images = make_images(tmp_path / "images", size=(48, 48))
    options = {"method": "distill", "teacher": teacher, "hard": 0, "image_size": 32, "epochs": 5}
    run = train("lenet5", images, tmp_path / "run", **options)
    assert run.results["val"]["top1"] == 1
    with (run.folder / "history.csv").open() as file:
        assert float(list(csv.DictReader(file))[-1]["accuracy"]) > 0.9


@pytest.mark.parametrize(("side", "shown"), [(32, 32), (40, 40), (64, 48)])
def test_the_teacher_gets_the_detail_that_the_files_have(side, shown, teacher, make_images, stages, tmp_path):
    images = make_images(tmp_path / "images", size=(side, side))
    train("lenet5", images, tmp_path / "run", method="distill", teacher=teacher, image_size=32)
    assert stages[0].batches(0)[0].shape[1:3] == stages[0].model.input_shape[1:3] == (shown, shown)


def test_distillation_trains_only_each_images_worst_dap_window(teacher, colours, stages, tmp_path):
    train("lenet5", colours, tmp_path, method="distill", teacher=teacher, head="dap")
    (stage,), (x, y, _) = stages, stages[0].batches(0)
    stage.model.compile("sgd", stage.loss)
    with every_head():
        heads = np.array(stage.model(x, training=True))
    worst = 1 + (heads[:, 1:, :3] * y[:, None]).sum(axis=2).argmin(axis=1)
    wanted = stage.loss(y, heads[np.arange(len(y)), worst])
    np.testing.assert_allclose(stage.model.compute_loss(x, y, heads), wanted, rtol=1e-4)


@pytest.mark.parametrize("options", [{"method": "fsp"}, {"method": "fitnets", "hard": 1}])
def test_features_are_learned_from_a_teacher_of_other_classes(options, colours, tmp_path):
    teacher = save_teacher(tmp_path / "model.keras", list("abcd"), side=24)
    run = train("lenet5", colours, tmp_path / "run", teacher=teacher, epochs=6, share=0.5, **options)
    with (run.folder / "history.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["stage"] for row in rows] == list("111222")
    assert float(rows[2]["loss"]) < float(rows[0]["loss"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "distill"}, "does not know 3 classes: .*blue"),
        ({"method": "fitnets"}, "does not know 3 classes"),
        ({"method": "fitnets", "hard": 1, "guided": "f6"}, "f6 is not a feature map.*c1, c3"),
        ({"method": "fitnets", "hard": 1, "hint": "middle"}, "Unknown layer 'middle'"),
        ({"method": "fsp", "share": 1}, "share must be above 0 and below 1"),
        ({"method": "distill", "temperature": 0}, "temperature must be above 0"),
    ],
)
def test_an_unsuitable_teacher_or_option_is_refused_before_training(
    options, message, colours, stages, tmp_path
):
    teacher = save_teacher(tmp_path / "model.keras", list("abcd"))
    with pytest.raises(InputError, match=message):
        train("lenet5", colours, tmp_path / "run", teacher=teacher, **options)
    assert not stages


def test_a_studys_turned_images_give_no_hints():
    model = keras.Sequential([keras.Input((4, 4, 3)), Orientations(), layers.Conv2D(2, 1, name="map")])
    with pytest.raises(InputError, match="turns each image"):
        tapped(model, ["map"])


def test_the_surest_images_of_each_class_are_kept():
    first = np.array([0.99, 0.9, 0.95, 0.8, 0.4, 0.3])
    assert most_confident(np.stack([first, 1 - first], axis=1), 0.5).tolist() == [0, 2, 5]


def test_data_distillation_starts_afresh_on_mixed_batches(colours, make_images, tmp_path, monkeypatch):
    from kerasrepr.training.loop import run

    seen = []

    def spy(stage, *others):
        seen.append((stage, stage.model.get_weights()))
        return run(stage, *others)

    monkeypatch.setattr("kerasrepr.training.loop.run", spy)
    target = make_images(tmp_path / "target", size=(32, 32), seed=3)
    for file in target.glob("*/*.png"):  # a black corner tells them from the labelled images
        (image := Image.open(file)).paste(0, (0, 0, 1, 1))
        image.save(file)
    plain = {"crop": "none", "mirror": False, "color_noise": 0, "batch_size": 10, "epochs": 3}
    done = train("lenet5", colours, tmp_path / "run", method="data-distill", target=target, **plain)
    (first, start), (second, restart) = seen
    assert all(map(np.array_equal, start, restart)) and second.steps == pytest.approx(
        first.steps / 0.6, abs=1
    )
    x, y, _ = second.batches(0)
    assert (x[:, 0, 0].sum(axis=1) == 0).reshape(2, 5).sum(axis=1).tolist() == [2, 2]
    np.testing.assert_array_equal(y.argmax(axis=1), 2 - x.mean(axis=(1, 2)).argmax(axis=1))
    assert load_model(done.folder).output_shape == (None, 3)

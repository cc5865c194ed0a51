import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from kerasrepr import InputError, Predictor, evaluate, features, load_images, predict
from kerasrepr.data import list_images
from kerasrepr.data.audit import audit
from kerasrepr.data.summary import inspect_images

X = np.random.default_rng(0).integers(0, 256, (12, 6, 5, 3), "uint8")
Y = np.arange(12) % 2


def pixels(images):
    return [images.image(row) for row in range(len(images))]


def names(images):
    return [images.class_names[label] for label in images.labels]


def pairs(x, y):
    return tf.data.Dataset.from_tensor_slices((x, y))


def with_cells(cells, labels, column="image"):
    return pd.DataFrame({column: list(cells), "label": labels})


FORMS = {
    "arrays": lambda files, x, y: (x, y),
    "floats": lambda files, x, y: (x.astype("float32"), np.array(y)),
    "channels first": lambda files, x, y: (x.transpose(0, 3, 1, 2), y),
    "PIL": lambda files, x, y: (list(map(Image.open, files)), pd.Series(y, dtype="category")),
    "bytes": lambda files, x, y: ([file.read_bytes() for file in files], y),
    "paths": lambda files, x, y: (files, y),
    "generator": lambda files, x, y: zip(x, y, strict=True),
    "dataset": lambda files, x, y: pairs(x, y),
    "batched floats": lambda files, x, y: pairs(x.astype("float32"), y).batch(5),
    "dataset of paths": lambda files, x, y: pairs(list(map(str, files)), y).batch(4),
    "dataset of dictionaries": lambda files, x, y: tf.data.Dataset.from_tensor_slices(
        {"image": x, "label": y}
    ),
    "frame of paths": lambda files, x, y: with_cells(files, y, "filename").set_index("filename"),
    "frame of arrays": lambda files, x, y: with_cells(x, y, "scan").set_axis(range(len(x), 0, -1)),
    "frame of records": lambda files, x, y: with_cells(({"bytes": f.read_bytes()} for f in files), y),
}


@pytest.fixture(scope="module")
def predictor(by_colour):
    return Predictor(by_colour(), precision="float32")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_the_same_images_and_labels(form, colours, predictor):
    files = sorted(colours.glob("*/0-[0-3].png"))
    x, y = np.stack([np.asarray(Image.open(file)) for file in files]), [file.parent.name for file in files]
    images = load_images(FORMS[form](files, x, y))
    assert names(images) == y
    np.testing.assert_array_equal(pixels(images), x)
    np.testing.assert_array_equal(pixels(list_images(FORMS[form](files, x, y))), x)
    np.testing.assert_array_equal(predictor(FORMS[form](files, x, y)), predictor(files))


def test_the_commands_take_arrays(colours, by_colour):
    images, model = load_images(colours), by_colour()
    x = np.stack(pixels(images))
    np.testing.assert_array_equal(
        evaluate(model, (x, names(images))).confidences, evaluate(model, colours).confidences
    )
    assert [(one.path, one.label) for one in predict(model, x[30])] == [("arrays[0]", "green")]
    found = features(model, x, "mean", precision="float32")
    np.testing.assert_allclose(found.values, x.mean(axis=(1, 2)) / 64, atol=0.02)
    assert list(found.to_frame().columns) == ["path", 0, 1, 2]
    with pytest.raises(InputError, match="class_names="):
        evaluate(model, (x, images.labels))


def test_equal_pixels_are_one_file_in_any_form_so_that_a_model_knows_them():
    grey = X[..., 0]
    forms = [
        grey,
        grey[..., None],
        np.stack([grey] * 3, -1),
        grey.astype(float),
        [*map(Image.fromarray, grey)],
    ]
    digests = [
        audit(load_images(source)).digests for source in (*((x, Y) for x in forms), pairs(grey, Y).batch(5))
    ]
    assert all((each == digests[0]).all() for each in digests) and len(set(digests[0])) == 12
    report = inspect_images((X[[*range(11), 1]], Y))
    assert (report["identical"], report["files"]["ignored"]) == ([["arrays[1]", "arrays[11]"]], 0)


@given(arrays(np.uint8, st.tuples(st.integers(5, 9), st.integers(1, 9), st.sampled_from([1, 3, 4]))))
def test_an_array_reads_as_its_png_file_does(array):
    picture = Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
    picture.save(file := io.BytesIO(), "png")
    expected, *others = pixels(list_images([file.getvalue(), array, picture]))
    np.testing.assert_array_equal(others, [expected] * 2)


def test_a_pil_image_is_turned_upright_and_left_as_it_was():
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(X[0]).save(file := io.BytesIO(), "png", exif=exif)
    picture = Image.open(file)
    np.testing.assert_array_equal(list_images(picture).image(0), np.rot90(X[0], -1))
    assert picture.size == (5, 6)


def test_deep_arrays_follow_the_pixel_range(by_colour):
    deep = np.full((8, 8, 3), (1000, 500, 0), "uint16")
    predictor = Predictor(by_colour(pixel_range=(0, 2550)), precision="float32")
    expected = predictor((deep // 10).astype("uint8"))
    for given_as in (deep, deep.astype("int16"), list_images(deep)):
        np.testing.assert_array_equal(predictor(given_as), expected)


def test_numbered_labels_keep_their_order_and_take_names(colours):
    labels = np.arange(12)[::-1]
    for y in (labels, labels[:, None], labels.astype(float), np.eye(12)[labels], list(labels)):
        np.testing.assert_array_equal(load_images((X, y)).labels, labels)
    assert names(load_images((X, 2 * Y), class_names=["z", "unused", "a"]))[:2] == ["z", "a"]
    dataset = tf.keras.utils.image_dataset_from_directory(colours, image_size=(8, 8), verbose=False)
    images = load_images(dataset)  # which is shuffled anew at each pass
    strongest = [("red", "green", "blue")[image.mean(axis=(0, 1)).argmax()] for image in pixels(images)]
    assert names(images) == strongest


def test_a_frame_is_a_label_table_with_groups_and_splits():
    table = with_cells(X, Y).assign(
        patient_id=np.arange(12) // 2, split=["train"] * 8 + ["Testing"] * 4, age=3.0
    )
    images = load_images(table.set_index("patient_id"))
    assert len(set(images.groups)) == 6 and len(images.split("test")) == 4
    assert images.to_frame().loc[11, ["path", "label", "age"]].tolist() == ["DataFrame[11]", "1", "3"]
    with pytest.raises(InputError, match="line 2 has no label"):
        load_images(with_cells(X[:3], pd.array([0, 1, None], "Int64")))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((X / 255, Y), "Multiply them by 255"),
        ((X / 127.5 - 1, Y), "already normalised"),
        (((X / 255 - 0.45) / 0.22, Y), "already normalised"),
        ((X - 120.0, Y), "without preprocess_input"),
        ((X * np.nan, Y), "NaN"),
        ((X.reshape(12, -1), Y), "Reshape"),
        ((X[:, None], Y), r"arrays\[0\] is uint8 of shape"),
        ((X, Y[1:]), "12 images and 11 labels"),
        ((X, Y + 0.5), "one whole number or name"),
        ((X, [*Y[1:], None]), r"arrays\[11\] has no label"),
        ((X, np.where(Y, np.nan, 1)), r"arrays\[1\] has no label"),
        ((X, [[0]] * 11 + [[0, 1]]), "differ in shape"),
        ((X, None), "arrays or lists"),
        (((X, Y), (X, Y)), "type tuple|of shape"),
        (([None, 3], [0, 1]), "type NoneType"),
        (X, "no labels"),
        ([], "no images"),
        (7, "type int"),
        (None, "type NoneType"),
        ({"x": X, "y": Y}, "type dict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_labelled_images_is_refused_with_the_fix(source, message):
    with pytest.raises(InputError, match=message):
        load_images(source)


def test_scaled_floats_and_endless_streams_are_refused_everywhere(predictor):
    for scaled in (X[0] / 255, X / 255, iter(X / 255), pairs(X / 255, Y), with_cells(X / 255, Y)):
        with pytest.raises(InputError, match="Multiply them by 255"):
            predictor(scaled)
    with pytest.raises(InputError, match=r"before \.repeat"):
        load_images(pairs(X, Y).repeat())
    assert len(load_images((np.concatenate([X[1:], X[:1] / 255]), Y))) == 12  # one image may be dark


def test_a_stream_is_not_held_in_memory():
    stream = ((np.full((200, 200, 3), index, "uint8"), index % 2) for index in range(200))
    tracemalloc.start()
    images = load_images(stream)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 24e6 / 10 and images.image(150)[0, 0, 0] == 150

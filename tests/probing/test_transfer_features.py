import keras
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from kerasrepr.data import load_images
from kerasrepr.models import AlexNet
from kerasrepr.probing.backbones import Backbones
from kerasrepr.probing.features import Extractor
from kerasrepr.transfer import LayerBlend, TransferFeatures

IMAGES = np.random.default_rng(0).integers(256, size=(12, 16, 16, 3), dtype="uint8")
DARK = np.arange(12) % 3 == 0
IMAGES[DARK] //= 2


@pytest.fixture(scope="module")
def backbone():
    return AlexNet(input_shape=(16, 16, 3), classes=3)


@pytest.fixture(scope="module")
def turned(backbone):
    return TransferFeatures(backbone, turns=True).fit()


def test_features_equal_the_layers_of_each_flip_and_turn(backbone, turned):
    cut = keras.Model(backbone.input, [backbone.get_layer(name).output for name in ("pool5", "fc6", "fc7")])

    def pooled(images):
        maps, *dense = map(np.asarray, cut(images.astype("float32")))
        return np.hstack([maps.mean(axis=(1, 2)), maps.std(axis=(1, 2)), *dense])

    views = [np.rot90(side, k, (1, 2)) for side in (IMAGES, IMAGES[:, ::-1]) for k in range(4)]
    expected = np.hstack([pooled(IMAGES), np.mean([pooled(view) for view in views], axis=0)])
    np.testing.assert_allclose(turned.transform(IMAGES), expected, atol=1.1e-3)
    flat = np.asarray(cut(IMAGES.astype("float32"))[0]).reshape(len(IMAGES), -1)
    np.testing.assert_allclose(TransferFeatures(backbone, "pool5").fit_transform(IMAGES), flat, atol=1e-4)


@pytest.mark.parametrize("pooling", [0, 1])
def test_the_keras_model_equals_the_blend(backbone, turned, pooling):
    X = turned.transform(IMAGES)
    only = X * (np.arange(X.shape[1]) // (X.shape[1] // 2) == pooling)
    blend = LayerBlend(turned.widths_, 2).fit(only, DARK)
    assert blend.pooling_ == pooling
    model = Backbones(backbone).model(blend, {"a": "a", "b": "b"})
    np.testing.assert_allclose(model(IMAGES.astype("float32")), blend.predict_proba(X), atol=1e-4)


def test_the_cache_goes_by_content(backbone):
    extractor, seen = Extractor(backbone), []

    def extract(keys):
        return extractor.extract(keys, lambda index: seen.append(keys[index]) or IMAGES[int(keys[index])])[
            "upright"
        ]

    first = extract(["0", "1"])
    np.testing.assert_allclose(extract(["1", "2", "0"])[::2], first[::-1], atol=1e-5)
    assert sorted(seen) == ["0", "1", "2"]
    assert Extractor(AlexNet(input_shape=(16, 16, 3), classes=3)).key != extractor.key


def test_a_pipeline_takes_file_names(backbone, colours):
    images = load_images(colours)
    pipeline = make_pipeline(TransferFeatures(backbone, "fc6"), LayerBlend())
    assert (
        pipeline.fit(images.paths[::2], images.labels[::2]).score(images.paths[1::2], images.labels[1::2])
        == 1
    )

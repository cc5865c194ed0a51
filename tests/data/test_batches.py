import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasrepr.data import load_images
from kerasrepr.data.augment import Augmentation
from kerasrepr.data.batches import Batches
from kerasrepr.data.cache import PixelCache
from kerasrepr.info import ResizeRule

EVERYTHING = Augmentation("scaled", color_noise=0.1, distort=1, erase=0.5, mix=0.5)


@pytest.fixture(scope="module")
def pixels(colours):
    return PixelCache(load_images(colours), ResizeRule((14, 14), 16))


@given(st.integers(1, 72), st.integers(1, 100), st.integers(0, 5))
def test_every_epoch_shows_each_image_once_in_full_batches(pixels, count, size, seed):
    rows = np.arange(72)[-count:]
    batches = Batches(pixels, rows, size, Augmentation(), seed)
    drawn = np.stack([batches.indices(step) for step in range(3 * count // size + 1)])
    assert drawn.shape[1] == size
    assert (np.sort(drawn.ravel()[: 3 * count].reshape(3, count)) == rows).all()


def test_a_batch_depends_only_on_the_seed_and_the_step(pixels):
    uncached = PixelCache(pixels.images, pixels.rule, budget=0)
    first, again, other = (
        Batches(cache, np.arange(72), 16, EVERYTHING, seed)
        for cache, seed in ((pixels, 1), (uncached, 1), (pixels, 2))
    )
    in_order = [first(step) for step in range(9)]
    for ours, theirs in zip(in_order[8], again(8), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert (in_order[8][0] != other(8)[0]).any()


@given(st.integers(1, 70), st.integers(1, 5), st.integers(0, 20))
def test_workers_shares_make_up_the_whole_batch(pixels, size, workers, step):
    batches = Batches(pixels, np.arange(72), size * workers, EVERYTHING, 0)
    shares = [batches(step, slice(size * worker, size * (worker + 1))) for worker in range(workers)]
    for whole, parts in zip(batches(step), zip(*shares, strict=True), strict=True):
        np.testing.assert_array_equal(whole, np.concatenate(parts))


def test_a_worker_reads_only_its_own_share(pixels, monkeypatch):
    batches, read = Batches(pixels, np.arange(72), 64, Augmentation(), 0), []
    monkeypatch.setattr(
        PixelCache, "__getitem__", lambda self, row: read.append(row) or np.zeros((16, 16, 3), "uint8")
    )
    batches(0, slice(32, 64))
    assert read == batches.indices(0)[32:].tolist()


def test_the_cache_keeps_to_its_budget_and_decodes_once(pixels):
    cache = PixelCache(pixels.images, pixels.rule, budget=2 * 16 * 16 * 3)
    assert [cache[index] is cache[index] for index in range(4)] == [True, True, False, False]


def test_balancing_gives_each_class_the_same_total_weight(pixels):
    rows = np.r_[0:24, 24:30, 48:50]
    _, targets, weights = Batches(pixels, rows, 32, Augmentation(), 0, balance=True)(0)
    np.testing.assert_allclose(weights @ targets, 32 / 3, rtol=1e-6)

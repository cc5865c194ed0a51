import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from kerasrepr.caches import cache_entries
from kerasrepr.data import cache, load_images
from kerasrepr.data.audit import audit, scan
from kerasrepr.data.cache import PixelCache
from kerasrepr.data.decode import decode
from kerasrepr.info import ResizeRule

RULE = ResizeRule((32, 32), 40)


@pytest.fixture
def images(make_images, tmp_path, monkeypatch):
    monkeypatch.setenv("KERASREPR_CACHE", str(tmp_path / "cache"))
    return load_images(make_images(tmp_path / "images", per_class=3, size=(48, 60), suffix=".bmp"))


@pytest.fixture
def decoded(monkeypatch):
    """The paths that have been decoded."""
    paths = []
    for module in (cache, scan):
        monkeypatch.setattr(
            module, "decode", lambda file, path, *more: paths.append(path) or decode(file, path, *more)
        )
    return paths


def run(images, rule=RULE, **options):
    """Audit and read the images as training does."""
    pixels = PixelCache(images, rule, **options)
    found = audit(images, keep=pixels.add)
    return asdict(found), [pixels[index] for index in range(len(images))]


def test_a_second_run_decodes_nothing_and_no_state_of_the_cache_changes_a_result(
    images, decoded, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setenv("KERASREPR_CACHE_GB", "0")
        expected = run(images)
        patch.setenv("KERASREPR_CACHE_GB", "0.00006")
        np.testing.assert_equal([run(images), run(images)], [expected] * 2)
    np.testing.assert_equal(run(images), expected)
    decoded.clear()
    np.testing.assert_equal(run(images, budget=0), expected)
    assert not decoded
    for entry in cache_entries():
        content = bytearray(entry.path.read_bytes())
        content[-3000::50] = bytes(60)
        entry.path.write_bytes(content)
    np.testing.assert_equal(run(images), expected)
    assert decoded


def test_pixels_from_an_earlier_decoder_are_not_reused(images, decoded, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(cache, "REVISION", 1)
        run(images)
    decoded.clear()
    run(images)
    assert sorted(decoded) == sorted(images.paths)


def test_a_set_larger_than_memory_is_decoded_once(images, decoded):
    pixels = PixelCache(images, RULE, budget=0)
    assert {pixels[index % 9].shape for index in range(27)} == {(40, 50, 3)}
    assert decoded == list(images.paths)


def test_a_changed_file_is_noticed_even_with_its_size_and_time(images, decoded):
    run(images)
    before = (file := Path(images.paths[0])).stat()
    file.write_bytes(file.read_bytes()[:-4000] + bytes(4000))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    decoded.clear()
    assert not run(images)[1][0][:10].any()
    assert decoded == [str(file)]


def test_another_size_is_not_served_from_the_cache(images):
    run(images)
    assert run(images, zoom=1.1)[1][0].shape == (44, 55, 3)
    assert run(images, ResizeRule((32, 32)))[1][0].shape == (32, 32, 3)


def test_a_set_far_too_large_for_either_cache_streams(images, decoded):
    pixels = PixelCache(images, RULE, needed=10**15)
    np.testing.assert_array_equal(pixels[0], pixels[0])
    assert len(decoded) == 2
    assert not cache_entries()


def test_a_visitor_sees_every_image_and_nothing_is_stored(images):
    visited = {}
    audit(images, visit=visited.__setitem__)
    assert not cache_entries()
    audit(images)
    audit(images, visit=lambda index, image: visited.pop(index))
    assert not visited


def test_copying_images_into_the_cache_is_said_once(images, caplog, tmp_path):
    caplog.set_level("INFO")
    pixels = PixelCache(images, RULE)
    assert pixels[0].any() and pixels[1].any()
    assert caplog.text.count(f"Copying the images into the cache, {tmp_path}") == 1

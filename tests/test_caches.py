import json
import logging
import os
import shutil
import sqlite3
import subprocess
import sys

import numpy as np
import pytest

from kerasrepr import caches
from kerasrepr.caches import ArrayCache, cache_entries
from kerasrepr.files import cache_folder

VALUES = {str(key): np.random.default_rng(key).integers(0, 256, (100, 100), np.uint8) for key in range(20)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KERASREPR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fill(title="a"):
    cache = ArrayCache("pixels", title)
    for key, value in VALUES.items():
        cache.put(key, {"x": value})
    return cache.path


def held(title="a"):
    """Count a cache's entries, which must all be right."""
    cache = ArrayCache("pixels", title)
    found = {key: arrays["x"] for key in VALUES if (arrays := cache.get(key))}
    assert all(np.array_equal(value, VALUES[key]) for key, value in found.items())
    return len(found)


def test_arrays_come_back_as_they_were_and_only_to_their_owner():
    arrays = {"turned": VALUES["0"].T[::2], "scalar": np.array(0.5), "none": np.zeros((0, 3), np.int64)}
    ArrayCache("features", "../Lyon/patients é\udcff", 1).put("key", arrays)
    cache = ArrayCache("features", "../Lyon/patients é\udcff", 1)
    for name, array in cache.get("key").items():
        np.testing.assert_array_equal(array, arrays.pop(name), strict=True)
    assert not arrays
    assert [entry.path for entry in cache_entries()] == [cache.path]
    assert cache.path.stat().st_mode & 0o077 == cache.path.parent.stat().st_mode & 0o077 == 0
    assert ArrayCache("features", "../Lyon/patients é\udcff", 2).get("key") is None


def test_another_users_cache_is_neither_read_nor_written(monkeypatch):
    before = (path := fill()).read_bytes()
    monkeypatch.setattr(os, "getuid", lambda: path.stat().st_uid + 1)
    assert held() == 0
    assert fill().read_bytes() == before


@pytest.mark.parametrize(("name", "value"), [("KERASREPR_CACHE", "Off"), ("KERASREPR_CACHE_GB", "0")])
def test_turned_off_it_writes_nothing(name, value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: tmp_path / "usual")
    monkeypatch.setenv(name, value)
    fill()
    assert held() == 0
    assert not list(tmp_path.iterdir())


def test_damage_anywhere_never_gives_a_wrong_value_and_heals():
    whole, rng = (path := fill()).read_bytes(), np.random.default_rng(0)
    schema = whole.index(b"CREATE TABLE")
    places = [0, 16, 28, 103, *range(schema - 20, schema + 70, 9), *range(16384, len(whole), 16384)]
    damaged = [
        whole[:at] + rng.bytes(8) + whole[at + 8 :] for at in [*places, *rng.integers(len(whole), size=9)]
    ]
    for content in [*damaged, whole[: len(whole) // 2], b""]:
        path.write_bytes(content)
        held()
        fill()
        fill()
        assert held() == len(VALUES)


def test_the_limit_drops_idle_files_oldest_first_and_spares_those_in_use(monkeypatch, caplog):
    old, older = fill("old"), fill("older")
    os.utime(old, (2, 2))
    os.utime(older, (1, 1))
    monkeypatch.setenv("KERASREPR_CACHE_GB", str(2.6 * old.stat().st_size / 1e9))
    fill("new")
    assert (older.exists(), held("old"), held("new")) == (False, 20, 20)
    with caplog.at_level(logging.INFO, "kerasrepr"):
        fill("newest")
    assert (held("old"), held("new")) == (20, 20)
    assert 0 < held("newest") < 20
    assert caplog.text.count("it is full") == 1


def test_it_leaves_a_nearly_full_disk_alone(monkeypatch, folder):
    usage = shutil.disk_usage(folder.parent)._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    fill()
    assert held() == 0


def test_a_read_only_cache_is_read_and_a_folder_that_cannot_be_made_is_passed_over(monkeypatch, folder):
    path, connect = fill(), sqlite3.connect
    with monkeypatch.context() as patch:  # permissions would not bind root
        patch.setattr(
            sqlite3, "connect", lambda file, **how: connect(f"file:{file}?mode=ro", uri=True, **how)
        )
        fill()
        assert held() == 20
    monkeypatch.setenv("KERASREPR_CACHE", str(path / "below a file"))
    fill()
    assert held() == 0


def test_clearing_does_not_disturb_a_run():
    fill()
    cache = ArrayCache("pixels", "a")
    assert cache.get("0")
    caches.clear_cache()
    cache.put("new", {"x": VALUES["0"]})
    cache.flush()
    np.testing.assert_array_equal(cache.get("1")["x"], VALUES["1"])
    assert not cache_entries()


SHARER = """
import sys, numpy as np
from kerasrepr.caches import ArrayCache
cache = ArrayCache("pixels", "shared")
for key in map(str, range(int(sys.argv[1]), 200, 2)):
    cache.put(key, {"x": np.full(5000, int(key))})
    cache.flush()
    assert (cache.get(key)["x"] == int(key)).all()
"""


def test_two_processes_share_a_cache():
    both = [subprocess.Popen([sys.executable, "-c", SHARER, start]) for start in "01"]
    assert [process.wait() for process in both] == [0, 0]
    cache = ArrayCache("pixels", "shared")
    assert [cache.get(str(key))["x"][-1] for key in range(200)] == list(range(200))


def test_the_command_lists_and_clears_only_what_kerasrepr_wrote(cli, folder, monkeypatch):
    cache, weights = fill(), folder / "weights/alexnet_tv.tv_in1k.pth"
    earlier = folder / f"features/{'0' * 32}-upright/1.npz"
    own = [folder / name for name in ("features/mine.npz", "pixels/mine.sqlite", "weights/mine.pth", "notes")]
    for file in (weights, earlier, *own):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"12345")
    listed = json.loads(cli("cache", "--json").stdout)
    assert listed["folder"] == str(cache_folder())
    assert {entry["kind"]: entry["size"] for entry in listed["entries"]} == {
        "pixels": cache.stat().st_size,
        "features": 5,
        "weights": 5,
    }
    assert cache.name in cli("cache").stdout
    assert "Unknown cache 'pixel'" in cli("cache", "--clear", "features", "pixel").stderr
    assert earlier.exists()
    cli("cache", "--clear")
    assert [entry.path for entry in cache_entries()] == [weights]
    cli("cache", "--clear", "weights")
    assert not weights.exists()
    assert all(file.exists() for file in own)
    monkeypatch.setenv("KERASREPR_CACHE_GB", "lots")
    assert "Set it to a number" in cli("cache").stderr

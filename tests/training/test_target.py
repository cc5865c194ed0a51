import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from kerasrepr.data import load_images
from kerasrepr.data.imageset import texts
from kerasrepr.errors import InputError
from kerasrepr.info import ResizeRule
from kerasrepr.training import target as module
from kerasrepr.training.target import choose_target

RULE = ResizeRule((32, 32))


@pytest.fixture
def folder(make_images, tmp_path):
    return make_images(tmp_path / "target", per_class=3, seed=7)


@pytest.fixture(scope="module")
def held_out(colours):
    return load_images(colours).take([0, 1, 30])


def names(target):
    return {path.rpartition("/")[2] for path in target.pixels.images.paths[target.rows]}


def flatten(folder, flat):
    flat.mkdir(parents=True)
    files = sorted(folder.glob("*/*"), reverse=True)
    return [shutil.copy(file, flat / f"{number}.png") for number, file in enumerate(files)]


def test_every_layout_gives_the_same_images_in_the_same_order(folder, held_out, tmp_path):
    files = flatten(folder, tmp_path / "flat")
    tables = {
        "bare.csv": ["File name", *(file.name for file in files)],
        "blank.csv": ["path;label", *(f"flat/{file.name};{'x' * (n % 2)}" for n, file in enumerate(files))],
    }
    (tmp_path / "flat/bare.csv").write_text("\n".join(tables["bare.csv"]))
    (tmp_path / "blank.csv").write_text("\n".join(tables["blank.csv"]))
    sources = (
        folder,
        load_images(folder),
        tmp_path / "flat",
        tmp_path / "flat/bare.csv",
        tmp_path / "blank.csv",
    )
    first, *others = (choose_target(source, RULE, 1, held_out) for source in sources)
    assert len(first.rows) == 9
    for other in others:
        assert other.fingerprint == first.fingerprint
        assert not other.pixels.images.labels.any()
        np.testing.assert_array_equal(*([each.pixels[row] for row in each.rows] for each in (first, other)))
    files[0].unlink()
    assert choose_target(tmp_path / "flat", RULE, 1, held_out).fingerprint != first.fingerprint


def test_its_own_held_out_splits_masks_and_runs_are_left_out(folder, held_out, tmp_path):
    root = tmp_path / "site"
    files = flatten(folder, root / "train")
    for file, place in zip(files, ("Validation", "test/red", "masks", "runs/first"), strict=False):
        (root / place).mkdir(parents=True)
        shutil.move(file, root / place)
    (root / "runs/first/run.json").touch()
    shutil.copy(files[4], root / "test")
    assert names(choose_target(root, RULE, 1, held_out)) == {"5.png", "6.png", "7.png", "8.png"}


def test_the_runs_held_out_images_and_patients_are_left_out(folder, held_out, tmp_path):
    files = flatten(folder, tmp_path / "flat")
    shutil.copy(held_out.paths[0], files[0])
    Image.open(held_out.paths[1]).save(files[1], "BMP")
    rows = (f"{file},{'p01' if number == 2 else number}" for number, file in enumerate(files))
    (tmp_path / "list.csv").write_text("\n".join(["path,patient", *rows]))
    patients = replace(held_out, groups=texts(["a", "b", "P01"]))
    assert names(choose_target(tmp_path / "list.csv", RULE, 1, patients)) == {f"{n}.png" for n in range(3, 9)}


def test_unreadable_files_are_named_or_skipped(folder, held_out):
    for name in ("one.png", "two.png"):
        (folder / name).write_bytes(b"not an image")
    with pytest.raises(InputError, match=r"(?s)2 images cannot be read.*one\.png.*two\.png"):
        choose_target(folder, RULE, 1, held_out)
    assert len(choose_target(folder, RULE, 1, held_out, skip_unreadable=True).rows) == 9


def test_an_empty_result_is_refused(held_out, tmp_path):
    for source, message in (
        (tmp_path, "holds no images"),
        (tmp_path / "missing", "does not exist"),
        (held_out, "remains. Left out 3 target images"),
        (replace(held_out, splits=texts(["val", "test", "test"])), "outside its val and test"),
    ):
        with pytest.raises(InputError, match=message):
            choose_target(source, RULE, 1, held_out)


def test_each_file_is_read_once_and_past_the_limit_not_at_all(folder, held_out, monkeypatch):
    reads, images = [], load_images(folder)
    counted = replace(images, read=lambda path: reads.append(path) or images.read(path))
    target = choose_target(counted, RULE, 1, held_out)
    assert all(target.pixels[row].shape == (32, 32, 3) for row in target.rows)
    assert sorted(reads) == sorted(images.paths)
    monkeypatch.setattr(module, "AUDIT_LIMIT", 8)
    assert sorted(choose_target(counted, RULE, 1, images.take([0, 1])).rows) == list(range(2, 9))
    assert len(reads) == 9

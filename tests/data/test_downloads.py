import json

import numpy as np
import openpyxl
import pytest

from kerasrepr.data import load_images
from kerasrepr.data.summary import inspect_images
from kerasrepr.errors import InputError


def listed(images, root):
    paths = (path.removeprefix(f"{root}/") for path in images.paths)
    return dict(zip(paths, (images.class_names[label] for label in images.labels), strict=True))


@pytest.mark.parametrize(
    ("own", "other"), [("train_images", "test_images"), ("train", "test"), ("Train/img", "x")]
)
def test_the_table_in_a_download_is_used(put, table, own, other):
    root = put(f"{own}/a.png", f"{own}/b.png", f"{other}/a.png", f"{other}/c.png")
    table("id_code,diagnosis", "a,0", "b,4", name="train.csv")
    table("id_code", "a", "c", name="test.csv")
    table("id_code,diagnosis", "a,0", "c,0", name="sample_submission.csv")
    assert listed(load_images(root), root) == {f"{own}/a.png": "0", f"{own}/b.png": "4"}


def test_split_folders_without_a_table_are_not_classes(put):
    with pytest.raises(InputError, match="look like splits"):
        load_images(put("train_images/a.png", "test_images/b.png"))


def test_patient_folders_take_the_labels_of_their_table(put, table):
    root = put(*(f"train/patient{p}/a.png" for p in range(3)))
    table("Path,label", *(f"train/patient{p}/a.png,{p % 2}" for p in range(3)))
    assert load_images(root).class_names == ("0", "1")


@pytest.mark.parametrize("place", ["{}/_classes.csv", "{}_labels.csv"])
def test_a_table_for_each_split(put, table, place):
    for split in ("test", "train", "valid"):
        root = put(f"{split}/0.jpg", f"{split}/1.jpg")
        table(
            "filename, mask, no_mask, patient",
            "0.jpg, 1, 0, P1",
            f"1.jpg, 0, 1, {split}",
            name=place.format(split),
        )
    images = load_images(root)
    assert list(images.splits) == ["train", "train", "val", "val", "test", "test"]
    assert list(listed(images, root).items())[2:4] == [("valid/0.jpg", "mask"), ("valid/1.jpg", "no_mask")]
    assert list(images.groups[::2]) == ["P1"] * 3


def test_class_folders_stay_unless_a_table_cuts_across_them(put, table):
    root = put("lyon/a.png", "lyon/b.png", "nice/c.png", "nice/d.png")
    table("path,label", "a,north", "b,east", "c,south", "d,south")
    assert load_images(root).class_names == ("lyon", "nice")
    table("path,label", "a,ill", "b,well", "c,ill", "d,well")
    with pytest.raises(InputError, match=r"labels\.csv labels the images otherwise"):
        load_images(root)


def test_several_tables_are_named(put, table):
    table("path,label", "a,x", name="one.csv")
    table("path,label", "a,y", name="two.csv")
    with pytest.raises(InputError, match=r"one\.csv.*two\.csv"):
        load_images(put("a.png"))


def test_json_lines(put, table):
    root = put("train/a.png", "train/b.png")
    rows = {"file_name": "a.png", "label": 0, "note": None}, {"label": 1.0, "file_name": "b.png"}
    table(*map(json.dumps, rows), "", name="train/metadata.jsonl")
    assert listed(load_images(root), root) == {"train/a.png": "0", "train/b.png": "1"}
    with pytest.raises(InputError, match="line 2 is not a JSON object"):
        load_images(table(json.dumps(rows[0]), "[1, 2]", name="bad.jsonl"))


def test_a_workbook(put):
    root = put("001.png", "002.png", "003.png")
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Lesions")
    for row in (
        ["Study 4"],
        [],
        ["Image ID", "Class", "Patient"],
        [1, "NA", "P1"],
        [2.0, 7],
        [3, " NA ", "P2"],
    ):
        sheet.append(row)
    sheet.merge_cells("C4:C5")
    book.save(root / "labels.xlsx")
    images = load_images(root / "labels.xlsx")
    assert listed(images, root) == {"001.png": "NA", "002.png": "7", "003.png": "NA"}
    assert list(images.groups) == ["P1", "P1", "P2"]
    book.copy_worksheet(sheet)
    book.save(root / "labels.xlsx")
    with pytest.raises(InputError, match="'Lesions', 'Lesions Copy'"):
        load_images(root / "labels.xlsx")


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx", ".npz", ".bin"])
def test_a_huge_file_is_refused_unread(tmp_path, suffix):
    with (tmp_path / f"huge{suffix}").open("wb") as file:
        file.truncate(4 << 30)
    with pytest.raises(InputError, match=r"over the limit|damaged"):
        load_images(file.name)


@pytest.mark.parametrize("shape", [(6, 8), (6, 8, 1), (6, 8, 3)])
def test_medmnist(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 256, (6, *shape), "uint8")
    arrays = {}
    for split, rows in (("train", [0, 1]), ("val", [2, 3]), ("test", [4, 5])):
        arrays |= {f"{split}_images": pixels[rows], f"{split}_labels": np.array([[1], [0]], "uint8")}
    np.savez_compressed(tmp_path / "set.npz", **arrays)
    images = load_images(tmp_path / "set.npz")
    assert (images.labels.tolist(), list(images.splits[::2])) == ([1, 0] * 3, ["train", "val", "test"])
    assert (images.image(3) == pixels[3].reshape(6, 8, -1)).all()
    assert inspect_images(images)["files"]["used"] == 6


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": np.array([{}, {}]), "labels": [0, 1]}, "Python objects"),
        ({"images": np.zeros((2, 8, 8, 8)), "labels": [0, 1]}, "volumes"),
        ({"x_train": np.zeros((2, 8, 8)), "y_train": [0]}, "2 train images and 1 labels"),
        ({"images": np.zeros((2, 8, 8)), "labels": [0.5, 1]}, "whole number"),
        ({"images": np.zeros((2, 8, 8)), "labels": [[1, 1], [0, 1]]}, "several findings"),
        ({"weights": [1]}, "train_images and train_labels"),
    ],
)
def test_other_archives_are_refused_with_their_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_images(tmp_path / "set.npz")


def test_inspect_accounts_for_every_file(cli, put, table):
    put("cat/a.png", "cat/no_suffix", "dog/b.png", "loose.png", ".hidden/c.png")
    root = put("cat/a_mask.png", mask=True)
    for name in ("dog/BMI", "dog/notes.txt", "dog/cut.png"):
        table("BMI of each dog", name=name)
    summary = inspect_images(root)
    assert summary["files"] == {"used": 3, "mask": 1, "ignored": 4, "unreadable": 1}
    assert summary["ignored"] == [
        str(root / name) for name in (".hidden/c.png", "dog/BMI", "dog/notes.txt", "loose.png")
    ]
    printed = cli("inspect", "--data", root).stdout
    assert "3 used, 1 mask, 4 ignored, 1 unreadable" in printed
    assert "notes.txt" in printed


def test_an_old_listing_or_one_of_other_images_leaves_class_folders_alone(put, table):
    root = put(*(f"{name}/{i}.png" for name in ("cat", "dog") for i in range(8)))
    table("id,label", *(f"{i},{i % 2}" for i in range(8)))
    assert load_images(root).class_names == ("cat", "dog")
    put(*(f"{name}/{name}{i}.png" for name in ("cat", "dog") for i in range(8)))
    table("id,label", *(f"cat{i},0" for i in range(8)), *(f"dog{i},{int(i > 0)}" for i in range(8)))
    assert load_images(root).class_names == ("cat", "dog")


def test_a_table_cuts_across_folders_that_number_their_files_alike(put, table):
    files = [f"{site}/{i}.png" for site in ("lyon", "nice") for i in range(2)]
    table("path,label", *(f"{file},{row % 2}" for row, file in enumerate(files)))
    with pytest.raises(InputError, match="labels the images otherwise"):
        load_images(put(*files))


def test_raw_files_backups_and_a_drives_own_folders_are_ignored(put):
    root = put("cat/a.png", "dog/b.png", "$RECYCLE.BIN/c.png")
    for name in ("a.png~", "a.png_original", "a.2"):
        (root / "cat" / name).write_bytes((root / "cat/a.png").read_bytes())
    (root / "dog/b.CR2").write_bytes(b"II*\0\x10\0\0\0CR")
    assert list(listed(load_images(root), root)) == ["cat/a.2", "cat/a.png", "dog/b.png"]

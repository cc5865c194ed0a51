import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasrepr.data import load_images
from kerasrepr.data.groups import from_ids
from kerasrepr.data.linking import numbered


def partition(images):
    return None if images.groups is None else numbered(images.groups).tolist()


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([",L1", ",L1", ",L2", ",L3"], [0, 0, 1, 2]),
        (["NA,L1", "NA,L1", "NA,L2", "NA,"], [0, 0, 1, 2]),
        (["P1,L1", ",L1", "P1,L2", ",L3"], [0, 0, 0, 1]),
        (["1,", "2,", ",1", ",2"], [0, 1, 2, 3]),
        (["7,", "007,", "7.0,", "70,"], [0, 0, 0, 1]),
        (["P1,1", "P1,2", "P2,1", "P3,1"], [0, 0, 1, 2]),
    ],
)
def test_every_filled_id_column_joins_rows(put, table, ids, expected):
    put(*(f"{row}.png" for row in range(4)))
    rows = (f"{row},{'ab'[row % 2]},{cells}" for row, cells in enumerate(ids))
    assert partition(load_images(table("image,dx,patient_id,lesion_id", *rows))) == expected


def test_a_named_group_column_is_the_only_one(put, table):
    put("patient1/a.png", "patient1/b.png", "patient2/c.png")
    listed = table("path,label,site,patient_id", "a,x,Lyon,1", "b,y,Nice,1", "c,x,Nice,2")
    assert list(load_images(listed, columns={"group": "site"}).groups) == ["Lyon", "Nice", "Nice"]


@given(
    st.lists(
        st.tuples(st.sampled_from(["", *"abcdef"]), st.sampled_from(["", *"abcdef"])), min_size=1, max_size=8
    )
)
def test_no_patient_is_divided_and_no_strangers_are_joined(rows):
    patients, lesions = zip(*rows, strict=True)
    groups = from_ids({"patient": patients, "lesion": lesions})
    numbers = numbered([""] * len(rows) if groups is None else groups)
    for row, (patient, lesion) in enumerate(rows):
        others = [other for other in range(len(rows)) if other != row]
        assert all(
            numbers[other] == numbers[row] for other in others if patient and patients[other] == patient
        )
        if not any((patient and patients[o] == patient) or (lesion and lesions[o] == lesion) for o in others):
            assert (numbers == numbers[row]).sum() == 1


@pytest.mark.parametrize(
    "name",
    [
        "{c}/patient{p:05}/study{i}/view.png",
        "{c}/Subject_{p}/{i}.png",
        "{c}/sub-{p:02}/case{i}/x.png",
        "{c}/p10/p1000{p}/{i}.png",
        "{c}/person{p}_virus_{i}.png",
    ],
)
def test_patients_in_paths_are_groups(put, table, caplog, name):
    files = [name.format(c="ab"[p // 2], p=p, i=i) for p in range(4) for i in range(2)]
    root = put(*(f"case7/{file}" for file in files))
    listed = table("Path,label", *(f"case7/{file},{file[0]}" for file in files))
    with caplog.at_level("INFO", "kerasrepr"):
        assert partition(load_images(root / "case7")) == [0, 0, 1, 1, 2, 2, 3, 3]
    assert "4 groups" in caplog.text
    assert partition(load_images(listed)) == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    "files",
    [
        ["patient1/a.png", "patient1/b.png", "patient2/a.png", "control/a.png"],
        ["train/case1/a.png", "train/case2/a.png", "test/case1/b.png", "test/case2/b.png"],
        ["case1_mild/case1_a.png", "case1_bad/case1_b.png", "case2/case2_c.png"],
        ["train/person/person_1_a.png", "test/person/person_1_b.png", "train/cat/1.png"],
        ["cat/sub1/a.png", "cat/part2/a.png", "dog/sub1/a.png", "dog/patient_photos/a.png"],
        ["cat/patch1/a.png", "cat/patch2/a.png", "dog/patch1/a.png", "dog/patch2/a.png"],
        ["cat/cases2019/a.png", "cat/cases2019/b.png", "dog/cases2019/a.png"],
    ],
)
def test_classes_and_other_folders_are_no_groups(put, files):
    assert load_images(put(*files)).groups is None


def test_patients_that_a_label_map_diagnoses_become_groups(put):
    root = put(*(f"patient{p}/{i}.png" for p in range(3) for i in range(2)))
    diagnoses = {"patient0": "ill", "patient1": "ill", "patient2": "well"}
    assert partition(load_images(root, label_map=diagnoses)) == [0, 0, 1, 1, 2, 2]
    assert load_images(root, label_map={"patient0": "Ann"}).groups is None


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("patient_id,study_id", "1,A 2,A 3,A 4,B 5,B 5,B", [0, 1, 2, 3, 4, 4]),
        ("lesion_id,participant_id", "1,A 2,A 1,B 2,B 1,C 1,C", [0, 0, 1, 1, 2, 2]),
        ("patient_id,lesion_id", "A,1 B,2 C,1 D,2 E,1 F,2", [0, 1, 2, 3, 4, 5]),
        ("patient_id,lesion_id", "1,A 2,A 3,B 4,C 5,D 6,E", [0, 0, 1, 2, 3, 4]),
        ("group,patient_id", "1,A 2,A 3,B 4,B 5,C 6,C", [0, 0, 1, 1, 2, 2]),
        ("person_id,video_id", "a,1 b,1 a,1 b,1 a,1 b,1", None),
    ],
)
def test_cohorts_counters_and_labels_join_no_patients(put, table, header, rows, expected):
    put(*(f"{row}.png" for row in range(6)))
    lines = (f"{row},{'ab'[row % 2]},{cells}" for row, cells in enumerate(rows.split()))
    assert partition(load_images(table(f"image,label,{header}", *lines))) == expected


def test_a_split_of_one_video_keeps_its_group(put, table):
    root = put("a.png", "b.png", "c.png")
    table("path,label,video_id", "a,x,1", "b,y,2", name="train.csv")
    table("path,label,video_id", "c,x,1", name="test.csv")
    assert partition(load_images(root)) == [0, 1, 0]


def test_a_table_of_studies_leaves_dicom_patients_whole(tmp_path, table):
    for row, patient in enumerate(["ann", "ann", "bo", "cy"]):
        scan = pydicom.Dataset()
        scan.SOPClassUID, scan.PatientID = pydicom.uid.SecondaryCaptureImageStorage, patient
        scan.set_pixel_data(np.zeros((4, 4), "uint8"), "MONOCHROME2", 8)
        scan.save_as(tmp_path / f"{row}.dcm", enforce_file_format=True)
    images = load_images(table("path,label,study_id", *(f"{row},{row % 2},S{row}" for row in range(4))))
    assert list(images.groups) == ["patient-1", "patient-1", "patient-2", "patient-3"]

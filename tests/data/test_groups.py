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
    ],
)
def test_classes_and_other_folders_are_no_groups(put, files):
    assert load_images(put(*files)).groups is None


def test_patients_that_a_label_map_diagnoses_become_groups(put):
    root = put(*(f"patient{p}/{i}.png" for p in range(3) for i in range(2)))
    diagnoses = {"patient0": "ill", "patient1": "ill", "patient2": "well"}
    assert partition(load_images(root, label_map=diagnoses)) == [0, 0, 1, 1, 2, 2]
    assert load_images(root, label_map={"patient0": "Ann"}).groups is None

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasrepr.data import load_images
from kerasrepr.errors import InputError

FILES = ("img/cats/1.png", "img/dogs/1.png", "img/dogs/2.png", "img/ISIC_01.JPG", "img/é 2.png", "seg/m.png")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("table")
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def read(root, text, **options):
    (root / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_images(root / "t.csv", **options)


def listed(images):
    paths = [path.partition("/img/")[2] for path in images.paths]
    return list(zip(paths, (images.class_names[label] for label in images.labels), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nimg/cats/1.png,NA\nimg/ISIC_01.JPG,007",
        "\ufeffPath ; LABEL;;\r\n;;;\r\nimg\\cats\\1.png; NA ;;\r\n\r\nimg\\ISIC_01.JPG;007;;\r\n",
        "Study 4, all sites\n\nlabel\tpath\nNA\t./img/cats/1.png\n007\timg/isic_01.jpg\n",
        'sep=,\nimage_id, "dx"\ncats/1, "NA"\nimage_id,dx\nISIC_01,007\n',
        "id,File name,Class\n1,C:\\Users\\me\\cats\\1.png,NA\n2,/home/me/img/ISIC_01.JPG,007\n",
        "```csv\npath,label\ncats/1,NA\nISIC_01,007\n```\n",
        "image,NA,007\ncats/1,1.0,0.0\nISIC_01,0.0,1.0\n",
        "image;NA;007;notes\ncats/1;1,0;0,0;\nISIC_01;0;1.0E+00;\n",
        "path,label\n\u200eimg/cats/1.png,NA\0\0\n\ufeffimg/ISIC_01.JPG,007 \u200b",
    ],
)
def test_every_way_of_saving_a_table_reads_alike(root, text):
    assert listed(read(root, text)) == [("cats/1.png", "NA"), ("ISIC_01.JPG", "007")]


@given(
    label=st.text("aZ0 ,;\t\"'=.é", min_size=1, max_size=8).map(str.strip).filter(bool),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_labels_stay_as_typed(root, label, delimiter, quoting):
    with (root / "h.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(
            [["label", "path"], [label, "e\u0301 2"]]
        )
    assert listed(load_images(root / "h.csv")) == [("é 2.png", label)]


def test_other_columns(root):
    text = (
        "Scan,Finding,Patient ID,mask,split,Site\n2,a,P1,seg/m.png,Training,Lyon\nISIC_01,b,p1,,valid.,Nice\n"
    )
    images = read(root, text, columns={"path": "scan", "label": "finding"}, image_folder=root / "img")
    assert listed(images) == [("dogs/2.png", "a"), ("ISIC_01.JPG", "b")]
    assert (list(images.groups), list(images.splits)) == (["P1", "P1"], ["train", "val"])
    assert list(images.masks) == [str(root / "seg/m.png"), ""]
    assert {name: list(values) for name, values in images.columns.items()} == {"Site": ["Lyon", "Nice"]}


def test_a_column_named_as_the_label_is_not_also_the_group(root):
    images = read(root, "path,subject\n2,ann\nISIC_01,bo\n", columns={"label": "Subject"})
    assert (images.class_names, images.groups) == (("ann", "bo"), None)


def test_a_list_of_ones_own_files_keeps_its_indices(root):
    assert listed(read(root, "img/é 2.png 3\n\nimg/cats/1.png, 12\n")) == [
        ("é 2.png", "3"),
        ("cats/1.png", "12"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\n1.png,a\n", "line 2: '1.png' could be"),
        ("path,label\ncats/2.png,a\n", "1 file not found.*line 2: 'cats/2.png'"),
        ("path,label\nday1/2.png,a\nday2/2.png,b\n", "line 3.*both lead to"),
        ("path,label\n2,a\n\nISIC_01,\n", "line 4 has no label"),
        ("path,label\n2,nevus, atypical\n", "line 2 has 3 cells"),
        ('path,label\n2,"a\nISIC_01,b\n', "line 2: a quotation mark"),
        ("path,label,split\n2,a,holdout\n", "line 2: the split is 'holdout'"),
        ("image,diagnosis,target\n2,a,1\n", "'diagnosis', 'target'.*--label-column"),
        ("path,label,Label\n2,a,b\n", "could be any of"),
        ("path,finding\n2,a\n", "no label column among 'path', 'finding'"),
        ("image,MEL,NV\n2,1,1\n", "no label column, and line 2 has 2 ones"),
        ("image,MEL,NV\n2,1,0\nISIC_01,n/a,1\n", "line 3 has 'n/a' under 'MEL'"),
        ("image,finding,male,female\n2,cyst,1,0\n", "'cyst' under 'finding'. Pass --label-column"),
        ("path,label\n2,ab\nISIC_01,\uff41\uff42\n", "Spell them alike"),
        ("path,label\n2,a\nISIC_01,#N/A\n", "'#N/A', which stands for a missing value"),
        ("path,label\n2,0\ncats/1,1\nISIC_01,NaN\n", "'NaN', which stands for a missing value"),
        ("path,label\n", "no rows"),
        ("", "no header"),
        ("path,label\n2,é\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(root, text, message):
    with pytest.raises(InputError, match=message):
        read(root, text)


@pytest.mark.parametrize(
    "text", ["from,to\nred,warm\nblue,warm\ngreen", "red;warm\r\nblue;warm\r\ngreen;\r\n"]
)
def test_a_label_map_renames_merges_and_drops(colours, tmp_path, text):
    (tmp_path / "map.csv").write_text(text)
    images = load_images(colours, label_map=tmp_path / "map.csv")
    assert (images.class_names, len(images)) == (("warm",), 48)
    assert not any("/green/" in path for path in images.paths)


def test_a_label_map_can_swap_names(colours):
    images = load_images(colours, label_map={"red": "blue", "blue": "red"})
    assert images.class_names[images.labels[0]] == "red"
    assert "/blue/" in images.paths[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rde,warm\n", "Unknown class 'rde'"),
        ("red,a\nred,b\n", "line 2: 'red' is already mapped"),
        ("red,\ngreen,\nblue,\n", "drops every image"),
        ("red\ngreen\n", "not a label map"),
        ("from,to\n", "no rows"),
    ],
)
def test_a_wrong_label_map_is_refused(colours, tmp_path, text, message):
    (tmp_path / "map.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_images(colours, label_map=tmp_path / "map.csv")

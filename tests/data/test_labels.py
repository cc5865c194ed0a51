import json

import pytest

from kerasrepr.data import load_images
from kerasrepr.data.loading import load_classes
from kerasrepr.errors import InputError


@pytest.fixture
def labelled(put, table):
    def write(labels, name="labels.csv"):
        put(*(f"{name[0]}{row}.png" for row in range(len(labels))))
        return table(
            "path,label", *(f'{name[0]}{row},"{label}"' for row, label in enumerate(labels)), name=name
        )

    return write


def names(images):
    return [images.class_names[label] for label in images.labels]


@pytest.mark.parametrize("form", ["{}|{}", "{}; {}", "{}, {}", "{} + {}", "['{}', '{}']"])
def test_several_findings_are_refused_or_give_one_against_the_rest(labelled, form):
    alone = "['{}']" if "[" in form else "{}"
    listed = labelled([alone.format("Mass"), alone.format("Effusion"), form.format("Mass", "Effusion")])
    with pytest.raises(InputError, match=r"several findings.*--positive"):
        load_images(listed)
    images = load_images(listed, positive="Effusion")
    assert (images.class_names, images.labels.tolist()) == (("not Effusion", "Effusion"), [0, 1, 1])
    with pytest.raises(InputError, match="Unknown class 'Efusion'"):
        load_images(listed, positive="Efusion")


def test_findings_may_be_several_or_named_by_a_label_map(labelled):
    listed = labelled(["No Finding", "Mass|Edema", "Hernia|Mass", "Hernia"])
    assert names(load_images(listed, positive="Mass,Edema"))[1:] == [
        *["Edema + Mass"] * 2,
        "not Edema + Mass",
    ]
    mapped = load_images(listed, label_map={"Mass|Edema": "both", "Hernia|Mass": None})
    assert names(mapped) == ["No Finding", "both", "Hernia"]


def test_a_column_for_each_finding(put, table):
    put("a.png", "b.png", "c.png")
    listed = table("path,Age,Mass,Effusion", "a,61,1,1.0", "b,35,0,0.0", "c,50,1,0.0")
    assert names(load_images(listed, positive="Effusion")) == ["Effusion", "not Effusion", "not Effusion"]


def test_positive_merges_ordinary_classes(colours):
    images = load_images(colours, positive="green")
    assert (images.class_names, images.counts().tolist()) == (("not green", "green"), [48, 24])


def test_positive_reaches_the_commands_and_a_second_source(cli, labelled):
    from kerasrepr_apps.source import Source

    inside, outside = labelled(["Mass", "Effusion", "Effusion|Mass"]), labelled(["Mass", "Effusion"], "o.csv")
    summary = json.loads(cli("inspect", "--data", inside, "--positive", "Effusion", "--json").stdout)
    assert summary["classes"] == {"not Effusion": {"images": 1}, "Effusion": {"images": 2}}
    both = Source(str(inside), None, {}, None, ("Effusion",)).load_with(str(outside), merged=False)
    assert names(both[1]) == ["not Effusion", "Effusion"]


def test_a_study_sets_the_listed_findings_against_the_rest(labelled):
    from kerasrepr.transfer.cohort import define_task

    asked = ["Mass", "Edema"]
    images = load_classes(labelled(["Hernia", "Mass|Edema", "Hernia|Edema"]), asked)
    task = define_task(images, asked)
    assert [task[name] for name in names(images)] == ["not Edema + Mass", "Edema + Mass", "Edema + Mass"]


def test_equal_numbers_are_one_class(labelled):
    listed = labelled(["0", "1", "0.0", "1,00", "2.0"])
    assert names(load_images(listed)) == ["0", "1", "0", "1", "2.0"]
    assert names(load_images(listed, label_map={"0": "well", "1": "ill"}))[:4] == ["well", "ill"] * 2


@pytest.mark.parametrize(
    ("usual", "slip"),
    [("melanoma", "melanoma."), ("basal cell", "basal_cell"), ("7", "07"), ("melanoma", "melanmoa")],
)
def test_a_slip_is_refused_with_both_spellings(labelled, usual, slip):
    listed = labelled([usual] * 4 + [slip])
    with pytest.raises(InputError) as refusal:
        load_images(listed)
    assert repr(usual) in str(refusal.value)
    assert repr(slip) in str(refusal.value)
    assert load_images(listed, label_map={slip: usual}).class_names == (usual,)


@pytest.mark.parametrize(
    "labels",
    [
        ["A+", "A-", "A", "a", "A_", "C++", "C#", "C"],
        ["-1", "1", "1.5", "15", "3+4", "4+3"],
        ["nevus", "nevus, atypical", "orange", "juice", "orange juice"],
        ["Animalia|Aves", "Animalia|Insecta"],
        [*["subtype a"] * 4, "subtype b", *["grade1"] * 4, "grade2"],
        [*["typical"] * 4, "atypical", "tilt_-5", "tilt_5", "4e01", "40"],
    ],
)
def test_classes_that_only_look_alike_stay(labelled, labels):
    assert names(load_images(labelled(labels))) == labels

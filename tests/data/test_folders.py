import numpy as np
import pytest

from kerasrepr.data import digits, find_images, load_images
from kerasrepr.data.resize import center_view
from kerasrepr.errors import InputError
from kerasrepr.files import claim
from kerasrepr.info import ResizeRule


def touch(root, names):
    for name in names.split(","):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def labels(images):
    return [images.class_names[label] for label in images.labels]


def test_strays_are_ignored_and_nesting_is_not(tmp_path):
    touch(tmp_path, "big cat/2019/a.JPG,big cat/._a.JPG,big cat/Thumbs.db,big cat/README,cafe\u0301/b.png")
    touch(tmp_path, ".DS_Store,README.md,__MACOSX/x.jpg,.ipynb_checkpoints/y.jpg")
    images = load_images(tmp_path)
    assert labels(images) == ["big cat", "café"]
    assert images.splits is None


def test_splits_in_any_spelling(tmp_path):
    images = load_images(touch(tmp_path, "Test/dog/a.png,TRAIN/cat/b.png,TRAIN/dog/c.png,Valid/cat/d.png"))
    assert list(images.splits) == ["train", "train", "val", "test"]
    assert labels(images) == ["cat", "dog", "cat", "dog"]


def test_train_may_be_a_class(tmp_path):
    assert labels(load_images(touch(tmp_path, "car/a.png,train/b.png"))) == ["car", "train"]


def test_runs_kept_among_the_images_are_not_classes(tmp_path):
    touch(tmp_path, "cat/a.png,dog/b.png")
    for run in ("runs/lenet5", "mine"):
        with claim(tmp_path / run):
            touch(tmp_path / run, "run.json,curves.png")
    assert labels(load_images(tmp_path)) == ["cat", "dog"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    root = touch(tmp_path, "set/cat/a.png,elsewhere/b.png") / "set"
    (root / "dog").symlink_to(tmp_path / "elsewhere")
    (root / "cat/up").symlink_to(root)
    assert labels(load_images(root)) == ["cat", "dog"]
    (root / "bird").symlink_to(tmp_path / "unmounted")
    with pytest.raises(InputError, match="bird is a link to nothing"):
        load_images(root)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("cat/a.png,dog/notes.txt", "no images of 'dog'"),
        ("a.png,b.png", "no class folders"),
        ("train/a.png,test/b.png", "no class folders"),
        ("images/a.png,masks/a.png,labels.csv", "labels.csv holds the labels"),
        ("train/images/a.png,train/masks/a.png", "'images', 'masks', which are not classes"),
        ("seg_train/cat/a.png,seg_train/dog/b.png,seg_test/cat/c.png", "look like splits"),
        ("train/cat/a.png,val/Cat/b.png", "both 'Cat' and 'cat'"),
    ],
)
def test_layouts_that_would_be_misread_are_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load_images(touch(tmp_path, files))


def test_the_digits_are_not_mirrored_and_class_names_do_not_decide_that(tmp_path):
    assert load_images(touch(tmp_path, "0/1.png,1/2.png")).mirror
    numerals = digits()
    assert (len(numerals), numerals.mirror, numerals.image(0).shape) == (1797, False, (8, 8, 3))


def test_ph2(tmp_path):
    touch(tmp_path, "PH2 Dataset images/IMD003/IMD003_lesion/IMD003_lesion.bmp")
    (tmp_path / "PH2_dataset.txt").write_bytes(
        b"||   Name || Histological Diagnosis || Clinical Diagnosis || Asymmetry | Streaks ||\r\n"
        b"|| IMD003 ||          ||  0 ||  2 | A ||\r\n|| IMD421 || Melanoma ||  2 ||  1 | P ||\r\n\r\nLegends"
    )
    images = load_images(tmp_path)
    assert labels(images) == ["common nevus", "melanoma"]
    assert images.paths[1].endswith("IMD421/IMD421_Dermoscopic_Image/IMD421.bmp")
    assert images.masks[0] == find_images(tmp_path)[0]


def test_find_images(tmp_path):
    touch(tmp_path, "in/deep/b.png,in/a.JPEG,in/notes.txt,named,none/notes.txt")
    found = find_images([tmp_path / "named", tmp_path / "in"])
    assert found == [str(tmp_path / name) for name in ("named", "in/a.JPEG", "in/deep/b.png")]
    for name, message in (("none", "holds no images"), ("absent", "does not exist")):
        with pytest.raises(InputError, match=message):
            find_images([tmp_path / name])


def test_a_dataset_gives_each_image_once_with_its_label(colours):
    images, rule = load_images(colours), ResizeRule((8, 8), 12)
    expected = {(center_view(images.image(i), rule).tobytes(), images.labels[i]) for i in range(len(images))}
    dataset = images.to_dataset(rule, 32, shuffle=True)
    passes = [list(dataset.unbatch().as_numpy_iterator()) for _ in range(2)]
    assert len(dataset) == 3
    assert len(passes[0]) == len(images)
    assert {(view.tobytes(), label) for view, label in passes[1]} == expected
    assert not np.array_equal(passes[0][0][0], passes[1][0][0])

import numpy as np
import pytest
from PIL import Image

from kerasrepr.data import load_images
from kerasrepr.errors import InputError


def relative(paths, root):
    return [path.removeprefix(f"{root}/") for path in paths]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{c}/{c} ({i}).png", "{c}/{c} ({i})_mask.png"),
        ("{c}/ISIC_{i}.jpg", "{c}/ISIC_{i}_Segmentation.png"),
        ("{c}/image_{i}.png", "{c}/mask_{i}.jpg"),
        ("{c}/{i}.bmp", "{c}/{i}.png"),
        ("{c}/images/{i}.png", "{c}/masks/{i}.png"),
        ("{c}/{i}.jpg", "{c}/Ground Truth/{i}-gt.png"),
        ("train/{c}/img/{i}.png", "train/{c}/lung masks/{i}.png"),
        ("{c} lesion/{i}.png", "{c} lesion/{i}_mask.png"),
        ("{c}/{i}.png", "{c}_masks/{i}.png"),
        ("{c}/{c}{i}.png", "masks/{c}{i}.png"),
        ("{c}/{i}.png", "{c}/{i}_lesion.png"),
        ("images/{c}/{i}.jpg", "masks/{c}/{i}_mask.png"),
        ("Images/train/{c}/{i}.jpg", "Ground Truth/train/{c}/{i}.png"),
        ("train/img/{c} lesion/{i}.png", "train/labels/{c} lesion/{i}.png"),
    ],
)
def test_masks_go_to_their_images(put, image, mask):
    pictures, masks = (
        [name.format(c=c, i=i) for c in ("ill", "well") for i in range(3)] for name in (image, mask)
    )
    put(*pictures)
    images = load_images(root := put(*masks, mask=True))
    assert (relative(images.paths, root), relative(images.masks, root)) == (pictures, masks)
    assert (len(images.class_names), images.labels.tolist()) == (2, [0, 0, 0, 1, 1, 1])


def test_further_masks_and_those_without_an_image_are_no_images(put):
    put("ill/a.png", "well/b.png")
    images = load_images(root := put("ill/a_mask.png", "ill/a_mask_1.png", "ill/gone_mask.png", mask=True))
    assert relative(images.paths, root) == ["ill/a.png", "well/b.png"]
    assert relative(images.masks, root) == ["ill/a_mask.png", ""]


@pytest.mark.parametrize("drawn", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        ("mask/{i}.png", "no_mask/{i}.png"),
        ("face/{i}.png", "mask/{i}.png"),
        ("with/{i}_mask.png", "without/{i}.png"),
        ("a/{i}.png", "a/{i}.bmp", "b/{i}.png"),
    ],
)
def test_classes_and_files_that_are_only_named_like_masks_stay(put, names, drawn):
    images = load_images(put(*(name.format(i=i) for name in names for i in range(3)), mask=drawn))
    assert (len(images), len(images.class_names), images.masks) == (3 * len(names), 2, None)


def test_photos_of_masked_faces_stay_within_a_class(put):
    assert len(load_images(put("ann/1.png", "ann/1_mask.png", "bo/1.png", "bo/mask/1.png"))) == 4


def test_an_id_finds_its_padded_image_and_the_mask_beside_it(put, table):
    put("cells/001.bmp", "cells/010.bmp")
    root = put("cells/001.png", "cells/010.png", mask=True)
    images = load_images(table("image ID,class label", "1,a", "10.0,b"))
    assert relative(images.paths, root) == ["cells/001.bmp", "cells/010.bmp"]
    assert relative(images.masks, root) == ["cells/001.png", "cells/010.png"]


@pytest.mark.parametrize("cell", ["seg/1.png", "1.png", "1"])
def test_a_mask_column_honours_the_image_folder(put, table, cell):
    root = put("far/1.png", "far/seg/1.png")
    listed = table("path,label,mask", f"1.png,a,{cell}", name="tables/t.csv")
    assert relative(load_images(listed, image_folder=root / "far").masks, root) == ["far/seg/1.png"]


@pytest.mark.parametrize("inside", ["part{}", "patient{}"])
def test_images_and_masks_without_classes_inside_are_refused(put, inside):
    root = put(*(f"{kind}/{inside.format(i)}/a.png" for kind in ("images", "masks") for i in range(2)))
    with pytest.raises(InputError, match="not classes"):
        load_images(root)


@pytest.mark.parametrize("name", ["{c}/lesion/x{i}.png", "{c}/roi/{i}.png"])
def test_dark_scans_of_lesions_are_no_masks(put, name):
    names = [form.format(c=c, i=i) for form in (name, "{c}/{i}.png") for c in "ab" for i in range(3)]
    root = put(*names)
    for file in names:
        Image.fromarray(np.pad(np.asarray(Image.open(root / file))[..., 0], 48)).save(root / file)
    assert len(load_images(root)) == 12

import io
import shutil
import tarfile

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from kerasrepr.data import load_images
from kerasrepr.data.sources import tfds
from kerasrepr.data.splits import divide
from kerasrepr.errors import InputError
from kerasrepr.imagenet import SYNSETS

TENCH, GOLDFISH = SYNSETS[:2]
VAL = {"ILSVRC2012_val_00000001.JPEG": 40, "ILSVRC2012_val_00000003.JPEG": 200}


def jpeg(level):
    file = io.BytesIO()
    Image.new("L", (8, 8), level).save(file, "jpeg")
    return file.getvalue()


def tar(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def val_files():
    return {name: jpeg(level) for name, level in VAL.items()}


def devkit():
    """Its IDs run against the order of the sorted synsets."""
    meta = io.BytesIO()
    savemat(meta, {"synsets": np.array([(1, GOLDFISH), (2, TENCH)], [("ILSVRC2012_ID", "O"), ("WNID", "O")])})
    return {"data/meta.mat": meta.getvalue(), "data/ILSVRC2012_validation_ground_truth.txt": b"2\n2\n1\n"}


def seen(images):
    return sorted((images.image(i)[0, 0, 0], images.synsets[images.labels[i]]) for i in range(len(images)))


@pytest.mark.parametrize("packed", [False, True])
def test_validation_images_with_the_devkit(tmp_path, packed):
    if packed:
        write(
            tmp_path,
            {"ILSVRC2012_img_val.tar": tar(val_files()), "ILSVRC2012_devkit_t12.tar.gz": tar(devkit())},
        )
    else:
        write(tmp_path / "val", val_files())
        write(tmp_path / "ILSVRC2012_devkit_t12", devkit())
    for source in (tmp_path, tmp_path / ("ILSVRC2012_img_val.tar" if packed else "val")):
        assert seen(load_images(source)) == [(40, TENCH), (200, GOLDFISH)]
    write(tmp_path, {f"train/{TENCH}/a.JPEG": jpeg(90)})
    assert seen(load_images(tmp_path).split("train")) == [(90, TENCH)]


def test_kaggles_layout(tmp_path):
    images = tmp_path / "ILSVRC/Data/CLS-LOC"
    write(images / "val", val_files())
    write(images, {f"train/{TENCH}/a.JPEG": jpeg(90), "test/ILSVRC2012_test_00000001.JPEG": jpeg(0)})
    with pytest.raises(InputError, match="without their labels"):
        load_images(tmp_path)
    rows = f"ILSVRC2012_val_00000003,{GOLDFISH} 1 2 3 4 \n"
    rows += f"ILSVRC2012_val_00000001,{TENCH} 1 2 3 4 {TENCH} 5 6 7 8\n"
    (tmp_path / "LOC_val_solution.csv").write_text(f"ImageId,PredictionString\n{rows}")
    for source in (tmp_path, images, tmp_path / "LOC_val_solution.csv"):
        assert seen(load_images(source)) == [(40, TENCH), (90, TENCH), (200, GOLDFISH)]
    assert seen(load_images(images / "val")) == [(40, TENCH), (200, GOLDFISH)]


def test_a_list_of_indices(tmp_path):
    write(tmp_path / "val", val_files())
    (tmp_path / "val.txt").write_text("{} 0\n./data/{}, 999\n".format(*VAL))
    assert seen(load_images(tmp_path / "val.txt")) == [(40, TENCH), (200, SYNSETS[999])]
    (tmp_path / "val.txt").write_text("{} 1\n{} 1000\n".format(*VAL))
    with pytest.raises(InputError, match="past 999"):
        load_images(tmp_path / "val.txt")


def test_tiny_imagenet(tmp_path):
    files = {
        f"train/{TENCH}/images/a.JPEG": jpeg(90),
        "val/images/val_0.JPEG": jpeg(40),
        "test/images/t.JPEG": b"",
    }
    write(tmp_path, {**files, "val/val_annotations.txt": f"val_0.JPEG\t{GOLDFISH}\t0\t32\t44\t62\n".encode()})
    images = load_images(tmp_path)
    assert (seen(images), list(images.splits)) == ([(40, GOLDFISH), (90, TENCH)], ["train", "val"])


def test_tfds_imagenet2012_prepared_from_small_tars(tmp_path, monkeypatch):
    train = {
        f"{s}.tar": tar({f"{s}_{n}.JPEG": jpeg(n) for n in ns})
        for s, ns in ((TENCH, (10, 20)), (GOLDFISH, (30,)))
    }
    tars = {"train": train, "val": val_files(), "test": {"ILSVRC2012_test_00000001.JPEG": jpeg(0)}}
    write(
        tmp_path / "downloads/manual",
        {f"ILSVRC2012_img_{name}.tar": tar(files) for name, files in tars.items()},
    )
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("KERASREPR_CACHE", str(tmp_path / "cache"))

    images = load_images("tfds:imagenet2012")
    assert images.synsets == SYNSETS
    assert seen(images.split("train")) == [(10, TENCH), (20, TENCH), (30, GOLDFISH)]
    assert (len(images.split("val")), len(images.split("test"))) == (2, 0)

    assert len(divide(images, None).train) == 3

    with monkeypatch.context() as patch:
        patch.delattr(tfds, "scan")  # the index is kept
        assert seen(load_images("tfds:imagenet2012")) == seen(images)
    for index in (tmp_path / "cache/tfds").iterdir():
        index.write_bytes(index.read_bytes()[:90])
    assert seen(load_images("tfds:imagenet2012")) == seen(images)

    shard = next(tmp_path.glob("imagenet2012/*/*train.tfrecord*"))
    shard.write_bytes(shard.read_bytes()[:-50])
    with pytest.raises(InputError, match="is damaged"):
        load_images("tfds:imagenet2012")
    for folder in ("imagenet2012", "downloads"):
        shutil.rmtree(tmp_path / folder)
    with pytest.raises(InputError, match="ILSVRC2012_img_train"):
        load_images("tfds:imagenet2012")
    with pytest.raises(InputError, match=r"Unknown TFDS data set 'mnsit'.* mnist"):
        load_images("tfds:mnsit")

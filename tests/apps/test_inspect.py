import json
import shutil

from PIL import Image


def test_every_finding_is_reported(cli, make_images, tmp_path):
    train, test = make_images(tmp_path / "train", 6), make_images(tmp_path / "test", 2, seed=1)
    leak = shutil.copy(train / "red/0-0.png", test / "red/leak.png")
    twice = shutil.copy(train / "red/0-1.png", train / "blue/twice.png")
    Image.open(train / "green/0-0.png").save(train / "green/again.jpg", quality=90)
    (train / "blue/cut.png").write_bytes(leak.read_bytes()[:99])

    summary = json.loads(cli("inspect", "--data", tmp_path, "--json").stdout)
    assert summary["classes"]["blue"] == {"images": 10, "train": 8, "test": 2}
    assert [file["path"] for file in summary["unreadable"]] == [str(train / "blue/cut.png")]
    assert summary["across_splits"] == [[str(train / "red/0-0.png"), str(leak)]]
    assert summary["conflicts"] == [[str(twice), str(train / "red/0-1.png")]]
    assert summary["near_copies"] == [[str(train / "green/0-0.png"), str(train / "green/again.jpg")]]
    assert (len(summary["identical"]), summary["independent"], summary["training"]["test"]) == (2, 24, 7)
    assert "under two labels: 2 images in 1 set\n" in cli("inspect", "--data", tmp_path).stdout


def test_the_source_options_reach_the_table(cli, colours, tmp_path):
    (tmp_path / "t.csv").write_text("scan;finding;who\nred/0-0;x;p\nblue/0-0;y;q\nblue/0-1;z;q\n")
    (tmp_path / "map.csv").write_text("y,[bold]\nz,\n")
    options = ["--path-column", "scan", "--label-column", "finding", "--group-column", "who"]
    options += ["--image-folder", colours, "--label-map", tmp_path / "map.csv"]
    printed = cli("inspect", "--data", tmp_path / "t.csv", *options).stdout
    assert "[bold]" in printed
    assert "2 images, 2 independent, 2 groups" in printed


def test_keras_is_not_imported(python, colours):
    script = """
import sys
from kerasrepr_apps.cli import main
main(["inspect", "--data", sys.argv[1]], standalone_mode=False)
print({"keras", "tensorflow"} & set(sys.modules))
"""
    assert python(script, colours).endswith("set()\n")

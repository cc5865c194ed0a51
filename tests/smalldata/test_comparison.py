import csv
import json
import shutil

import numpy as np
import pytest

from kerasrepr import InputError, compare, train


def test_variants_share_subsets_and_a_second_call_reuses_the_runs(cli, colours, tmp_path):
    command = ("compare", "lenet5", "--data", colours, "--out", tmp_path, "--heads", "gap, DAP", "--seeds", 2)
    command += ("--per-class", 5, "--epochs", 1)
    baseline, rival = json.loads(cli(*command, "--json").stdout)["rows"]
    assert (baseline["variant"], baseline["verdict"], baseline["training_images"]) == ("gap", "baseline", 15)
    assert rival["difference"] == pytest.approx(np.mean(rival["scores"]) - np.mean(baseline["scores"]))

    def subset(head, seed):
        with (tmp_path / f"fast-{head}-5-seed{seed}" / "split.csv").open() as file:
            return {row["path"] for row in csv.DictReader(file) if row["split"] == "train"}

    assert subset("gap", 0) == subset("dap", 0) != subset("dap", 1)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/model.keras")}
    assert "no clear difference" in cli(*command).stdout
    assert len(written) == 4 and all(path.stat().st_mtime_ns == time for path, time in written.items())
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")
    assert "trained with epochs=1" in cli(*command[:-2]).stderr


def test_methods_are_ranked_under_plain_training_and_each_gets_its_own_options(cli, colours, tmp_path):
    command = ("compare", "lenet5", "--data", colours, "--out", tmp_path, "--methods", "triplet,dropconnect")
    rows = json.loads(cli(*command, "--seeds=2", "--epochs=1", "--set", "margin=0.4", "--json").stdout)[
        "rows"
    ]
    assert rows[0]["variant"] == "none" and len(rows) == 3 and rows[1]["mean"] >= rows[2]["mean"]
    record = json.loads((tmp_path / "fast-own-triplet-all-seed1" / "run.json").read_text())
    assert record["options"]["margin"] == 0.4


def test_no_variant_is_scored_on_images_that_trained_the_teacher(colours, make_images, tmp_path):
    data = tmp_path / "data"
    shutil.copytree(colours, data / "val")
    make_images(data / "train", seed=7)
    teacher = train("lenet5", colours, tmp_path / "teacher", epochs=1)
    options = {"methods": ["distill"], "teacher": teacher.folder, "seeds": 2, "epochs": 1}
    compare("lenet5", data, tmp_path / "runs", **options)
    scored = {
        json.loads(path.read_text())["results"]["val"]["images"] for path in tmp_path.glob("runs/*/run.json")
    }
    assert scored == {teacher.results["val"]["images"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": 1}, "2 seeds"),
        ({"heads": ["gap", "sum"]}, "Unknown head"),
        ({"recipes": ["fast", "small"]}, "one budget"),
        ({"split": "test"}, "no test split"),
        ({"per_class": [2, 500]}, "Cannot take 500"),
    ],
)
def test_a_comparison_that_cannot_work_is_refused_before_training(colours, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        compare("lenet5", colours, tmp_path, **options)
    assert not list(tmp_path.glob("*/history.csv"))

import json

import pytest


def test_without_data_it_trains_on_digits_unmirrored_and_says_so(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("train", "lenet5", "--epochs", 4, "--set", "Label-Smoothing = 0", "--json")
    record = json.loads(result.stdout)
    assert "digits" in result.stderr and "--data" in result.stderr and "images/s" in result.stderr
    assert (record["recipe"]["mirror"], record["recipe"]["label_smoothing"]) == (False, 0)
    assert record["results"]["val"]["top1"] > 0.7
    assert (tmp_path / "runs" / "lenet5" / "model.keras").exists()
    assert "Lowest recall" in cli("train", "lenet5", "--resume").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["alexnot"], "alexnet"),
        (["lenet5", "--set", "epochs"], "FIELD=VALUE"),
        (["lenet5", "--set", "seed=3"], "Unknown field"),
        (["lenet5", "--data", "nowhere"], "nowhere"),
        (["lenet5", "--out", f"{__file__}/run"], "Not a directory"),
    ],
)
def test_bad_input_gets_a_short_message(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = cli("train", *arguments)
    assert result.exit_code != 0 and message in result.stderr.splitlines()[-1]

import csv
import errno
import os

import pytest

from kerasrepr import InputError
from kerasrepr.files import atomic, claim, read_record, write_csv, write_json


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "result").write_text("old")
    with pytest.raises(OSError, match="full"), atomic(tmp_path / "result") as staged:
        staged.write_text("half")
        raise OSError("full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"result": "old"}


def test_a_folder_that_cannot_be_written_is_named_with_a_fix(cli, colours, tmp_path, monkeypatch):
    real_open, real_mkdir = os.open, os.mkdir

    def refusing(real):
        def call(path, *arguments, **keywords):
            if str(path).startswith(f"{tmp_path}{os.sep}."):
                raise PermissionError(errno.EACCES, "Permission denied", str(path))
            return real(path, *arguments, **keywords)

        return call

    monkeypatch.setattr(os, "open", refusing(real_open))
    monkeypatch.setattr(os, "mkdir", refusing(real_mkdir))
    result = cli("train", "lenet5", "--data", colours, "--out", tmp_path)
    assert f"Permission denied: {tmp_path}. Change its" in result.stderr
    with pytest.raises(PermissionError, match=r"result\.json'$"):
        write_json(tmp_path / "result.json", {})


def test_claiming_a_folder_clears_what_a_killed_writer_left(tmp_path):
    writer = atomic(tmp_path / "checkpoint")
    writer.__enter__().write_text("half")
    with claim(tmp_path):
        assert [path.name for path in tmp_path.iterdir()] == [".lock"]


def test_text_never_becomes_a_formula(tmp_path):
    write_csv(tmp_path / "table.csv", ["=a"], [["=1+1"], ["@SUM(A1)"], ["-2+3"], ["-1"], [-0.5], ["007"]])
    with (tmp_path / "table.csv").open() as file:
        assert [cell for (cell,) in csv.reader(file)] == [
            "'=a",
            "'=1+1",
            "'@SUM(A1)",
            "'-2+3",
            "-1",
            "-0.5",
            "007",
        ]


@pytest.mark.parametrize(
    ("content", "message"), [({"format_version": 2}, "later kerasrepr"), ([], "damaged")]
)
def test_a_record_that_cannot_be_understood_is_refused(tmp_path, content, message):
    write_json(tmp_path / "run.json", content)
    with pytest.raises(InputError, match=message):
        read_record(tmp_path / "run.json", 1)

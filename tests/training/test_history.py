"""Files that another program has open, which Windows refuses to replace."""

import errno
import os
from pathlib import Path

import pytest

from kerasrepr.training.folder import RunFolder

HISTORY = [
    {"epoch": epoch, "step": 3 * epoch, "loss": 1 / epoch, "accuracy": 0.5, "rate": 0.1}
    for epoch in (1, 2, 3, 4)
]


@pytest.fixture
def failures(monkeypatch):
    """The error with which replacing each named file fails."""
    numbers, replace = {}, Path.replace

    def refusing(path, target):
        if number := numbers.get(path.name):
            raise OSError(number, os.strerror(number), str(path))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", refusing)
    monkeypatch.setattr("kerasrepr.training.folder.PLOT_SECONDS", -1)
    return numbers


def epochs(path):
    return len(path.read_text().splitlines()) - 1


def test_open_files_stop_nothing_and_the_final_ones_go_beside_them(failures, tmp_path, caplog):
    folder = RunFolder(tmp_path)
    folder.write_history(HISTORY[:1], plot=False)
    failures.update({"history.csv": errno.EACCES, "curves.png": errno.EBUSY})
    folder.report(HISTORY[:2])
    folder.report(HISTORY[:3])
    assert caplog.text.count("history.csv cannot be updated") == 1
    folder.write_history(HISTORY, plot=True)
    assert {path.name for path in tmp_path.iterdir()} == {"curves-2.png", "history-2.csv", "history.csv"}
    assert (epochs(tmp_path / "history.csv"), epochs(tmp_path / "history-2.csv")) == (1, 4)
    assert "history-2.csv" in caplog.text


def test_a_full_disk_still_stops_the_run(failures, tmp_path):
    failures["history.csv"] = errno.ENOSPC
    with pytest.raises(OSError, match="No space"):
        RunFolder(tmp_path).report(HISTORY)

"""Writing results so that a kill, a second process or a spreadsheet cannot spoil them."""

import csv
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import filelock
import platformdirs

from kerasrepr.errors import InputError

StrPath = str | os.PathLike[str]

_STAGING = ".kerasrepr-partial-"
_ODD_BYTES = "backslashreplace"  # a file name need not be valid Unicode
_FORMULA = tuple("=+-@\t\r")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def caching_is_off() -> bool:
    return os.environ.get("KERASREPR_CACHE", "").strip().lower() in ("off", "0", "no", "none", "false")


def cache_folder() -> Path:
    """Return where results that can be computed again are kept."""
    chosen = None if caching_is_off() else os.environ.get("KERASREPR_CACHE")
    return Path(chosen or platformdirs.user_cache_dir("kerasrepr")).expanduser().absolute()


@contextmanager
def writing(target: StrPath) -> Iterator[None]:
    """Name `target` in a failure that would name no file, as a full disk does, or only one of our own."""
    try:
        yield
    except OSError as error:
        name = str(error.filename or "")
        if error.errno and (not name or _STAGING in name or Path(name).name == ".lock"):
            error.filename = str(target)
        raise


@contextmanager
def scratch_file(beside: StrPath | None) -> Iterator[IO[bytes]]:
    """Open a nameless file. `beside` a result, a folder that cannot be written fails before the work."""
    folder = Path(tempfile.gettempdir()) if beside is None else Path(beside).parent
    folder.mkdir(parents=True, exist_ok=True)
    with writing(beside or folder), tempfile.TemporaryFile(dir=folder, prefix=_STAGING) as file:
        yield file


@contextmanager
def atomic(path: StrPath) -> Iterator[Path]:
    """Yield a place to write a file or a new folder, which becomes `path` only once it is complete."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with writing(target), tempfile.TemporaryDirectory(dir=target.parent, prefix=_STAGING) as staging:
        yield (staged := Path(staging, target.name))
        if staged.is_file():
            with staged.open("r+b") as file:
                os.fsync(file.fileno())
        staged.replace(target)


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other kerasrepr processes out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        with writing(folder):
            lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another process is writing to {folder}. Wait for it, or change --out.") from None
    try:
        for staging in folder.glob(f"{_STAGING}*"):  # left by a process that was killed mid-write
            shutil.rmtree(staging)
        yield
    finally:
        lock.release()


def write_json(path: StrPath, content: Any) -> None:
    with atomic(path) as staged:
        staged.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8", _ODD_BYTES)


def read_record(path: Path, format_version: int) -> dict[str, Any]:
    """Read a JSON file that carries a `format_version`, refusing one from a later release."""
    try:
        record: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        stored = int(record["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or was not written by kerasrepr.") from error
    if stored > format_version:
        raise InputError(f"{path} was written by a later kerasrepr (format {stored}). Upgrade to open it.")
    return record


def write_csv(path: StrPath, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table in which no text can become a spreadsheet formula."""
    with atomic(path) as staged, staged.open("w", newline="", encoding="utf-8", errors=_ODD_BYTES) as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)


def as_written(text: str) -> str:
    """Return text as it reads back from a cell that `write_csv` wrote."""
    return str(_as_text(text)).encode(errors=_ODD_BYTES).decode()


def _as_text(cell: Any) -> Any:
    risky = isinstance(cell, str) and cell.startswith(_FORMULA) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell

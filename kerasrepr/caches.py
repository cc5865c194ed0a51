"""What is kept on disk between runs. A cache that is off, full, read-only or damaged only costs time."""

import hashlib
import logging
import os
import re
import shutil
import sqlite3
import threading
import time
import weakref
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from kerasrepr import __version__
from kerasrepr.errors import InputError, unknown
from kerasrepr.files import cache_folder, caching_is_off

log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]

COMPUTED = ("pixels", "audit", "features", "tfds")
KINDS = (*COMPUTED, "weights")

DEFAULT_GIGABYTES = 20

IN_USE_SECONDS = 600
"""A file that was opened or written this recently is never dropped to make room for another."""

_WRITE_BYTES = 2**24
"""Entries wait in memory until there are this many bytes of them."""

_FAILURES = (OSError, sqlite3.Error, UnicodeDecodeError)  # the last, when SQLite quotes a damaged schema
_PASSING = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_IOERR")

# The cache folder may also hold the user's own files, so only these names are ever listed or removed.
# Release 0.1 kept a folder for each kind of feature, and an .npz file for each shard.
_COMPUTED_NAME = re.compile(r"[\w.-]*-[0-9a-f]{32}\.sqlite(-journal)?|[0-9a-f]{32}(\.npz|-upright|-turned)?")
_WEIGHTS_NAME = re.compile(r"\w+\.\w+_in1k\.\w+")


def size_limit() -> int:
    """Return the bytes that all `ArrayCache` files together may take."""
    text = os.environ.get("KERASREPR_CACHE_GB") or DEFAULT_GIGABYTES
    try:
        return 0 if caching_is_off() else max(round(float(text) * 1e9), 0)
    except (ValueError, OverflowError):
        raise InputError(f"KERASREPR_CACHE_GB is {text!r}. Set it to a number, such as 50.") from None


@dataclass(frozen=True)
class Entry:
    """One thing in the cache, with its size in bytes and the time when it was last opened or written."""

    kind: str
    path: Path
    size: int
    used: float


def cache_entries(kinds: Iterable[str] = KINDS, pattern: str = "*") -> list[Entry]:
    """Return what the cache folder holds, least recently used first."""
    found = []
    for kind in kinds:
        if kind not in KINDS:
            raise unknown("cache", kind, KINDS)
        names = _WEIGHTS_NAME if kind == "weights" else _COMPUTED_NAME
        for path in (cache_folder() / kind).glob(pattern):
            with suppress(FileNotFoundError):  # another run has just removed it
                if names.fullmatch(path.name):
                    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
                    found.append(Entry(kind, path, size, path.stat().st_mtime))
    return sorted(found, key=lambda entry: entry.used)


def clear_cache(kinds: Iterable[str] = COMPUTED) -> list[Entry]:
    """Delete these kinds of entry and return them. Runs that are using them go on."""
    entries = cache_entries(kinds)
    for entry in entries:
        with suppress(FileNotFoundError):
            (shutil.rmtree if entry.path.is_dir() else os.unlink)(entry.path)
    return entries


def _make_room(size: int) -> bool:
    """Drop the least recently used files until `size` more bytes fit, and return whether they do."""
    files = cache_entries(COMPUTED, "*.sqlite")
    used = sum(file.size for file in files)
    # Checkpoints and results need the disk more than a cache does.
    excess = used + size - min(size_limit(), (used + shutil.disk_usage(cache_folder()).free) // 2)
    idle = [file for file in files if file.used < time.time() - IN_USE_SECONDS]
    if excess > sum(file.size for file in idle):
        return False
    for file in idle:
        if excess > 0:
            file.path.unlink(missing_ok=True)
            excess -= file.size
    return True


class ArrayCache:
    """Named arrays by key, in a SQLite file that only its owner can read. Threads and processes may share it.

    A key must fix its value, as a hash of the input does. An entry that fails its checksum is absent.

    Args:
        kind: One of `COMPUTED`.
        title: Names the file for people, such as the source of the images.
        *recipe: Whatever else the values depend on, by its `repr`.
    """

    def __init__(self, kind: str, title: str, *recipe: object) -> None:
        identity = hashlib.sha256(ascii((__version__, title, recipe)).encode()).hexdigest()[:32]
        label = re.sub(r"[^\w.-]+", "_", title, flags=re.ASCII)[-48:].lstrip("._-")
        self.path = cache_folder() / kind / f"{label}-{identity}.sqlite"
        self._file = _File(self.path, usable=size_limit() > 0)
        weakref.finalize(self, self._file.close)

    def get(self, key: str) -> Arrays | None:
        content, checksum = self._file.read(key) or (None, None)
        if isinstance(content, bytes) and _checksum(key, content) == checksum:
            return safetensors.load(content)
        return None

    def put(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        if self._file.writable:
            content = safetensors.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
            self._file.write(key, (content, _checksum(key, content)))

    def flush(self) -> None:
        """Write what is waiting now, rather than when the cache is discarded or the process ends."""
        self._file.flush()


def _checksum(key: str, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(key.encode()))


class _File:
    """An `ArrayCache`'s database, opened on first use. A failure ends the writing, or the reading too."""

    def __init__(self, path: Path, usable: bool) -> None:
        self.path, self.readable, self.writable = path, usable, usable
        self._database: sqlite3.Connection | None = None
        self._waiting: dict[str, tuple[bytes, int]] = {}
        self._waiting_bytes = 0
        self._lock = threading.RLock()

    def read(self, key: str) -> tuple[bytes, int] | None:
        with self._lock:
            if key in self._waiting or not self.readable:
                return self._waiting.get(key)
            try:
                return self._open().execute("SELECT content, sum FROM shelf WHERE key = ?", [key]).fetchone()
            except _FAILURES as error:
                self.readable = False
                self._stop_writing(error)
                return None

    def write(self, key: str, row: tuple[bytes, int]) -> None:
        with self._lock:
            self._waiting[key] = row
            self._waiting_bytes += len(row[0])
            if self._waiting_bytes >= min(_WRITE_BYTES, size_limit() // 16):
                self.flush()

    def flush(self) -> None:
        with self._lock:
            rows = [(key, *row) for key, row in self._waiting.items()]
            size, self._waiting, self._waiting_bytes = self._waiting_bytes, {}, 0
            if not (rows and self.writable):
                return
            try:
                with self._open() as database:
                    os.utime(self.path)  # or it might be dropped to make room for itself
                    if not _make_room(size):
                        raise OSError("it is full, and KERASREPR_CACHE_GB sets its size")
                    database.executemany("REPLACE INTO shelf VALUES (?, ?, ?)", rows)
            except _FAILURES as error:
                self._stop_writing(error)

    def close(self) -> None:
        self.flush()
        if self._database:
            self._database.close()

    def _open(self) -> sqlite3.Connection:
        if self._database is None:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
            if os.name == "posix" and self.path.stat().st_uid != os.getuid():
                raise OSError("it belongs to another user")
            with suppress(OSError):  # a read-only cache can still be read
                os.utime(self.path)
            self._database = sqlite3.connect(self.path, check_same_thread=False)
            # The checksums stand in for waiting on the disk. No write-ahead log: it fails on network disks.
            self._database.executescript(
                "PRAGMA page_size = 16384; PRAGMA synchronous = OFF;"
                "CREATE TABLE IF NOT EXISTS shelf (key TEXT PRIMARY KEY, content BLOB, sum INTEGER)"
            )
        return self._database

    def _stop_writing(self, error: Exception) -> None:
        if self.writable:
            log.info(
                "Not adding to the cache in %s: %s.",
                self.path.parent,
                getattr(error, "strerror", None) or error,
            )
        self.writable = False
        if not isinstance(error, OSError) and not getattr(error, "sqlite_errorname", "").startswith(_PASSING):
            with suppress(OSError):  # it is damaged, so the next run starts a new one
                self.path.unlink()

"""Fetching a published file, once."""

import errno
import hashlib
import logging
import shutil
import urllib.request
from pathlib import Path

from kerasrepr.errors import InputError
from kerasrepr.files import atomic, cache_folder
from kerasrepr.weights.catalogue import Published

logger = logging.getLogger(__name__)

TIMEOUT = 60
"""Seconds of silence after which a download from outside the Hugging Face Hub is given up."""

_CANNOT_WRITE = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT)


def own_copy(entry: Published) -> Path:
    """Return where an entry's file is looked for first. An offline machine is given it there."""
    return cache_folder() / "weights" / f"{entry.name}{Path(entry.file).suffix}"


def download(entry: Published) -> Path:
    """Return an entry's file. The network is used only if neither our cache nor the Hub's has it."""
    import huggingface_hub as hub

    if (path := own_copy(entry)).is_file():
        return path
    if entry.repository and isinstance(
        cached := hub.try_to_load_from_cache(entry.repository, entry.file), str
    ):
        return Path(cached)
    logger.info("Downloading %s (%s) from %s", entry.name, entry.licence, entry.url)
    try:
        if entry.repository:
            return Path(hub.hf_hub_download(entry.repository, entry.file))
        _fetch(entry, path)
    except Exception as error:  # each HTTP client has errors of its own
        if getattr(error, "errno", None) in _CANNOT_WRITE:
            setting = "HF_HOME" if entry.repository else "KERASREPR_CACHE"
            raise InputError(
                f"There is nowhere to save {entry.name}. Set {setting} to a writable folder with free space."
            ) from error
        offline = isinstance(error, hub.errors.LocalEntryNotFoundError) and "no connection"
        reason = offline or getattr(error, "strerror", "") or getattr(error, "reason", type(error).__name__)
        raise InputError(
            f"Could not download {entry.name} ({reason}). Try again, or get {entry.url} and save it as {path}"
        ) from error
    return path


def _fetch(entry: Published, path: Path) -> None:
    with atomic(path) as staged, staged.open("w+b") as file:
        with urllib.request.urlopen(entry.url, timeout=TIMEOUT) as response:
            shutil.copyfileobj(response, file)
        file.seek(0)
        expected = Path(entry.file).stem.rpartition("-")[2]  # PyTorch ends a name with the start of its hash
        if not hashlib.file_digest(file, "sha256").hexdigest().startswith(expected):
            raise OSError(0, "the file arrived damaged")

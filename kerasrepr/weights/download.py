"""Fetching a published file, once."""

import errno
import hashlib
import logging
import shutil
import urllib.error
import urllib.request
from pathlib import Path

from kerasrepr.errors import InputError
from kerasrepr.files import atomic, cache_folder
from kerasrepr.weights.catalogue import Published

logger = logging.getLogger(__name__)

TIMEOUT = 60
"""Seconds of silence after which a download from outside the Hugging Face Hub is given up."""

_CANNOT_WRITE = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT)
_WRONG_HASH = "the file arrived damaged, or is not the published one"


def own_copy(entry: Published) -> Path:
    """Return where an entry's file is looked for first. An offline machine is given it there."""
    return cache_folder() / "weights" / f"{entry.name}{Path(entry.file).suffix}"


def is_at_hand(entry: Published) -> bool:
    """Return whether an entry's file is on this machine, so that it works offline."""
    return own_copy(entry).is_file() or any(_in_hub_cache(entry, at) for at in (entry.revision, "main"))


def download(entry: Published) -> Path:
    """Return an entry's file. The network is used only if neither our cache nor the Hub's has it."""
    if (path := own_copy(entry)).is_file():
        return path
    if pinned := _in_hub_cache(entry, entry.revision):
        return pinned
    latest = _in_hub_cache(entry, "main")
    if latest and _has_right_hash(latest, entry):
        return latest
    logger.info("Downloading %s (%s) from %s", entry.name, entry.licence, entry.url)
    try:
        return _from_hub(entry) if entry.repository else _from_url(entry)
    except Exception as error:  # each HTTP client has errors of its own
        if latest:
            logger.warning(
                "Could not download %s (%s), so another revision is used: %s",
                entry.name,
                _reason(error),
                latest,
            )
            return latest
        if getattr(error, "errno", None) in _CANNOT_WRITE:
            setting = "HF_HOME" if entry.repository else "KERASREPR_CACHE"
            raise InputError(
                f"There is nowhere to save {entry.name}. Set {setting} to a writable folder with free space."
            ) from error
        raise InputError(
            f"Could not download {entry.name} ({_reason(error)}). "
            f"Try again, or get {entry.url} and save it as {path}"
        ) from error


def _in_hub_cache(entry: Published, revision: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = entry.repository and try_to_load_from_cache(entry.repository, entry.file, revision=revision)
    return Path(found) if found and isinstance(found, str) else None


def _from_hub(entry: Published) -> Path:
    from huggingface_hub import hf_hub_download

    path = Path(hf_hub_download(entry.repository, entry.file, revision=entry.revision))
    if not _has_right_hash(path, entry):
        path.resolve().unlink()  # what stays in the Hub's cache is trusted next time
        path.unlink(missing_ok=True)
        raise OSError(0, _WRONG_HASH)
    return path


def _from_url(entry: Published) -> Path:
    with atomic(own_copy(entry)) as staged:
        with urllib.request.urlopen(entry.url, timeout=TIMEOUT) as response, staged.open("wb") as file:
            shutil.copyfileobj(response, file)
        if not _has_right_hash(staged, entry):
            raise OSError(0, _WRONG_HASH)
    return own_copy(entry)


def _has_right_hash(path: Path, entry: Published) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().startswith(entry.sha256)


def _reason(error: BaseException) -> str:
    """Say why a download failed. The Hub's client reports most answers of a server as a missing file."""
    from huggingface_hub.errors import FileMetadataError, HfHubHTTPError, LocalEntryNotFoundError

    for failure in (error, error.__cause__):
        if isinstance(failure, HfHubHTTPError):
            return f"the server answered HTTP {failure.response.status_code}"
        if isinstance(failure, urllib.error.HTTPError):
            return f"the server answered HTTP {failure.code}"
        if isinstance(failure, FileMetadataError):
            return "the answer was not the Hub's, perhaps a proxy's"
    if isinstance(error, LocalEntryNotFoundError):
        return "no connection"
    return str(getattr(error, "strerror", "") or getattr(error, "reason", type(error).__name__))

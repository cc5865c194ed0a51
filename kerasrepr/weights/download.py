"""Fetching a published file, once."""

import logging
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from kerasrepr.errors import InputError
from kerasrepr.weights.catalogue import Published

logger = logging.getLogger(__name__)


def download(entry: Published) -> Path:
    """Return the entry's file. The network is used only if it is not in the cache."""
    if isinstance(cached := try_to_load_from_cache(entry.repository, entry.file), str):
        return Path(cached)
    logger.info("Downloading %s (%s) from %s", entry.name, entry.licence, entry.url)
    try:
        return Path(hf_hub_download(entry.repository, entry.file))
    except OSError as error:
        raise InputError(f"Could not download {entry.url}.") from error

"""What became of each file under a source."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from kerasrepr.data.imageset import ImageSet
from kerasrepr.data.sources.names import shared_start


def account_for_files(images: ImageSet, unreadable: Collection[int]) -> dict[str, list[str]]:
    """Return every file under the source as "used", "mask", "ignored" or "unreadable".

    A table's files are those under the folder that its images share. A source that has no files of its own
    for the images, such as an archive, counts each image as one.
    """
    fates = dict.fromkeys(_files_under(images), "ignored")
    spelled = {os.path.normpath(path): path for path in fates}

    def settle(paths: Collection[str], fate: str) -> None:
        for path in filter(None, paths):
            fates[spelled.setdefault(os.path.normpath(path), path)] = fate

    settle([table for table in images.tables if _is_table_file(table)], "used")
    settle(() if images.masks is None else images.masks.tolist(), "mask")
    settle(images.paths.tolist(), "used")
    settle([images.paths[row] for row in unreadable], "unreadable")
    files: dict[str, list[str]] = {fate: [] for fate in ("used", "mask", "ignored", "unreadable")}
    for path, fate in fates.items():
        files[fate].append(path)
    return files


def _is_table_file(table: str) -> bool:
    return Path(table).is_file() and not table.lower().endswith(".npz")


def _files_under(images: ImageSet) -> Iterator[str]:
    source = Path(images.name)
    if source.is_dir():
        yield from _walk(str(source), ())
    elif images.tables and Path(images.paths[0]).is_file():
        folders = [Path(folder) for folder in sorted({os.path.dirname(path) for path in images.paths})]  # noqa: PTH120
        shared = Path(images.paths[0][: shared_start(images.paths)])
        # Images from all over a disk share a folder that is no part of the source.
        scattered = len(folders) > 1 and shared.resolve() in source.resolve().parent.parents
        for folder in filter(Path.is_dir, folders if scattered else [shared]):
            yield from _walk(str(folder), ())


def _walk(folder: str, above: tuple[Path, ...]) -> Iterator[str]:
    """Yield every file, hidden or not. Links are followed, unless they lead back up."""
    real = Path(folder).resolve()
    if any(parent.is_relative_to(real) for parent in above) or not os.access(folder, os.R_OK | os.X_OK):
        yield folder
        return
    with os.scandir(folder) as found:
        inside = sorted(found, key=lambda entry: entry.name)
    for entry in inside:
        if entry.is_dir():
            yield from _walk(entry.path, (*above, real))
        else:
            yield entry.path

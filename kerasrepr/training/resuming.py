"""A stored run goes on with what its folder records, however its source is read or arranged by now."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kerasrepr.data import Data, ImageSet, is_path, load_images
from kerasrepr.data.audit import fingerprint
from kerasrepr.data.cache import PixelCache
from kerasrepr.data.class_names import equal_numbers
from kerasrepr.data.imageset import SPLITS
from kerasrepr.data.wording import count
from kerasrepr.errors import InputError
from kerasrepr.files import StrPath, as_written
from kerasrepr.records.finding import Found, file_digests, find_files
from kerasrepr.records.split import SPLIT_FILE, SplitTable, damaged, read_split
from kerasrepr.training.target import Target, load_unlabelled, target_pixels
from kerasrepr.training.training_data import ListedData, TrainingData

log = logging.getLogger(__name__)

MOST_RELABELLED = 0.1
"""A source that gives a larger share of a run's images another label poses another task."""

MOST_NAMED = 20


class UnreadSource(NamedTuple):
    """A source by its name, and the call that lists it."""

    name: str
    load: Callable[[], ImageSet]


@dataclass(frozen=True)
class StoredRun:
    """A run folder and the content of its `run.json`."""

    folder: Path
    record: Mapping[str, Any]

    @property
    def finished(self) -> bool:
        return "results" in self.record

    def load(self, source: UnreadSource, *splits: str) -> ImageSet:
        """List a source. If the run began with it and it is now refused, list the run's own files."""
        try:
            return source.load()
        except InputError as refusal:
            began = self.record["target" if "target" in splits else "data"]["source"]
            given, table = Path(source.name).expanduser(), read_split(self.folder)
            if not (table and given.exists() and given.resolve() == Path(began).expanduser().resolve()):
                raise
            log.warning(f"A new run would be refused: {refusal} This one goes on with its {SPLIT_FILE}.")
            table = table.of(*splits)
            return ImageSet.from_names(source.name, table.paths, list(table.labels))

    def require_same_source(self, source: TrainingData) -> None:
        """Refuse other images or labels, but not the loss of some files."""
        if table := self._table():
            self._mention_changes(table, self._find(table, source)[0], source)
        else:
            self._require_unchanged(source)

    def held_out(self, source: TrainingData, split: str) -> ImageSet:
        """Return the labels and groups of one split, even if its files are gone."""
        if not (table := self._table()):
            raise self._lost_table()
        found, labels = self._find(table, source)
        images = replace(found.images, labels=labels, class_names=tuple(self.record["classes"]))
        return images.take(table.splits == split)

    def data(self, source: TrainingData) -> TrainingData:
        """Return the run's images with its own labels, classes and splits."""
        if not (table := self._table()):
            self._require_unchanged(source)
            return source
        found, labels = self._find(table, source)
        self._mention_changes(table, found, source)
        classes = tuple(self.record["classes"])
        synsets = source.images.synsets if classes == source.images.class_names else ()
        images = replace(
            found.images, labels=labels, class_names=classes, synsets=synsets, splits=table.splits
        )
        rows, kept = self._usable(images, found.lost, source.skip_unreadable)
        _mention_shared_groups(images := images.take(rows[kept]))
        return ListedData(images, table.digests[kept], self.record["data"]["fingerprint"], source)

    def require_same_splits(self, splits: Mapping[str, np.ndarray], data: TrainingData) -> None:
        """Refuse a run without its `split.csv` if its images are now divided in another way."""
        sizes = {split: len(rows) for split, rows in splits.items()}
        if not isinstance(data, ListedData) and sizes != self.record["data"]["images"]:
            raise self._lost_table()

    def find_target(self, target: StrPath | ImageSet) -> tuple[Found, SplitTable] | None:
        """Refuse another target. Return where the run's own is, if it still lists that."""
        if not (table := self._table("target")):
            return None
        name = target.name if isinstance(target, ImageSet) else str(target)
        source = self.load(UnreadSource(name, lambda: load_unlabelled(target)), "target")
        digests = file_digests(source.paths, source.read) if any(table.digests) else np.full(len(source), "")
        if (found := find_files(table, source, digests)) is None:
            raise self.differs("target")
        return found, table

    def target(self, target: StrPath | ImageSet, like: PixelCache, skip_unreadable: bool) -> Target | None:
        """Return the run's unlabelled images, decoded `like` its others, if it still lists them."""
        if (listed := self.find_target(target)) is None:
            return None
        found, table = listed
        rows, _ = self._usable(replace(found.images, splits=table.splits), found.lost, skip_unreadable)
        images = replace(found.images.take(rows), pixel_range=like.images.pixel_range)
        pixels = target_pixels(images, len(images), like.rule, like.zoom)
        return Target(pixels, np.arange(len(images)), table.digests, self.record["target"]["fingerprint"])

    def differs(self, name: str) -> InputError:
        return InputError(
            f"The {name} differs from the one that the run in {self.folder} began with "
            f"({self.record[name]['source']}). Give the same --{name}, or change --out."
        )

    def _lost_table(self) -> InputError:
        return InputError(f"The run in {self.folder} has lost its {SPLIT_FILE}. Restore it, or change --out.")

    def _table(self, *splits: str) -> SplitTable | None:
        if (table := read_split(self.folder)) is None:
            return None
        if {split: len(table.of(split)) for split in SPLITS} != self.record["data"]["images"]:
            raise damaged(self.folder)
        return table.of(*splits or SPLITS)

    def _require_unchanged(self, source: TrainingData) -> None:
        stored, images = self.record["data"]["fingerprint"], source.images
        if stored != fingerprint(images, images.paths) and stored != fingerprint(images, source.file_digests):
            raise self._other_data(f"and it has lost its {SPLIT_FILE}")

    def _other_data(self, detail: str) -> InputError:
        return InputError(
            f"The images or labels differ from those that the run in {self.folder} began with "
            f"({self.record['data']['source']}), {detail}. Give the same --data, or change --out."
        )

    def _find(self, table: SplitTable, source: TrainingData) -> tuple[Found, np.ndarray]:
        """Return where the run's files are, and their labels."""
        images = source.images
        digests = source.file_digests if any(table.digests) else np.full(len(images), "")
        if (found := find_files(table, images, digests)) is None:
            raise self._other_data(f"which its {SPLIT_FILE} lists")
        numbers = {as_written(name): number for number, name in enumerate(self.record["classes"])}
        if not numbers.keys() >= set(table.labels):
            raise damaged(self.folder)
        if len(changed := self._relabelled(table, found, images)) > MOST_RELABELLED * len(table):
            raise self._other_data(f"as {len(changed):,} of them, such as {changed[0]}, have another label")
        return found, np.array([numbers[label] for label in table.labels], np.int64)

    def _relabelled(self, table: SplitTable, found: Found, source: ImageSet) -> list[str]:
        """Return the files that the source now labels otherwise, except for how it is read."""
        plain = equal_numbers(tuple(self.record["classes"]))
        names = list(map(as_written, source.class_names))
        now = source.labels[found.in_source].tolist()
        changed = []
        for row in np.flatnonzero(found.in_source >= 0).tolist():
            was = table.labels[row]
            if names[now[row]] not in (was, plain.get(was)):
                # Release 0.2 took folders for classes even where a table lay beside them.
                by_table = (
                    source.tables and Path(source.name).is_dir() and was in Path(table.paths[row]).parts
                )
                changed += [] if by_table else [found.images.paths[row]]
        return changed

    def _mention_changes(self, table: SplitTable, found: Found, source: TrainingData) -> None:
        images = source.images
        keys = source.file_digests if any(table.digests) else images.paths
        if self.record["data"]["fingerprint"] == fingerprint(images, keys):
            return
        others = np.setdiff1d(np.arange(len(images)), found.in_source)
        if len(others):
            log.warning(
                f"Not used: {count(len(others))} of {images.name} that the run did not begin with, "
                f"such as {images.paths[others[-1]]}."
            )
        if changed := self._relabelled(table, found, images):
            log.warning(
                f"The run keeps the labels that it began with, though {images.name} now has another for "
                f"{count(len(changed))}, such as {changed[0]}."
            )

    def _usable(
        self, images: ImageSet, lost: Mapping[int, str], skip_unreadable: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the image that stands in each row, and a mask of the rows that remain."""
        rows, gone = np.arange(len(images)), np.isin(np.arange(len(images)), list(lost))
        training, val = (
            np.isin(np.asarray(images.splits), ["train", "target"]),
            np.asarray(images.splits == "val"),
        )
        steering = self.record["recipe"]["schedule"] == "plateau"  # validation then decides the rate
        needed = gone & (training | val if steering else training)
        if needed.any() and not skip_unreadable:
            raise _lacking(
                f"The run in {self.folder} needs {count(int(needed.sum()))} that it began with. Restore "
                "them, or pass --skip-unreadable to let others of the class take their place.",
                [lost[row] for row in rows[needed]],
            )
        for label in np.unique(images.labels[gone & training]):
            of_class = training & (images.labels == label)
            if gone[of_class].all():
                heading = f"The run in {self.folder} has lost a whole class. Restore its images."
                raise _lacking(heading, [lost[row] for row in rows[of_class]])
            rows[of_class & gone] = np.resize(rows[of_class & ~gone], (of_class & gone).sum())
        if val.any() and gone[val].all():
            heading = f"The run in {self.folder} has lost all its validation images. Restore them."
            raise _lacking(heading, [lost[row] for row in rows[val]])
        for chosen, fate in ((gone & training, "Replaced by others"), (gone & ~training, "Not scored")):
            if rows_lost := np.flatnonzero(chosen).tolist():
                sentences = [lost[row] for row in rows_lost]
                log.warning(str(_lacking(f"{fate}: {count(len(sentences))} of the run.", sentences)))
        return rows, training | ~gone


def load_source(data: Data | UnreadSource, stored: StoredRun | None) -> ImageSet:
    """List the images for a new run, or for one that is stored."""
    if not (is_path(data) or isinstance(data, UnreadSource)):
        return load_images(data)
    source = data if isinstance(data, UnreadSource) else UnreadSource(str(data), partial(load_images, data))
    return stored.load(source, *SPLITS) if stored else source.load()


def _lacking(heading: str, sentences: list[str]) -> InputError:
    more = [f"And {len(sentences) - MOST_NAMED:,} more."] * (len(sentences) > MOST_NAMED)
    return InputError("\n  ".join([heading, *sentences[:MOST_NAMED], *more]))


def _mention_shared_groups(images: ImageSet) -> None:
    if images.groups is None:
        return
    trained = set(images.groups[images.splits == "train"]) - {""}
    if shared := sum(group in trained for group in images.groups[images.splits != "train"]):
        log.warning(
            f"The run holds out {count(shared)} whose group it also trains on, so its score will be too "
            "high. A new run keeps the groups apart."
        )

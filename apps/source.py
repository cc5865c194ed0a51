"""The options that name an image set, for every command that reads one."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from kerasrepr.data import ImageSet
    from kerasrepr.data.sources.label_table import TableOptions

_COLUMNS = {
    "path": "file names or IDs",
    "label": "classes",
    "group": "groups, such as patients",
    "mask": "mask files",
    "split": "train, val or test",
}


@dataclass(frozen=True)
class Source:
    """What the user said about the images. `data` is None when --data was not given."""

    data: str | None
    label_map: str | None
    columns: dict[str, str]
    image_folder: str | None
    positive: tuple[str, ...] = ()

    def load(self, *, merged: bool = True) -> "ImageSet":
        """Return the images, or without --data the digits that scikit-learn ships.

        Unless `merged`, the positive classes and the rest are not yet made into two.
        """
        return self._settled([self._read()], merged)[0]

    def load_with(self, second: str, *, merged: bool = True) -> list["ImageSet"]:
        """Return a second source too. The label map applies to it, and the table options if it is a table."""
        is_table = Path(second).is_file() and Path(second).suffix.lower() != ".npz"
        outside = (
            replace(self, data=second)
            if is_table
            else replace(self, data=second, columns={}, image_folder=None)
        )
        return self._settled([self._read(), outside._read()], merged)

    def load_with_any_labels(self) -> "ImageSet":
        """Return the images, which need no labels unless an option speaks of those."""
        from kerasrepr.data.loading import load_with_any_labels

        if self.data is None or self.label_map or self.positive:
            return self.load()
        return load_with_any_labels(self.data, self._options())

    def _options(self) -> "TableOptions":
        from kerasrepr.data.sources.label_table import TableOptions

        return TableOptions(
            self.columns, Path(self.image_folder) if self.image_folder else None, self.positive
        )

    def _read(self) -> "ImageSet":
        from kerasrepr.data import digits
        from kerasrepr.data.loading import read_source

        return digits() if self.data is None else read_source(self.data, self._options())

    def _settled(self, sets: list["ImageSet"], merged: bool) -> list["ImageSet"]:
        from kerasrepr.data.findings import as_two_classes, listed_findings
        from kerasrepr.data.label_map import read_label_map
        from kerasrepr.data.loading import with_classes

        mapping = {} if self.label_map is None else read_label_map(Path(self.label_map))
        names = {name for images in sets for name in images.class_names}
        in_tables = {
            mapping.get(name, name) for images in sets if images.tables for name in images.class_names
        }
        as_findings = bool(self.positive and len(sets) > 1 and listed_findings(in_tables, self.positive))
        settled = []
        for images in sets:
            foreign = names - {*images.class_names}  # a row about the other set is no typo
            own = {old: new for old, new in mapping.items() if old not in foreign}
            settled.append(with_classes(images, own or None, self.positive, as_findings=as_findings))
        return (
            [as_two_classes(each, self.positive) for each in settled] if self.positive and merged else settled
        )


def source_options(command: Callable[..., Any] | None = None, *, required: bool = True) -> Any:
    """Add --data and its companions to a command, which receives them as one argument, `source`."""
    if command is None:
        return functools.partial(source_options, required=required)

    @functools.wraps(command)
    def with_source(data: str | None, label_map: str | None, image_folder: str | None, **others: Any) -> Any:
        columns = {role: name for role in _COLUMNS if (name := others.pop(f"{role}_column"))}
        source = Source(data, label_map, columns, image_folder, others.pop("positive"))
        return command(source=source, **others)

    options = [
        click.option(
            "--data",
            metavar="SOURCE",
            required=required,
            type=click.Path(),
            help="Class folders, a table of path,label, an .npz, tfds:NAME, or an ImageNet or PH2 folder.",
        ),
        click.option(
            "--label-map",
            type=click.Path(exists=True, dir_okay=False),
            help="A table of from,to that renames, merges or drops classes.",
        ),
        click.option(
            "--positive",
            metavar="CLASS",
            multiple=True,
            help="The disease class or classes, or a finding that a table lists, against the rest.",
        ),
        click.option(
            "--image-folder",
            type=click.Path(exists=True, file_okay=False),
            help="Where a table's images are. By default, under the table's own folder.",
        ),
        *(
            click.option(f"--{role}-column", metavar="NAME", help=f"The table's column of {content}.")
            for role, content in _COLUMNS.items()
        ),
    ]
    return functools.reduce(lambda decorated, option: option(decorated), reversed(options), with_source)

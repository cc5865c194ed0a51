"""The options that name an image set, for every command that reads one."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from kerasrepr.data import ImageSet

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

    def load(self) -> "ImageSet":
        """Return the images, or without --data the digits that scikit-learn ships."""
        from kerasrepr.data import digits, load_images

        return load_images(
            digits() if self.data is None else self.data,
            label_map=self.label_map,
            columns=self.columns,
            image_folder=self.image_folder,
        )

    def load_with(self, second: str) -> list["ImageSet"]:
        """Return a second source too. The label map applies to it, and the table options if it is a table."""
        from kerasrepr.data import load_images
        from kerasrepr.data.label_map import read_label_map

        plain = replace(self, label_map=None)
        outside = replace(plain, data=second) if Path(second).is_file() else Source(second, None, {}, None)
        sets = [plain.load(), outside.load()]
        if self.label_map is None:
            return sets
        mapping, mapped = read_label_map(Path(self.label_map)), []
        for images, other in (sets, sets[::-1]):
            foreign = {*other.class_names} - {*images.class_names}  # a row about the other set is no typo
            own = {old: new for old, new in mapping.items() if old not in foreign}
            mapped.append(load_images(images, label_map=own or None))
        return mapped


def source_options(command: Callable[..., Any] | None = None, *, required: bool = True) -> Any:
    """Add --data and its companions to a command, which receives them as one argument, `source`."""
    if command is None:
        return functools.partial(source_options, required=required)

    @functools.wraps(command)
    def with_source(data: str | None, label_map: str | None, image_folder: str | None, **others: Any) -> Any:
        columns = {role: name for role in _COLUMNS if (name := others.pop(f"{role}_column"))}
        return command(source=Source(data, label_map, columns, image_folder), **others)

    options = [
        click.option(
            "--data",
            metavar="SOURCE",
            required=required,
            type=click.Path(),
            help="Class folders, a table of path,label, tfds:NAME, or an ImageNet or PH2 folder.",
        ),
        click.option(
            "--label-map",
            type=click.Path(exists=True, dir_okay=False),
            help="A table of from,to that renames, merges or drops classes.",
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

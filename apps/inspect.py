"""`kerasrepr inspect`"""

from pathlib import Path
from typing import Any

import click

from .console import print_json, print_table
from .options import json_option
from .source import Source, source_options

SHOWN = 5

_FINDINGS = {
    "conflicts": "The same image under two labels",
    "across_splits": "Copies or groups that span splits",
    "identical": "Identical images",
    "near_copies": "Near copies",
}


@click.command("inspect")
@source_options
@json_option
def command(source: Source, as_json: bool) -> None:
    """Count a source's images, and find ignored and unreadable files, copies and leaks."""
    from kerasrepr.data.summary import inspect_images

    summary = inspect_images(source.load())
    if as_json:
        print_json(summary)
        return
    classes = summary["classes"]
    header = ["class", *next(iter(classes.values()))]
    print_table(header, ([name, *counts.values()] for name, counts in classes.items()))
    for line in [*_overview(summary), *_findings(summary), *_training(summary["training"])]:
        click.echo(click.format_filename(line))


def _overview(summary: dict[str, Any]) -> list[str]:
    totals = [name for name in ("images", "independent", "groups", "masks") if summary[name]]
    return [
        "",
        "In all: " + ", ".join(f"{summary[name]:,} {name}" for name in totals),
        "Files: " + ", ".join(f"{number:,} {fate}" for fate, number in summary["files"].items()),
        "Formats: " + ", ".join(f"{number:,} {name}" for name, number in summary["formats"].items()),
        "Sizes: "
        + ", ".join(f"{name} {width}x{height}" for name, (height, width) in summary["sizes"].items()),
        "",
    ]


def _findings(summary: dict[str, Any]) -> list[str]:
    lines = [f"Unreadable: {len(summary['unreadable']) or 'none'}"]
    lines += [f"  {file['reason']}" for file in summary["unreadable"]]
    lines += _ignored(summary["ignored"])
    for name, title in _FINDINGS.items():
        sets = summary[name]
        total = f"{sum(map(len, sets)):,} images in {len(sets):,} set{'s' * (len(sets) > 1)}"
        lines.append(f"{title}: {total if sets else 'none'}")
        lines += [f"  {', '.join(paths[:3])}{', ...' * (len(paths) > 3)}" for paths in sets[:SHOWN]]
        if len(sets) > SHOWN:
            lines.append("  ... (--json lists them all)")
    return lines


def _ignored(paths: list[str]) -> list[str]:
    """Show one line for each kind of file in each folder, the largest first."""
    kinds: dict[tuple[Path, str], list[str]] = {}
    for path in paths:
        kinds.setdefault((Path(path).parent, Path(path).suffix.lower()), []).append(path)
    lines = [f"Ignored: {len(paths):,}" if paths else "Ignored: none"]
    for first, *others in sorted(kinds.values(), key=len, reverse=True)[:SHOWN]:
        lines.append(f"  {first} and {len(others):,} like it" if others else f"  {first}")
    if len(kinds) > SHOWN:
        lines.append("  ... (--json lists them all)")
    return lines


def _training(training: dict[str, Any]) -> list[str]:
    sizes = ", ".join(f"{size:,} {split}" for split, size in training.items() if split != "notes" and size)
    return ["", f"For training: {sizes or 'not usable'}", *(f"  {note}" for note in training["notes"])]

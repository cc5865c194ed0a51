"""`kerasrepr models`."""

from dataclasses import asdict
from typing import Any

import click

from kerasrepr.listing import LISTINGS
from kerasrepr.weights import Published, published_for

from .console import print_json, print_table
from .options import json_option


@click.command("models")
@json_option
def command(as_json: bool) -> None:
    """List the architectures and their published weights."""
    if as_json:
        print_json(
            [
                {
                    "name": name,
                    **listing._asdict(),
                    "weights": [_record(entry) for entry in published_for(name)],
                }
                for name, listing in LISTINGS.items()
            ]
        )
        return
    print_table(
        ["Architecture", "Input", "Parameters", "Form"],
        ([name, row.size, f"{row.parameters:>11,}", row.summary] for name, row in LISTINGS.items()),
    )
    click.echo("\nEach also takes other image sizes. Train one with: kerasrepr train ARCHITECTURE\n")
    entries = [entry for name in LISTINGS for entry in published_for(name)]
    print_table(
        ["Published weights", "Licence", "Checked with"],
        ([entry.name, entry.licence, entry.checked] for entry in entries),
    )
    click.echo("\nEach is downloaded on first use, as a MODEL or with --weights. --json gives the sources.")


def _record(entry: Published) -> dict[str, Any]:
    return {
        "name": entry.name,
        "url": entry.url,
        "licence": entry.licence,
        "checked": entry.checked,
        "preprocessing": {**asdict(entry.rule), **asdict(entry.normalization)},
    }

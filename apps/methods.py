"""`kerasrepr methods`."""

from typing import Any

import click

from .console import print_json, print_table, start_keras
from .options import json_option


@click.command("methods")
@json_option
def command(as_json: bool) -> None:
    """List the small-sample methods, with what each needs."""
    start_keras()
    from kerasrepr.training import methods

    records: list[dict[str, Any]] = [
        {
            "name": name,
            "space": method.space,
            "summary": (method.__doc__ or "").splitlines()[0],
            "needs": method.needs,
            "least_per_class": method.least_per_class,
            "options": method().options(),
        }
        for name, method in sorted(methods().items(), key=lambda item: (item[1].space, item[0]))
    ]
    if as_json:
        print_json(records)
        return
    print_table(("Method", "Space", "Needs", "What it does", "Options for --set"), map(_row, records))
    click.echo(
        "\nTrain with one: kerasrepr train NAME --method METHOD. Rank several: kerasrepr compare --methods"
    )


def _row(record: dict[str, Any]) -> tuple[str, ...]:
    needs = [f"--{name}" for name in record["needs"]]
    if record["least_per_class"] > 1:
        needs.append(f"{record['least_per_class']} per class")
    options = " ".join(f"{name}={value}" for name, value in record["options"].items())
    return record["name"], record["space"], ", ".join(needs), record["summary"], options

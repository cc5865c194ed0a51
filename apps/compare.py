"""`kerasrepr compare`."""

from typing import Any

import click

from .options import json_option
from .own_network import described_network
from .source import Source, source_options
from .training_options import training_options


def _names(context: click.Context, parameter: click.Parameter, text: str) -> list[str]:
    return [part.strip().lower() for part in text.split(",") if part.strip()]


def _counts(context: click.Context, parameter: click.Parameter, text: str) -> list[int]:
    return [click.IntRange(1)(part, parameter, context) for part in _names(context, parameter, text)]


def _points(*fractions: Any) -> str:
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * fraction for fraction in fractions))


@click.command("compare")
@click.argument("name")
@source_options
@click.option("--out", type=click.Path(file_okay=False), help="The folder. By default runs/compare-NAME.")
@click.option(
    "--heads", metavar="A,B", default="own", callback=_names, help="Of own, gap, gmp, gap+gmp and dap."
)
@click.option(
    "--recipe",
    "--recipes",
    "recipes",
    metavar="A,B",
    default="fast",
    callback=_names,
    help="One recipe, or several.",
)
@click.option("--methods", metavar="A,B", default="", callback=_names, help="To rank beside plain training.")
@click.option("--per-class", metavar="N,N", default="", callback=_counts, help="Training images per class.")
@click.option("--seeds", type=int, default=3, show_default=True, help="The number of paired runs.")
@click.option(
    "--split",
    type=click.Choice(["val", "test"]),
    default="val",
    show_default=True,
    help="Where to score. Use test only for a final report that chooses nothing.",
)
@click.option("--test", metavar="SOURCE", type=click.Path(), help="Score on these labelled images instead.")
@training_options
@described_network
@json_option
def command(
    name: str,
    source: Source,
    described: Any,
    test: str | None,
    training: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """Compare heads, recipes or methods over paired seeds.

    Each is set against the first. Run it again to continue, or to add seeds, sizes, heads or methods.
    """
    from kerasrepr.smalldata import compare
    from kerasrepr.training.resuming import UnreadSource

    from .console import print_json, print_table

    unread = UnreadSource(str(source.data), source.load)
    images, outside = (unread, None) if test is None else source.load_with(test)
    comparison = compare(described(name), images, test=outside, **options, **training)
    if as_json:
        print_json(comparison.to_json())
        return
    rows = [
        (
            row.per_class or "all",
            row.variant,
            f"{row.mean:.1%}",
            _points(row.difference, *row.interval) if row.interval else "",
            row.verdict,
        )
        for row in comparison.rows
    ]
    print_table(("Per class", "Variant", "Balanced accuracy", "Points over the first (95%)", "Verdict"), rows)
    click.echo(
        f"\nMeans of {options['seeds']} seeds on {comparison.images:,} {comparison.split} images. "
        f"The runs, table and plot are in {comparison.folder}."
    )

"""`kerasrepr train`."""

import shlex
from typing import Any

import click

from .options import json_option
from .own_network import described_network
from .source import Source, source_options
from .training_options import training_options

RECIPES = ("fast", "paper", "small", "dap-paper")


@click.command("train")
@click.argument("name", required=False)
@source_options(required=False)
@click.option("--out", type=click.Path(file_okay=False), help="The run folder. By default runs/NAME.")
@click.option("--recipe", type=click.Choice(RECIPES), default="fast", show_default=True, help="How to train.")
@click.option("--head", help="gap, gmp, gap+gmp, dap or blend, in place of the family's own classifier.")
@click.option("--method", help="A small-sample method, such as triplet. See: kerasrepr methods")
@click.option("--minutes", type=float, help="Fit the run to this much time, scoring included.")
@training_options
@described_network
@click.option("--per-class", type=click.IntRange(1), help="Train on only this many images of each class.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--resume", is_flag=True, help="Continue the run in --out, if there is one.")
@click.option(
    "--checkpoint-minutes",
    type=click.FloatRange(0),
    default=5,
    show_default=True,
    help="Save this often, as well as after each epoch.",
)
@click.option("--tensorboard", is_flag=True, help="Also log to TensorBoard, in the run folder.")
@json_option
def command(
    name: str | None, source: Source, described: Any, training: dict[str, Any], as_json: bool, **options: Any
) -> None:
    """Train a classifier.

    NAME is an architecture to train from scratch (alexnet), published weights to fine-tune
    (resnet18.a1_in1k), or a .keras file. Without it, you get the best model that the time allows.
    """
    from kerasrepr.training import train
    from kerasrepr.training.resuming import UnreadSource

    from .console import print_json, print_table

    if source.data is None and name is None:
        raise click.UsageError(
            "Give your images as --data FOLDER, or try the digits: kerasrepr train alexnet"
        )
    if source.data is None:
        click.echo(
            "No --data was given, so this trains on the 1,797 handwritten digits that scikit-learn ships.\n"
            "For your own images, pass --data FOLDER, with one folder inside it for each class.",
            err=True,
        )
    started = click.get_current_context().meta["started"]
    run = train(
        described(name),
        UnreadSource(source.data or "digits", source.load),
        started=started,
        **options,
        **training,
    )
    if as_json:
        print_json({"folder": str(run.folder), **run.record})
        return
    rows = [
        (
            split,
            f"{scores['images']:,}",
            "{:.1%} ({:.1%} to {:.1%})".format(scores["top1"], *scores["top1_interval"]),
            f"{scores['balanced_accuracy']:.1%}",
            "{1:.1%} ({0})".format(*min(scores["recall"].items(), key=lambda item: item[1])),
        )
        for split, scores in run.results.items()
    ]
    if rows:
        print_table(("Split", "Images", "Top-1 (95% interval)", "Balanced", "Lowest recall"), rows)
    folder = shlex.quote(str(run.folder))
    click.echo(f"\nSaved in {folder}. Next: kerasrepr predict {folder} IMAGE, or kerasrepr export {folder}")

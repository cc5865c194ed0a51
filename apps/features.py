"""`kerasrepr features`"""

from typing import Any

import click

from .options import precision_option, skip_unreadable_option
from .source import Source, source_options


@click.command("features")
@click.argument("model", type=click.Path())
@source_options
@click.option("--layer", required=True, help="Any layer's name, such as fc7 or stage3.")
@click.option("--out", required=True, type=click.Path(dir_okay=False), help="The .npz file to write.")
@click.option("--pooling", type=click.Choice(["avg", "max"]), help="Reduce a map to one value per channel.")
@click.option("--split", type=click.Choice(["train", "val", "test", "all"]), default="all", show_default=True)
@precision_option
@skip_unreadable_option
def command(model: str, source: Source, **options: Any) -> None:
    """Write a layer's output for each image, with its path and any label.

    MODEL is a run or study folder, a .keras file, or published weights such as resnet18.a1_in1k.
    """
    from .console import start_keras

    images = source.load_with_any_labels()
    start_keras()
    from kerasrepr.evaluation import features

    found = features(model, images, **options)
    beside = "paths and labels" if found.images.labelled else "paths"
    click.echo(f"Wrote {options['out']}: features of shape {found.values.shape}, with {beside}.")

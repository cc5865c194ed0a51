"""`kerasrepr export`"""

import os
from typing import Any

import click

from .source import Source, source_options


@click.command("export")
@click.argument("model", type=click.Path())
@click.option(
    "--out", type=click.Path(file_okay=False), help="The folder of versions. By default saved_models/NAME."
)
@click.option(
    "--format", type=click.Choice(["savedmodel", "litert"]), default="savedmodel", show_default=True
)
@click.option("--force", is_flag=True, help="Export even if the classes differ from the newest version's.")
@source_options(required=False)
def command(model: str, source: Source, **options: Any) -> None:
    """Export a model for TensorFlow Serving or LiteRT.

    MODEL is a run or study folder, a .keras file, or published weights such as resnet18.a1_in1k.
    With --format litert, --data makes the model int8 and reports what that costs in accuracy.
    """
    from .console import start_keras

    images = None if source.data is None else source.load()
    os.environ["KERAS_BACKEND"] = "tensorflow"  # whichever backend trained the model
    start_keras()
    from kerasrepr.export import export_model

    export = export_model(model, data=images, **options)
    click.echo(f"Exported to {export.folder}.")
    if options["format"] == "savedmodel":
        click.echo(f"\nServe it:\n  {export.docker_command()}\nor:\n  {export.server_command()}")
        click.echo(f"\nClassify photo.jpg:\n  {export.request_command()}")
    elif cost := export.record["quantization"]:
        before, after, (low, high) = cost["float32"], cost["int8"], cost["change"]["interval"]
        click.echo(
            f"Top-1 on {before['images']:,} images: {before['top1']:.2%} in float32, "
            f"{after['top1']:.2%} in int8 "
            f"(95% interval of the change: {100 * low:+.1f} to {100 * high:+.1f} points).\n"
            f"Calibrated on {cost['calibration_images']} other images."
        )

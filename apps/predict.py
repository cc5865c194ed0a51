"""`kerasrepr predict`"""

from typing import Any

import click

from .options import crops_option, json_option, support_option


@click.command("predict")
@click.argument("model", type=click.Path())
@click.argument("paths", metavar="FILE_OR_FOLDER...", nargs=-1, required=True, type=click.Path(exists=True))
@click.option(
    "--top", type=click.IntRange(min=1), default=5, show_default=True, help="Classes for each image."
)
@crops_option
@click.option(
    "--precision",
    type=click.Choice(["auto", "float32", "bfloat16", "float16"]),
    default="float32",
    help="The arithmetic. By default float32, to answer as the exported model does; auto is the fastest.",
)
@click.option("--submission", type=click.Path(dir_okay=False), help="Also write ILSVRC's results file.")
@support_option
@json_option
def command(model: str, paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Classify images. The first class given for each is the decision.

    MODEL is a run or study folder, a .keras file, or published weights such as resnet18.a1_in1k.
    """
    from .console import print_json, start_keras

    start_keras()
    from kerasrepr.data.wording import count
    from kerasrepr.evaluation import predict

    results = predict(model, paths, **options)
    if as_json:
        print_json([result.to_json() for result in results])
    else:
        for result in results:
            if guesses := ", ".join(f"{one.label} {one.probability:.1%}" for one in result.predictions):
                click.echo(f"{click.format_filename(result.path)}: {guesses}")
    if errors := [result.error for result in results if result.error]:
        raise click.ClickException("\n  ".join([f"{count(len(errors))} could not be read.", *errors]))

"""`kerasrepr predict`"""

from typing import TYPE_CHECKING, Any

import click

from .options import crops_option, json_option, support_option

if TYPE_CHECKING:
    from kerasrepr.evaluation import Prediction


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
@click.option("--out", type=click.Path(dir_okay=False), help="Write the answers to this .csv file.")
@support_option
@json_option
def command(model: str, paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Classify images. The first class given for each is the decision.

    MODEL is a run or study folder, a .keras file, published weights such as resnet18.a1_in1k,
    or an ONNX or LiteRT export, which starts soonest.
    """
    from .console import print_json, start_for

    start_for(model, support=options["support"])
    from kerasrepr.data.wording import count
    from kerasrepr.evaluation.prediction import predict_each

    answers, lines, errors = [], [], []

    def receive(result: "Prediction") -> None:
        if result.error:
            errors.append(result.error)
        if as_json:
            answers.append(result.to_json())
        elif result.predictions and not options["out"]:
            guesses = ", ".join(f"{one.label} {one.probability:.1%}" for one in result.predictions)
            lines.append(f"{click.format_filename(result.path)}: {guesses}")

    predict_each(model, list(paths), receive, **options)
    for line in lines:  # only now, since a progress bar would draw over them
        click.echo(line)
    if as_json:
        print_json(answers)
    if options["out"]:
        click.echo(f"The predictions are in {options['out']}.", err=True)
    if errors:
        raise click.ClickException("\n  ".join([f"{count(len(errors))} could not be read.", *errors]))

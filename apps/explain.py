"""`kerasrepr explain`"""

import click

from .options import json_option


@click.command("explain")
@click.argument("model", type=click.Path())
@click.argument("files", metavar="FILE_OR_FOLDER...", nargs=-1, required=True, type=click.Path(exists=True))
@click.option(
    "--out",
    default="explanations",
    show_default=True,
    type=click.Path(file_okay=False),
    help="The folder for the pictures.",
)
@click.option(
    "--class", "label", metavar="CLASS", help="The class to explain. By default, the model's decision."
)
@click.option(
    "--reference",
    metavar="SOURCE",
    type=click.Path(),
    help="For a study: labelled photographs, such as ImageNet's, that illustrate its best features.",
)
@json_option
def command(
    model: str, files: tuple[str, ...], out: str, label: str | None, reference: str | None, as_json: bool
) -> None:
    """Draw where a model finds its evidence in each image.

    MODEL is a run or study folder, a .keras file, or published weights. A DAP model also shows each
    window's vote, and a study its best features with their ImageNet similes.
    """
    from .console import print_json, print_table, start_keras

    start_keras()
    from kerasrepr.explanation import explain

    explanations = explain(model, files, out, label=label, reference=reference)
    if as_json:
        print_json([each.to_json() for each in explanations])
    else:
        name = click.format_filename
        rows = [(name(e.path), e.label, f"{e.probability:.1%}", name(str(e.figure))) for e in explanations]
        print_table(["Image", "Class", "Probability", "Picture"], rows)

"""Options that several commands share."""

import click

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print only JSON, with rates as fractions."
)

precision_option = click.option(
    "--precision",
    type=click.Choice(["auto", "float32", "bfloat16", "float16"]),
    default="auto",
    help="The arithmetic. By default the fastest that the hardware computes natively.",
)

crops_option = click.option(
    "--crops",
    type=click.Choice(["center", "ten", "dense", "multiscale", "144"]),
    default="center",
    show_default=True,
    help="The views of each image whose probabilities are averaged.",
)

skip_unreadable_option = click.option(
    "--skip-unreadable", is_flag=True, help="Leave out damaged images, rather than stop."
)

support_option = click.option(
    "--support",
    metavar="SOURCE",
    type=click.Path(),
    help="A few labelled examples of new classes, which take the place of the model's own.",
)

pixel_range_option = click.option(
    "--pixel-range",
    metavar="LOW,HIGH",
    help="Black and white in images of over 8 bits, or `each` image's own. By default, the source's.",
)

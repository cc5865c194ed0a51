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

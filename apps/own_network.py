"""The options that describe someone's own Keras model."""

import functools
from collections.abc import Callable
from typing import Any

import click


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [click.FLOAT(part, parameter, context) for part in text.split(",")]


_OPTIONS = (
    click.option("--stages", metavar="A,B", help="Of a .keras network: the layers whose features to use."),
    click.option("--mean", metavar="R,G,B", callback=_numbers, help="Of a .keras network: taken off 0-255."),
    click.option("--std", metavar="R,G,B", callback=_numbers, help="Then divides; 255 if it takes 0-1."),
    click.option("--bgr", is_flag=True, default=None, help="Then reverse the channels."),
)


def own_network_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --stages, --mean, --std and --bgr."""
    return functools.reduce(lambda decorated, option: option(decorated), reversed(_OPTIONS), command)


def described_network(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add those options. The command receives `described`, which applies them to a network's name."""

    @functools.wraps(command)
    def with_description(**arguments: Any) -> Any:
        stated = {name: value for name in ("stages", "mean", "std", "bgr") if (value := arguments.pop(name))}
        return command(described=functools.partial(_described, stated), **arguments)

    return own_network_options(with_description)


def _described(stated: dict[str, Any], name: str | None) -> Any:
    if not stated:
        return name
    if name is None or not name.lower().endswith(".keras"):
        raise click.UsageError(f"--{next(iter(stated))} describes one network in a .keras file.")
    from kerasrepr.models import as_backbone, model_info, update_info
    from kerasrepr.records.seen import SeenImages

    model = as_backbone(name, **stated)
    update_info(model, **SeenImages.by(name, model_info(model)).as_info())  # its folder may know more
    return model

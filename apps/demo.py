"""`kerasrepr demo`"""

import signal
import time
from contextlib import suppress

import click


@click.command("demo")
@click.argument("model", type=click.Path())
@click.option(
    "--port", type=click.IntRange(1, 65535), help="By default, the first that is free from 7860 on."
)
def command(model: str, port: int | None) -> None:
    """Show a page on which to try a model, on this machine only.

    MODEL is a run or study folder, a .keras file, published weights such as resnet18.a1_in1k,
    or an ONNX or LiteRT export.
    """
    from .console import start_for

    start_for(model)
    from kerasrepr.demo import served

    # These end it as Ctrl-C does, which removes the uploads' folder. Windows has no SIGHUP.
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):
        signal.signal(getattr(signal, name), signal.default_int_handler)
    with suppress(KeyboardInterrupt), served(model, port) as address:
        click.echo(f"Open {address} in a browser. Ctrl-C stops it.")
        while True:
            time.sleep(1)

"""The `kerasrepr` program. Each command is `command` in the module of its name.

Those modules import the library inside their functions, so that `--help` answers at once.
"""

import errno
import importlib
import io
import os
import sys
from typing import Any

import click

from kerasrepr import __version__
from kerasrepr.errors import InputError

COMMANDS = (
    "train",
    "evaluate",
    "predict",
    "export",
    "demo",
    "study",
    "compare",
    "explain",
    "features",
    "inspect",
    "models",
    "methods",
    "cache",
)

_ADVICE = {
    errno.EACCES: "Change its permissions, close any program that has it open, or give another path.",
    errno.EROFS: "Give another --out.",
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "Free some space, or give another --out."),
}


def _print_any_text() -> None:
    """Write files and pipes as UTF-8, not in Windows's code page, and escape what cannot be encoded."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            chosen = stream.isatty() or os.environ.get("PYTHONIOENCODING")
            stream.reconfigure(encoding=None if chosen else "utf-8", errors="backslashreplace")


class Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f".{cmd_name}", __package__).command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        from .console import reporting

        _print_any_text()
        try:
            with reporting():
                return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # Click ends quietly
        except OSError as error:
            place = f": {error.filename}" if error.filename else ""
            advice = f". {_ADVICE[error.errno]}" if error.errno in _ADVICE else ""
            raise click.ClickException(f"{error.strerror or error}{place}{advice}") from error


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="kerasrepr")
def main() -> None:
    """Train, evaluate and serve image classifiers, on large and small data.

    Start with: kerasrepr train alexnet
    """

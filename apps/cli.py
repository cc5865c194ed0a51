"""The `kerasrepr` program. Each command is `command` in the module of its name.

Those modules import the library inside their functions, so that `--help` answers at once.
"""

import errno
import importlib
from typing import Any

import click

from kerasrepr import __version__
from kerasrepr.errors import InputError

COMMANDS = (
    "train",
    "evaluate",
    "predict",
    "export",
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
    errno.EACCES: "Change its permissions, or give another path.",
    errno.EROFS: "Give another --out.",
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "Free some space, or give another --out."),
}


class Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f".{cmd_name}", __package__).command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        from .console import reporting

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

"""Errors that the user can put right."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the cause and the fix, in a line or two."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Return the error for a name that is not among `choices`, with the nearest ones."""
    names = list(choices)
    if len(names) <= 12:
        return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(names)}.")
    nearest = difflib.get_close_matches(name.lower(), names, n=6, cutoff=0)
    return InputError(f"Unknown {kind} {name!r}. The nearest of {len(names)}: {', '.join(nearest)}.")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module}. In the kerasrepr checkout, run: pip install '.[{extra}]'"
        ) from error

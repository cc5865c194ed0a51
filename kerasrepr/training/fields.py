"""Reading values, as typed on a command line, into the fields of a dataclass."""

import types
import typing
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from kerasrepr.errors import InputError, unknown

_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_WANTED = {bool: "true or false", int: "a whole number", float: "a number"}


def parse_fields(record: Any, changes: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """Return `changes` with each value in the type of its field. `kind` names the fields in errors."""
    hints = typing.get_type_hints(type(record))
    known = {field.name: hints[field.name] for field in fields(record)}
    if strange := [name for name in changes if name not in known]:
        raise unknown(kind, strange[0], known)
    return {name: _parse(name, value, known[name]) for name, value in changes.items()}


def _parse(name: str, value: Any, kind: Any) -> Any:
    if isinstance(kind, types.UnionType):
        if value is None:
            return None
        kind = typing.get_args(kind)[0]
    try:
        if typing.get_origin(kind) is tuple:
            return tuple(map(float, value.split(",") if isinstance(value, str) else value))
        return _TRUTH[str(value).lower()] if kind is bool else kind(str(value))
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{name} must be {_WANTED.get(kind, 'a list of numbers')}, not {value!r}.") from None

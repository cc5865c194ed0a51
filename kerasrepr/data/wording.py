"""Counts and lists inside messages."""

from collections.abc import Iterable


def count(number: int, noun: str = "image") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def some(names: Iterable[str], most: int = 5) -> str:
    """Return the first few names, quoted, and how many more there are."""
    listed = list(names)
    shown = ", ".join(f"'{name}'" for name in listed[:most])
    return shown if len(listed) <= most else f"{shown} and {len(listed) - most:,} more"

"""Counts and lists inside messages."""

from collections.abc import Iterable


def count(number: float, noun: str = "image") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def some(names: Iterable[str], most: int = 5) -> str:
    """Return the first few names, quoted, and how many more there are."""
    listed = list(names)
    shown = ", ".join(f"'{name}'" for name in listed[:most])
    return shown if len(listed) <= most else f"{shown} and {len(listed) - most:,} more"


def duration(seconds: float) -> str:
    """Return a rough length of time, in the largest unit of which it has at least two."""
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return f"{float(f'{seconds / length:.2g}'):,g} {unit}s"
    return count(max(1, round(seconds)), "second")

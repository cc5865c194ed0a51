"""Users' text in plots: short, and in any script."""

import logging
from contextlib import suppress
from functools import cache

from matplotlib import font_manager

logger = logging.getLogger(__name__)


def shorten(text: str, length: int = 22) -> str:
    """Shorten in the middle: names that share a start often differ at the end."""
    text = text.encode(errors="replace").decode()  # a file name need not be valid Unicode
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"


def legible(text: str, length: int = 22) -> str:
    """Shorten text for a picture, and write a character that no installed font has as its code."""
    if missing := {character for character in text if _family(character) is None}:
        _ask_for_font()
        text = text.translate({ord(character): ascii(character)[1:-1] for character in missing})
    return shorten(text, length)


def fallback_families(text: str) -> list[str]:
    """Return the fonts that `text` needs beside Matplotlib's own."""
    return list(dict.fromkeys(filter(None, map(_family, text))))


@cache
def _family(character: str) -> str | None:
    """Return "" if the default font has a character, or else an installed one that has it, if any."""
    default = font_manager.findfont(font_manager.FontProperties())
    if character == "\n" or font_manager.get_font(default).get_char_index(ord(character)):
        return ""
    for path in _installed():
        with suppress(OSError, RuntimeError):  # damaged, or of bitmaps alone
            font = font_manager.get_font(path)
            if font.get_char_index(ord(character)) and "lastresort" not in path.lower():
                font_manager.fontManager.addfont(path)  # Matplotlib's own list may be older than the font
                return str(font.family_name)
    return None


@cache
def _installed() -> list[str]:
    """Return the system's fonts, sans-serif ones first."""
    return sorted(font_manager.findSystemFonts(), key=lambda path: ("sans" not in path.lower(), path))


@cache
def _ask_for_font() -> None:
    logger.info(
        "No installed font has all the characters of these names, so pictures show their codes. "
        "For Chinese, Japanese and Korean, install Noto Sans CJK."
    )

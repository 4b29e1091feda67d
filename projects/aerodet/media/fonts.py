"""Finding installed fonts that have a text's characters."""

import re
import unicodedata
from functools import cache, lru_cache
from pathlib import Path

from matplotlib import font_manager, ft2font, get_data_path

from aerodet.media.notices import warn_once

_DEFAULT_FONT = str(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))
_STYLED = re.compile("bold|italic|oblique|light|thin|black|medium|condensed|mono|serif")
_INVISIBLE = re.compile("[\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")


def drawable(text: str) -> str:
    """Return `text` as one line, with accents composed, and "?" for a file name's bytes that are not UTF-8."""
    text = unicodedata.normalize("NFC", text.encode(errors="replace").decode())
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _preference(font: str) -> tuple[int, bool, str]:
    """Plain sans-serif fonts come first."""
    name = Path(font).stem.lower()
    return len(_STYLED.findall(name)), "sans" not in name, font


@cache
def _installed_fonts() -> list[str]:
    # A "last resort" font claims every character, and draws boxes.
    fonts = [font for font in font_manager.findSystemFonts() if "lastresort" not in font.lower()]
    return sorted(fonts, key=_preference)


@cache
def _characters(font: str) -> str:
    """Empty for a broken font, and for one of bitmaps, which cannot be drawn at any size."""
    try:
        face = ft2font.FT2Font(font)
        return "".join(map(chr, face.get_charmap())) if face.scalable else ""
    except (OSError, RuntimeError, ValueError):
        return ""


def _covered_length(text: str, font: str) -> int:
    """How many of the first characters of `text` the font can draw."""
    for index, character in enumerate(text):
        if character not in _characters(font) and not _INVISIBLE.match(character):
            return index
    return len(text)


@lru_cache(maxsize=4096)
def _font_for(word: str) -> str:
    """The first font that has all of `word`, or else the one that gets furthest into it."""
    best, best_length = _DEFAULT_FONT, _covered_length(word, _DEFAULT_FONT)
    if best_length < len(word):
        for font in _installed_fonts():
            if (length := _covered_length(word, font)) > best_length:
                best, best_length = font, length
            if best_length == len(word):
                break
    return best


def font_runs(text: str) -> list[tuple[str, str]]:
    """Split a line into runs that one font can draw. Warns, once, if no font has some character.

    Args:
        text: A line as `drawable` returns it.

    Returns:
        Each run's text and the path of its font, in the order of the text.
    """
    runs: list[tuple[str, str]] = []
    for word in re.findall(r"[ -~]+|[^ -~]+(?: +[^ -~]+)*", text):  # ASCII, and the phrases between it
        while word:
            font = _font_for(word)
            length = _covered_length(word, font)
            if not length:
                character = f"U+{ord(word[0]):04X} {unicodedata.name(word[0], '')}".strip()
                warn_once(
                    "fonts",
                    f"no installed font has {word[0]!r} ({character}), so pictures and plots show boxes for such "
                    "characters. Install a font for that script, such as Noto Sans (Debian: fonts-noto).",
                )
                length = 1
            run, word = word[:length], word[length:]
            if runs and runs[-1][1] == font:
                run = runs.pop()[0] + run
            runs.append((run, font))
    return runs

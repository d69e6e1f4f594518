"""Installed fonts for the letters that matplotlib's own font lacks, such as Chinese."""

import warnings
from contextlib import suppress
from functools import cache

import matplotlib
from matplotlib import font_manager
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text


class AnyScriptFigure(Figure):
    """A figure whose text falls back on whichever installed fonts have its letters."""

    def draw(self, renderer: RendererBase) -> None:
        texts = self.findobj(Text)
        if families := fallback_families("".join(text.get_text() for text in texts)):
            for text in texts:
                text.set_fontfamily([*dict.fromkeys([*text.get_fontfamily(), *families])])
        super().draw(renderer)


def fallback_families(text: str) -> list[str]:
    """The fonts that `text` needs beside the usual one. Says once if none has some letter."""
    usual = findfont(FontProperties())
    lacking = {letter for letter in text if letter.isprintable() and not _has(usual, letter)}
    families = []
    while lacking:
        drawn = {
            font.name: {letter for letter in lacking if _has(font.fname, letter)}
            for font in _installed()
        }
        family, letters = max(drawn.items(), key=lambda font: len(font[1]), default=("", set()))
        if not letters:
            _ask_for_font()
            warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does")
            break
        families.append(family)
        lacking -= letters
    return families


def font_file(text: str) -> str | None:
    """For a library that takes a single font: the first that `text` needs beside the usual one."""
    families = fallback_families(text)
    return str(findfont(FontProperties(family=families[:1]))) if families else None


@cache
def _has(file: str, letter: str) -> bool:
    try:
        return bool(get_font(file).get_char_index(ord(letter)))
    except (OSError, RuntimeError):  # removed since matplotlib listed it
        return False


@cache
def _installed() -> list[FontEntry]:
    """A face of each family, sans-serif first. Matplotlib's stored list lacks newer fonts."""
    for file in sorted({*font_manager.findSystemFonts()} - {f.fname for f in fontManager.ttflist}):
        with suppress(OSError, RuntimeError):  # a bitmap font, or a damaged one
            fontManager.addfont(file)
    faces: dict[str, FontEntry] = {}
    for font in sorted(
        fontManager.ttflist,
        key=lambda f: ("Sans" not in f.name, f.name, f.style != "normal", f.weight != 400, f.fname),
    ):
        # Last Resort has a box for every letter, and matplotlib's other fonts are for formulas.
        is_bundled = font.fname.startswith(matplotlib.get_data_path())
        if not (is_bundled or "lastresort" in font.name.replace(" ", "").lower()):
            faces.setdefault(font.name, font)
    return [*faces.values()]


@cache
def _ask_for_font() -> None:
    print(
        "Warning: No installed font has all the letters of your names and text, so figures show "
        "boxes for some. Install one that does, and run this step again: Noto Sans CJK for "
        "Chinese, Japanese and Korean (fonts-noto-cjk on Debian and Ubuntu), or Noto Sans for "
        "other scripts (fonts-noto-core)."
    )

"""Which font sets each letter of a figure, and how wide it is."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure as Canvas
from matplotlib.ft2font import FT2Font, LoadFlags
from matplotlib.text import Text

from auditkit.report.fonts import font_file

_MISSING_WIDTH = 1.2
"""Of the box that stands for a letter that no installed font has."""


@cache
def _house_font(bold: bool) -> FT2Font:
    return FT2Font(str(font_file("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf")))


@cache
def _other_fonts() -> list[FT2Font]:
    """The upright fonts that are installed now, which matplotlib's own list may be too old for."""
    fonts = []
    for path in (str(font_file("STIXGeneral.ttf")), *sorted(font_manager.findSystemFonts())):
        with suppress(OSError, RuntimeError):  # a file that FreeType cannot read
            font = FT2Font(path)
            # Last Resort has every letter, as a box.
            if font.scalable and "lastresort" not in font.family_name.lower().replace(" ", ""):
                fonts.append(font)
    return sorted(fonts, key=lambda font: font.style_name not in ("Regular", "Book"))


@cache
def _fallback(letter: str) -> FT2Font | None:
    """The first font that has a letter which the house font lacks."""
    if not letter.isprintable() or _house_font(False).get_char_index(ord(letter)):
        return None
    font = next((font for font in _other_fonts() if font.get_char_index(ord(letter))), None)
    if font and all(known.fname != font.fname for known in font_manager.fontManager.ttflist):
        font_manager.fontManager.addfont(str(font.fname))
    return font


@cache
def advance(letter: str, bold: bool) -> float:
    """The letter's width at a size of one point."""
    font = _fallback(letter) or _house_font(bold)
    if not (glyph := font.get_char_index(ord(letter))):
        return _MISSING_WIDTH
    font.set_size(100, 72)
    return font.load_glyph(glyph, LoadFlags.NO_HINTING).linearHoriAdvance / 65536 / 100


def add_fallback_fonts(canvas: Canvas) -> None:
    """Give each text the further fonts that its letters need."""
    legends = (text for legend in canvas.artists for text in legend.findobj(Text))
    for text in (*canvas.texts, *legends, *(text for axes in canvas.axes for text in axes.texts)):
        fonts = filter(None, map(_fallback, text.get_text()))
        if families := list(dict.fromkeys(font.family_name for font in fonts)):
            text.set_fontfamily([*text.get_fontfamily(), *families])
            text.set_fontweight("normal")  # a bold face, if there is one, may lack the letter

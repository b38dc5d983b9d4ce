"""How wide each letter of a figure is."""

from functools import cache

from auditkit.report.fonts import font_file, open_font

_OTHER_WIDTH = 1.2
"""The room for a letter that the house font lacks, in whichever font it is then set."""


@cache
def _widths(bold: bool) -> dict[str, float]:
    font = open_font(font_file("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"))
    metrics, em = font["hmtx"].metrics, font["head"].unitsPerEm
    return {chr(code): metrics[glyph][0] / em for code, glyph in font.getBestCmap().items()}


def advance(letter: str, bold: bool) -> float:
    """The letter's width at a size of one point."""
    return _widths(bold).get(letter, _OTHER_WIDTH)

"""The report's fonts. They come with matplotlib, so that every machine has the same ones."""

import base64
import hashlib
import io
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import fontTools
from fontTools.ttLib import TTFont, TTLibError

from auditkit.report.cache import ReportCache

if TYPE_CHECKING:
    import typst

FACES = {
    "STIXGeneral.ttf": ("Report Serif", "normal", "normal"),
    "STIXGeneralBol.ttf": ("Report Serif", "bold", "normal"),
    "STIXGeneralItalic.ttf": ("Report Serif", "normal", "italic"),
    "DejaVuSans.ttf": ("DejaVu Sans", "normal", "normal"),
    "DejaVuSans-Bold.ttf": ("DejaVu Sans", "bold", "normal"),
    "DejaVuSansMono.ttf": ("Report Mono", "normal", "normal"),
}
_PRINTED = (*FACES, "STIXGeneralBolIta.ttf")
# These fonts have Latin, Greek, Cyrillic, punctuation and mathematical signs.
_UNCOMMON = re.compile("[^\x00-\u02e9\u0380-\u04ff\u2000-\u209f\u2190-\u22ff]")


def font_file(name: str) -> Path:
    package = find_spec("matplotlib")  # which would be slow to import
    assert package and package.origin
    return Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / name


def open_font(path: Path, index: int = 0) -> TTFont:
    """The font, with numbers for its glyphs' names, which are slow to read."""
    file = io.BytesIO(path.read_bytes())
    font = TTFont(file, fontNumber=index, lazy=True, recalcBBoxes=False, recalcTimestamp=False)
    font.setGlyphOrder(list(map(str, range(font["maxp"].numGlyphs))))
    return font


@contextmanager
def typst_fonts(text: str) -> Iterator["typst.Fonts"]:
    """The report's fonts and, for letters of `text` that they lack, installed ones that have them.

    Other installed fonts are left out, so that they cannot change a PDF.
    """
    import typst

    files = [font_file(name) for name in _PRINTED]
    files += filter(None, map(_fallback, sorted(set(_UNCOMMON.findall(text)))))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        # Typst takes folders, and would search one folder's files in no fixed order.
        folders = []
        for place, file in enumerate(dict.fromkeys(files)):
            (own := Path(scratch, str(place))).mkdir()
            shutil.copyfile(file, own / file.name)
            folders.append(str(own))
        yield typst.Fonts(
            include_system_fonts=False, include_embedded_fonts=False, font_paths=folders
        )


@cache
def _fallback(letter: str) -> Path | None:
    """The first installed font that has a letter which the report's fonts lack."""
    own = (font_file(name) for name in ("DejaVuSans.ttf", "STIXGeneral.ttf"))
    if not letter.isprintable() or any(ord(letter) in _letters(path, 0) for path in own):
        return None
    return next((path for path, at in _installed() if ord(letter) in _letters(path, at)), None)


@cache
def _installed() -> list[tuple[Path, int]]:
    """Each installed font's file and its place in it, regular ones first."""
    import typst

    ranked = sorted(
        (font.style.lower() != "normal", abs(font.weight - 400), font.path, font.index)
        for font in typst.Fonts(include_embedded_fonts=False).fonts()
        # Last Resort has every letter, as a box.
        if font.path and "lastresort" not in font.family.lower().replace(" ", "")
    )
    return [(Path(path), index) for *_, path, index in ranked]


@cache
def _letters(path: Path, index: int) -> frozenset[int]:
    with suppress(OSError, TTLibError, LookupError):  # a file that is no whole font
        return frozenset(open_font(path, index).getBestCmap() or ())
    return frozenset()


def font_faces(address: Callable[[Path], str]) -> str:
    """The @font-face rules, each with the URL that `address` gives for its file."""
    return "\n".join(
        f'@font-face {{ font-family: "{family}"; font-weight: {weight}; font-style: {style}; '
        f'src: url("{address(font_file(name))}") }}'
        for name, (family, weight, style) in FACES.items()
    )


def embedded_fonts(text: str, cache: ReportCache) -> str:
    """The @font-face rules of a page, with each font cut down to the characters of `text`."""
    letters = "".join(sorted(set(text)))

    def address(path: Path) -> str:
        digest = hashlib.sha256(path.read_bytes()).digest()
        key = digest, letters, fontTools.version, zlib.ZLIB_RUNTIME_VERSION
        if not (cut := cache.load(*key)):
            cache.store(cut := _cut(path, letters), *key)
        return "data:font/woff;base64," + base64.b64encode(cut).decode()

    return font_faces(address)


@lru_cache(maxsize=4 * len(FACES))
def _cut(path: Path, letters: str) -> bytes:
    from fontTools import subset

    options = subset.Options(layout_features=["kern"], hinting=False, flavor="woff")
    options.drop_tables += ["FFTM", "MATH", "GSUB"]
    font, cutter, packed = open_font(path), subset.Subsetter(options), io.BytesIO()
    cutter.populate(text=letters)
    cutter.subset(font)
    subset.save_font(font, packed, options)
    return packed.getvalue()

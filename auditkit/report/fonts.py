"""The report's fonts, taken from matplotlib so that every machine has the same ones."""

import base64
import io
from collections.abc import Callable
from pathlib import Path

_FACES = {
    "STIXGeneral.ttf": ("Report Serif", "normal", "normal"),
    "STIXGeneralBol.ttf": ("Report Serif", "bold", "normal"),
    "STIXGeneralItalic.ttf": ("Report Serif", "normal", "italic"),
    "DejaVuSans.ttf": ("DejaVu Sans", "normal", "normal"),
    "DejaVuSans-Bold.ttf": ("DejaVu Sans", "bold", "normal"),
    "DejaVuSansMono.ttf": ("Report Mono", "normal", "normal"),
}


def font_file(name: str) -> Path:
    import matplotlib

    return Path(matplotlib.get_data_path(), "fonts", "ttf", name)


def font_faces(address: Callable[[Path], str]) -> str:
    """The @font-face rules, each with the URL that `address` gives for its file."""
    return "\n".join(
        f'@font-face {{ font-family: "{family}"; font-weight: {weight}; font-style: {style}; '
        f'src: url("{address(font_file(name))}") }}'
        for name, (family, weight, style) in _FACES.items()
    )


def embedded(path: Path, text: str) -> str:
    """A data URL of the font, cut down to the characters of `text`."""
    from fontTools import subset

    options = subset.Options(layout_features=["kern"], hinting=False, flavor="woff")
    options.drop_tables += ["FFTM", "MATH", "GSUB"]
    font = subset.load_font(path, options, dontLoadGlyphNames=True)
    cutter = subset.Subsetter(options)
    cutter.populate(text=text)
    cutter.subset(font)
    packed = io.BytesIO()
    subset.save_font(font, packed, options)
    return "data:font/woff;base64," + base64.b64encode(packed.getvalue()).decode()

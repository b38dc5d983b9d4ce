"""Draw a declarative `Figure` for print, or describe it in words."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.findings import Figure, Panel
from auditkit.report.figures.data import letter, plotted

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

Format: TypeAlias = Literal["svg", "pdf", "png"]

PNG_DPI = 600
# Without a date, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    "pdf": {"CreationDate": None, "Creator": "auditkit"},
    "png": {"Software": "auditkit"},
}
_KIND_NAMES = {
    "forest": "Forest plot",
    "bars": "Bar chart",
    "scatter": "Scatter plot",
    "lines": "Line chart",
    "curves": "Curves",
    "histogram": "Histogram",
    "heatmap": "Heat map",
}


def render_figure(
    figure: Figure, format: Format, *, synthetic: bool = False, live_text: bool = False
) -> bytes:
    """The figure, 170 mm wide, saved as `save_canvas` does."""
    from auditkit.report.figures.layout import compose

    draw = partial(compose, figure, synthetic=synthetic)
    return save_canvas(draw, format, salt=figure.name, live_text=live_text)


def save_canvas(
    draw: Callable[[], "Canvas"], format: Format, *, salt: str, live_text: bool = False
) -> bytes:
    """Draw and save in the house style, whatever the user's matplotlibrc.

    An SVG's letters are outlines, unless `live_text` leaves them as text in DejaVu Sans, which the
    page must then supply. matplotlib's settings are global, so call this from one thread at a time.
    """
    import matplotlib.style

    from auditkit.report.figures.style import SETTINGS

    own = {"svg.hashsalt": salt, "svg.fonttype": "none" if live_text else "path"}
    output = io.BytesIO()
    with matplotlib.style.context(["default", SETTINGS, own]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        dpi = 300 if format == "svg" else PNG_DPI  # also for what a vector file holds as a picture
        draw().savefig(output, format=format, dpi=dpi, metadata=_METADATA[format])
    return output.getvalue()


def alt_text(figure: Figure) -> str:
    """What each panel plots, with its extremes, for a reader who cannot see it."""
    sentences = [f"{figure.title.rstrip('.')}."]
    for position, panel in enumerate(figure.panels):
        lead = f"Panel {letter(position)}: " if len(figure.panels) > 1 else ""
        title = f" ({panel.title})" if panel.title else ""
        sentences.append(f"{lead}{_KIND_NAMES[panel.kind]}{title}{_content(panel)}.")
    return " ".join(sentences)


def _content(panel: Panel) -> str:
    data = plotted(panel).drop_nulls("value")
    if data.is_empty():
        return ", with no defined value"
    value = panel.value_label or "the value"
    if panel.kind == "histogram":
        return f" of {value}, {_span(pl.concat([data['start'], data['end']]))}"
    if panel.kind in ("scatter", "lines", "curves"):
        return (
            f" of {value} ({_span(data['value'])}) against {panel.other_label or 'x'}"
            f" ({_span(data['x'])}), {words.count(data.height, 'point')}"
        )
    data = data.sort("value", maintain_order=True)
    lowest, highest = (_named_value(data.row(row, named=True)) for row in (0, -1))
    if data.height == 1:
        return f" of {value}: {lowest}"
    return f" of {value}, {data.height:,} values from {lowest} to {highest}"


def _span(values: pl.Series) -> str:
    numbers = values.drop_nulls().to_numpy()
    return f"from {words.brief(numbers.min())} to {words.brief(numbers.max())}"


def _named_value(row: dict[str, Any]) -> str:
    names = (row.get(column) for column in ("label", "row", "column", "series"))
    return f"{words.brief(row['value'])} ({', '.join(filter(None, names))})"

"""Draw a declarative `Figure` for print, or describe it in words."""

import io
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.findings import Figure, Panel
from auditkit.report.figures.data import WIDTH, letter, plotted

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


class Drawing:
    """A picture in the house style, whatever the user's matplotlibrc. It is laid out on first use,
    and then serves every format. matplotlib's settings are global, so use one thread at a time."""

    def __init__(self, draw: Callable[[], "Canvas"], salt: str) -> None:
        self._draw, self._salt = draw, salt
        self._canvas: Canvas | None = None

    def save(self, format: Format, *, live_text: bool = False) -> bytes:
        """An SVG's letters are outlines, unless `live_text` leaves them as text in DejaVu Sans,
        which the page must then supply."""
        import matplotlib.style

        from auditkit.report.figures.letters import add_fallback_fonts
        from auditkit.report.figures.style import SETTINGS

        own = {"svg.hashsalt": self._salt, "svg.fonttype": "none" if live_text else "path"}
        output = io.BytesIO()
        with matplotlib.style.context(["default", SETTINGS, own]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            if self._canvas is None:
                self._canvas = self._draw()
                add_fallback_fonts(self._canvas)
            dpi = 300 if format == "svg" else PNG_DPI  # also for a picture inside a vector file
            self._canvas.savefig(output, format=format, dpi=dpi, metadata=_METADATA[format])
        if format == "png":  # the canvas would keep its pixels, some 40 MB for each figure
            self._canvas.clear()
            self._canvas = None
        return output.getvalue()


def drawing_of(
    figure: Figure,
    *,
    synthetic: bool = False,
    models: Mapping[str, int] | None = None,
    width: float = WIDTH,
) -> Drawing:
    """`models` is from `models.model_places`, so that a model looks the same in every figure."""

    def draw() -> "Canvas":
        from auditkit.report.figures.layout import compose

        return compose(figure, synthetic=synthetic, models=models, width=width)

    return Drawing(draw, figure.name)


def render_figure(
    figure: Figure, format: Format, *, synthetic: bool = False, live_text: bool = False
) -> bytes:
    """A figure that stands alone, 170 mm wide."""
    return drawing_of(figure, synthetic=synthetic).save(format, live_text=live_text)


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

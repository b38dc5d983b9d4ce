"""Draw a declarative `Figure` for print, or describe it in words."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.findings import Figure, Panel
from auditkit.report.figures.canvas import Canvas
from auditkit.report.figures.data import WIDTH, letter, plotted
from auditkit.report.figures.files import pdf_of, png_of
from auditkit.report.figures.layout import compose

Format: TypeAlias = Literal["svg", "pdf", "png"]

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
    """A picture that is drawn on first use, and then serves every format."""

    def __init__(self, draw: Callable[[], Canvas]) -> None:
        self._draw = draw

    @cached_property
    def canvas(self) -> Canvas:
        return self._draw()

    def save(self, format: Format) -> bytes:
        """An SVG's letters stay text in DejaVu Sans, which its page must supply."""
        if format == "svg":
            return self.canvas.svg().encode()
        printed = pdf_of(self.canvas.svg())
        return printed if format == "pdf" else png_of(printed)


def drawing_of(
    figure: Figure,
    *,
    synthetic: bool = False,
    models: Mapping[str, int] | None = None,
    width: float = WIDTH,
) -> Drawing:
    """`models` is from `models.model_places`, so that a model looks the same in every figure."""
    return Drawing(partial(compose, figure, synthetic=synthetic, models=models, width=width))


def render_figure(figure: Figure, format: Format, *, synthetic: bool = False) -> bytes:
    """A figure that stands alone, 170 mm wide."""
    return drawing_of(figure, synthetic=synthetic).save(format)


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

"""Arrange panels, titles and legends from measured text, so that a figure is drawn only once."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, inf

from auditkit.contracts.findings import Figure
from auditkit.contracts.text import say
from auditkit.report.figures.axes import EmptyPlot, Plot
from auditkit.report.figures.canvas import TEXT, Area, Canvas
from auditkit.report.figures.curves import Curves
from auditkit.report.figures.data import WIDTH, distinct, letter, plotted
from auditkit.report.figures.looks import WARNING
from auditkit.report.figures.models import with_models_as_series
from auditkit.report.figures.plane import Histogram, Lines, Scatter
from auditkit.report.figures.rows import Bars, Forest, Heatmap
from auditkit.report.figures.style import TITLE, Key, Palette, Style, fitted, height_of, width_of

PAGE_HEIGHT = 198 / 25.4 * 72
MARGIN, GUTTER, ROW_GAP, LETTER_ROOM = 3.0, 12.0, 12.0, 12.0
_PLOTS: dict[str, type[Plot]] = {
    "forest": Forest,
    "bars": Bars,
    "scatter": Scatter,
    "lines": Lines,
    "curves": Curves,
    "histogram": Histogram,
    "heatmap": Heatmap,
}


class Keys:
    """A legend in as many columns as fit."""

    _SAMPLE, _LINE = 4.0 * TEXT, 1.5 * TEXT
    """The room for a sample with the gaps on both its sides, and for a line."""

    def __init__(self, keys: Mapping[str, Key], width: float) -> None:
        self.samples = list(keys.values())
        self.names = [fitted(name, width - self._SAMPLE, TEXT) for name in keys]
        self.widths = widths = [width_of(name, TEXT) + self._SAMPLE for name in self.names]
        one_line = sum(widths) <= width
        self.columns = len(widths) if one_line else max(1, int(width // max(widths)))
        self.height = ceil(len(widths) / self.columns) * self._LINE + 2 if widths else 0.0

    def draw(self, canvas: Canvas, left: float, top: float) -> None:
        """Down each column in turn."""
        lines = ceil(len(self.names) / self.columns) if self.names else 1
        for at, (name, key) in enumerate(zip(self.names, self.samples, strict=True)):
            if at and at % lines == 0:
                left += max(self.widths[at - lines : at])
            right, y = left + 2.2 * TEXT, top + (at % lines + 0.4) * self._LINE
            if key.fill:
                canvas.boxes(left, right, y - 2.5, y + 2.5, key.fill)
            if key.stroke:
                canvas.line([left, right], y, key.stroke)
            if key.marker:
                canvas.markers((left + right) / 2, y, key.marker)
            canvas.text(right + 0.5 * TEXT, y, name, level="centre")


@dataclass
class Cell:
    """A panel's place in its row."""

    plot: Plot
    letter: str
    title: str
    keys: Keys
    width: float

    @property
    def head(self) -> float:
        heading = height_of(self.title or self.letter, TITLE)
        return heading + self.keys.height + (6 if heading else 3)


def compose(
    figure: Figure,
    *,
    synthetic: bool,
    models: Mapping[str, int] | None = None,
    width: float = WIDTH,
) -> Canvas:
    """The figure, ready to save. A narrower one than in print may be taller than a page."""
    plots, inner = _plots(figure, models or {}), width - 2 * MARGIN
    shared = Keys(_shared_keys(plots), inner)
    letters = iter([letter(i) if len(plots) > 1 else "" for i in range(len(plots))])
    rows = [
        [_cell(plot, next(letters), _cell_width(inner, len(row)), not shared.names) for plot in row]
        for row in _rows(plots, inner)
    ]
    stacked = [row[0].plot for row in rows if len(row) == 1 and type(row[0].plot) is Forest]
    for forest in stacked:  # their axes start one under another
        forest.left = max(one.left for one in stacked)
    top = MARGIN + 12 * synthetic
    heads = [max(cell.head for cell in row) for row in rows]
    feet = [max(cell.plot.bottom for cell in row) + ROW_GAP for row in rows]
    fixed = top + shared.height + 4 * bool(shared.names) + sum(heads) + sum(feet)
    heights = _heights(rows, PAGE_HEIGHT - fixed if width == WIDTH else inf)
    total = max(fixed + sum(heights) - ROW_GAP + MARGIN, 20)
    canvas = Canvas(width, total)
    if synthetic:
        corner = width - MARGIN, MARGIN + TEXT
        canvas.text(*corner, "SYNTHETIC DATA", anchor="end", colour=WARNING, bold=True)
    shared.draw(canvas, MARGIN, top)
    top += shared.height + 4 * bool(shared.names)
    for row, head, height, foot in zip(rows, heads, heights, feet, strict=True):
        for column, cell in enumerate(row):
            x, plot = MARGIN + column * (cell.width + GUTTER), cell.plot
            indent = x + LETTER_ROOM * len(cell.letter)
            canvas.text(x, top + 8, cell.letter, size=9.5, bold=True)
            canvas.text(indent, top + 8, cell.title, size=TITLE, bold=True)
            cell.keys.draw(canvas, indent, top + cell.head - cell.keys.height - 3)
            room = cell.width - plot.left - plot.right
            plot.draw(Area(canvas, x + plot.left, top + head, room, height))
        top += head + height + foot
    return canvas


def _plots(figure: Figure, models: Mapping[str, int]) -> list[Plot]:
    frames = [with_models_as_series(plotted(panel), models) for panel in figure.panels]
    by_kind: dict[str | int, list[str]] = {}
    for panel, frame in zip(figure.panels, frames, strict=True):
        names = distinct(frame, "series")
        # Series that only class the rows come in any order; sorted, they look alike in each figure.
        classes = "label" in frame.columns and frame["label"].is_unique().all()
        # Each panel of curves has a legend of its own, and starts from the clearest line.
        kind = len(by_kind) if panel.kind == "curves" else panel.kind
        by_kind.setdefault(kind, []).extend(sorted(names) if classes else names)
    marks = (name for panel in figure.panels for name in panel.marks)
    palette = Palette(by_kind.values(), marks, models)
    if models and any(panel.kind == "curves" for panel in figure.panels):
        # A curve with no name is the main model's, and so are a calibration plot's two series.
        for name in ("", say("calibration-smooth-series"), say("calibration-groups-series")):
            if name in palette.series:
                palette.series[name] = Style.at(0)
    plots = [
        (_PLOTS[panel.kind] if frame["value"].count() else EmptyPlot)(panel, frame, palette)
        for panel, frame in zip(figure.panels, frames, strict=True)
    ]
    # Untitled forests of one quantity are one long list, set in columns.
    columns = [plot for plot in plots if type(plot) is Forest and not plot.panel.title]
    for plot in columns:
        plot.beside = [one for one in columns if one.panel.value_label == plot.panel.value_label]
    return plots


def _shared_keys(plots: list[Plot]) -> dict[str, Key]:
    """One legend for all panels, where several would repeat it."""
    keyed = [(plot.panel.kind, keys) for plot in plots if (keys := plot.legend())]
    merged = {name: key for _, keys in keyed for name, key in keys.items()}
    alike = len({kind for kind, _ in keyed}) == 1
    return merged if alike and sum(len(keys) for _, keys in keyed) > len(merged) else {}


def _cell_width(inner: float, columns: int) -> float:
    return (inner - GUTTER * (columns - 1)) / columns


def _rows(plots: list[Plot], inner: float) -> list[list[Plot]]:
    """Panels in order, as many to a row as read well; four make a square."""
    most = 2 if len(plots) == 4 else 3
    rows: list[list[Plot]] = []
    for plot in plots:
        joined = [*rows[-1], plot] if rows else []
        if 0 < len(joined) <= most and all(
            other.least_width() <= _cell_width(inner, len(joined)) for other in joined
        ):
            rows[-1] = joined
        else:
            rows.append([plot])
    return rows


def _cell(plot: Plot, letter: str, width: float, own_keys: bool) -> Cell:
    plot.measure(width)
    room = width - LETTER_ROOM * len(letter)
    title = fitted(plot.panel.title, room, TITLE, lines=4, bold=True)
    return Cell(plot, letter, title, Keys(plot.legend() if own_keys else {}, room), width)


def _heights(rows: list[list[Cell]], room: float) -> list[float]:
    """Each row's plotting height, squeezed towards its least to fit the page."""
    wished = [max(cell.plot.height for cell in row) for row in rows]
    least = [max(cell.plot.least_height for cell in row) for row in rows]
    slack = sum(wished) - sum(least)
    kept = min(max((room - sum(least)) / slack, 0), 1) if slack else 0
    return [low + kept * (high - low) for low, high in zip(least, wished, strict=True)]

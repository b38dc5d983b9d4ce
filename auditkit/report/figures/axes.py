"""What all kinds of plot share: their margins, their axes and their legend's keys."""

from math import ceil
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from auditkit.contracts.findings import Panel
from auditkit.report.figures.canvas import LEADING, TEXT, Area
from auditkit.report.figures.data import distinct
from auditkit.report.figures.looks import MUTED, Stroke
from auditkit.report.figures.scales import Scale
from auditkit.report.figures.style import (
    SMALL,
    TICK_TEXT,
    Key,
    Palette,
    Style,
    fitted,
    height_of,
    width_of,
)

TICK_ROOM = 14.0
MOST_LABELS = 80
_TICK, _TICK_GAP = 2.5, 2.0


def across(area: Area, scale: Scale, values: ArrayLike) -> Any:
    """Where values of the horizontal axis lie on the canvas."""
    return area.left + scale.share(values) * area.width


def upward(area: Area, scale: Scale, values: ArrayLike) -> Any:
    """Where values of the vertical axis lie on the canvas."""
    return area.bottom - scale.share(values) * area.height


def draw_y_ticks(area: Area, scale: Scale, *, on_right: bool = False) -> None:
    edge, outward = (area.right, 1) if on_right else (area.left, -1)
    places = upward(area, scale, scale.ticks)
    area.canvas.segments(edge, places, edge + outward * _TICK, places, Stroke())
    x = edge + outward * (_TICK + _TICK_GAP)
    for y, label in zip(places, scale.labels, strict=True):
        area.canvas.text(
            x, y, label, anchor="start" if on_right else "end", level="centre", size=TICK_TEXT
        )


class Plot:
    """One panel's plot: it measures its margins for a given width, and then draws itself."""

    left = bottom = 0.0
    right = 12.0
    height = least_height = 0.0
    """The plotting area's height as wished, and when the page is full."""

    def __init__(self, panel: Panel, data: pl.DataFrame, palette: Palette) -> None:
        self.panel, self.data, self.palette = panel, data, palette
        self.series = distinct(data, "series")
        self.marks = {name: at for name, at in panel.marks.items() if np.isfinite(at)}

    def least_width(self) -> float:
        """The narrowest cell in which the plot reads well."""
        return 145.0

    def measure(self, width: float) -> None:
        raise NotImplementedError

    def draw(self, area: Area) -> None:
        raise NotImplementedError

    def key(self, style: Style) -> Key:
        """A series' sample in the legend."""
        return Key(marker=style.points())

    def legend(self) -> dict[str, Key]:
        styles = self.palette.series.items()
        series = {name: self.key(style) for name, style in styles if name and name in self.series}
        marks = {name: Key(stroke=self.palette.marks[name]) for name in self.marks if name}
        return series | marks

    def parts(self) -> list[tuple[Style, pl.DataFrame]]:
        """Each series' style and rows."""
        groups = self.data.partition_by("series", as_dict=True)
        return [(self.palette.series[name], groups[(name,)]) for name in self.series]

    def draw_marks(self, area: Area, scale: Scale, *, upright: bool = True) -> None:
        for name, at in self.marks.items():
            stroke = self.palette.marks[name]
            if upright:
                area.canvas.line(across(area, scale, at), [area.top, area.bottom], stroke)
            else:
                area.canvas.line([area.left, area.right], upward(area, scale, at), stroke)

    def measure_x_title(self, title: str, width: float) -> None:
        self.x_title = fitted(title, width - self.left - self.right, TEXT, lines=4)
        self.bottom = TICK_ROOM + height_of(self.x_title, TEXT) + 1

    def draw_x_axis(self, area: Area, scale: Scale) -> None:
        canvas, foot, places = area.canvas, area.bottom, across(area, scale, scale.ticks)
        canvas.line([area.left, area.right], foot, Stroke())
        canvas.segments(places, foot, places, foot + _TICK, Stroke())
        for x, label in zip(places, scale.labels, strict=True):
            canvas.text(x, foot + _TICK + 1, label, anchor="middle", level="top", size=TICK_TEXT)
        middle = area.left + area.width / 2
        canvas.text(middle, foot + TICK_ROOM, self.x_title, anchor="middle", level="top")


class RowLabels:
    """Names down the left of a plot, the first at the top."""

    def __init__(self, names: list[str], most_width: float) -> None:
        # Beyond MOST_LABELS names, only every so many is printed.
        self.count, self.step = (
            len(names),
            1 if len(names) <= MOST_LABELS else ceil(len(names) / 25),
        )
        self.size = TEXT if self.count <= 30 else SMALL
        lines = 3 if self.count <= 12 else 2 if self.count <= 30 else 1
        self.texts = [fitted(name, most_width, self.size, lines) for name in names[:: self.step]]
        self.width = max(width_of(text, self.size) for text in self.texts) + 6
        tallest = max(self.size * LEADING, *(height_of(text, self.size) for text in self.texts))
        self.least_height = len(self.texts) * tallest

    def draw(self, area: Area) -> None:
        for position, text in enumerate(self.texts):
            y = self.down(area, position * self.step)
            area.canvas.text(area.left - 4, y, text, anchor="end", level="centre", size=self.size)

    def down(self, area: Area, rows: ArrayLike) -> Any:
        """Where the middles of rows, counted from 0, lie on the canvas."""
        return area.top + (np.asarray(rows, float) + 0.5) / self.count * area.height


class EmptyPlot(Plot):
    """Says that there is nothing to draw, rather than showing bare axes."""

    def measure(self, width: float) -> None:
        self.height = self.least_height = 30.0

    def legend(self) -> dict[str, Key]:
        return {}

    def draw(self, area: Area) -> None:
        x, y = area.left + area.width / 2, area.top + area.height / 2
        area.canvas.text(x, y, "No value is defined", anchor="middle", colour=MUTED)

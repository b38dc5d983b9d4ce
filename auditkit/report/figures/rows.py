"""Plots with a named row for each value: forests, bars and heat maps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import ceil

import numpy as np
import polars as pl

from auditkit.contracts import words
from auditkit.contracts.base import Floats
from auditkit.report.figures.axes import Plot, RowLabels, across, draw_y_ticks
from auditkit.report.figures.canvas import LEADING, TEXT, Area
from auditkit.report.figures.data import distinct
from auditkit.report.figures.looks import (
    BAND,
    DIVERGING,
    INK,
    MUTED,
    RULE,
    SEQUENTIAL,
    Fill,
    Stroke,
    shades,
)
from auditkit.report.figures.scales import Scale
from auditkit.report.figures.style import SMALL, Key, Style, fitted, height_of, width_of


def _positions(column: pl.Series, names: list[str]) -> np.ndarray:
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[name] for name in column.to_list()], int)


def _slots(row: np.ndarray, series: np.ndarray) -> Floats:
    """How many slots each value lies under its row's middle, where series come in order."""
    order, counts = np.lexsort((series, row)), np.bincount(row)
    return np.argsort(order) - (counts.cumsum() - counts)[row] - (counts[row] - 1) / 2


class Forest(Plot):
    """Estimates with their intervals; series share a row, one under another."""

    from_zero = False
    covers_marks = False
    """True if a series would hide a reference line that lay under it."""
    slot = 5.0
    """The height that one series wishes for within a row."""
    beside: Sequence["Forest"] = ()
    """The forests with which it shares a scale."""

    @cached_property
    def numbers(self) -> Floats:
        """Each row's value, and its interval's ends."""
        return np.column_stack([self.data[name].to_numpy() for name in ("value", "low", "high")])

    def legend(self) -> dict[str, Key]:
        """A series that is named beside its one row needs no key."""
        named = {name for label, name in self.data[["label", "series"]].rows() if label == name}
        keys = super().legend()
        return {} if set(keys) <= named else keys

    def least_width(self) -> float:
        return 105 + RowLabels(distinct(self.data, "label"), 200).width * 1.1

    def measure(self, width: float) -> None:
        self.names = distinct(self.data, "label")
        self.labels = RowLabels(self.names, width * 0.45)
        self.slots = int(self.data["label"].unique_counts().to_numpy().max())
        self.left = max(self.labels.width, 18)
        self.measure_x_title(self.panel.value_label, width)
        rows = len(self.labels.texts)
        self.least_height = max(self.labels.least_height, min(rows * self.slots * 3.2, 520), 20)
        wished = rows * max(13 if rows <= 12 else 9.5, self.slots * self.slot + 3)
        self.height = max(self.least_height + rows, min(wished, 560))

    def draw(self, area: Area) -> None:
        numbers = np.concatenate([one.numbers for one in (self, *self.beside)]).ravel()
        marks = list(self.marks.values())
        self.scale = Scale.over(numbers, marks, length=area.width, from_zero=self.from_zero)
        canvas, pitch = area.canvas, area.height / len(self.names)
        if self.labels.step == 1 and len(self.names) > 1:
            tops = area.top + pitch * np.arange(0, len(self.names), 2)
            canvas.boxes(area.left, area.right, tops, tops + pitch, Fill(BAND))
        rules = across(area, self.scale, self.scale.ticks)
        canvas.segments(rules, area.top, rules, area.bottom, Stroke(RULE, 0.4))
        self.draw_x_axis(area, self.scale)
        self.labels.draw(area)
        if not self.covers_marks:
            self.draw_marks(area, self.scale)
        thickness = min(0.8 * pitch / self.slots, 13)
        row = _positions(self.data["label"], self.names)
        series = _positions(self.data["series"], list(self.palette.series))
        y = self.labels.down(area, row) + _slots(row, series) * thickness
        x = across(area, self.scale, self.numbers)
        defined = np.isfinite(x[:, 0])
        for name in self.series:
            own = defined & (series == list(self.palette.series).index(name))
            self.draw_series(area, self.palette.series[name], x[own], y[own], thickness)
        if self.covers_marks:
            self.draw_marks(area, self.scale)
        if thickness >= 5:
            write = partial(canvas.text, level="centre", size=min(SMALL, thickness), colour=MUTED)
            for level in y[~defined]:
                write(area.left + 3, level, "not defined")

    def draw_series(self, area: Area, style: Style, x: Floats, y: Floats, thickness: float) -> None:
        """`x` holds where each value and its interval's ends lie on the canvas."""
        stroke = Stroke(style.colour, min(1.1, max(thickness / 3, 0.2)))
        area.canvas.segments(x[:, 1], y, x[:, 2], y, stroke)
        area.canvas.markers(x[:, 0], y, style.points(min(4.2, max(thickness * 0.9, 1.5))))


class Bars(Forest):
    """Horizontal bars from zero."""

    from_zero = covers_marks = True
    slot = 6.5

    def key(self, style: Style) -> Key:
        return Key(fill=style.fill())

    def draw_series(self, area: Area, style: Style, x: Floats, y: Floats, thickness: float) -> None:
        fill = style.fill() if thickness >= 2 else replace(style.fill(), edge=None)
        zero = across(area, self.scale, 0)
        area.canvas.boxes(zero, x[:, 0], y - thickness / 2, y + thickness / 2, fill)
        stroke = Stroke(INK, min(0.9, max(thickness / 4, 0.2)))
        area.canvas.segments(x[:, 1], y, x[:, 2], y, stroke)


class Heatmap(Plot):
    """A grid of shades, with the numbers printed where they fit. A mark is its neutral value."""

    def legend(self) -> dict[str, Key]:
        return {}

    def least_width(self) -> float:
        labels = RowLabels(distinct(self.data, "row"), 150)
        return labels.width + 55 + max(70, 24 * self.data["column"].n_unique())

    def measure(self, width: float) -> None:
        self.rows, self.columns = distinct(self.data, "row"), distinct(self.data, "column")
        self.labels = RowLabels(self.rows, width * 0.33)
        self.least_height = max(self.labels.least_height, 60)
        self.height = max(self.least_height + len(self.rows), min(len(self.rows) * 20, 170))
        self.values = self.data["value"].drop_nulls().to_numpy()
        self.y_title = fitted(self.panel.value_label, self.least_height + 15, TEXT, lines=4)
        self.left = self.labels.width
        bar = Scale.over(self.values, -self.values, length=self.height)
        self.right = 24 + bar.label_width + height_of(self.y_title, TEXT)
        self.measure_x_title(self.panel.other_label, width)
        self.bottom += self._measure_columns(width - self.left - self.right) - 8

    def _measure_columns(self, width: float) -> float:
        cell = width / len(self.columns)
        self.step = ceil(SMALL * LEADING / cell)
        names = self.columns[:: self.step]
        words = (word for name in names for word in name.split())
        self.heads = [fitted(name, cell - 3, SMALL, lines=3) for name in names]
        self.turned = "…" in "".join(self.heads) or any(
            width_of(w, SMALL) > cell - 3 for w in words
        )
        if not self.turned:
            return max(height_of(head, SMALL) for head in self.heads)
        self.heads = [fitted(name, 85, SMALL, lines=1 + (cell > 18)) for name in names]
        return max(width_of(head, SMALL) for head in self.heads)

    def draw(self, area: Area) -> None:
        canvas, width, height = area.canvas, area.width, area.height
        cells = (
            _positions(self.data["row"], self.rows),
            _positions(self.data["column"], self.columns),
        )
        grid = np.full((len(self.rows), len(self.columns)), np.nan)
        grid[cells] = self.data["value"].to_numpy()
        texts = self._cell_texts(grid, width / grid.shape[1], height / grid.shape[0])
        # In grey a diverging map loses the sign, so it is used only where numbers are printed.
        middle = next(iter(self.marks.values()), 0.0)
        straddles = self.values.min() < middle < self.values.max()
        diverging = bool(texts) and (straddles or bool(self.marks))
        values = np.r_[self.values, 2 * middle - self.values] if diverging else self.values
        scale = Scale.over(values, length=height)
        colours = DIVERGING if diverging else SEQUENTIAL
        painted = shades(scale.share(grid), colours)
        canvas.grid(area.left, area.top, width, height, painted)
        self.labels.draw(area)
        middles = area.left + (np.arange(len(self.columns)) + 0.5) * width / len(self.columns)
        write = partial(canvas.text, anchor="middle", level="centre", size=SMALL)
        for (row, column), text in texts.items():
            dark = painted[row, column] @ (0.3, 0.59, 0.11) < 127.5
            write(
                middles[column], self.labels.down(area, row), text, colour="white" if dark else INK
            )
        for x, head in zip(middles[:: self.step], self.heads, strict=True):
            if self.turned:
                write(x, area.bottom + 3, head, anchor="end", turned=True)
            else:
                write(x, area.bottom + 2, head, level="top")
        foot = area.bottom + self.bottom + 1
        canvas.text(area.left + width / 2, foot, self.x_title, anchor="middle", level="bottom")
        self._draw_colour_bar(Area(canvas, area.right + 6, area.top, 6, height), scale, colours)

    def _draw_colour_bar(self, bar: Area, scale: Scale, colours: str) -> None:
        steps = shades(np.linspace(1, 0, 48)[:, None], colours)
        bar.canvas.grid(bar.left, bar.top, bar.width, bar.height, steps)
        draw_y_ticks(bar, scale, on_right=True)
        x, y = bar.right + 7 + scale.label_width, bar.top + bar.height / 2
        bar.canvas.text(x, y, self.y_title, anchor="middle", level="top", turned=True)

    def _cell_texts(self, grid: Floats, width: float, height: float) -> dict[tuple[int, ...], str]:
        if height < SMALL * LEADING or grid.size > 400:
            return {}
        largest = np.abs(self.values).max()
        whole = (self.values == self.values.round()).all() or largest >= 100
        form = "z,.0f" if whole else "z.2f" if largest >= 0.1 else "z.2g"
        texts = {
            place: words.UNDEFINED if np.isnan(value) else words.digits(value, form)
            for place, value in np.ndenumerate(grid)
        }
        return texts if all(width_of(text, SMALL) < width - 1 for text in texts.values()) else {}

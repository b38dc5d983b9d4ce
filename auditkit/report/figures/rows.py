"""Plots with a named row for each value: forests, bars and heat maps."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import NullLocator

from auditkit.contracts import words
from auditkit.contracts.base import Floats
from auditkit.report.figures.axes import MOST_VECTORS, Plot, RowLabels, Scale, write
from auditkit.report.figures.data import distinct
from auditkit.report.figures.style import (
    BAND,
    INK,
    LEADING,
    MUTED,
    RULE,
    SMALL,
    TEXT,
    Style,
    fitted,
    height_of,
    width_of,
)


def boxes(left: Floats, right: Floats, bottom: Floats, top: Floats) -> list[Floats]:
    """The corners of one rectangle for each element."""
    corners = np.broadcast_arrays(left, bottom, right, bottom, right, top, left, top)
    return list(np.stack(corners, axis=-1).reshape(-1, 4, 2))


def _positions(column: str, names: list[str]) -> pl.Expr:
    return pl.col(column).replace_strict(names, list(range(len(names))), return_dtype=pl.Int64)


class Forest(Plot):
    """Estimates with their intervals; series share a row, one under another."""

    from_zero = False
    slot = 5.0
    """The height that one series wishes for within a row."""
    beside: Sequence["Forest"] = ()
    """The forests with which it shares a scale."""

    def legend(self) -> dict[str, Artist]:
        """A series that is named beside its one row needs no key."""
        named = self.data.filter(pl.col("label") == pl.col("series"))["series"].to_list()
        keys = super().legend()
        return {} if set(keys) <= set(named) else keys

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

    def draw(self, axes: Axes, width: float, height: float) -> None:
        shown = pl.concat(one.data.select("value", "low", "high") for one in (self, *self.beside))
        numbers = shown.to_numpy().ravel()
        marks = list(self.marks.values())
        scale = Scale.over(numbers, marks, length=width, from_zero=self.from_zero)
        self.draw_x_axis(axes, scale)
        self.labels.draw(axes)
        axes.spines["left"].set_visible(False)
        axes.vlines(scale.ticks, -0.5, len(self.names) - 0.5, RULE, linewidth=0.4, zorder=0.5)
        if self.labels.step == 1 and len(self.names) > 1:
            odd = np.arange(0.0, len(self.names), 2)
            bands = boxes(np.array(scale.low), np.array(scale.high), odd - 0.5, odd + 0.5)
            axes.add_collection(PolyCollection(bands, color=BAND, linewidth=0, zorder=0), False)
        pitch = height / len(self.names)
        thickness = min(0.8 / self.slots, 13 / pitch)
        order = _positions("series", list(self.palette.series))
        within = order.rank("ordinal").over("label") - (pl.len().over("label") + 1) / 2
        self.data = self.data.with_columns(y=_positions("label", self.names) + within * thickness)
        for style, rows in self.parts():
            self.draw_series(axes, style, rows.drop_nulls("value"), thickness, thickness * pitch)
        self.draw_marks(axes)
        if thickness * pitch >= 5:
            size = min(SMALL, thickness * pitch)
            for y in self.data.filter(pl.col("value").is_null())["y"]:
                at = (0, 1 - (y + 0.5) / len(self.names))
                write(axes, "not defined", at, (3, 0), va="center", size=size, color=MUTED)

    def draw_series(
        self, axes: Axes, style: Style, rows: pl.DataFrame, thickness: float, points: float
    ) -> None:
        self.draw_intervals(axes, rows, style.colour, min(1.1, points / 3))
        look = style.points(float(np.clip(points * 0.9, 1.5, 4.2)))
        axes.plot(rows["value"], rows["y"], zorder=3, rasterized=len(rows) > MOST_VECTORS, **look)

    def draw_intervals(self, axes: Axes, rows: pl.DataFrame, colour: str, weight: float) -> None:
        y, low, high = rows.select("y", "low", "high").drop_nulls().to_numpy().T
        # Gaps make one path of all the intervals, which is much lighter than a path for each.
        gap = np.full_like(y, np.nan)
        axes.plot(
            np.c_[low, high, gap].ravel(),
            np.c_[y, y, gap].ravel(),
            color=colour,
            linewidth=max(weight, 0.2),
            solid_capstyle="butt",
            zorder=2.5,
            rasterized=len(rows) > MOST_VECTORS,
        )


class Bars(Forest):
    """Horizontal bars from zero."""

    from_zero = True
    slot = 6.5

    def key(self, style: Style) -> Artist:
        return Patch(**style.fill())

    def draw_series(
        self, axes: Axes, style: Style, rows: pl.DataFrame, thickness: float, points: float
    ) -> None:
        y, value = rows.select("y", "value").to_numpy().T
        bars = boxes(np.zeros(1), value, y - thickness / 2, y + thickness / 2)
        look = style.fill()
        if points < 2:
            look["linewidth"] = 0
        axes.add_collection(PolyCollection(bars, rasterized=len(y) > MOST_VECTORS, **look), False)
        self.draw_intervals(axes, rows, INK, min(0.9, points / 4))


class Heatmap(Plot):
    """A grid of shades, with the numbers printed where they fit. A mark is its neutral value."""

    def legend(self) -> dict[str, Artist]:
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

    def draw(self, axes: Axes, width: float, height: float) -> None:
        cells = self.data.select(_positions("row", self.rows), _positions("column", self.columns))
        grid = np.full((len(self.rows), len(self.columns)), np.nan)
        grid[tuple(cells.to_numpy().T)] = self.data["value"].to_numpy()
        texts = self._cell_texts(grid, width / grid.shape[1], height / grid.shape[0])
        # In grey a diverging map loses the sign, so it is used only where numbers are printed.
        middle = next(iter(self.marks.values()), 0.0)
        straddles = self.values.min() < middle < self.values.max()
        diverging = bool(texts) and (straddles or bool(self.marks))
        values = np.r_[self.values, 2 * middle - self.values] if diverging else self.values
        scale = Scale.over(values, length=height)
        shades = colormaps["RdBu_r" if diverging else "cividis"]
        norm = Normalize(scale.low, scale.high)
        edges = [np.arange(count + 1) - 0.5 for count in grid.shape[::-1]]
        axes.pcolormesh(*edges, grid, cmap=shades, norm=norm, rasterized=grid.size > MOST_VECTORS)
        axes.set_axis_off()
        self.labels.draw(axes)
        for (row, column), text in texts.items():
            red, green, blue, opacity = shades(norm(grid[row, column]))
            colour = "white" if opacity and 0.3 * red + 0.59 * green + 0.11 * blue < 0.5 else INK
            axes.text(column, row, text, ha="center", va="center", size=SMALL, color=colour)
        for position, head in enumerate(self.heads):
            at = ((position * self.step + 0.5) / len(self.columns), 0)
            turn = 90 * self.turned
            write(axes, head, at, (0, -3), ha="center", va="top", size=SMALL, rotation=turn)
        write(axes, self.x_title, (0.5, 0), (0, -self.bottom), ha="center", va="bottom")

        bar = axes.inset_axes((1 + 6 / width, 0, 6 / width, 1))
        steps = np.linspace(scale.low, scale.high, 49)
        bar.pcolormesh([0, 1], steps, steps[:-1, None], cmap=shades, norm=norm, edgecolors="face")
        bar.spines[:].set_visible(False)
        bar.xaxis.set_major_locator(NullLocator())
        bar.yaxis.tick_right()
        scale.apply(bar.yaxis)
        by = (20 + scale.label_width, 0)
        write(axes, self.y_title, (1, 0.5), by, rotation=90, va="center", ma="center")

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

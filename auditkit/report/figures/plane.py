"""Plots with two numeric axes: scatters, lines and histograms."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from auditkit.report.figures.axes import MOST_LABELS, MOST_VECTORS, Plot, Scale, write
from auditkit.report.figures.rows import boxes
from auditkit.report.figures.style import (
    MUTED,
    SMALL,
    TEXT,
    Style,
    fitted,
    height_of,
    width_of,
)


class Plane(Plot):
    """Measures and draws the two axes."""

    marks_upright = True
    from_zero = False
    most_height = 165.0

    def titles(self) -> tuple[str, str]:
        return self.panel.other_label, self.panel.value_label

    def x_values(self) -> np.ndarray:
        return self.data.drop_nulls("value")["x"].to_numpy()

    def y_values(self) -> np.ndarray:
        return self.data["value"].to_numpy()

    def x_scale_for(self, width: float) -> Scale:
        return Scale.over(self.xs, length=width)

    def measure(self, width: float) -> None:
        self.height = min(width * 0.72, self.most_height)
        self.least_height = min(self.height, 100)
        marks = list(self.marks.values())
        self.xs = np.r_[self.x_values(), marks if self.marks_upright else []]
        self.ys = np.r_[self.y_values(), [] if self.marks_upright else marks]
        if self.panel.diagonal:
            self.xs = self.ys = np.r_[self.xs, self.ys]
        self.y_scale = Scale.over(self.ys, length=self.height, from_zero=self.from_zero)
        x_title, y_title = self.titles()
        self.y_title = fitted(y_title, self.least_height + 15, TEXT, lines=4)
        self.left = height_of(self.y_title, TEXT) + self.y_scale.label_width + 9
        if self.panel.diagonal and width > 300:
            self.left = self.right = (width - self.height * 1.1) / 2
        self.measure_x_title(x_title, width)

    def draw(self, axes: Axes, width: float, height: float) -> None:
        self.x_scale = self.x_scale_for(width)
        self.draw_x_axis(axes, self.x_scale)
        self.y_scale.apply(axes.yaxis)
        by = (-self.y_scale.label_width - 8, 0)
        write(axes, self.y_title, (0, 0.5), by, rotation=90, ha="right", va="center", ma="center")
        self.draw_marks(axes, upright=self.marks_upright)
        if self.panel.diagonal:
            ends = (self.x_scale.low, self.x_scale.high)
            axes.plot(ends, ends, color=MUTED, linewidth=0.6, dashes=(4, 3), zorder=2.1)
        self.draw_data(axes, width, height)

    def draw_data(self, axes: Axes, width: float, height: float) -> None:
        raise NotImplementedError


class Scatter(Plane):
    """Points, named where a name fits without covering anything."""

    marks_upright = False

    def draw_data(self, axes: Axes, width: float, height: float) -> None:
        count = self.data.height
        dense = count > MOST_VECTORS
        size, opacity = (4.0, 1.0) if count <= 100 else (1.6, 0.4) if dense else (3.0, 0.75)
        for style, rows in self.parts():
            look = style.points(size)
            axes.plot(rows["x"], rows["value"], alpha=opacity, rasterized=dense, zorder=2, **look)
        self._name_points(axes, width, height)

    def _name_points(self, axes: Axes, width: float, height: float) -> None:
        shown = self.data.drop_nulls("value")
        named = np.flatnonzero((shown["label"] != "").to_numpy())
        if len(named) > MOST_LABELS:
            return
        x = self.x_scale.share(shown["x"].to_numpy()) * width
        y = self.y_scale.share(shown["value"].to_numpy()) * height
        taken = np.c_[x - 2, y - 2, x + 2, y + 2]
        for point in named:
            text = fitted(shown["label"][int(point)], width / 2, SMALL)
            w, h = width_of(text, SMALL), SMALL * 1.25
            sides = [(3.5, -h / 2), (-3.5 - w, -h / 2), (-w / 2, 3), (-w / 2, -3 - h)]
            corners = [(dx, dy) for dx in (2.5, -2.5 - w) for dy in (1, -1 - h)]
            for dx, dy in sides + corners:
                box = np.array([0, 0, w, h]) + np.tile([x[point] + dx, y[point] + dy], 2)
                inside = (box[:2] > 1).all() and (box[2:] < (width + 8, height + 2)).all()
                if (
                    inside
                    and not ((box[:2] < taken[:, 2:]) & (box[2:] > taken[:, :2])).all(1).any()
                ):
                    write(axes, text, (0, 0), (box[0], box[1] + h / 2), va="center", size=SMALL)
                    taken = np.vstack([taken, box])
                    break


class Lines(Plane):
    """A line for each series; an undefined value leaves a gap."""

    def _look(self, style: Style) -> dict[str, Any]:
        few = self.data.height <= 30 * len(self.series)
        return (style.points(3.2) if few else {}) | style.stroke()

    def key(self, style: Style) -> Artist:
        return Line2D([], [], **self._look(style))

    def draw_data(self, axes: Axes, width: float, height: float) -> None:
        for style, rows in self.parts():
            axes.plot(rows["x"], rows["value"], **self._look(style))


class Histogram(Plane):
    """Filled bins for one series; outlines for several, so that none hides another."""

    from_zero = True
    most_height = 105.0

    def titles(self) -> tuple[str, str]:
        return self.panel.value_label, self.panel.other_label or "Count"

    def x_values(self) -> np.ndarray:
        return self.data.select("start", "end").to_numpy().ravel()

    def key(self, style: Style) -> Artist:
        return Line2D([], [], **style.stroke()) if len(self.series) > 1 else Patch(**style.fill())

    def draw_data(self, axes: Axes, width: float, height: float) -> None:
        for style, rows in self.parts():
            bins = rows.drop_nulls("value").sort("start").select("start", "end", "value")
            start, end, count = bins.to_numpy().T
            bars = boxes(start, end, np.zeros(1), count)
            if len(self.series) == 1:
                look = style.fill()
                narrow = (np.diff(self.x_scale.share(np.c_[start, end])) * width < 3).any()
                look["edgecolor"] = "face" if narrow else "white"
                axes.add_collection(PolyCollection(bars, **look), False)
            elif bars:
                look = {"facecolor": style.colour, "alpha": 0.15, "linewidth": 0}
                axes.add_collection(PolyCollection(bars, **look), False)
                # Down to zero only where the next bin does not adjoin.
                apart = np.r_[True, ~np.isclose(end[:-1], start[1:]), True]
                keep = np.c_[apart[:-1], np.ones((len(bars), 2), bool), apart[1:]].ravel()
                outline = np.array(bars)[:, [0, 3, 2, 1]].reshape(-1, 2)[keep]
                axes.plot(*outline.T, **style.stroke())

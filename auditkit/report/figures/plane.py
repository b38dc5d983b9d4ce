"""Plots with two numeric axes: scatters, lines and histograms."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from auditkit.report.figures.axes import MOST_LABELS, Plot, across, draw_y_ticks, upward
from auditkit.report.figures.canvas import MOST_VECTORS, TEXT, Area
from auditkit.report.figures.looks import MUTED, Fill, Stroke
from auditkit.report.figures.scales import Scale
from auditkit.report.figures.style import SMALL, Key, Style, fitted, height_of, width_of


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

    def draw(self, area: Area) -> None:
        canvas, self.x_scale = area.canvas, self.x_scale_for(area.width)
        self.draw_data(area)
        self.draw_x_axis(area, self.x_scale)
        canvas.line(area.left, [area.top, area.bottom], Stroke())
        draw_y_ticks(area, self.y_scale)
        x, y = area.left - self.y_scale.label_width - 7, area.top + area.height / 2
        canvas.text(x, y, self.y_title, anchor="middle", level="bottom", turned=True)
        marked = self.x_scale if self.marks_upright else self.y_scale
        self.draw_marks(area, marked, upright=self.marks_upright)
        if self.panel.diagonal:
            ends = self.x_scale.low, self.x_scale.high
            canvas.line(*self.placed(area, ends, ends), Stroke(MUTED, dashes=(4, 3)))

    def placed(self, area: Area, x: ArrayLike, y: ArrayLike) -> tuple[Any, Any]:
        """Where points lie on the canvas."""
        return across(area, self.x_scale, x), upward(area, self.y_scale, y)

    def draw_data(self, area: Area) -> None:
        raise NotImplementedError


class Scatter(Plane):
    """Points, named where a name fits without covering anything."""

    marks_upright = False

    def draw_data(self, area: Area) -> None:
        count = self.data.height
        dense = count > MOST_VECTORS
        size, opacity = (4.0, 1.0) if count <= 100 else (1.6, 0.4) if dense else (3.0, 0.75)
        for style, rows in self.parts():
            points = self.placed(area, rows["x"], rows["value"])
            area.canvas.markers(*points, style.points(size, opacity), among=count)
        self._name_points(area)

    def _name_points(self, area: Area) -> None:
        shown = self.data.drop_nulls("value")
        named = np.flatnonzero((shown["label"] != "").to_numpy())
        if len(named) > MOST_LABELS:
            return
        width, height = area.width, area.height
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
                    at = area.left + box[0], area.bottom - box[1]
                    area.canvas.text(*at, text, level="bottom", size=SMALL)
                    taken = np.vstack([taken, box])
                    break


class Lines(Plane):
    """A line for each series; an undefined value leaves a gap."""

    def key(self, style: Style) -> Key:
        few = self.data.height <= 30 * len(self.series)
        return Key(stroke=style.stroke(), marker=style.points(3.2) if few else None)

    def draw_data(self, area: Area) -> None:
        for style, rows in self.parts():
            points = self.placed(area, rows["x"], rows["value"])
            area.canvas.line(*points, style.stroke())
            if marker := self.key(style).marker:
                area.canvas.markers(*points, marker)


class Histogram(Plane):
    """Filled bins for one series; outlines for several, so that none hides another."""

    from_zero = True
    most_height = 105.0

    def titles(self) -> tuple[str, str]:
        return self.panel.value_label, self.panel.other_label or "Count"

    def x_values(self) -> np.ndarray:
        return self.data.select("start", "end").to_numpy().ravel()

    def key(self, style: Style) -> Key:
        return Key(stroke=style.stroke()) if len(self.series) > 1 else Key(fill=style.fill())

    def draw_data(self, area: Area) -> None:
        for style, rows in self.parts():
            bins = rows.drop_nulls("value").sort("start").select("start", "end", "value")
            start, end, count = bins.to_numpy().T
            (left, right), top = self.placed(area, [start, end], count)
            floor = upward(area, self.y_scale, 0)
            if len(self.series) == 1:
                fill = style.fill()
                edge = Stroke(fill.colour if (right - left < 3).any() else "white", 0.4)
                area.canvas.boxes(left, right, top, floor, replace(fill, edge=edge))
            elif bins.height:
                area.canvas.boxes(left, right, top, floor, Fill(style.colour, opacity=0.15))
                # Down to zero only where the next bin does not adjoin.
                apart = np.r_[True, ~np.isclose(right[:-1], left[1:]), True]
                keep = np.c_[apart[:-1], np.ones((bins.height, 2), bool), apart[1:]]
                floors = np.full_like(top, floor)
                x, y = np.c_[left, left, right, right], np.c_[floors, top, top, floors]
                area.canvas.line(x[keep], y[keep], style.stroke())

"""Curves without markers: ROC, calibration and decision curves, and Kaplan-Meier's."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from auditkit.report.figures.axes import across
from auditkit.report.figures.canvas import LEADING, Area
from auditkit.report.figures.looks import Stroke
from auditkit.report.figures.plane import Plane
from auditkit.report.figures.scales import Scale, tick_labels
from auditkit.report.figures.style import SMALL, Key, Style, fitted, width_of

_LINE = SMALL * LEADING + 1


class Curves(Plane):
    """Each series as a line, as steps, or as points with intervals, over any numbers at risk."""

    @property
    def _counted(self) -> pl.DataFrame:
        return self.data.drop_nulls("at_risk")

    def least_width(self) -> float:
        return 200.0 if self._counted.height else super().least_width()

    def x_values(self) -> np.ndarray:
        return np.r_[super().x_values(), self._counted["x"].to_numpy()]

    def y_values(self) -> np.ndarray:
        values = self.data.select("value", "low", "high").to_numpy().ravel()
        # A survival axis that starts above zero would magnify small differences.
        return np.r_[values, 0.0] if self._counted.height else values

    def measure(self, width: float) -> None:
        super().measure(width)
        if self._counted.height:
            self.names = [fitted(name, width / 3, SMALL) for name in self.series]
            self.left = max(self.left, *(width_of(name, SMALL) + 10 for name in self.names))
            self.table_top = self.bottom + 2
            self.bottom = self.table_top + _LINE * (len(self.series) + 1)

    def x_scale_for(self, width: float) -> Scale:
        scale, ticks = super().x_scale_for(width), self._counted["x"].unique().sort().to_list()
        if len(ticks) < 2:
            return scale
        return replace(scale, ticks=ticks, labels=tick_labels(ticks, min(np.diff(ticks))))

    def key(self, style: Style) -> Key:
        shape = next(rows["shape"][0] for own, rows in self.parts() if own is style)
        return Key(marker=style.points(3.2)) if shape == "points" else Key(stroke=style.stroke())

    def draw_data(self, area: Area) -> None:
        for style, rows in self.parts():
            x, (y, low, high) = self.placed(
                area, rows["x"], rows.select("value", "low", "high").to_numpy().T
            )
            area.canvas.segments(x, low, x, high, Stroke(style.colour))
            if (shape := rows["shape"][0]) == "points":
                area.canvas.markers(x, y, style.points(3.2))
            elif shape == "steps":
                area.canvas.line(np.repeat(x, 2)[1:], np.repeat(y, 2)[:-1], style.stroke())
            else:
                area.canvas.line(x, y, style.stroke())
        if self._counted.height:
            self._draw_numbers_at_risk(area)

    def _draw_numbers_at_risk(self, area: Area) -> None:
        write = partial(area.canvas.text, size=SMALL, level="top")
        left, top = area.left - self.left, area.bottom + self.table_top
        write(left, top, "Number at risk", bold=True)
        for line, (name, (_, rows)) in enumerate(zip(self.names, self.parts(), strict=True), 1):
            y = top + line * _LINE
            write(left, y, name)
            for x, count in rows.drop_nulls(["x", "at_risk"]).select("x", "at_risk").rows():
                write(across(area, self.x_scale, x), y, f"{count:,.0f}", anchor="middle")

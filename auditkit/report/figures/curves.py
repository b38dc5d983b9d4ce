"""Curves without markers: ROC, calibration and decision curves, and Kaplan-Meier's."""

from dataclasses import replace

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from auditkit.report.figures.axes import Scale, tick_labels, write
from auditkit.report.figures.plane import Plane
from auditkit.report.figures.style import LEADING, SMALL, Style, fitted, width_of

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

    def key(self, style: Style) -> Artist:
        shape = next(rows["shape"][0] for own, rows in self.parts() if own is style)
        return Line2D([], [], **(style.points(3.2) if shape == "points" else style.stroke()))

    def draw_data(self, axes: Axes, width: float, height: float) -> None:
        for style, rows in self.parts():
            shape, bounded = rows["shape"][0], rows.drop_nulls(["low", "high"])
            if bounded.height:
                axes.vlines(*bounded.select("x", "low", "high"), color=style.colour, linewidth=0.6)
            look = style.points(3.2) if shape == "points" else style.stroke()
            steps = "steps-post" if shape == "steps" else "default"
            axes.plot(rows["x"], rows["value"], drawstyle=steps, zorder=2.2, **look)
        if self._counted.height:
            self._draw_numbers_at_risk(axes)

    def _draw_numbers_at_risk(self, axes: Axes) -> None:
        look = {"size": SMALL, "va": "top"}
        write(axes, "Number at risk", (0, 0), (-self.left, -self.table_top), weight="bold", **look)
        for line, (name, (_, rows)) in enumerate(zip(self.names, self.parts(), strict=True), 1):
            down = -self.table_top - line * _LINE
            write(axes, name, (0, 0), (-self.left, down), **look)
            for x, count in rows.drop_nulls("at_risk").select("x", "at_risk").rows():
                at = (self.x_scale.share(x), 0)
                write(axes, f"{count:,.0f}", at, (0, down), ha="center", **look)

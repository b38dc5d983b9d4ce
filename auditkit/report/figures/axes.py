"""What all kinds of plot share: the scale of an axis, and text placed in points."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedFormatter, FixedLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from auditkit.contracts import words
from auditkit.contracts.findings import Panel
from auditkit.report.figures.data import distinct
from auditkit.report.figures.style import (
    LEADING,
    MUTED,
    SMALL,
    TEXT,
    Palette,
    Style,
    fitted,
    height_of,
    width_of,
)

TICK_ROOM = 14.0
# More marks than this are embedded as a picture: as vectors they would stall a PDF viewer.
MOST_VECTORS = 3000
MOST_LABELS = 80


@dataclass(frozen=True)
class Scale:
    """An axis' limits, ticks and their labels."""

    low: float
    high: float
    ticks: list[float]
    labels: list[str]

    @classmethod
    def over(cls, *values: ArrayLike, length: float, from_zero: bool = False) -> "Scale":
        numbers = np.concatenate([np.asarray(v, float) for v in (*values, [0] * from_zero)])
        numbers = numbers[np.isfinite(numbers)]
        least, most = (numbers.min(), numbers.max()) if numbers.size else (0.0, 1.0)
        flat = np.isclose(least, most, rtol=1e-9, atol=0)
        pad = (abs(most) or 1) * 0.1 if flat else (most - least) * 0.05
        low = least - pad * (not from_zero or least < 0)
        high = most + pad * (not from_zero or most > 0 or flat)
        whole = bool((numbers == numbers.round()).all()) and most - least > 1
        for bins in range(min(8, max(2, int(length / 24))), 0, -1):
            found = MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10], integer=whole).tick_values(
                low, high
            )
            ticks = [float(tick) for tick in found if low <= tick <= high]
            scale = cls(low, high, ticks, tick_labels(ticks, found[1] - found[0]))
            if scale.label_width + 6 < length * (found[1] - found[0]) / (high - low):
                break
        return scale

    @property
    def label_width(self) -> float:
        return max((width_of(label, 6.5) for label in self.labels), default=0.0)

    def share(self, values: Any) -> Any:
        """How far along the axis the values lie, from 0 to 1."""
        return (values - self.low) / (self.high - self.low)

    def apply(self, axis: Axis) -> None:
        axis.axes.set(**{f"{axis.axis_name}lim": (self.low, self.high)})  # type: ignore[attr-defined]
        axis.set_major_locator(FixedLocator(self.ticks))
        axis.set_major_formatter(FixedFormatter(self.labels))


def tick_labels(ticks: list[float], step: float) -> list[str]:
    decimals = len(np.format_float_positional(float(f"{step:.3g}")).partition(".")[2])
    labels = [words.digits(tick, f"z,.{decimals}f") for tick in ticks]
    if any(len(label) > 8 for label in labels):
        labels = [words.digits(tick, "z.10g") for tick in np.round(ticks, decimals)]
    return labels


def write(
    axes: Axes, text: str, at: tuple[float, float], by: tuple[float, float], **how: Any
) -> None:
    """Write `text` at a fraction of the axes, moved `by` some points."""
    if text:
        canvas = axes.figure
        shift = np.array(by) / 72 / canvas.get_size_inches()  # type: ignore[union-attr]
        box = axes.get_position()
        x, y = box.p0 + box.size * np.array(at) + shift
        canvas.text(x, y, text, linespacing=LEADING, **how)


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

    def draw(self, axes: Axes, width: float, height: float) -> None:
        """Draw into a plotting area of this size."""
        raise NotImplementedError

    def key(self, style: Style) -> Artist:
        """A series' sample in the legend."""
        return Line2D([], [], **style.points())

    def legend(self) -> dict[str, Artist]:
        styles = self.palette.series.items()
        series = {name: self.key(style) for name, style in styles if name and name in self.series}
        marks = {name: Line2D([], [], **self.palette.marks[name]) for name in self.marks if name}
        return series | marks

    def parts(self) -> list[tuple[Style, pl.DataFrame]]:
        """Each series' style and rows."""
        groups = self.data.partition_by("series", as_dict=True)
        return [(self.palette.series[name], groups[(name,)]) for name in self.series]

    def draw_marks(self, axes: Axes, *, upright: bool = True) -> None:
        for name, at in self.marks.items():
            (axes.axvline if upright else axes.axhline)(at, zorder=2.1, **self.palette.marks[name])

    def measure_x_title(self, title: str, width: float) -> None:
        self.x_title = fitted(title, width - self.left - self.right, TEXT, lines=4)
        self.bottom = TICK_ROOM + height_of(self.x_title, TEXT) + 1

    def draw_x_axis(self, axes: Axes, scale: Scale) -> None:
        scale.apply(axes.xaxis)
        write(axes, self.x_title, (0.5, 0), (0, -TICK_ROOM - 1), ha="center", va="top")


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

    def draw(self, axes: Axes) -> None:
        axes.set_ylim(self.count - 0.5, -0.5)
        axes.yaxis.set_major_locator(NullLocator())
        for position, text in enumerate(self.texts):
            at = (0, 1 - (position * self.step + 0.5) / self.count)
            write(axes, text, at, (-4, 0), ha="right", va="center", size=self.size)


class EmptyPlot(Plot):
    """Says that there is nothing to draw, rather than showing bare axes."""

    def measure(self, width: float) -> None:
        self.height = self.least_height = 30.0

    def legend(self) -> dict[str, Artist]:
        return {}

    def draw(self, axes: Axes, width: float, height: float) -> None:
        axes.set_axis_off()
        write(axes, "No value is defined", (0.5, 0.5), (0, 0), ha="center", color=MUTED)

"""Draws boxes and arrows on a grid, with text wrapped to fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeAlias

import polars as pl

from auditkit.contracts import words
from auditkit.report.figures import Drawing
from auditkit.report.figures.data import WIDTH

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Look: TypeAlias = Literal["plain", "tested", "aside", "untested"]

# Lengths are in points, from the top left.
_SIZE, _LEADING, _PADDING, _GAP, _HANG = 7.0, 9.6, 5.5, 15.0, 22.0
_INK = "#22303c"
_FILLS = {"plain": "#ffffff", "tested": "#e6eff6", "aside": "#f2f2f0", "untested": "#ffffff"}


@dataclass(frozen=True)
class Box:
    """`left` and `right` are shares of the width."""

    title: str
    lines: Sequence[str]
    row: int
    left: float
    right: float
    look: Look = "plain"
    """An "aside" hangs from the arrow that passes over it; an "untested" box is dashed."""


@dataclass(frozen=True)
class Diagram:
    """An arrow runs rightwards within a row, and otherwise down: past other rows, on their left."""

    title: str
    caption: str
    boxes: Sequence[Box]
    arrows: Sequence[tuple[Box, Box]]

    @property
    def alt(self) -> str:
        said = (words.sentence(f"{box.title}: {'; '.join(box.lines)}") for box in self.boxes)
        return " ".join(["Diagram.", *said])

    @property
    def source(self) -> pl.DataFrame:
        rows = [(box.title, line) for box in self.boxes for line in box.lines]
        return pl.DataFrame(rows, schema=["box", "text"], orient="row")


@dataclass(frozen=True)
class _Placed:
    left: float
    right: float
    top: float
    title: list[str]
    body: list[str]

    @property
    def bottom(self) -> float:
        return self.top + 2 * _PADDING + _LEADING * (len(self.title) + len(self.body))


def _wrap(text: str, width: float, *, bold: bool = False) -> list[str]:
    from auditkit.report.figures.style import fitted

    return fitted(text, width, _SIZE, lines=5, bold=bold).split("\n")


def _place(boxes: Sequence[Box]) -> dict[int, _Placed]:
    placed: dict[int, _Placed] = {}
    top = 1.0
    for row in sorted({box.row for box in boxes}):
        for box in (box for box in boxes if box.row == row):
            left, right = (1 + share * (WIDTH - 2) for share in (box.left, box.right))
            room = right - left - 2 * _PADDING
            body = [part for line in box.lines for part in _wrap(line, room)]
            drop = _HANG if box.look == "aside" else 0
            title = _wrap(box.title, room, bold=True)
            placed[id(box)] = _Placed(left, right, top + drop, title, body)
        top = max(place.bottom for place in placed.values()) + _GAP
    return placed


def _arrow(figure: "Figure", start: tuple[float, float], end: tuple[float, float]) -> None:
    from matplotlib.patches import FancyArrowPatch

    arrow = FancyArrowPatch(
        start, end, arrowstyle="-|>", mutation_scale=7, shrinkA=0, shrinkB=0.5, color=_INK, lw=0.7
    )
    figure.axes[0].add_artist(arrow)


def drawing_of_diagram(diagram: Diagram, *, synthetic: bool = False) -> Drawing:
    """The diagram, in the size and formats of every other figure."""
    return Drawing(partial(_draw, diagram, synthetic), diagram.title)


def _draw(diagram: Diagram, synthetic: bool) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle

    from auditkit.report.figures.style import WARNING

    placed = _place(diagram.boxes)
    height = max(place.bottom for place in placed.values()) + (13 if synthetic else 1)
    figure = Figure(figsize=(WIDTH / 72, height / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(height, 0))
    axes.set_axis_off()
    for box in diagram.boxes:
        place = placed[id(box)]
        outline = Rectangle(
            (place.left, place.top),
            place.right - place.left,
            place.bottom - place.top,
            facecolor=_FILLS[box.look],
            edgecolor=_INK,
            linewidth=0.6,
            linestyle=(0, (5, 3)) if box.look == "untested" else "-",
        )
        axes.add_artist(outline)
        for index, line in enumerate(place.title + place.body):
            baseline = place.top + _PADDING + _LEADING * index + _SIZE
            weight = "bold" if index < len(place.title) else "normal"
            axes.text(place.left + _PADDING, baseline, line, weight=weight, size=_SIZE)
        if box.look == "aside":
            middle = (place.left + place.right) / 2
            _arrow(figure, (middle, place.top - _HANG / 2), (middle, place.top))
    for source, goal in diagram.arrows:
        start, end = placed[id(source)], placed[id(goal)]
        if source.row == goal.row:
            level = start.top + _HANG / 2
            _arrow(figure, (start.right, level), (end.left, level))
        elif goal.row > source.row + 1:
            side, middle = start.left + _PADDING, (end.left + end.right) / 2
            level = end.top - _GAP * 0.65
            axes.plot([side, side, middle], [start.bottom, level, level], color=_INK, lw=0.7)
            _arrow(figure, (middle, level), (middle, end.top))
        else:
            middle = (max(start.left, end.left) + min(start.right, end.right)) / 2
            _arrow(figure, (middle, start.bottom), (middle, end.top))
    if synthetic:
        axes.text(WIDTH - 1, height - 3, "SYNTHETIC DATA", ha="right", weight="bold", color=WARNING)
    return figure

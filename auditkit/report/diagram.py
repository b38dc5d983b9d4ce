"""Draws boxes and arrows on a grid, with text wrapped to fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import polars as pl

from auditkit.contracts import words
from auditkit.report.figures import Drawing
from auditkit.report.figures.canvas import Canvas
from auditkit.report.figures.data import WIDTH
from auditkit.report.figures.looks import WARNING, Fill, Marker, Stroke
from auditkit.report.figures.style import fitted

Look: TypeAlias = Literal["plain", "tested", "aside", "untested"]

# Lengths are in points, from the top left.
_SIZE, _LEADING, _PADDING, _GAP, _HANG = 7.0, 9.6, 5.5, 15.0, 22.0
_INK, _HEAD = "#22303c", 3.4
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


def _arrow(canvas: Canvas, *points: tuple[float, float]) -> None:
    """An arrow through the points, whose last stretch runs down or to the right."""
    *start, (x, y) = points
    down, short = y > start[-1][1], _HEAD / 2 + 0.5
    head = (x, y - short) if down else (x - short, y)
    xs, ys = zip(*start, head, strict=True)
    canvas.line(xs, ys, Stroke(_INK, 0.7))
    canvas.markers(*head, Marker("down" if down else "right", _HEAD, Fill(_INK)))


def drawing_of_diagram(diagram: Diagram, *, synthetic: bool = False) -> Drawing:
    """The diagram, in the size and formats of every other figure."""
    return Drawing(partial(_draw, diagram, synthetic))


def _draw(diagram: Diagram, synthetic: bool) -> Canvas:
    placed = _place(diagram.boxes)
    height = max(place.bottom for place in placed.values()) + (13 if synthetic else 1)
    canvas = Canvas(WIDTH, height)
    for box in diagram.boxes:
        place = placed[id(box)]
        edge = Stroke(_INK, dashes=(5, 3) if box.look == "untested" else ())
        canvas.boxes(place.left, place.right, place.top, place.bottom, Fill(_FILLS[box.look], edge))
        for index, line in enumerate(place.title + place.body):
            baseline = place.top + _PADDING + _LEADING * index + _SIZE
            bold = index < len(place.title)
            canvas.text(place.left + _PADDING, baseline, line, bold=bold, size=_SIZE)
        if box.look == "aside":
            middle = (place.left + place.right) / 2
            _arrow(canvas, (middle, place.top - _HANG / 2), (middle, place.top))
    for source, goal in diagram.arrows:
        start, end = placed[id(source)], placed[id(goal)]
        if source.row == goal.row:
            level = start.top + _HANG / 2
            _arrow(canvas, (start.right, level), (end.left, level))
        elif goal.row > source.row + 1:
            side, middle = start.left + _PADDING, (end.left + end.right) / 2
            level = end.top - _GAP * 0.65
            _arrow(canvas, (side, start.bottom), (side, level), (middle, level), (middle, end.top))
        else:
            middle = (max(start.left, end.left) + min(start.right, end.right)) / 2
            _arrow(canvas, (middle, start.bottom), (middle, end.top))
    if synthetic:
        canvas.text(
            WIDTH - 1, height - 3, "SYNTHETIC DATA", anchor="end", bold=True, colour=WARNING
        )
    return canvas

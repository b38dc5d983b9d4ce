"""A sheet on which figures are drawn, written as SVG. Lengths are in points, from the top left."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from auditkit.contracts.base import Floats
from auditkit.report.figures.files import picture_of
from auditkit.report.figures.looks import INK, Fill, Marker, Stroke

Anchor: TypeAlias = Literal["start", "middle", "end"]
Level: TypeAlias = Literal["top", "centre", "bottom", "baseline"]

TEXT, LEADING = 7.0, 1.25
MOST_VECTORS = 3000
"""More marks than this are embedded as a picture: as vectors they would stall a PDF viewer."""
_BASELINE = 0.9
"""How far a line's baseline lies under its top, at a size of one point."""
_SHARE_ABOVE = {"top": 0.0, "centre": 0.5, "bottom": 1.0}
_OWN = "\0"
"""Stands for the figure's name in ids, which must be unique on a page. No text holds it."""


class Canvas:
    """What is drawn later lies on top."""

    def __init__(self, width: float, height: float) -> None:
        self.width, self.height = width, height
        self._elements: list[str] = []
        self._hatches: dict[Fill, str] = {}

    def svg(self, name: str = "figure", alt: str = "") -> str:
        """The picture, described by `alt`, with ids that start with `name`."""
        return self._sheet(self._elements, f' role="img" aria-label="{_text(alt)}"', name)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        *,
        anchor: Anchor = "start",
        level: Level = "baseline",
        size: float = TEXT,
        colour: str = INK,
        bold: bool = False,
        turned: bool = False,
    ) -> None:
        """`anchor` and `level` say which point of the text, as it is read, lies at (x, y).

        Text that is `turned` reads upwards.
        """
        lines, baseline = text.split("\n"), y
        if level != "baseline":
            baseline += size * (_BASELINE - _SHARE_ABOVE[level] * LEADING * len(lines))
        look = f'font-size="{size:.3g}" fill="{colour}" text-anchor="{anchor}"'
        if bold:
            look += ' font-weight="bold"'
        if turned:
            look += f' transform="rotate(-90 {x:.2f} {y:.2f})"'
        self._elements += [
            f'<text x="{x:.2f}" y="{baseline + at * size * LEADING:.2f}" {look}>'
            f"{_text(line)}</text>"
            for at, line in enumerate(lines)
            if line
        ]

    def line(self, x: ArrayLike, y: ArrayLike, stroke: Stroke) -> None:
        """A line through the points. An undefined one leaves a gap."""
        points = _rows(x, y)
        defined = np.isfinite(points[:, 0]) & np.isfinite(points[:, 1])
        joined = np.r_[False, defined[:-1]]
        steps = zip(points[defined].tolist(), joined[defined].tolist(), strict=True)
        outline = "".join(f"{'L' if on else 'M'}{x:.2f} {y:.2f}" for (x, y), on in steps)
        self._add([outline] if outline else [], stroke.attributes)

    def segments(
        self, x: ArrayLike, y: ArrayLike, to_x: ArrayLike, to_y: ArrayLike, stroke: Stroke
    ) -> None:
        outlines = [
            f"M{a:.2f} {b:.2f}L{c:.2f} {d:.2f}" for a, b, c, d in _defined(x, y, to_x, to_y)
        ]
        self._add(outlines, stroke.attributes)

    def markers(self, x: ArrayLike, y: ArrayLike, marker: Marker, *, among: int = 0) -> None:
        """`among` counts the markers of all the series that make one cloud with these."""
        outline = marker.outline
        paths = [f'<path d="M{x:.2f} {y:.2f}{outline}"/>' for x, y in _defined(x, y)]
        if paths:
            self._group(paths, marker.attributes, max(len(paths), among))

    def boxes(
        self, left: ArrayLike, right: ArrayLike, top: ArrayLike, bottom: ArrayLike, fill: Fill
    ) -> None:
        paint = fill.colour
        if fill.hatch:
            paint = f"url(#{self._hatches.setdefault(fill, f'{_OWN}-{len(self._hatches)}')})"
        outlines = [_box(*sides) for sides in _defined(left, right, top, bottom)]
        self._add(outlines, fill.attributes(paint))

    def grid(self, left: float, top: float, width: float, height: float, colours: Floats) -> None:
        """Cells of equal size. `colours` holds red, green and blue from 0 to 255, or NaN."""
        rows, columns, _ = colours.shape
        across, down = width / columns, height / rows
        shown = np.argwhere(np.isfinite(colours[..., 0])).tolist()
        cells = []
        for row, column in shown:
            x, y = left + column * across, top + row * down
            shade = bytes(colours[row, column].astype(np.uint8)).hex()
            cells.append(f'<path d="{_box(x, x + across, y, y + down)}" fill="#{shade}"/>')
        # Smoothed edges would show as pale seams between the cells.
        self._group(cells, 'shape-rendering="crispEdges"', len(cells))

    def _add(self, outlines: list[str], attributes: str) -> None:
        """One path of all the outlines, which is much lighter than a path for each."""
        self._group([f'<path d="{"".join(outlines)}"/>'], attributes, len(outlines))

    def _group(self, elements: list[str], attributes: str, marks: int) -> None:
        group = f"<g {attributes}>{''.join(elements)}</g>"
        if marks > MOST_VECTORS:
            picture = base64.b64encode(picture_of(self._sheet([group]))).decode()
            group = (
                f'<image width="{self.width:.2f}" height="{self.height:.2f}" '
                f'preserveAspectRatio="none" href="data:image/png;base64,{picture}"/>'
            )
        if marks:
            self._elements.append(group)

    def _sheet(self, elements: Iterable[str], attributes: str = "", name: str = "figure") -> str:
        width, height = f"{self.width:.2f}", f"{self.height:.2f}"
        hatches = "".join(fill.pattern(key) for fill, key in self._hatches.items())
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" '
            f'viewBox="0 0 {width} {height}" font-family="DejaVu Sans" stroke-linejoin="round"'
            f"{attributes}>{hatches and f'<defs>{hatches}</defs>'}{''.join(elements)}</svg>"
        ).replace(_OWN, name)


@dataclass(frozen=True)
class Area:
    """A panel's plotting area on a canvas."""

    canvas: Canvas
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height


def _rows(*columns: ArrayLike) -> Floats:
    rows = np.empty((np.broadcast(*columns).size, len(columns)))
    for place, column in enumerate(columns):
        rows[:, place] = column
    return rows


def _defined(*columns: ArrayLike) -> list[list[float]]:
    rows = _rows(*columns)
    return list(rows[np.isfinite(rows).all(axis=1)].tolist())


def _box(left: float, right: float, top: float, bottom: float) -> str:
    return f"M{left:.2f} {top:.2f}H{right:.2f}V{bottom:.2f}H{left:.2f}Z"


def _text(text: str) -> str:
    """XML cannot hold control characters, and a user's file may."""
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else " " for letter in text)
    return escape(text)

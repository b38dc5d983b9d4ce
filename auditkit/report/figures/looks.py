"""How a line, a marker or a filled shape is painted, and the shades of a heat map."""

from dataclasses import dataclass
from itertools import pairwise
from math import cos, pi, sin

import numpy as np

from auditkit.contracts.base import Floats

INK, MUTED, RULE, BAND, WARNING = "#1a1a1a", "#5c5c5c", "#e3e3e3", "#f3f4f6", "#a33c00"

# Evenly spaced samples of ColorBrewer's RdBu (Brewer) and of cividis (Nuñez and others, 2018).
DIVERGING = "053061 2166ac 4393c3 92c5de d1e5f0 f7f7f7 fddbc7 f4a582 d6604d b2182b 67001f"
SEQUENTIAL = "00224e 083370 35456c 4f576c 666970 7d7c78 948e77 aea371 c8b866 e5cf52 fee838"


def _cross(arm: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """The corners of one arm, turned four times."""
    turned = (complex(x, y) * 1j**turn for turn in range(4) for x, y in arm)
    return [(corner.real, corner.imag) for corner in turned]


# The corners of each marker but the circle, at a size of two points.
_CORNERS: dict[str, list[tuple[float, float]]] = {
    "square": _cross([(1, 1)]),
    "diamond": _cross([(2**0.5, 0)]),
    "up": [(0, -1), (1, 1), (-1, 1)],
    "down": [(0, 1), (1, -1), (-1, -1)],
    "left": [(-1, 0), (1, 1), (1, -1)],
    "right": [(1, 0), (-1, 1), (-1, -1)],
    "plus": _cross([(1, -1 / 3), (1, 1 / 3), (1 / 3, 1 / 3)]),
    "cross": _cross([(0.5, 0), (1, 0.5), (0.5, 1)]),
    "star": [
        (radius * sin(at * pi / 5), -radius * cos(at * pi / 5))
        for at, radius in enumerate([1, 0.38] * 5)
    ],
}
# The lines of each hatch, on a tile of 4.8 points.
_HATCHES = {
    "/": "M-1 1l2 -2M0 4.8L4.8 0M3.8 5.8l2 -2",
    "\\": "M-1 3.8l2 2M0 0L4.8 4.8M3.8 -1l2 2",
    "|": "M1.2 0v4.8M3.6 0v4.8",
    "-": "M0 1.2h4.8M0 3.6h4.8",
}


@dataclass(frozen=True)
class Stroke:
    colour: str = INK
    width: float = 0.6
    dashes: tuple[float, ...] = ()
    """The lengths of dashes and gaps, in widths of the line."""

    @property
    def attributes(self) -> str:
        return f'fill="none" {self.as_edge}'

    @property
    def as_edge(self) -> str:
        edge = f'stroke="{self.colour}" stroke-width="{self.width:.3g}"'
        dashes = " ".join(f"{length * self.width:.3g}" for length in self.dashes)
        return f'{edge} stroke-dasharray="{dashes}"' if dashes else edge


@dataclass(frozen=True)
class Fill:
    colour: str
    edge: Stroke | None = None
    hatch: str = ""
    """Any of the characters / \\ | and -, for lines in those directions."""
    opacity: float = 1.0

    def attributes(self, paint: str) -> str:
        said = [f'fill="{paint}"']
        if self.edge:
            said.append(self.edge.as_edge)
        if self.opacity < 1:
            said.append(f'fill-opacity="{self.opacity}" stroke-opacity="{self.opacity}"')
        return " ".join(said)

    def pattern(self, name: str) -> str:
        lines = "".join(_HATCHES[direction] for direction in self.hatch)
        return (
            f'<pattern id="{name}" patternUnits="userSpaceOnUse" width="4.8" height="4.8">'
            f'<path d="M-1 -1h7v7h-7z" fill="{self.colour}"/>'
            f'<path d="{lines}" {Stroke(width=0.5).attributes}/></pattern>'
        )


@dataclass(frozen=True)
class Marker:
    shape: str
    size: float
    fill: Fill

    @property
    def attributes(self) -> str:
        return self.fill.attributes(self.fill.colour)

    @property
    def outline(self) -> str:
        """The steps of an SVG path that starts at the marker's centre."""
        half = self.size / 2
        if self.shape == "circle":
            arc = f"a{half:.3g} {half:.3g} 0 0 0"
            across = 2 * float(f"{half:.3g}")
            return f"m{-half:.3g} 0{arc} {across:g} 0{arc} {-across:g} 0z"
        corners = pairwise([(0, 0), *_CORNERS[self.shape]])
        steps = (f"{(c - a) * half:z.2f} {(d - b) * half:z.2f}" for (a, b), (c, d) in corners)
        return f"m{' '.join(steps)}z"


def paler(colour: str) -> str:
    return "#" + bytes(round(102 + 0.6 * channel) for channel in bytes.fromhex(colour[1:])).hex()


def shades(shares: Floats, colours: str) -> Floats:
    """Red, green and blue, from 0 to 255, for each share of the way along `colours`."""
    samples = np.array([list(bytes.fromhex(colour)) for colour in colours.split()])
    places = np.linspace(0, 1, len(samples))
    return np.stack([np.interp(shares, places, channel) for channel in samples.T], axis=-1).round()

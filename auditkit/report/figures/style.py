"""How figures look, and how much room their text takes. Lengths are in points."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count

from auditkit.report.figures.canvas import LEADING
from auditkit.report.figures.letters import advance
from auditkit.report.figures.looks import INK, MUTED, Fill, Marker, Stroke, paler

TITLE, TICK_TEXT, SMALL = 7.5, 6.5, 6.0

# Okabe and Ito's colours, dark and light in turn so that neighbours differ in grey too. The lists'
# lengths differ, so combinations do not repeat when one list runs out.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#333333", "#56b4e9", "#d55e00", "#999999")
_MARKERS = ("circle", "square", "up", "diamond", "down", "plus", "cross", "star", "left")
_HATCHES = ("", "/", "\\", "/\\", "|", "-", "|-")
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (2.2, 2.2), (8, 2), (4, 1, 1, 1, 1, 1))


@dataclass(frozen=True)
class Style:
    """One series' look, in colour and in grey."""

    colour: str = "#3d5166"
    marker: str = "circle"
    hatch: str = ""
    dashes: tuple[float, ...] = ()
    hollow: bool = False

    @classmethod
    def at(cls, place: int) -> "Style":
        return cls(
            _COLOURS[place % len(_COLOURS)],
            _MARKERS[place % len(_MARKERS)],
            _HATCHES[place % len(_HATCHES)],
            _DASHES[place % len(_DASHES)],
        )

    def points(self, size: float = 3.8, opacity: float = 1.0) -> Marker:
        if self.hollow:
            fill = Fill("white", Stroke(self.colour, size / 4.5), opacity=opacity)
        else:
            fill = Fill(self.colour, Stroke(INK, 0.3) if size > 3 else None, opacity=opacity)
        return Marker(self.marker, size, fill)

    def stroke(self) -> Stroke:
        return Stroke(self.colour, 1.0, self.dashes)

    def fill(self) -> Fill:
        """Pale enough for the hatch and an interval to show on it."""
        return Fill(paler(self.colour), Stroke(INK, 0.4), self.hatch)


@dataclass(frozen=True)
class Key:
    """A series' sample in a legend."""

    stroke: Stroke | None = None
    marker: Marker | None = None
    fill: Fill | None = None


# Series that mean the same in every figure, whichever others stand beside them.
_FIXED = {
    "q < ": Style("#d55e00", "circle", "/\\", hollow=True),
    "q ≥ ": Style("#777777", "square", hollow=True),
    "Not tested": Style("#333333", "down", "|", hollow=True),
}


class Palette:
    """One style for each series and each reference line, throughout a figure.

    Series differ in style within each of `groups`; across them the clearest styles are reused.
    A series among `models` has that place in every figure, and only such series have filled marks.
    """

    def __init__(
        self, groups: Collection[Sequence[str]], marks: Iterable[str], models: Mapping[str, int]
    ) -> None:
        names = dict.fromkeys(name for group in groups for name in group if name)
        places = {name: models[name] for name in names if name in models}
        for name in (name for name in names if name not in models):
            taken = {places.get(other) for group in groups if name in group for other in group}
            if len(of_models := set(models.values())) <= len(_COLOURS) // 2:
                taken |= of_models  # while colours last, none is both a model's and another's
            places[name] = next(place for place in count() if place not in taken)
        self.series = {"": Style()} | {
            name: replace(Style.at(places[name]), hollow=bool(models) and name not in models)
            for name in sorted(names, key=places.__getitem__)
        }
        for start, style in _FIXED.items():
            self.series |= {name: style for name in names if name.startswith(start)}
        self.marks = {"": Stroke(MUTED)} | {
            name: Style(INK, dashes=_DASHES[1 + i % (len(_DASHES) - 1)]).stroke()
            for i, name in enumerate(dict.fromkeys(filter(None, marks)))
        }


@lru_cache(maxsize=4096)
def width_of(text: str, size: float, bold: bool = False) -> float:
    """The widest line's width. Summing advances is far quicker than a layout pass."""
    return size * max(sum(advance(c, bold) for c in line) for line in text.split("\n"))


def height_of(text: str, size: float) -> float:
    return size * LEADING * (text.count("\n") + 1) if text else 0.0


def fitted(text: str, width: float, size: float, lines: int = 1, bold: bool = False) -> str:
    """`text` wrapped to `width`. What overflows the last line is cut from its middle, since long
    names mostly differ at their ends."""
    rest = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    done: list[str] = []
    while width_of(rest, size, bold) > width:
        if len(done) == lines - 1:
            half = (width - width_of("…", size, bold)) / 2
            tail = _fitting(rest[::-1], half, size, bold)
            rest = f"{rest[: _fitting(rest, half, size, bold)]}…{rest[-tail:]}"
            break
        end = _fitting(rest, width, size, bold)
        end = (
            rest.rfind(" ", 0, end + 1) + 1 or max(rest.rfind(c, 0, end) for c in "_-/") + 1 or end
        )
        done.append(rest[:end].rstrip())
        rest = rest[end:]
    return "\n".join([*done, rest])


def _fitting(text: str, width: float, size: float, bold: bool) -> int:
    """How many leading characters fit; at least one."""
    for fitting, character in enumerate(text):
        width -= size * advance(character, bold)
        if width < 0:
            return max(fitting, 1)
    return len(text)

"""What a replay found."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from auditkit import DISTRIBUTION
from auditkit.errors import listing

_MOST_LISTED = 40


@dataclass(frozen=True)
class Difference:
    """One way in which a sealed entry differs from the entry as it is computed now."""

    subject: str
    """What differs, such as "the table metrics"."""
    detail: str
    wording: bool = False
    """True if only words differ, which fails no study."""

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail}"


def differences_in(subject: str, details: Iterable[str]) -> list[Difference]:
    return [Difference(subject, detail) for detail in details]


@dataclass
class ReportCheck:
    """How the sealed report compares with a fresh one."""

    confirmed: list[str] = field(default_factory=list)
    """The files that equal a fresh rendering, byte for byte."""
    differences: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    fresh: dict[str, bytes] = field(default_factory=dict)
    """The fresh rendering, by file name."""


@dataclass
class ReplayResult:
    from_inputs: bool = False
    """True if the whole study was redone from raw inputs, not only its analyses."""
    stages: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    """What fails the replay."""
    environment: list[str] = field(default_factory=list)
    """How this installation differs from the one that was sealed."""
    unchecked: list[str] = field(default_factory=list)
    otherwise: dict[str, list[tuple[str, Difference]]] = field(default_factory=dict, repr=False)
    """By version, each stage and difference that is put down to that version having sealed it."""
    reworded: list[tuple[str, Difference]] = field(default_factory=list, repr=False)
    """Each stage and sentence that is worded otherwise now."""
    report: ReportCheck = field(default_factory=ReportCheck, repr=False)
    """How the sealed report compares with a fresh one. Its remarks are in the lists above too."""

    @property
    def ok(self) -> bool:
        return not self.differences

    def add(self, stage: str, found: Iterable[Difference], version: str | None = None) -> None:
        """Record differences. They fail the replay, unless another `version` accounts for them."""
        for one in found:
            if version:
                self.otherwise.setdefault(version, []).append((stage, one))
            elif one.wording:
                self.reworded.append((stage, one))
            else:
                self.differences.append(f"{stage}: {one}")

    def list_what_was_excused(self) -> None:
        for version, found in self.otherwise.items():
            stages: dict[str, list[str]] = {}
            for stage, one in found:
                stages.setdefault("the wording" if one.wording else one.subject, []).append(stage)
            lines = [f"{what}, in {listing(dict.fromkeys(at))}" for what, at in stages.items()]
            heading = (
                f"what auditkit {version} sealed and this version computes otherwise. To check "
                f"it, replay with {DISTRIBUTION}=={version}:"
            )
            self.unchecked.append(_indented(heading, lines))
        if self.reworded:
            lines = [f"{stage}: {one}" for stage, one in self.reworded]
            self.unchecked.append(_indented("sealed words that read otherwise now:", lines))


def _indented(heading: str, lines: list[str]) -> str:
    if len(lines) > _MOST_LISTED:
        lines = [*lines[:_MOST_LISTED], f"and {len(lines) - _MOST_LISTED:,} more"]
    return "\n  ".join([heading, *lines])

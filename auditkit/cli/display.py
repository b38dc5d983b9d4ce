"""How commands show tables, progress and their closing summary."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from time import monotonic
from typing import TYPE_CHECKING, Any

from auditkit.ledger.verifier import printable

if TYPE_CHECKING:
    import polars as pl

    from auditkit.modelling.workers import Progress
    from auditkit.record.status import Status
    from auditkit.study import Study

_LOCKED = ("holdout", "validation", "exploratory")
_SECONDS_BETWEEN_LINES = 15


def say(*lines: object) -> None:
    """Print lines that may hold a study's text, which must not steer the terminal."""
    for line in lines:
        print(printable(str(line)))


def show_rows(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print aligned columns, never wrapped or cut, so that a pipe gets every character."""
    from auditkit.contracts import words

    def text(value: Any) -> str:
        if isinstance(value, float):
            return words.for_programs(words.number(value, places=4))
        return "" if value is None else str(value)

    cells = [list(headings), *([text(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells), "")


def show_frame(frame: pl.DataFrame) -> None:
    from auditkit.notebook import filled_columns

    if len(frame):
        filled = filled_columns(frame)
        show_rows(filled.columns, filled.rows())


def show_status(status: Status) -> None:
    rows = []
    for one in status.cohorts:
        rows.append((one.cohort, one.state, one.label, one.reason))
        rows += [(f"  model {name}", "", *lower) for name, lower in one.lower_models.items()]
    show_rows(("cohort", "state", "label (while locked, at best)", "why"), rows)


def show_summary(study: Study) -> None:
    """Print the study's results so far, and the next command to run."""
    status = study.status()
    say(status.title, "")
    if verdicts := study.verdicts():
        say(*verdicts, "")
    show_frame(summary := study.summary())
    if "corrected" in summary.columns:
        say("Quote `corrected` for the selected candidate: it allows for the choice among models.")
    for row in study.table("guardrails").filter(rule="intervals-percentile").head(1).to_dicts():
        say(f"{row['observed']} They are often too narrow, so no verdict rests on them.")
    say(*(f"! {alert}" for alert in study.alerts()))
    if sealed := [one.cohort for one in status.cohorts if one.state == "sealed"]:
        say(f"Sealed, with outcomes still locked: {', '.join(sealed)}.")
    if sealed and not any(
        one.state in ("open", "evaluated") and one.role in _LOCKED for one in status.cohorts
    ):
        say(f"To register the study first: auditkit plan {shlex.quote(str(study.folder))}")
    reports = [
        path for name in ("html", "pdf") if (path := study.folder / f"report.{name}").exists()
    ]
    if status.finished and reports:
        say(f"Report: {', '.join(map(str, reports))}")
    warn(*study.messages)
    say(f"Ledger head: {status.head}", f"Next: {status.next_step}")


def warn(*messages: str) -> None:
    for message in messages:
        print(printable(message), file=sys.stderr)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Show progress: bars on a terminal, and otherwise a few plain lines on standard error."""
    try:
        with _bars() if sys.stderr.isatty() else nullcontext(_Lines()) as progress:
            yield progress
    except KeyboardInterrupt:
        warn("Interrupted. Nothing sealed was lost: run the same command again to go on.")
        raise


@contextmanager
def working(title: str) -> Iterator[None]:
    """On a terminal, show that a job without countable steps is alive."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(title, refresh_per_second=4):
        yield


@contextmanager
def _bars() -> Iterator[Progress]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    tasks: dict[str, bars.TaskID] = {}
    display = bars.Progress(
        *columns, console=Console(stderr=True), speed_estimate_period=600, refresh_per_second=4
    )

    def update(title: str, done: int, total: int) -> None:
        if title not in tasks:
            tasks[title] = display.add_task(printable(title), total=total, completed=done)
        display.update(tasks[title], completed=done, total=total)

    with display:
        yield update


class _Lines:
    """Progress for a log: a line as each job starts, and further ones only after a long wait."""

    def __init__(self) -> None:
        self._last_line = monotonic()
        self._starts: dict[str, tuple[float, int]] = {}

    def __call__(self, title: str, done: int, total: int) -> None:
        now = monotonic()
        if title not in self._starts:
            self._starts[title], self._last_line = (now, done), now
            warn(f"{title}...")
        started, done_then = self._starts[title]
        if now - self._last_line < _SECONDS_BETWEEN_LINES or done >= total:
            return
        self._last_line, left = now, ""
        if done > done_then:
            pace = (now - started) / (done - done_then)
            left = f"; about {duration(pace * (total - done))} to go"
        warn(f"{title}: {done:,} of {total:,}{left}")


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"

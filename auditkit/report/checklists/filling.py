"""Fills each checklist from one set of study facts and one set of authors' answers."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from auditkit.contracts import words
from auditkit.errors import RefusedError, listing, suggest
from auditkit.record.findings import json_bytes
from auditkit.record.study import Record
from auditkit.report.authors import Authors
from auditkit.report.checklists.choosing import suited
from auditkit.report.checklists.registry import Registry, RowKeys, load_registry
from auditkit.report.checklists.study_facts import Inapplicable, StudyFacts
from auditkit.report.vocabulary import worded

Status: TypeAlias = Literal["record", "author", "not-applicable", "missing"]
# A row takes the first of these that any of its parts has.
_PRECEDENCE: tuple[Status, ...] = ("missing", "author", "record", "not-applicable")


@dataclass(frozen=True)
class Row:
    id: str
    topic: str
    status: Status
    answer: str
    """Plain text, a line for each part. What the authors wrote is marked as theirs."""
    anchor: str
    """The first of `places`, or ""."""
    places: Sequence[str]
    """The report's tables, figures and paragraphs that bear out the record's part."""
    open_questions: Mapping[str, str]
    """What is still unanswered, by its key in the authors' file."""


@dataclass(frozen=True)
class Checklist:
    name: str
    title: str
    citation: str
    rows: Sequence[Row]


def fill_checklists(
    record: Record, authors: Authors, extra: Mapping[str, Path] | None = None
) -> list[Checklist]:
    """The checklists that suit the study or that the authors chose. `extra` has the plugins'."""
    registry = load_registry(extra or {})
    facts = StudyFacts(worded(record, authors), registry.items)
    _check_names(authors, registry)
    chosen = suited(record, registry) if authors.checklists is None else authors.checklists
    names = dict.fromkeys([*chosen, *authors.add_checklists])
    return [
        Checklist(
            name,
            (checklist := registry.checklists[name]).title,
            checklist.citation,
            [_fill(row, registry, facts, authors) for row in checklist.rows],
        )
        for name in names
    ]


def require_complete(checklists: Sequence[Checklist], authors: Authors) -> None:
    """Refuse a submission that lacks names or answers, listing each open question once."""
    wanted: dict[tuple[str, str], list[str]] = {}
    for checklist in checklists:
        for row in checklist.rows:
            for question in row.open_questions.items():
                wanted.setdefault(question, []).append(f"{checklist.title} {row.id}")
    lacks = []
    if not authors.names:
        lacks.append('its authors. Write names = ["First Author"] at the top, above any [table].')
    if lines := [f"{key}: {ask} ({listing(rows)})" for (key, ask), rows in wanted.items()]:
        lacks.append(
            f"{words.count(len(lines), 'answer')}. Write each under [answers], or give a reason "
            "under [not_applicable].\n  " + "\n  ".join(lines)
        )
    if lacks:
        said = "\nIt also lacks ".join(lacks)
        raise RefusedError(f"The report is not ready to submit: {authors.file} lacks {said}")


def checklists_json(checklists: Sequence[Checklist]) -> bytes:
    return json_bytes([asdict(checklist) for checklist in checklists])


def _check_names(authors: Authors, registry: Registry) -> None:
    problems = authors.problems()
    lists = {"checklists": authors.checklists or (), "add_checklists": authors.add_checklists}
    for key, names in lists.items():
        for name in (name for name in names if name not in registry.checklists):
            advice = suggest(name, registry.checklists)
            problems.add((key,), f'there is no checklist "{name}". {advice}')
    for table, texts in (("answers", authors.answers), ("not_applicable", authors.not_applicable)):
        for name in [name for name in texts if name not in registry.items][:50]:
            problems.add((table, name), f"there is no such item. {suggest(name, registry.items)}")
    problems.raise_any()


def _fill(row: RowKeys, registry: Registry, facts: StudyFacts, authors: Authors) -> Row:
    parts: list[tuple[Status, str]] = []
    anchors, inapplicable, unanswered = [], [], {}
    for name in registry.items_of(row, imported=facts.imported):
        # Authors can add to what the record says, and never replace it.
        fact = facts.get(name)
        if isinstance(fact, Inapplicable):
            inapplicable.append(fact)
        elif fact:
            parts.append(("record", fact))
            anchors += facts.places.of(registry.items[name])
        if name in authors.answers:
            parts.append(("author", f"Authors: {authors.answers[name]}"))
        elif name in authors.not_applicable and not fact:
            reason = authors.not_applicable[name]
            parts.append(("not-applicable", f"Not applicable, say the authors: {reason}"))
        elif not fact:
            unanswered[name] = registry.items[name].ask
    if not any(status == "record" for status, _ in parts):  # beside an answer, they say nothing
        parts[:0] = [("not-applicable", reason) for reason in inapplicable]
    parts += [("missing", f"To be answered: {question}") for question in unanswered.values()]
    return Row(
        row.id,
        row.topic,
        min((status for status, _ in parts), key=_PRECEDENCE.index),
        "\n".join(dict.fromkeys(" ".join(text.split()) for _, text in parts)),
        next(iter(anchors), ""),
        list(dict.fromkeys(anchors)),
        unanswered,
    )

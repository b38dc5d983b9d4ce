"""Drafts the authors' file, with the checklists' questions that the record cannot answer."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from auditkit.errors import InputError
from auditkit.record.study import Record
from auditkit.report.authors import AUTHORS, DECLARATIONS
from auditkit.report.checklists.choosing import suited
from auditkit.report.checklists.registry import load_registry
from auditkit.report.checklists.study_facts import StudyFacts
from auditkit.report.citations import Results
from auditkit.report.plain_text import render_text


def scaffold_authors(record: Record, extra: Mapping[str, Path] | None = None) -> Path:
    """Write the authors' file, with the questions that this study leaves open, unless it exists."""
    path = record.folder / AUTHORS
    if path.exists():
        return path
    registry = load_registry(extra or {})
    facts = StudyFacts(record, registry.items)
    chosen = suited(record, registry)
    asked: dict[str, list[str]] = {}
    printed = set(DECLARATIONS)
    for name, checklist in registry.checklists.items():
        for row in checklist.rows:
            for item in registry.items_of(row, imported=facts.imported):
                if facts.needs_author(item):
                    asked.setdefault(item, []).append(f"{name} {row.id}")
                    if name in chosen:
                        printed.add(item)
    model = record.selected or next(iter(record.protocol.candidates), "")
    metric = f"/{model}/{record.protocol.outcome.primary_metric}"
    names = Results(record).named
    text = render_text(
        "authors/authors.toml",
        checklists=chosen,
        others=[name for name in registry.checklists if name not in chosen],
        printed=printed,
        questions=[
            (name, item.ask, asked[name]) for name, item in registry.items.items() if name in asked
        ],
        examples=[name for name in names if name.endswith(metric) and name.isprintable()][:8],
    )
    try:
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(text.encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return path

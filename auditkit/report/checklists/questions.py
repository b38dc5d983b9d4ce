"""Drafts the authors' file, with the checklists' questions that the record cannot answer."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from auditkit.contracts.names import MEAN
from auditkit.errors import InputError
from auditkit.record.study import Record
from auditkit.report.authors import AUTHORS, DECLARATIONS
from auditkit.report.checklists.choosing import suited
from auditkit.report.checklists.registry import load_registry
from auditkit.report.checklists.study_facts import StudyFacts
from auditkit.report.citations import Results
from auditkit.report.feature_facts import FeatureFacts
from auditkit.report.plain_text import render_text
from auditkit.report.vocabulary import WordedRecord, WordKeys

_MOST_ASKED = 12


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False)


def _unnamed(record: WordedRecord) -> list[tuple[str, list[str]]]:
    """Questions on the names that the report can only print as typed, each with its keys."""
    keys, features = record.protocol, FeatureFacts(record)
    columns = [*record.covariates, *(one for name in keys.models for one in features.fixed(name))]
    other_scale = [
        name
        for name in keys.cohorts_of("validation", "exploratory")
        if record.rank_only(name, record.targets[0]) and not record.scored_in(name)
    ]
    models = [name for name in record.model_names if name != MEAN]
    asked = [
        ("What does each endpoint mean, in a few words?", "targets.{}", list(keys.scored)),
        ("What does each of these columns hold?", "columns.{}", list(dict.fromkeys(columns))),
        ("What should a reader call each model?", "models.{}", models),
        ("What should a reader call each cohort?", "cohorts.{}.name", list(keys.cohorts)),
        ("What was measured in each of these cohorts?", "cohorts.{}.measured", other_scale),
    ]
    return [
        (question, [key.format(_key(name)) for name in names[:_MOST_ASKED]])
        for question, key, names in asked
    ]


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
    names, said = Results(record).named, WordedRecord(record, WordKeys())
    text = render_text(
        "authors/authors.toml",
        checklists=chosen,
        others=[name for name in registry.checklists if name not in chosen],
        printed=printed,
        meaning=said.meaning,
        unnamed=_unnamed(said),
        uncredited=[
            _key(name) for name, keys in record.protocol.cohorts.items() if keys.source == "table"
        ],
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

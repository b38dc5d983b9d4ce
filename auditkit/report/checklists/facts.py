"""What the checklists' facts about data, models and results all draw on."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.formats import fill
from auditkit.record.study import Record
from auditkit.report.checklists.places import Places
from auditkit.report.evidence import LayerFacts, cohorts_of, included, list_layers
from auditkit.report.methods import MethodFacts


class Inapplicable(str):
    """The record's reason why an item does not apply to this study."""


class Facts:
    """A subclass has a method for each item, which gives None where the record cannot say."""

    def __init__(self, record: Record) -> None:
        self.record, self.declared, self.methods = record, record.protocol, MethodFacts(record)
        self.places = Places(record)
        self.cohorts = record.protocol.cohorts
        self.candidates = record.protocol.candidates
        self.development = cohorts_of(record, "development")
        self.tested_externally = cohorts_of(record, "validation", "exploratory")
        self.imported = any(cohort.predictions for cohort in self.cohorts.values())
        self.imported |= not record.protocol.candidates  # a published signature

    @cached_property
    def layers(self) -> list[LayerFacts]:
        return list_layers(self.record)

    @cached_property
    def samples(self) -> pl.DataFrame:
        return included(self.record)

    def say(self, wording: str, **values: Any) -> str:
        """A wording, filled with the study's nouns and display names."""
        return fill(wording, values, self.record.vocabulary(None))

    def named(self, form: str, parts: Mapping[str, str]) -> dict[str, str]:
        """The parts under their display names, as the format `form` writes them."""
        return {self.record.vocabulary(None).name(form, name): text for name, text in parts.items()}

    def table(self, name: str) -> pl.LazyFrame | None:
        return self.record.scan(name) if name in self.record.table_names else None

    def printed(self, name: str) -> str | None:
        """Points at the printed tables and figures of this name, if there are any."""
        labels = [exhibit.label for exhibit in self.places.printed(name)]
        return f"See {words.series(labels, 6)}." if labels else None


def short_name(layer: LayerFacts) -> str:
    return layer.where + fill("{one:if  ({one:target})}", {"one": layer.endpoint}, layer.vocabulary)


def clauses(parts: dict[str, str], most: int = 8) -> str:
    """The parts as "name: text; name: text."; names with the same text stand together."""
    names: dict[str, list[str]] = {}
    for name, text in parts.items():
        names.setdefault(text, []).append(name)
    said = [f"{words.series(group)}: {text}" for text, group in names.items()]
    return "; ".join(said[:most] + [f"and {len(said) - most:,} more"] * (len(said) > most)) + "."

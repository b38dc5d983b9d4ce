"""Pairs an entry's sealed findings with fresh ones by identity, and compares rules and numbers."""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from auditkit.contracts.findings import GUARDRAIL_FLAGS, GUARDRAIL_SENTENCES
from auditkit.contracts.formats import PLAIN
from auditkit.operations.replay.result import Difference, differences_in
from auditkit.operations.replay.tables import key_columns, table_differences
from auditkit.operations.replay.values import (
    paired_leaves,
    same_decimals,
    value_differences,
    without_decimals,
)
from auditkit.record.findings import FINDINGS
from auditkit.record.wording import reworded_body

GUARDRAILS_FILE = "tables/guardrails.parquet"
MOST_FOR_A_SUBJECT = 3
_WORDS = {"title", "note", "caption", "text", "value_label", "other_label", "headings"}
_WORDS |= set(GUARDRAIL_SENTENCES)
_COMPARED_APART = {"file", "panels", "data", "marks", "values", *GUARDRAIL_FLAGS}
_NAME_COLUMNS = {"cohort", "split", "fold", "model", "sample", "target"}


@dataclass(frozen=True)
class Stored:
    """One item of findings.json, and a way to read the files of its entry."""

    item: dict[str, Any]
    read: Callable[[str], pl.DataFrame | None]

    @property
    def name(self) -> str:
        return self.item["body"].get("name") or self.item["body"].get("rule") or ""

    @property
    def place(self) -> tuple[str | None, ...]:
        return tuple(self.item[key] for key in ("type", "analysis", "cohort", "split"))

    @property
    def subject(self) -> str:
        if self.name:
            return f"the {self.item['type']} {self.name}"
        return f"a {self.item['type']} of the analysis {self.item['analysis']}"

    @cached_property
    def body(self) -> dict[str, Any]:
        """In today's words, as a report would print it."""
        return reworded_body(self.item, PLAIN)

    @cached_property
    def frames(self) -> list[pl.DataFrame]:
        """A table's frame, unless an export withholds it, or the data of a figure's panels."""
        if file := self.body.get("file"):
            return [] if (frame := self.read(file)) is None else [frame]
        return [pl.DataFrame(one["data"], strict=False) for one in self.body.get("panels", ())]

    @cached_property
    def facts(self) -> dict[str, Any]:
        """All but its words and frames."""

        def bare(body: dict[str, Any]) -> dict[str, Any]:
            return {k: v for k, v in body.items() if k not in _WORDS and k not in _COMPARED_APART}

        panels = [
            bare(panel) | {"marks": sorted(panel["marks"].values())}
            for panel in self.body.get("panels", ())
        ]
        beside = {key: self.item.get(key) for key in ("evidence", "values")}
        # A table's part number moves with the analyses that ran, but its place and name do not.
        beside["file"] = self.body.get("file", "").partition(".")[0]
        flags = {k: v for k, v in self.item.get("overrides", {}).items() if k not in _WORDS}
        return bare(self.body) | beside | flags | {"panels": panels}

    @cached_property
    def words(self) -> dict[str, Any]:
        """Its sentences, both as they would be printed now and as they were stored."""

        def of(body: dict[str, Any]) -> dict[str, Any]:
            panels = [of(one) | {"marks": sorted(one["marks"])} for one in body.get("panels", ())]
            return {key: body[key] for key in body if key in _WORDS} | {"panels": panels}

        return {"printed": of(self.body), "stored": of(self.item["body"])}


Pair = tuple[Stored | None, Stored | None]
"""A sealed finding and its fresh partner. One may have none."""


def fresh_findings(folder: Path) -> list[Stored]:
    def read(name: str) -> pl.DataFrame:
        return pl.read_parquet((folder / name).read_bytes())

    path = folder / FINDINGS
    return [Stored(item, read) for item in json.loads(path.read_bytes())] if path.exists() else []


def paired(sealed: Collection[Stored], fresh: Collection[Stored]) -> list[Pair]:
    """Partners have one type, analysis, layer and name. Among several, the most alike are taken."""
    waiting: dict[object, list[Stored]] = {}
    for new in fresh:
        waiting.setdefault((new.place, new.name), []).append(new)
    pairs: list[Pair] = []
    left = list(sealed)
    for alike in (_identical, _same_names, lambda old, new: True):
        unpaired = []
        for old in left:
            others = waiting.get((old.place, old.name), [])
            at = next((n for n, new in enumerate(others) if alike(old, new)), None)
            if at is None:
                unpaired.append(old)
            else:
                pairs.append((old, others.pop(at)))
        left = unpaired
    pairs += [(old, None) for old in left]
    return pairs + [(None, new) for others in waiting.values() for new in others]


def _identical(old: Stored, new: Stored) -> bool:
    return not any(value_differences([old.facts, old.words], [new.facts, new.words]))


def _same_names(old: Stored, new: Stored) -> bool:
    leaves = paired_leaves(old.facts, new.facts)
    return all(one == other for _, one, other in leaves if isinstance(one, str))


def finding_differences(pairs: Collection[Pair]) -> Iterator[Difference]:
    for old, new in pairs:
        if old and new:
            found = dict.fromkeys(_differences(old, new))
            yield from islice((one for one in found if not one.wording), MOST_FOR_A_SUBJECT)
            yield from islice((one for one in found if one.wording), 1)
        elif lone := old or new:
            fate = "sealed, but was not computed" if old else "computed, but is not sealed"
            yield Difference(lone.subject, f"it is {fate}", wording=lone.item["type"] == "method")


def _differences(old: Stored, new: Stored) -> Iterator[Difference]:
    for sealed, fresh in zip(old.frames, new.frames, strict=False):
        for column, renamed in _reworded_cells(sealed, fresh):
            sealed = sealed.with_columns(pl.col(column).replace(renamed))
            yield from (_sentence_difference(old.subject, *pair) for pair in renamed.items())
        if old.item.get("part") and "part" not in sealed.columns:  # the finding itself names it
            fresh = fresh.drop("part", strict=False)
        yield from differences_in(old.subject, table_differences(sealed, fresh))
    facts = new.facts
    if "values" not in old.item and old.words == new.words:
        # 0.1.0 sealed a guardrail's values only in its words.
        facts = facts | {"values": None}
    yield from differences_in(old.subject, value_differences(old.facts, facts))
    for _, before, now in paired_leaves(old.words, new.words):
        if before != now:
            yield _sentence_difference(old.subject, str(before), str(now))


def _sentence_difference(subject: str, sealed: str, fresh: str) -> Difference:
    """The same words must hold the same numbers. Other words are a matter of wording."""
    same_words = without_decimals(sealed) == without_decimals(fresh)
    detail = f'"{sealed[:200]}" is sealed, and reads "{fresh[:200]}" now'
    return Difference(subject, detail, wording=not same_words or same_decimals(sealed, fresh))


def _reworded_cells(
    sealed: pl.DataFrame, fresh: pl.DataFrame
) -> Iterator[tuple[str, dict[str, str]]]:
    """By column, the legends and phrases that have given way to others. Names never do."""
    for column in sealed.select(cs.string()).columns:
        if column in _NAME_COLUMNS or column not in key_columns(sealed, fresh):
            continue
        old, new = (dict.fromkeys(frame[column].drop_nulls()) for frame in (sealed, fresh))
        gone, come = [one for one in old if one not in new], [one for one in new if one not in old]
        phrases = column == "series" or all(" " in one for one in come)
        if gone and len(gone) == len(come) and phrases:
            yield column, dict(zip(gone, come, strict=True))


def guardrail_copy_differences(
    sealed: Collection[Stored], copy: pl.DataFrame
) -> Iterator[Difference]:
    """The file of guardrails must repeat the sealed findings, in the words of their own day."""
    items = [one.item for one in sealed if one.item["type"] == "guardrail"]
    rows = [[(item | item["body"]).get(name) for name in copy.columns] for item in items]
    expected = pl.DataFrame(rows, schema=dict.fromkeys(copy.columns, pl.String), orient="row")
    yield from differences_in(GUARDRAILS_FILE, table_differences(copy, expected))

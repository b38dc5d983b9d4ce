"""Results that authors cite by name, so that the numbers in their text cannot drift."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.findings import Table
from auditkit.errors import InputError, listing, suggest
from auditkit.record.study import Record
from auditkit.report.evidence import LayerFacts, list_layers

CITATION = re.compile(r"\{result:([^{}]{0,500})\}", re.IGNORECASE)
# Whatever looks meant as one: other brackets, a brace left open, or the word without any brace.
_NEAR = re.compile(
    r"\{(?P<braced>[^{}]{1,500})(?P<closed>\})?|[(\[<]?\bresults? ?: ?(?P<bare>[\w/.+-]{1,200})",
    re.IGNORECASE,
)
_KEYWORD = re.compile(r"(?P<word>[a-z]{3,10})(?P<mark> ?[:=;] ?| |/)(?P<name>.+)", re.IGNORECASE)
_PARTS = ("estimate", "low", "high")


def with_interval(row: dict[str, Any], places: int = 3) -> str:
    interval = words.interval(row["low"], row["high"], places)
    return words.decimal(row["estimate"], places) + f" (95% CI {interval})" * bool(interval)


def layer_name(layer: LayerFacts) -> str:
    return f"development/{layer.split}" if layer.split else layer.cohort


class Results:
    """Looks names up in a record. A name is only ever compared, never evaluated."""

    def __init__(self, record: Record) -> None:
        self.record = record

    def cite(self, name: str) -> str:
        """The text for `LAYER/MODEL/METRIC`, its kin, or `TABLE.COLUMN, KEY=VALUE, ...`."""
        name = " ".join(name.split())
        if name in self.named:
            return self.named[name]
        if re.match(r"\w+\.\w+ ?(,|$)", name):
            return self._cell(name)
        raise InputError(f'no result is named "{name}". {suggest(name, self.named)}')

    def near_misses(self, text: str) -> Iterator[tuple[str, str]]:
        """What was meant as a citation but would print as typed, with the remedy."""
        for match in _NEAR.finditer(CITATION.sub("{}", text)):
            if match["bare"]:
                name = match["bare"].rstrip(".")
                meant = name if re.search(r"[/.]", name) and self._is_name(name) else None
            elif match["closed"]:
                meant = self._meant(" ".join(match["braced"].split()))
            else:
                meant = self._meant(" ".join(match["braced"].split()[:2]))
            if meant:
                typed = match[0] if match["closed"] else match[0].partition("\n")[0][:60]
                yield typed, f'"{typed}" is not a citation. Write {{result: {meant}}}.'

    def _meant(self, inside: str) -> str | None:
        if (parts := _KEYWORD.fullmatch(inside)) and inside not in self.named:
            alike = get_close_matches(parts["word"].lower(), ["result"], cutoff=0.7)
            if alike and parts["mark"].strip() == ":":
                return parts["name"]
            # Under another word, "{cite: NAME}" is a slip but "{kind: targets}" is text.
            other = parts["mark"] != "/" and re.search(r"[/.]", parts["name"])
            if (alike or other) and self._is_name(parts["name"]):
                return parts["name"]
        return inside if self._is_name(inside) else None

    def _is_name(self, name: str) -> bool:
        """Whether it is a result's name, or so like one that it can hardly be anything else."""
        if cell := re.match(r"(\w+)\.\w+ ?(,|$)", name):
            return cell[1] in self.record.table_names
        if "/" not in name:
            return name in self.named
        layers = {known.partition("/")[0] for known in self.named} | {*self.record.plan["cohorts"]}
        path = name.count("/") > 1 and name.partition("/")[0].strip().lower() in layers
        return path or bool(get_close_matches(name, self.named, n=1, cutoff=0.85))

    @cached_property
    def named(self) -> dict[str, str]:
        named = {"targets": f"{len(self.record.targets):,}"}
        if self.record.selected:
            named["selected"] = self.record.selected
        corrected = {}
        for layer in list_layers(self.record):
            if (own := layer.corrected) and not layer.part:
                corrected[f"{layer_name(layer)}/{own['model']}/{layer.metric.name}"] = own
            counts = {"samples": f"{layer.samples:,}", "groups": f"{layer.groups:,}"}
            for key, text in (counts | {"evidence": layer.status}).items():
                named[f"{layer_name(layer)}/{key}"] = text
        if "metrics" not in self.record.table_names:
            return named
        overall = self.record.overall_metrics()
        for row in overall.drop_nulls("estimate").iter_rows(named=True):
            name = "/".join(filter(None, (row[k] for k in ("cohort", "split", "model", "metric"))))
            row |= corrected.get(name, {})
            named[name] = with_interval(row)
            for part in _PARTS:
                if row[part] is not None:
                    named[f"{name}/{part}"] = words.decimal(row[part])
        return named

    def _cell(self, name: str) -> str:
        head, *pairs = re.split(r" ?, ?(?=\w+ ?=)", name)
        table, _, column = head.partition(".")
        keys = {key.strip(): value.strip() for key, _, value in (p.partition("=") for p in pairs)}
        rows = self._table(table)
        columns = rows.collect_schema().names()
        for key in (column, *keys):
            if key not in columns:
                raise InputError(f'the table "{table}" has no "{key}". {suggest(key, columns)}')
        for key, value in keys.items():
            text = pl.col(key).cast(pl.String).fill_null("")
            values = rows.select(text.unique()).collect()[key]
            if value not in values:
                raise InputError(
                    f'no row of "{table}" has {key} "{value}". {suggest(value, values)}'
                )
            rows = rows.filter(text == value)
        for key in ("target", "fold"):  # unnamed, these mean "all", where a row says that
            if key in columns and rows.filter(_blank(key)).head(1).collect().height:
                rows = rows.filter(_blank(key))
        found = rows.head(1000).collect()
        if found.height != 1:
            texts = found.select(pl.col(pl.String, pl.Int64))
            choices = [series.name for series in texts if series.n_unique() > 1]
            raise InputError(f'"{name}" does not name one row. Add a key: {listing(choices)}.')
        return _written(name, column, found[column].item())

    def _table(self, name: str) -> pl.LazyFrame:
        if name not in self.record.table_names:
            raise InputError(
                f'no table is named "{name}". {suggest(name, self.record.table_names)}'
            )
        tables = (s.finding for s in self.record.findings if isinstance(s.finding, Table))
        if any(table.name == name and table.discloses_outcomes for table in tables):
            raise InputError(f'"{name}" holds sample-level outcomes, which a report never prints.')
        return self.record.scan(name)


def _blank(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).fill_null("") == ""


def _written(name: str, column: str, value: object) -> str:
    if value is None:
        raise InputError(f'"{name}" is not defined in this study. Remove the citation.')
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return words.p_value(value) if words.is_p_value(column) else words.decimal(value)
    return f"{value:,}" if isinstance(value, int) else str(value)

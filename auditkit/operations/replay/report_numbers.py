"""Checks the numbers of a sealed report whose words this installation would set otherwise."""

from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from auditkit.operations.replay.report_text import PageText
from auditkit.operations.replay.values import (
    as_number,
    decimals,
    is_number,
    is_rounding_of,
    paired_leaves,
    same_decimals,
    without_decimals,
)
from auditkit.record.findings import FINDINGS
from auditkit.record.study import Record


def changed_numbers(sealed: list[str], fresh: PageText) -> Iterator[str]:
    """The `sealed` passages that the fresh page has in the same words, but with other numbers."""
    alike: dict[str, list[str]] = {}
    for passage in fresh.passages:
        alike.setdefault(without_decimals(passage), []).append(passage)
    for passage in sealed:
        others = alike.get(without_decimals(passage), [])
        if others and not any(same_decimals(passage, other) for other in others):
            yield f'has "{passage.strip()[:240]}" where a fresh one has "{others[0].strip()[:240]}"'


def unsealed_numbers(
    sealed: PageText, fresh: PageText, record: Record, authors: str
) -> Iterator[str]:
    """The numbers of the summary that are no result of the study, in whatever words."""
    printed = " ".join([*fresh.summary, record.protocol_text, authors])
    known = [*map(as_number, decimals(printed)), *_stated_numbers(record), *_overall_scores(record)]
    sizes = [abs(number) for number in known]  # a sentence may give a fall without its sign
    for passage in sealed.summary:
        for number in decimals(passage):
            if not is_rounding_of(number, [*known, *sizes]):
                yield f'prints {number}, which is no sealed result, in "{passage.strip()[:240]}"'
    for value, text in sealed.summary_cells:
        with suppress(ValueError):  # a cell may sort by a word
            for number in decimals(text)[:1]:
                if "%" not in text and not is_rounding_of(number, [float(value)]):
                    yield f"prints {number} in its summary's table, for the value {value}"


def _stated_numbers(record: Record) -> Iterator[float]:
    """The numbers of the guardrails and methods: their raw values, and those in sealed words."""
    for entry in record.entries:
        stored = record.json(entry, FINDINGS) if FINDINGS in record.ledger.files(entry) else []
        stated = [item for item in stored if item["type"] in ("guardrail", "method")]
        for _, leaf, _ in paired_leaves(stated, stated):
            if isinstance(leaf, str):
                yield from map(as_number, decimals(leaf))
            elif is_number(leaf):
                yield leaf


def _overall_scores(record: Record) -> Iterator[float]:
    """Each layer's primary metric with its limits: in all, by fold, and as the mean of folds."""
    if "metrics" not in record.table_names:
        return
    values = pl.col("estimate", "low", "high")
    primary = pl.col("metric") == pl.col("cohort").replace_strict(
        {cohort: record.metric_of(cohort).name for cohort in record.plan["cohorts"]}, default=None
    )
    rows = record.scan("metrics").filter(pl.col("target").is_null(), primary).collect()
    means = rows.drop_nulls("fold").group_by("cohort", "split", "model").agg(values.mean())
    for frame in (rows, means):
        yield from frame.select(values).to_numpy().ravel().tolist()

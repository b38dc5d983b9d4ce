"""Finds where the selected model and another candidate clearly differed in new samples."""

from collections.abc import Iterator, Sequence

import polars as pl

from auditkit.contracts.findings import Guardrail, rule_fields
from auditkit.contracts.interval import Interval
from auditkit.ledger import verifier
from auditkit.record.findings import SealedFinding
from auditkit.record.study import Record
from auditkit.report.evidence import LayerFacts


def rival_findings(record: Record, layers: Sequence[LayerFacts]) -> Iterator[SealedFinding]:
    """A row for each such difference, whichever way it ran, from the sealed table of pairs."""
    others = [name for name in record.protocol.candidates if name != record.selected]
    if not (record.selected and others and "pairs" in record.table_names):
        return
    pairs = record.scan("pairs").filter(
        pl.col("target").is_null(),
        pl.col("versus").is_in(others),
        pl.col("verdict").is_in(["better", "worse"]),
        model=record.selected,
    )
    decided = pairs.collect()
    for layer in layers:
        # The table does not say which of a cohort's several layers a row is from.
        if layer.split or len(record.layer_targets(layer.cohort)) > 1:
            continue
        for row in decided.filter(cohort=layer.cohort).iter_rows(named=True):
            evidence = verifier.weakest([row["evidence"], layer.evidence])
            values = {
                "where": layer.where,
                "model": row["model"],
                "other": row["versus"],
                "better": row["verdict"] == "better",
                "metric": row["metric"],
                "difference": Interval(row["estimate"], row["low"], row["high"]),
                "evidence": evidence,
            }
            fields = rule_fields("head-to-head-decided", values, record.vocabulary(layer.cohort))
            yield SealedFinding(Guardrail(**fields), "pairs", layer.cohort, None, evidence)

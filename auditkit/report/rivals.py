"""Finds where the selected model and another candidate clearly differed in new samples."""

from collections.abc import Iterator, Sequence

import polars as pl

from auditkit.contracts.findings import Guardrail, rule_fields
from auditkit.contracts.interval import Interval
from auditkit.contracts.text import say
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
    part = pl.col("part") if "part" in decided.columns else pl.lit(None, pl.String)
    for layer in layers:
        if layer.split:
            continue
        own = decided.filter(part.eq_missing(layer.part), cohort=layer.cohort)
        for row in own.iter_rows(named=True):
            evidence = verifier.weakest([row["evidence"], layer.evidence])
            values = {
                "where": say("events-where", where=layer.where, targets=[layer.endpoint])
                if layer.endpoint and len(record.layer_targets(layer.cohort)) > 1
                else layer.where,
                "model": row["model"],
                "other": row["versus"],
                "better": row["verdict"] == "better",
                "metric": row["metric"],
                "difference": Interval(row["estimate"], row["low"], row["high"]),
                "evidence": evidence,
            }
            fields = rule_fields("head-to-head-decided", values, record.vocabulary(layer.cohort))
            found = Guardrail(**fields)
            yield SealedFinding(found, "pairs", layer.cohort, None, evidence, part=layer.part)

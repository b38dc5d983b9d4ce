"""Finds the targets whose predictions ran significantly the wrong way."""

from collections.abc import Iterator, Sequence

import polars as pl

from auditkit.contracts.findings import Guardrail, rule_fields
from auditkit.record.findings import SealedFinding
from auditkit.record.study import Record
from auditkit.report.evidence import LayerFacts
from auditkit.report.target_scores import main_model

_LEVEL = 0.05


def backwards_findings(record: Record, layers: Sequence[LayerFacts]) -> Iterator[SealedFinding]:
    """A row for each layer with targets that are worse than chance, after adjustment."""
    if "target_permutation" not in record.table_names:
        return
    tests = record.table("target_permutation").with_columns(pl.col("split").fill_null(""))
    for layer in layers:
        metric = layer.metric
        if metric.chance is None or layer.endpoint in record.protocol.scored:
            continue
        targets = record.layer_targets(layer.cohort)
        own = next((names for names in targets if layer.part in names), targets[0])
        place = {"cohort": layer.cohort, "split": layer.split or ""}
        found = tests.filter(
            pl.col("target").is_in(own),
            pl.col("q") < _LEVEL,
            metric.better * (pl.col("statistic") - metric.chance) < 0,
            **place,
        )
        if found.height:
            # The test averages each group first. The sentence quotes the score that tables give.
            lead = metric.better * (pl.col("estimate") - metric.chance)
            model = main_model(record, layer)
            scores = record.scan("metrics").with_columns(pl.col("split", "fold").fill_null(""))
            scores = scores.filter(lead < 0, fold="", model=model, metric=metric.name, **place)
            found = found.join(scores.collect(), on="target").sort(lead, "target")
        if found.height:
            values = {
                "where": layer.where,
                "names": found["target"].to_list(),
                "several": found.height > 1,
                "metric": metric.name,
                "worst": found["estimate"][0],
                "level": _LEVEL,
            }
            fields = rule_fields("targets-backwards", values, record.vocabulary(layer.cohort))
            about = layer.cohort, layer.split, layer.evidence
            yield SealedFinding(Guardrail(**fields), "permutation", *about, part=layer.part)

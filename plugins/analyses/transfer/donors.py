"""What is known of a cohort's donors, and whether it matters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from pydantic import NonNegativeInt

from auditkit.sdk import (
    Finding,
    Guardrail,
    Interval,
    Layer,
    Method,
    StudyView,
    Table,
    bootstrap_note,
    frame,
    layer_name,
    metric_name,
    say,
    size_note,
    stats,
)

from .scenarios import KNOWN_ONLY, donor_scenarios, repeated_rows
from .scope import Sensitivity, strongest_lineage


class DonorAudit(Sensitivity):
    """Known and repeated donors, and the primary estimate under other ways to count them."""

    roles = frozenset({"validation", "exploratory"})

    max_omissions: NonNegativeInt = 4
    """If no more samples than this share a donor, each of them is left out in turn."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        known, repeated = layer.samples["group_known"], repeated_rows(layer)
        if known.all() and not repeated.any():
            return
        groups, unknown = layer.samples["group"], int((~known).sum())
        counts = {
            "Samples": len(known),
            "Samples of a known donor": len(known) - unknown,
            "Known donors": groups.filter(known).n_unique(),
            "Donors with several samples": groups.filter(repeated).n_unique(),
            "Samples that share a donor": int(repeated.sum()),
            "Samples of an unknown donor": unknown,
            "Resampling units": groups.n_unique(),
        }
        yield Table(
            "donor_audit",
            pl.DataFrame({"item": list(counts), "count": list(counts.values())}),
            say("donor-audit-title", where=layer_name(layer)),
            say("donor-audit-note"),
        )
        if repeated.any():
            sharing = layer.samples.filter(repeated).select("group", "sample", "stratum")
            title = say("repeated-donors-title")
            yield Table("repeated_donors", sharing.sort("group", "sample"), title, place="data")
        yield from self._sensitivities(layer, study)

    def _sensitivities(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        model, metric = stats.main_model(layer, study), layer.metric
        reference = strongest_lineage(layer, study, metric)
        small, rows, verdicts = len(layer.targets) <= self.max_targets, [], []
        for scenario, part in donor_scenarios(layer, self.max_omissions):
            intervals = small or part is layer
            row: dict[str, Any] = {
                "scenario": scenario,
                "samples": len(part.samples),
                "units": part.samples["group"].n_unique(),
                **Interval.of(stats.estimate(part, model, metric, intervals=intervals)).columns(),
            }
            if reference:
                gain = stats.difference(part, model, reference, metric, intervals=intervals)
                row |= Interval.of(gain).columns("difference")
            if not np.isnan(row["estimate"]):
                rows.append(row)
                verdicts.append(_verdicts(part, model, reference) if small else [])
        if len(rows) < 2:
            return
        yield Method(say("donors-method", max_omissions=self.max_omissions))
        table = frame(rows)
        yield Table(
            "donor_sensitivity",
            table,
            say("donor-sensitivity-title", metric=metric_name(layer), model=model),
            say("donor-sensitivity-note", size=size_note(layer), intervals=bootstrap_note(layer)),
            headings={
                "units": say("label-resampling-units"),
                "difference": say("label-minus", model=reference or ""),
            },
        )
        if verdicts[0]:
            changed = pl.Series([one != verdicts[0] for one in verdicts])
            yield from _guardrails(layer, table.with_columns(changed=changed), reference)


def _verdicts(layer: Layer, model: str, reference: str | None) -> list[int]:
    """How the model compares with chance and with the reference, where there is either."""
    against = (stats.metric_of(layer).chance, reference)
    return [stats.compare(layer, model, other).side for other in against if other is not None]


def _guardrails(layer: Layer, table: pl.DataFrame, reference: str | None) -> Iterator[Guardrail]:
    """Says whether any scenario `changed` a verdict of the planned analysis."""
    values = {"where": layer_name(layer), "metric": metric_name(layer)}
    # Without a repeated donor, the only other scenario is the one that the next row tells.
    if repeated_rows(layer).any():
        changed = table.filter("changed")["scenario"]
        yield Guardrail.from_rule(
            "donors-matter" if len(changed) else "donors-do-not-matter",
            least=table["estimate"].min(),
            most=table["estimate"].max(),
            scenarios=changed,
            **values,
        )
    for row in table.filter(scenario=KNOWN_ONLY).to_dicts():
        gain = None
        if row.get("difference") is not None:
            gain = Interval(row["difference"], row["difference_low"], row["difference_high"])
        yield Guardrail.from_rule(
            "known-donors-differ" if row["changed"] else "known-donors-agree",
            samples=row["samples"],
            gain=gain,
            reference=reference,
            score=Interval(row["estimate"], row["low"], row["high"]),
            **values,
        )

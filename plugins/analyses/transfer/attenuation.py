"""How much rank signal is lost between the development domain and an external cohort."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import Field

from auditkit.sdk import (
    Analysis,
    Finding,
    Guardrail,
    Interval,
    Layer,
    Method,
    StudyView,
    Table,
    frame,
    layer_name,
    say,
    stats,
)

from .evidence import COMBINED, Evidence, aligned
from .pooling import pool, target_mean, target_resamples
from .scope import internal_layer


class Attenuation(Analysis):
    """Each external cohort's target correlations minus the internal ones."""

    by_default = True

    resamples: int = Field(20_000, ge=100)
    """The number of resamples of the targets, where the cohorts ask for percentiles."""

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        evidence, internal = Evidence.gather(study, 1), internal_layer(study)
        if evidence is None or internal is None:
            return
        targets, baseline = evidence.targets, layer_name(internal)
        found = stats.estimate(internal, evidence.model, "spearman", intervals=False)
        # A score that was selected for being high would fall in any new samples.
        ranked = internal if internal.metric == "spearman" else replace(internal, metric="spearman")
        optimism = stats.selection_optimism(ranked, study, evidence.model)
        before = aligned(found.targets, internal, targets) - optimism
        outside = list(zip(evidence.names, evidence.correlations, strict=True))
        outside.append((COMBINED, pool(evidence.correlations, evidence.errors)[0].estimate))
        outside = [(name, after) for name, after in outside if np.isfinite(after - before).any()]
        if not outside:
            return
        rows, resamples = [], target_resamples(evidence.layers, self.resamples)
        for name, after in outside:
            both = np.isfinite(after - before)
            change = target_mean(after - before, resamples, study.seed)
            means = {"internal": before[both].mean(), "external": after[both].mean()}
            default = Interval(change.estimate)
            if name in evidence.names:
                layer = evidence.layers[evidence.names.index(name)]
                compared = _change(layer, internal, evidence.model, optimism)
                default = compared.difference
                yield Guardrail.from_rule(
                    "attenuated" if compared.side < 0 else "attenuation-unclear",
                    cohorts=[internal.cohort, name],
                    cohort=name,
                    baseline=baseline,
                    change=default,
                    **means,
                )
            shown = change if resamples else default
            rows.append({"compared": name, "targets": int(both.sum())} | means | shown.columns())
        involved = [internal.cohort, *evidence.names]
        yield Method(say("attenuation-method", baseline=baseline, resamples=resamples))
        if optimism:
            yield Method(say("attenuation-optimism-method", baseline=baseline, optimism=optimism))
        yield Table(
            "attenuation",
            frame(rows),
            say("attenuation-title", baseline=baseline),
            say("attenuation-note", resamples=resamples),
            place="results",
            headings={"compared": say("label-external-cohort"), "estimate": say("label-change")},
            cohorts=involved,
        )
        each = {
            "compared": [name for name, _ in outside for _ in targets],
            "target": targets * len(outside),
            "internal": np.tile(before + optimism, len(outside)),
            "external": np.concatenate([after for _, after in outside]),
        }
        yield Table(
            "attenuation_targets",
            frame(each).with_columns(change=pl.col("external") - pl.col("internal")),
            say("attenuation-targets-title"),
            place="data",
            cohorts=involved,
        )


def _change(layer: Layer, internal: Layer, model: str, optimism: float) -> stats.Comparison:
    """The change in the mean over targets, with the `optimism` taken off the internal score."""
    after, before = (replace(one, pooled=False) if one.pooled else one for one in (layer, internal))
    return stats.compare_layers(after, before, model, "spearman", optimism=optimism)

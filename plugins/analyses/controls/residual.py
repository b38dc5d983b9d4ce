"""Performance once the means of targets, and of their lineages, are removed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from auditkit.sdk import (
    Analysis,
    Finding,
    Floats,
    Guardrail,
    Interval,
    Layer,
    Method,
    StudyView,
    Table,
    caption,
    chosen_by_score,
    descriptive,
    frame,
    layer_name,
    say,
    stats,
)

from ..ranks import centred_ranks, codes, paired, without_means
from .signal import FOLD_DEPENDENCE, tested_parts

# What is removed before correlating, under the name of its column in the table.
NOTHING, TARGETS, LINEAGES = "raw", "within_targets", "within_lineages"


def residual_correlation(layer: Layer, model: str, removed: str) -> Interval:
    """The correlation over all sample-target cells, with means removed within each fold."""
    sums, cells, means = np.zeros((len(layer.samples), 3)), 0, 0
    ranked = stats.metric_of(layer).scale_free
    for rows, part in tested_parts(layer):
        y, x = paired(part, model)
        if ranked:
            y, x = (_ranks(side, together=removed == NOTHING) for side in (y, x))
        strata = (
            codes(part.samples["stratum"]) if removed == LINEAGES else np.zeros(len(y), np.intp)
        )
        measured = np.isfinite(y)
        cells += int(measured.sum())
        if removed == NOTHING:
            one = np.zeros(y.size, np.intp)
            y, x = (without_means(side.ravel(), one).reshape(side.shape) for side in (y, x))
        else:
            y, x = without_means(y, strata), without_means(x, strata)
            means += sum(measured[strata == one].any(axis=0).sum() for one in np.unique(strata))
        sums[rows] += np.transpose([np.nansum(one, axis=1) for one in (y * x, y * y, x * x)])
    if cells <= means:
        return Interval(np.nan)
    estimate = float(_correlation(sums.sum(axis=0)))
    found = stats.resampled(layer, lambda weights: _correlation(weights @ sums), (-1, 1))
    if descriptive(layer) or found is None:
        return Interval(estimate)
    # The resamples keep the removed means fixed, and so miss the freedom that those used up.
    variance = cells / (cells - means) * (FOLD_DEPENDENCE if layer.folds else 1)
    limits = np.array(found.limits())
    below, above = np.sqrt(variance) * (limits - estimate)
    if removed != NOTHING and not layer.pooled:
        # They keep the ranks fixed too, and so miss a bias that no number of targets averages out.
        plain = stats.estimate(layer, model, "spearman" if ranked else "pearson")
        if plain.low is not None and plain.high is not None:
            below = min(below, plain.low - plain.overall)
            above = max(above, plain.high - plain.overall)
    low, high = np.clip(estimate + np.array([below, above]), -1, 1)
    return Interval(estimate, float(low), float(high))


def _ranks(values: Floats, *, together: bool) -> Floats:
    """Ranks as shares, over all cells `together` or for each target."""
    columns = values.reshape(-1, 1) if together else values
    sizes = np.maximum(np.isfinite(columns).sum(axis=0), 1)
    return (centred_ranks(columns) / sizes).reshape(values.shape)


def _correlation(sums: Floats) -> Floats:
    scale = np.sqrt(sums[..., 1] * sums[..., 2])
    return sums[..., 0] / np.where(scale > 0, scale, 1)


class ResidualPerformance(Analysis):
    """Correlation over all sample-target pairs, before and after removing their means."""

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        steps = [NOTHING, TARGETS]
        if layer.samples["stratum"].n_unique() > 1:
            steps.append(LINEAGES)
        results = {
            model: {step: residual_correlation(layer, model, step) for step in steps}
            for model in stats.models(layer)
        }
        model = stats.main_model(layer, study)
        defined = [step for step in steps[1:] if not np.isnan(results[model][step].estimate)]
        if not defined:
            return
        yield Method(say("residual-method"))
        rows = [
            {"model": name} | {k: v for step in steps for k, v in found[step].columns(step).items()}
            for name, found in results.items()
        ]
        ranks = stats.metric_of(layer).scale_free
        note = say("residual-performance-pooled") if descriptive(layer) else caption(layer)
        yield Table(
            "residual_performance",
            frame(rows),
            say("residual-performance-title", ranks=ranks),
            say("residual-performance-note", note=note),
            place="results",
            headings={step: say(f"residual-{step}".replace("_", "-")) for step in steps},
        )

        def against_zero(part: Layer) -> stats.Comparison:
            found = residual_correlation(part, model, defined[-1])
            return stats.Comparison(stats.metric_of(layer, "spearman"), found)

        compared = stats.judge(against_zero, layer)
        left = compared.difference
        outcome = "signal" if compared.side > 0 else "no-signal"
        inflated = layer.role == "development" and chosen_by_score(study)
        if compared.side > 0 and left.low is not None:
            ranked = layer if layer.metric == "spearman" else replace(layer, metric="spearman")
            inflated |= left.low <= stats.selection_optimism(ranked, study, model)
        yield Guardrail.from_rule(
            f"residual-{'described' if left.low is None or inflated else outcome}",
            where=layer_name(layer),
            model=model,
            lineages_removed=defined[-1] == LINEAGES,
            before=results[model][NOTHING].estimate,
            after=left,
        ).resting_on(left.p)

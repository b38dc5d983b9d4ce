"""Pools the external cohorts' target correlations."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from pydantic import Field

from auditkit.sdk import (
    MANY_TARGETS,
    Analysis,
    Figure,
    Finding,
    Floats,
    Guardrail,
    Interval,
    Layer,
    Method,
    Panel,
    StudyView,
    Table,
    Text,
    forest,
    frame,
    layer_name,
    rounding,
    say,
    stats,
)

from .evidence import Evidence, aligned, with_repeats
from .pooling import pool, target_resamples, tiers
from .scope import cohort_sizes, internal_layer

MOST_PAIRS_DRAWN = 3
MOST_COHORTS_PRINTED = 3


class Synthesis(Analysis):
    """Fisher-z meta-analysis of the external cohorts, with evidence tiers."""

    by_default = True

    fdr: float = Field(0.05, gt=0, lt=1)
    """The false discovery rate that tier A must meet."""
    resamples: int = Field(20_000, ge=100)
    """The number of resamples of the targets, where the cohorts ask for percentiles."""

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        for layer, repeats in with_repeats(study):
            if shared := int(repeats.sum()):
                yield Guardrail.from_rule(
                    "synthesis-overlap", cohorts=[layer.cohort], name=layer.cohort, shared=shared
                )
        evidence = Evidence.gather(study, 2)
        if evidence is None:
            return
        tests = [
            stats.permutation_test(layer, evidence.model, "spearman") for layer in evidence.layers
        ]
        cohort_q = np.array(
            [
                aligned(test.target_q, layer, evidence.targets)
                for test, layer in zip(tests, evidence.layers, strict=True)
            ]
        )
        results = self._pool(evidence, cohort_q)
        if not results["estimate"].count():
            return
        resamples = target_resamples(evidence.layers, self.resamples)
        combined = evidence.combined(results["estimate"].to_numpy(), resamples, study.seed)
        yield Method(say("synthesis-method", resamples=resamples, fdr=self.fdr))
        yield self._figure(evidence, results, combined, internal_layer(study))
        yield self._summary(evidence, results, combined)
        yield from _target_tables(evidence, results, cohort_q)
        yield from _guardrails(evidence, results, combined, self.fdr)

    def _pool(self, evidence: Evidence, cohort_q: Floats) -> pl.DataFrame:
        fixed, random, i_squared = pool(evidence.correlations, evidence.errors)
        q = stats.benjamini_hochberg(fixed.p)
        return frame(
            {
                "target": evidence.targets,
                "tier": tiers(evidence.correlations, q, cohort_q, self.fdr),
                "estimate": fixed.estimate,
                "low": fixed.low,
                "high": fixed.high,
                "p": fixed.p,
                "q": q,
                "random": random.estimate,
                "random_low": random.low,
                "random_high": random.high,
                "i_squared": i_squared,
            }
        )

    def _interval_note(self, evidence: Evidence, combined: Interval) -> Text:
        if combined.low is None:
            return say("synthesis-no-interval")
        return say(
            "synthesis-interval", resamples=target_resamples(evidence.layers, self.resamples)
        )

    def _summary(self, evidence: Evidence, results: pl.DataFrame, combined: Interval) -> Table:
        counts = _tier_counts(results)
        columns = {tier: f"tier_{tier.lower()}" for tier in counts}
        passed = results.filter(pl.col("q") < self.fdr)["estimate"]
        row = {
            "targets": results["estimate"].count(),
            **combined.columns(),
            "discoveries": int((passed > 0).sum()),
            "reversed": int((passed < 0).sum()),
            **{columns[tier]: count for tier, count in counts.items()},
        }
        return Table(
            "synthesis",
            frame([row]),
            say("synthesis-title", pooled=evidence.names),
            self._interval_note(evidence, combined),
            place="results",
            headings={
                "estimate": say("label-combined"),
                "discoveries": say("synthesis-discoveries", fdr=self.fdr),
                "reversed": say("synthesis-reversed", fdr=self.fdr),
            }
            | {column: say("label-tier", tier=tier) for tier, column in columns.items()},
            cohorts=evidence.names,
        )

    def _figure(
        self, evidence: Evidence, results: pl.DataFrame, combined: Interval, internal: Layer | None
    ) -> Figure:
        layers, zero = [*([internal] if internal else []), *evidence.layers], {"": 0.0}
        macro: list[tuple[str, Interval, str]] = [
            (
                say("cohort-label", cohort=layer.cohort),
                Interval.of(stats.estimate(layer, evidence.model, "spearman")),
                "",
            )
            for layer in layers
            if not layer.pooled
        ]
        macro.append((say("label-combined"), combined, ""))
        panels = [
            forest(macro, say("label-cohorts"), say("label-macro-spearman-correlation"), zero=True)
        ]
        points = results.select(
            "estimate", "low", "high", label="target", series=pl.format("Tier {}", "tier")
        )
        for first, second in evidence.pairs[:MOST_PAIRS_DRAWN]:
            x, y = evidence.correlations[[first, second]]
            data = points.select("label", "series", x=x, y=y).drop_nans().sort("series", "label")
            if data.height:
                y_label, x_label = (
                    say("label-spearman-in", cohort=evidence.names[i]) for i in (second, first)
                )
                panels.append(
                    Panel("scatter", data, say("label-targets"), y_label, x_label, marks=zero)
                )
        pooled = rounding.sorted_by(points.drop_nulls(), "estimate", "label", descending=True)
        pooled = pooled.head(MANY_TARGETS)
        counts = _tier_counts(results)
        names = [f"Tier {tier}" for tier in counts]
        bars = frame({"label": names, "value": [*counts.values()], "series": names})
        panels += [
            Panel(
                "forest",
                pooled,
                say("label-fixed-effect"),
                say("label-pooled-spearman-correlation"),
                marks=zero,
            ),
            Panel("bars", bars, say("label-evidence-tiers"), say("label-targets")),
        ]
        return Figure(
            "synthesis",
            panels,
            say("synthesis-figure-title", beside=internal and layer_name(internal)),
            say(
                "synthesis-caption",
                sizes=cohort_sizes(evidence.layers),
                combined=self._interval_note(evidence, combined),
                drawn=MANY_TARGETS if results.height > MANY_TARGETS else None,
            ),
            cohorts=[layer.cohort for layer in layers],
        )


def _tier_counts(results: pl.DataFrame) -> dict[str, int]:
    return {tier: int((results["tier"] == tier).sum()) for tier in "ABC"}


def _target_tables(evidence: Evidence, results: pl.DataFrame, cohort_q: Floats) -> Iterator[Table]:
    names = evidence.names
    shown = list(evidence.correlations) if len(names) <= MOST_COHORTS_PRINTED else []
    each = {f"spearman_{position}": row for position, row in enumerate(shown, 1)}
    printed = results.with_columns(**each).fill_nan(None)
    printed = printed.select("target", "tier", *each, pl.exclude("target", "tier", "p", *each))
    yield Table(
        "synthesis_targets",
        rounding.sorted_by(printed, "tier", "estimate", "target", descending=[False, True, False]),
        say("synthesis-targets-title"),
        say("synthesis-targets-note", sizes=cohort_sizes(evidence.layers)),
        headings={
            "estimate": say("label-fixed-effect"),
            "random": say("label-random-effects"),
            "i_squared": say("label-i-squared"),
        }
        | {
            column: say("cohort-label", cohort=name)
            for column, name in zip(each, names, strict=False)
        },
        cohorts=names,
    )
    inputs = {
        "compared": [name for name in names for _ in evidence.targets],
        "target": evidence.targets * len(names),
        "spearman": evidence.correlations.ravel(),
        "z_error": evidence.errors.ravel(),
        "q": cohort_q.ravel(),
        "pooled_p": np.tile(results["p"].to_numpy(), len(names)),
    }
    yield Table(
        "synthesis_inputs",
        frame(inputs),
        say("synthesis-inputs-title"),
        place="data",
        cohorts=names,
    )


def _guardrails(
    evidence: Evidence, results: pl.DataFrame, combined: Interval, fdr: float
) -> Iterator[Guardrail]:
    names = evidence.names
    overall = Guardrail.from_rule("synthesis", cohorts=names, pooled=names, combined=combined)
    yield overall.resting_on(combined.p)
    tier_a = results.filter(tier="A")
    best = rounding.sorted_by(tier_a, "estimate", "target", descending=True)["target"]
    yield Guardrail.from_rule(
        "tier-a" if len(best) else "no-tier-a",
        cohorts=names,
        count=len(best),
        total=results.height,
        targets=best,
    ).resting_on(min(tier_a["q"], default=1.0), level=fdr)

"""Pools the external cohorts' target correlations."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from pydantic import Field

from auditkit.sdk import (
    Analysis,
    Figure,
    Finding,
    Floats,
    Guardrail,
    Layer,
    Method,
    Panel,
    StudyView,
    Table,
    listing,
    rounding,
    stats,
    words,
)

from ..common import MANY_TARGETS, Interval, forest, frame, layer_name
from .evidence import COMBINED, Evidence, aligned
from .pooling import pool, target_bootstrap, tiers
from .prose import over_targets, sizes_note
from .scope import internal_layer

MOST_PAIRS_DRAWN = 3
MOST_COHORTS_PRINTED = 3


class Synthesis(Analysis):
    """Fisher-z meta-analysis of the external cohorts, with evidence tiers."""

    by_default = True

    fdr: float = Field(0.05, gt=0, lt=1)
    """The false discovery rate that tier A must meet."""
    resamples: int = Field(20_000, ge=100)
    """The number of resamples of the targets."""

    def on_study(self, study: StudyView) -> Iterator[Finding]:
        evidence = Evidence.gather(study, 2)
        if evidence is None:
            return
        tests = [stats.permutation_test(layer, evidence.model) for layer in evidence.layers]
        cohort_q = np.array(
            [
                aligned(test.target_q, layer, evidence.targets)
                for test, layer in zip(tests, evidence.layers, strict=True)
            ]
        )
        results = self._pool(evidence, cohort_q)
        if not results["estimate"].count():
            return
        combined = target_bootstrap(results["estimate"].to_numpy(), self.resamples, study.seed)
        yield Method(
            "External cohorts were pooled after each had been evaluated. Each target's Spearman "
            "correlations were combined on Fisher's z scale with inverse-variance weights taken "
            "from their bootstrap intervals, and the two-sided p-values were adjusted by the "
            "Benjamini–Hochberg procedure; DerSimonian–Laird random effects and I² are "
            "descriptive. The combined estimate is the mean of the fixed-effect correlations, "
            f"with an interval from {self.resamples:,} resamples of targets. Tier A targets "
            f"were positive in every cohort that scored them, with q < {self.fdr:g} when pooled "
            "and in at least one cohort; tier B were the others that were positive in every such "
            "cohort, and tier C the rest."
        )
        yield self._figure(evidence, results, combined, internal_layer(study))
        yield self._summary(evidence, results, combined)
        yield from _target_tables(evidence, results, cohort_q)
        yield from _guardrails(evidence, results, combined, study.table("identity"))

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

    def _interval_note(self, combined: Interval) -> str:
        if combined.low is None:
            return "With one target, the combined estimate has no interval."
        return (
            f"The combined estimate's 95% interval, from {self.resamples:,} resamples of targets, "
            "shows sensitivity to the panel, not to the choice of samples."
        )

    def _summary(self, evidence: Evidence, results: pl.DataFrame, combined: Interval) -> Table:
        counts = _tier_counts(results)
        columns = {name: name.lower().replace(" ", "_") for name in counts}
        passed = results.filter(pl.col("q") < self.fdr)["estimate"]
        row = {
            "targets": results["estimate"].count(),
            **combined.columns(),
            "discoveries": int((passed > 0).sum()),
            "reversed": int((passed < 0).sum()),
            **{columns[name]: count for name, count in counts.items()},
        }
        return Table(
            "synthesis",
            frame([row]),
            f"Combined macro Spearman correlation of {words.series(evidence.names)}",
            self._interval_note(combined),
            place="results",
            headings={
                "estimate": COMBINED,
                "discoveries": f"Positive with q < {self.fdr:g}",
                "reversed": f"Negative with q < {self.fdr:g}",
            }
            | {column: name for name, column in columns.items()},
            cohorts=evidence.names,
        )

    def _figure(
        self, evidence: Evidence, results: pl.DataFrame, combined: Interval, internal: Layer | None
    ) -> Figure:
        layers, zero = [*([internal] if internal else []), *evidence.layers], {"": 0.0}
        macro = [
            (layer.cohort, Interval.of(stats.estimate(layer, evidence.model, "spearman")), "")
            for layer in layers
            if not layer.pooled
        ]
        macro.append((COMBINED, combined, ""))
        panels = [forest(macro, "Cohorts", "macro Spearman correlation", zero=True)]
        points = results.select(
            "estimate", "low", "high", label="target", series=pl.format("Tier {}", "tier")
        )
        for first, second in evidence.pairs[:MOST_PAIRS_DRAWN]:
            x, y = evidence.correlations[[first, second]]
            data = points.select("label", "series", x=x, y=y).drop_nans().sort("series", "label")
            if data.height:
                y_label, x_label = (f"Spearman in {evidence.names[i]}" for i in (second, first))
                panels.append(Panel("scatter", data, "Targets", y_label, x_label, marks=zero))
        pooled = rounding.sorted_by(points.drop_nulls(), "estimate", "label", descending=True)
        pooled = pooled.head(MANY_TARGETS)
        counts = _tier_counts(results)
        bars = frame({"label": [*counts], "value": [*counts.values()], "series": [*counts]})
        panels += [
            Panel("forest", pooled, "Fixed effect", "Pooled Spearman correlation", marks=zero),
            Panel("bars", bars, "Evidence tiers", "Targets"),
        ]
        cut = f"; the {MANY_TARGETS} highest are drawn" if results.height > MANY_TARGETS else ""
        beside = f", beside {layer_name(internal)}" if internal else ""
        return Figure(
            "synthesis",
            panels,
            f"Synthesis of the external cohorts{beside}",
            f"{sizes_note(evidence.layers)}. Cohorts have 95% percentile intervals from resampling "
            f"whole groups. {self._interval_note(combined)} Pooled targets have 95% limits on "
            f"Fisher's z scale{cut}.",
            cohorts=[layer.cohort for layer in layers],
        )


def _tier_counts(results: pl.DataFrame) -> dict[str, int]:
    return {f"Tier {tier}": int((results["tier"] == tier).sum()) for tier in "ABC"}


def _target_tables(evidence: Evidence, results: pl.DataFrame, cohort_q: Floats) -> Iterator[Table]:
    names = evidence.names
    shown = list(evidence.correlations) if len(names) <= MOST_COHORTS_PRINTED else []
    each = {f"spearman_{position}": row for position, row in enumerate(shown, 1)}
    printed = results.with_columns(**each).fill_nan(None)
    printed = printed.select("target", "tier", *each, pl.exclude("target", "tier", "p", *each))
    yield Table(
        "synthesis_targets",
        rounding.sorted_by(printed, "tier", "estimate", "target", descending=[False, True, False]),
        "Pooled Spearman correlation of each target",
        f"{sizes_note(evidence.layers)}. Intervals are 95% normal limits on Fisher's z scale; q is "
        "the fixed effect's. With few cohorts, random effects and I² are only descriptive.",
        headings={"estimate": "Fixed effect", "random": "Random effects", "i_squared": "I²"}
        | dict(zip(each, names, strict=False)),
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
    yield Table("synthesis_inputs", frame(inputs), "What was pooled", place="data", cohorts=names)


def _guardrails(
    evidence: Evidence, results: pl.DataFrame, combined: Interval, identity: pl.DataFrame
) -> Iterator[Guardrail]:
    names = evidence.names
    yield Guardrail.from_rule(
        "synthesis", cohorts=names, names=words.series(names), combined=over_targets(combined)
    )
    tier_a = results.filter(tier="A")
    best = rounding.sorted_by(tier_a, "estimate", "target", descending=True)["target"]
    yield Guardrail.from_rule(
        "tier-a" if len(best) else "no-tier-a",
        cohorts=names,
        count=len(best),
        total=words.count(results.height, "target"),
        targets=listing(best, 10),
    )
    for pair in evidence.pairs:
        first, second = (evidence.layers[index] for index in pair)
        if shared := max(_linked(first, second, identity), _linked(second, first, identity)):
            yield Guardrail.from_rule(
                "synthesis-overlap",
                cohorts=[first.cohort, second.cohort],
                first=first.cohort,
                second=second.cohort,
                shared=shared,
            )


def _linked(one: Layer, other: Layer, identity: pl.DataFrame) -> int:
    """How many of one cohort's samples the identity audit links to samples that another uses."""
    if identity.is_empty():
        return 0
    return identity.filter(
        pl.col("sample").is_in(one.samples["sample"].to_list()),
        pl.col("other_sample").is_in(other.samples["sample"].to_list()),
        cohort=one.cohort,
        other_cohort=other.cohort,
    )["sample"].n_unique()

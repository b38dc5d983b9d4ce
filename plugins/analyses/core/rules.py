"""Guardrail rules: pure functions of figures. The wording is in registries/guardrails/core.toml."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from auditkit.sdk import LEVEL, MEAN, Guardrail, Interval, Layer, permutation_p, rounding, stats

_WINS = ("finding-better", "risks-beyond-chance", "scored-as-expected")


@dataclass(frozen=True)
class Score:
    """A model's primary result in one layer."""

    where: str
    model: str
    title: str
    value: Interval
    corrected: Interval | None = None
    """The score with the optimism of the model's selection removed, if it has any."""

    def values(self) -> dict[str, Any]:
        return {
            "where": self.where,
            "model": self.model,
            "metric": self.title,
            "score": self.value,
            "corrected": self.corrected,
        }


@dataclass(frozen=True)
class Contrast:
    """The comparison of a `Score`'s model with another model."""

    other: str
    comparison: stats.Comparison

    @property
    def difference(self) -> Interval:
        return self.comparison.difference

    def values(self) -> dict[str, Any]:
        return {"other": self.other, "difference": self.difference}


def against_reference(score: Score, contrast: Contrast) -> list[Guardrail]:
    """A row for a reference that was not beaten: an alert if it scored better."""
    rule = f"reference-{contrast.comparison.verdict}"
    if rule == "reference-better":
        return []  # the finding and the table say so
    if contrast.comparison.doubt:
        # What makes a lead over the mean doubtful is told with the lead over chance.
        return (
            [] if contrast.other == MEAN else [doubted(score, contrast.other, contrast.comparison)]
        )
    if rule == "reference-unclear" and contrast.difference.low is None:
        rule = "reference-no-interval"
    return [Guardrail.from_rule(rule, **score.values(), **contrast.values())]


def doubted(score: Score, other: str | None, compared: stats.Comparison) -> Guardrail:
    """The row for a lead over `other`, or chance, that was lost without a plainer cause."""
    retest = compared.retest
    assert retest is not None
    rules = {
        stats.GUESSES: "reference-guessed",
        stats.OWN_FIT: "reference-fitted-poorly",
        stats.FOLLOW_UP: "lead-rests-on-follow-up",
    }
    values: dict[str, Any] = score.values() | {
        "other": other,
        "known": retest.comparison.difference,
    }
    if retest.cause not in rules:
        values["batch"] = "cohort" if retest.cause == "origin" else retest.cause
        if retest.comparison.metric.name != compared.metric.name:
            values["metric"] = retest.comparison.metric.title
    return Guardrail.from_rule(rules.get(retest.cause, "lead-rests-on-batches"), **values)


def finding(score: Score, contrasts: Sequence[Contrast]) -> Guardrail:
    """What the layer showed, and how surely. It quotes the reference that came closest."""
    if math.isnan(score.value.estimate):
        return Guardrail.from_rule("finding-nothing-evaluable", **score.values())
    if score.value.low is None or not contrasts:
        return Guardrail.from_rule("finding-no-comparison", **score.values())
    unbeaten = [contrast for contrast in contrasts if contrast.comparison.side <= 0]
    closest = rounding.largest(unbeaten or contrasts, lambda c: -c.comparison.gain.estimate)
    if not unbeaten:
        rule = "finding-better"
    elif closest.comparison.side < 0:
        rule = "finding-worse"
    elif any(contrast.other == MEAN for contrast in unbeaten):
        rule = "finding-no-signal"
    else:
        rule = "finding-unclear"
    references = [contrast.other for contrast in contrasts]
    return Guardrail.from_rule(rule, references=references, **score.values(), **closest.values())


def against_chance(score: Score, compared: stats.Comparison) -> Guardrail:
    """The finding for imported risks, which have no reference."""
    rule = "risks-beyond-chance" if compared.side > 0 else "risks-not-beyond-chance"
    figures: dict[str, Any] = {"chance": compared.metric.chance, "worse": compared.side < 0}
    return Guardrail.from_rule(rule, **score.values(), **figures)


def among_layers(row: Guardrail, score: Score, p: float, layer: Layer) -> Guardrail:
    """A win stands only after Bonferroni's adjustment for the layers, and for earlier tries."""
    among_these = min(p * layer.comparisons, 1.0)
    adjusted = stats.after_tries(among_these, layer.tries)
    if row.rule not in _WINS or layer.comparisons == layer.tries == 1 or adjusted < LEVEL:
        return row
    rule = "secondary-one-of-several"
    figures: dict[str, Any] = {"comparisons": layer.comparisons, "p_adjusted": among_these}
    if layer.tries > 1 and (among_these < LEVEL or layer.comparisons == 1):
        rule, figures = "lead-among-tries", {"earlier": layer.tries - 1, "p_adjusted": adjusted}
    figures["other"] = (row.values or {}).get("other")
    # The win is kept, since it stands if a hypothesis about it is supported.
    figures |= {"win": row.rule} | {f"win_{key}": one for key, one in (row.values or {}).items()}
    return Guardrail.from_rule(rule, models=row.models, **score.values(), **figures)


def conclusions(score: Score, contrasts: Sequence[Contrast]) -> list[Guardrail]:
    """The finding, and a row for each unbeaten reference that the finding does not cover."""
    found = finding(score, contrasts)
    if math.isnan(score.value.estimate):
        return [found]
    rows = [row for contrast in contrasts for row in against_reference(score, contrast)]
    if found.rule == "finding-unclear":
        # The finding quotes one inconclusive comparison, and refuses the same claim.
        rows = [
            row for row in rows if (row.rule, _other(row)) != ("reference-unclear", _other(found))
        ]
    return [found, *rows]


def _other(row: Guardrail) -> str | None:
    return row.values["other"] if row.values else None


def errors(
    where: str, model: str, title: str, own: float, mean: float, compared: stats.Comparison
) -> list[Guardrail]:
    """A model that ranks well need not predict values better than the training mean."""
    difference = compared.difference
    if difference.low is None or compared.side > 0:
        return []
    rule = "error-above-mean" if compared.side < 0 else "error-not-below-mean"
    figures: dict[str, Any] = {"own": own, "mean": mean, "difference": difference}
    return [Guardrail.from_rule(rule, where=where, model=model, metric=title, **figures)]


def against_candidate(score: Score, contrast: Contrast, p_adjusted: float) -> Guardrail:
    """A candidate minus the first one. `p_adjusted` allows for the number of such comparisons."""
    if contrast.comparison.doubt:
        return doubted(score, contrast.other, contrast.comparison)
    verdict = contrast.comparison.verdict
    rule = "candidate-unclear" if verdict == "behind" else f"candidate-{verdict}"
    if contrast.comparison.side and p_adjusted >= LEVEL:
        rule = "candidate-one-of-several"
    row = Guardrail.from_rule(rule, p_adjusted=p_adjusted, **score.values(), **contrast.values())
    return row.resting_on(p_adjusted)


def selection(selected: Score, best: str, candidates: int) -> list[Guardrail]:
    """Nothing with a single candidate: no choice was made."""
    if candidates < 2:
        return []
    rule = "selected-best" if selected.model == best else "selected-simpler"
    optimism = "selection-optimism" if selected.value.low is None else "selection-corrected"
    values: dict[str, Any] = {"selected": selected.model, "best": best, "candidates": candidates}
    figures: dict[str, Any] = selected.values() | {
        "corrected": selected.corrected or selected.value
    }
    return [
        Guardrail.from_rule(rule, **values),
        Guardrail.from_rule(optimism, **values, **figures),
    ]


def stability(model: str, jaccard: float, chance: float | None = None) -> Guardrail:
    """Stable is at least halfway from `chance` to 1. A study of 0.1.0 has no `chance`."""
    if chance is not None and jaccard < 1:
        stable = rounding.gap(jaccard, (1 + chance) / 2) >= 0
        rule = "features-beyond-chance" if stable else "features-near-chance"
        return Guardrail.from_rule(rule, model=model, jaccard=jaccard, chance=chance)
    varied = "features-stable" if rounding.gap(jaccard, 0.5) >= 0 else "features-unstable"
    rule = "features-constant" if jaccard == 1 else varied
    return Guardrail.from_rule(rule, model=model, jaccard=jaccard)


def permutation(
    where: str,
    model: str,
    title: str,
    statistic: float,
    null_mean: float,
    p: float,
    *,
    permutations: int,
    strata: int,
    metric: stats.MetricFacts,
) -> Guardrail:
    """A two-sided test also rejects for a statistic that is too poor, which is no success."""
    marks = [null_mean] if metric.chance is None else [null_mean, metric.chance]
    if p >= LEVEL:
        rule = "permutation-within-null"
    elif min(metric.better * rounding.gap(statistic, marks, 1)) <= 0:
        rule = "permutation-wrong-side"
    else:
        rule = "permutation-beyond-strata" if strata > 1 else "permutation-beyond-null"
    return Guardrail.from_rule(
        rule,
        where=where,
        model=model,
        metric=title,
        statistic=statistic,
        null_mean=null_mean,
        p=permutation_p(p, permutations),
    ).resting_on(p)


def discoveries(
    where: str, passed: Sequence[str], positive: int, tested: int, *, correlation: bool
) -> Guardrail:
    """`passed` are the targets that scored better than chance, with q below the level."""
    return Guardrail.from_rule(
        "targets-discovered" if passed else "targets-none-discovered",
        where=where,
        positive=positive,
        correlation=correlation,
        tested=tested,
        passed=passed,
        level=LEVEL,
    )


def holdout_gap(title: str, compared: stats.Comparison) -> Guardrail:
    rule = {1: "holdout-better", 0: "holdout-similar", -1: "holdout-worse"}[compared.side]
    return Guardrail.from_rule(rule, metric=title, difference=compared.difference)


def panel(how: str, targets: int, *, by_rule: bool = False) -> list[Guardrail]:
    """The holdout is conditional on a list whose making may have seen its samples.

    The list is the panel or, if the panel was chosen `by_rule`, the pool that it came from.
    """
    if how not in ("preselected", "author-declared"):
        return []
    rule = f"pool-{how}" if by_rule else f"panel-{how}"
    return [Guardrail.from_rule(rule, targets=targets)]


def unknown_donors(where: str, samples: int, unknown: int) -> list[Guardrail]:
    """Samples that share a donor without anyone's knowing would make intervals too narrow."""
    if not unknown:
        return []
    return [Guardrail.from_rule("groups-unknown", where=where, samples=samples, unknown=unknown)]


def not_evaluable(where: str, names: Sequence[str], targets: int, least: int) -> Guardrail:
    return Guardrail.from_rule(
        "not-evaluable", where=where, names=names, targets=targets, least=least
    )

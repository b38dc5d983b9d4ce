"""Guardrail rules: pure functions of figures, worded in registries/guardrails/fusion.toml.

Seeds and folds reuse the same data, so these rules count and never test.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any

from auditkit.sdk import Guardrail, Text, rounding, say, stats

Scores = Mapping[str, Mapping[str, float]]
"""The primary metric by model, then by fold. Every model has the same folds."""

AVAILABILITY_SPREAD = 0.01
STRONG_CORRELATION = 0.7
DEVELOPMENT = ("development",)


@dataclass(frozen=True)
class Split:
    """A development split, as its findings refer to it."""

    name: str
    by: str
    """What it holds out: "cohort", "target", "class", "stratum" or "group"."""
    repeated: bool = False
    """True if its folds are seeded repeats of one random split."""

    @property
    def held_out(self) -> Text:
        return say(f"held-out-{self.by}")

    def count(self, folds: int) -> Text:
        """Such as "5 folds", where a fold may be a repeat or a whole dataset."""
        unit = "repeats" if self.repeated else "datasets" if self.by == "cohort" else "folds"
        return say(f"count-{unit}", count=folds)

    def values(self, metric: stats.MetricFacts, folds: int) -> dict[str, Any]:
        """The values that every row on this split's folds is given."""
        return {
            "split": self.name,
            "held_out": self.held_out,
            "metric": metric.name,
            "folds": self.count(folds),
        }


def against_first(
    split: Split,
    metric: stats.MetricFacts,
    scores: Scores,
    model: str,
    first: str,
    *,
    headline: bool = True,
) -> Guardrail:
    """In how many folds `model` did better than `first`, and where it did worst."""
    differences = {fold: scores[model][fold] - value for fold, value in scores[first].items()}
    values = list(differences.values())
    better, worse = stats.tally(metric, values)
    worst = rounding.largest(differences, lambda fold: -metric.better * differences[fold])
    mean_better, mean_worse = stats.tally(metric, [fmean(values)])
    if not better and not worse:
        rule = "folds-tied"
    elif better == len(values):
        rule = "folds-all-better"
    elif worse == len(values):
        rule = "folds-all-worse"
    elif better == worse:
        rule = "folds-even"
    elif (better - worse) * (mean_better - mean_worse) < 0:
        rule = "folds-mixed"
    else:
        rule = "folds-mostly-better" if better > worse else "folds-mostly-worse"
    row = Guardrail.from_rule(
        rule,
        **split.values(metric, len(values)),
        model=model,
        first=first,
        better=better,
        worse=worse,
        better_on_average=bool(mean_better),
        mean=fmean(values),
        sd=stdev(values) if len(values) > 1 else None,
        worst=worst,
        seeded=split.repeated,
        worst_difference=differences[worst],
    )
    return row if headline else replace(row, kind="detail")


def alone(split: Split, metric: stats.MetricFacts, scores: Scores, model: str) -> Guardrail:
    """The mean and range of a lone candidate's scores over the folds."""
    values = list(scores[model].values())
    return Guardrail.from_rule(
        "folds-one-candidate",
        **split.values(metric, len(values)),
        model=model,
        mean=fmean(values),
        low=min(values),
        high=max(values),
    )


def baseline(
    split: Split,
    metric: stats.MetricFacts,
    scores: Scores,
    reference: str,
    candidates: Sequence[str],
) -> Guardrail:
    """An alert if the reference beat every candidate in each fold, in most, or on average."""
    sign = metric.better
    own = scores[reference]
    leads = [
        value - sign * max(sign * scores[name][fold] for name in candidates)
        for fold, value in own.items()
    ]
    wins, _ = stats.tally(metric, leads)
    means = {name: fmean(scores[name].values()) for name in (reference, *candidates)}
    best = rounding.largest(candidates, lambda name: sign * means[name])
    if wins == len(own):
        rule = "baseline-wins-every-fold"
    elif stats.tally(metric, [means[reference] - means[best]])[0]:
        rule = "baseline-wins-on-average"
    elif 2 * wins > len(own):
        rule = "baseline-wins-most-folds"
    else:
        rule = "baseline-wins-some-folds" if wins else "baseline-trails"
    return Guardrail.from_rule(
        rule,
        cohorts=DEVELOPMENT,
        **split.values(metric, len(own)),
        reference=reference,
        wins=wins,
        best=best,
        own=means[reference],
        theirs=means[best],
    )


def shared_samples(split: Split, shared: int, tested: int) -> list[Guardrail]:
    """A limit if any test samples also occur in training. Both counts are summed over the folds."""
    if not shared:
        return []
    return [
        Guardrail.from_rule(
            "samples-in-training",
            split=split.name,
            held_out=split.held_out,
            shared=shared,
            tested=tested,
            share=shared / tested,
        )
    ]


def audit(
    split: Split,
    metric: stats.MetricFacts,
    model: str,
    first: str,
    cells: Sequence[tuple[str, float]],
) -> Guardrail:
    """For how many targets `model` beat `first`.

    `cells` hold a target and its difference, once for each fold that tests it.
    """
    better, worse = stats.tally(metric, [difference for _, difference in cells])
    return Guardrail.from_rule(
        "target-audit",
        split=split.name,
        held_out=split.held_out,
        metric=metric.name,
        model=model,
        first=first,
        better=better,
        worse=worse,
        cells=len(cells),
        targets=len({target for target, _ in cells}),
    )


def availability(complete: Mapping[str, float]) -> Guardrail:
    """Whether blocks are missing, given each dataset's share of rows that have all of them."""
    least, most = min(complete, key=complete.__getitem__), max(complete, key=complete.__getitem__)
    if complete[least] == 1:
        rule = "availability-complete"
    elif complete[most] - complete[least] >= AVAILABILITY_SPREAD:
        rule = "availability-differs"
    else:
        rule = "availability-incomplete"
    return Guardrail.from_rule(
        rule,
        cohorts=DEVELOPMENT,
        least=least,
        most=most,
        low=complete[least],
        high=complete[most],
    )


def block_correlations(correlations: Sequence[float]) -> Guardrail:
    """Whether the sample means of any two blocks are strongly correlated."""
    largest = rounding.largest(correlations, abs)
    strong = rounding.gap(abs(largest), STRONG_CORRELATION) >= 0
    return Guardrail.from_rule(
        "blocks-strongly-correlated" if strong else "blocks-weakly-correlated",
        cohorts=DEVELOPMENT,
        largest=largest,
    )

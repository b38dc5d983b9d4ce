"""Guardrail rules: pure functions of figures, worded in registries/guardrails/fusion.toml.

Seeds and folds reuse the same data, so these rules count and never test.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, stdev

from auditkit.sdk import Guardrail, rounding, stats, words

from ..common import number

Scores = Mapping[str, Mapping[str, float]]
"""By model, then by fold. Every model has the same folds."""

PLACES = 4
"""Models' errors in a benchmark often part only in the fourth decimal."""
AVAILABILITY_SPREAD = 0.01
STRONG_CORRELATION = 0.7
DEVELOPMENT = ("development",)


@dataclass(frozen=True)
class Split:
    """How to speak of a split."""

    name: str
    held_out: str
    """What it holds out, in the plural."""
    unit: str
    """What one fold is called."""

    def words(self, metric: str, folds: int) -> dict[str, str]:
        return {
            "split": self.name,
            "held_out": self.held_out,
            "metric": stats.METRICS[metric].title,
            "folds": words.count(folds, self.unit),
        }


def tally(metric: str, differences: Sequence[float]) -> tuple[int, int]:
    """How many differences favour their model, and how many the other."""
    gains = stats.METRICS[metric].better * rounding.gap(differences, 0, 1)
    return int(sum(gains > 0)), int(sum(gains < 0))


def against_first(
    split: Split, metric: str, scores: Scores, model: str, first: str, *, headline: bool = True
) -> Guardrail:
    """In how many folds `model` did better than `first`, and where it did worst."""
    differences = {fold: scores[model][fold] - value for fold, value in scores[first].items()}
    values = list(differences.values())
    better, worse = tally(metric, values)
    worst = rounding.largest(
        differences, lambda fold: -stats.METRICS[metric].better * differences[fold]
    )
    mean_better, mean_worse = tally(metric, [fmean(values)])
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
    spread = f", SD {number(stdev(values))}" if len(values) > 1 else ""
    row = Guardrail.from_rule(
        rule,
        **split.words(metric, len(values)),
        model=model,
        first=first,
        better=better,
        worse=worse,
        on_average="better" if mean_better else "worse",
        mean=number(fmean(values), signed=True) + spread,
        worst=f"seed {worst}" if split.unit == "split" else worst,
        worst_difference=number(differences[worst], signed=True),
    )
    return row if headline else replace(row, kind="detail")


def alone(split: Split, metric: str, scores: Scores, model: str) -> Guardrail:
    """The finding of a study with one candidate."""
    values = list(scores[model].values())
    return Guardrail.from_rule(
        "folds-one-candidate",
        **split.words(metric, len(values)),
        model=model,
        mean=number(fmean(values), places=PLACES),
        low=number(min(values), places=PLACES),
        high=number(max(values), places=PLACES),
    )


def baseline(
    split: Split, metric: str, scores: Scores, reference: str, candidates: Sequence[str]
) -> Guardrail:
    """An alert if the reference beat every candidate in each fold, in most, or on average."""
    sign = stats.METRICS[metric].better
    own = scores[reference]
    leads = [
        value - sign * max(sign * scores[name][fold] for name in candidates)
        for fold, value in own.items()
    ]
    wins, _ = tally(metric, leads)
    means = {name: fmean(scores[name].values()) for name in (reference, *candidates)}
    best = rounding.largest(candidates, lambda name: sign * means[name])
    if wins == len(own):
        rule = "baseline-wins-every-fold"
    elif sign * rounding.gap(means[reference], means[best]) > 0:
        rule = "baseline-wins-on-average"
    elif 2 * wins > len(own):
        rule = "baseline-wins-most-folds"
    else:
        rule = "baseline-wins-some-folds" if wins else "baseline-trails"
    return Guardrail.from_rule(
        rule,
        cohorts=DEVELOPMENT,
        **split.words(metric, len(own)),
        reference=words.model(reference),
        Reference=words.capital(words.model(reference)),
        wins=wins,
        best=best,
        own=number(means[reference], places=PLACES),
        theirs=number(means[best], places=PLACES),
    )


def shared_samples(split: Split, shared: int, tested: int) -> list[Guardrail]:
    """Counts are summed over the folds."""
    if not shared:
        return []
    return [
        Guardrail.from_rule(
            "samples-in-training",
            split=split.name,
            held_out=split.held_out,
            shared=shared,
            tested=tested,
            share=percent(shared / tested),
        )
    ]


def audit(
    split: Split, metric: str, model: str, first: str, cells: Sequence[tuple[str, float]]
) -> Guardrail:
    """`cells` hold a target and its difference, once for each fold that tests it."""
    better, worse = tally(metric, [difference for _, difference in cells])
    return Guardrail.from_rule(
        "target-audit",
        split=split.name,
        held_out=split.held_out,
        metric=stats.METRICS[metric].title,
        model=model,
        first=first,
        better=better,
        worse=worse,
        cells=len(cells),
        targets=words.count(len({target for target, _ in cells}), "distinct target"),
    )


def availability(complete: Mapping[str, float]) -> Guardrail:
    """`complete` is each dataset's share of rows that have every block."""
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
        low=percent(complete[least]),
        high=percent(complete[most]),
    )


def block_correlations(correlations: Sequence[float]) -> Guardrail:
    largest = rounding.largest(correlations, abs)
    strong = rounding.gap(abs(largest), STRONG_CORRELATION) >= 0
    return Guardrail.from_rule(
        "blocks-strongly-correlated" if strong else "blocks-weakly-correlated",
        cohorts=DEVELOPMENT,
        largest=number(largest),
    )


def percent(share: float) -> str:
    """To one decimal, but never 100% for less than all."""
    return "100%" if share == 1 else f"{min(share, 0.999):.1%}"

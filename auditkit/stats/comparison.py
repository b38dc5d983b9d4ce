"""The one rule that decides whether a model did better than another, or than a number."""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from statistics import NormalDist
from typing import Any, Literal, TypeAlias

import numpy as np

from auditkit import rounding
from auditkit.contracts.interval import Interval
from auditkit.contracts.layer import Layer
from auditkit.contracts.metrics import MetricFacts
from auditkit.contracts.names import MEAN, fair_fits
from auditkit.errors import PluginError, suggest
from auditkit.stats.confounding import batches_of, follow_up_trend, stratified_lead, within_batches
from auditkit.stats.estimates import Estimate, difference, estimate, shared_cells, within_folds
from auditkit.stats.lookup import installed_metric, metric_of, metrics_of
from auditkit.stats.pooling import understated
from auditkit.stats.selection import optimism_of_the_best
from auditkit.stats.subsets import (
    evaluable,
    fold_layer,
    models,
    only_cells,
    with_default_methods,
    without_guesses,
)

Verdict: TypeAlias = Literal["better", "artefact", "unclear", "behind", "worse"]
GUESSES, FOLLOW_UP, OWN_FIT = "guesses", "follow-up", "own-fit"
_UNWEIGHTED = "c_index"  # it compares patients only while both are followed
_TREND, _LIMIT = 2.0, NormalDist().inv_cdf(0.975)  # standard errors
LIFT = 0.5
"""The standard errors that a suspect cause must add to a lead before the lead is held against it.
Otherwise a narrow win would be lost to a needless second test."""


@dataclass(frozen=True)
class Comparison:
    """The figures of a comparison, and what follows from them. `compare` makes one."""

    metric: MetricFacts
    difference: Interval
    """The model's score minus the other's, in the metric's own direction."""
    score: Interval | None = None
    """The model's own score, where it is compared with another model."""
    by_fold: Sequence[float] = ()
    """The difference within each fold that has one."""
    margin: float = 0.0
    """The gain that the model must exceed. A negative margin tests non-inferiority."""
    p: float = math.nan
    """Two-sided, against the margin: below 0.05 just where the gain's interval excludes it. NaN
    without an interval. Adjust several with `holm`."""
    standard_error: float | None = None
    """Of the difference."""
    tells_samples_apart: bool = True
    """False if a lead in an error is owed to the level of the predictions alone."""
    retest: "Retest | None" = None
    """For a lead that could have a plainer cause: the comparison without that cause."""

    @property
    def doubt(self) -> str | None:
        """The `Retest.cause` without which the lead is lost, if there is one."""
        return self.retest.cause if self.retest and self.retest.comparison.side <= 0 else None

    def held_to(self, cause: str, fair: "Comparison") -> "Comparison":
        """This win, which must hold in `fair` too, and takes the larger of the two p-values."""
        p = max(self.p, fair.p) if fair.side > 0 else self.p
        return replace(self, retest=Retest(cause, fair), p=p)

    @property
    def gain(self) -> Interval:
        """The difference, with its sign chosen so that positive favours the model."""
        value, low, high = astuple(self.difference)
        sign = self.metric.better
        if low is None or high is None:
            return Interval(sign * value)
        return Interval(sign * value, *sorted((sign * low, sign * high)))

    @property
    def verdict(self) -> Verdict:
        """It is "better" if the gain's interval lies above the margin, and "worse" if below.

        Otherwise it is "behind" if the estimate is below the margin, and "unclear" if not.
        "artefact" is an interval above the margin that is no evidence of skill: see `_hollow`
        and `doubt`.
        """
        value, low, high = astuple(self.gain)
        if low is not None and self._side(low) > 0:
            return "artefact" if self.doubt or self._hollow else "better"
        if high is not None and self._side(high) < 0:
            return "worse"
        return "behind" if self._side(value) < 0 else "unclear"

    @property
    def side(self) -> int:
        """+1 if the model is better, -1 if it is worse, and 0 if neither was shown."""
        return {"better": 1, "worse": -1}.get(self.verdict, 0)

    @property
    def tally(self) -> tuple[int, int]:
        """In how many folds the model led, and in how many it trailed. This is no test."""
        sides = [self._side(self.metric.better * value) for value in self.by_fold]
        return sides.count(1), sides.count(-1)

    def _side(self, gain: float) -> int:
        size = abs(self.score.estimate) if self.score else 0.0
        scale = size if self.metric.chance is None else 1.0
        lead = rounding.gap(gain, self.margin, scale)
        return int(lead > 0) - int(lead < 0)

    @property
    def _hollow(self) -> bool:
        """Noise can beat a model that scores below chance. So a winner must itself be better than
        chance, and must also lead on average within folds."""
        if self.metric.chance is None or self.score is None:
            return not self.tells_samples_apart
        if self.margin < 0:  # a claim of non-inferiority must not smuggle in a hollow lead
            return replace(self, margin=0.0).verdict == "artefact"
        if self.by_fold and self._side(self.metric.better * float(np.mean(self.by_fold))) <= 0:
            return True
        over_chance = Comparison(self.metric, _minus(self.score, self.metric.chance))
        return over_chance.side <= 0


@dataclass(frozen=True)
class Retest:
    cause: str
    """`GUESSES`, `FOLLOW_UP`, `OWN_FIT`, or the column that names cohorts or batches."""
    comparison: Comparison


def compare(
    layer: Layer,
    model: str,
    versus: str | float,
    *,
    metric: str | None = None,
    margin: float = 0.0,
    target: str | None = None,
    optimism: float = 0.0,
) -> Comparison:
    """`model` against another model or a number, on one target or (by default) on all.

    The metric is the layer's unless one is named. A `descriptive` layer gives the mean of its
    folds and no interval, so no model is ever "better" or "worse" there. `optimism` is
    taken off the model's score first: see `selection_optimism`.
    """
    other = versus if isinstance(versus, str) else None

    def judged(part: Layer) -> Comparison:
        return judge(
            lambda one: _compare(one, model, versus, metric, margin, target, optimism),
            part,
            versus=other,
        )

    found = judged(layer)
    columns = tuple(batches_of(layer)) if found.metric.chance is not None else ()
    # Events cannot be moved to one mean, so there that is only the test of a lead's size.
    asks_size = margin != 0 or not (other or versus == found.metric.chance)
    for column in columns if layer.outcome_type.can_average or asks_size else ():
        if found.side > 0 and _falls(found, layer, column, (model, other), target):
            found = found.held_to(column, judged(within_batches(layer, column)))
    if found.side > 0 and columns:
        pair = model, other if margin >= 0 else None
        found = _held_to_strata(found, layer, pair, columns, target)
    if found.side > 0 and _UNWEIGHTED in metrics_of(layer).keys() - {found.metric.name}:
        trends = (follow_up_trend(layer, one) for one in (model, other) if one and one != MEAN)
        if max(trends, default=0) > _TREND:
            rival = other if other and margin >= 0 else 0.5
            fair = compare(layer, model, rival, metric=_UNWEIGHTED, target=target)
            found = found.held_to(FOLLOW_UP, fair)
    same: dict[str, Any] = {"metric": metric, "margin": margin, "target": target}
    for refitted in fair_fits(other) if other else ():
        if found.side > 0 and refitted != model and refitted in models(layer):
            fair = compare(layer, model, refitted, optimism=optimism, **same)
            found = found.held_to(OWN_FIT, fair)
    return found


def _held_to_strata(
    found: Comparison,
    layer: Layer,
    pair: tuple[str, str | None],
    columns: tuple[str, ...],
    target: str | None,
) -> Comparison:
    """The win, which must hold as a rank correlation if that falls with all batches held fixed."""
    whole, _ = stratified_lead(layer, *pair, (), target)
    lead, error = stratified_lead(layer, *pair, columns, target)
    if not whole - lead > LIFT * error:
        return found
    limits = Interval(lead, lead - _LIMIT * error, lead + _LIMIT * error)
    named = " and ".join("cohort" if one == "origin" and columns[1:] else one for one in columns)
    p = limits.p if error else 1.0
    held = found.held_to(named, Comparison(installed_metric("spearman"), limits, p=p))
    # A win that stands is reported in its own metric, where that was tested too.
    return replace(held, retest=found.retest) if found.retest and not held.doubt else held


def _falls(
    found: Comparison, layer: Layer, column: str, pair: tuple[str, str | None], target: str | None
) -> bool:
    """Whether a model's lead over another, or its score, is clearly less within batches."""

    def lead(part: Layer) -> float:
        (model, other), name = pair, found.metric.name
        own = (
            difference(part, model, other, name, intervals=False)
            if other
            else estimate(part, model, name, intervals=False)
        )
        return own.overall if target is None else own.targets[list(part.targets).index(target)]

    fall = found.metric.better * (lead(layer) - lead(within_batches(layer, column)))
    return not fall < LIFT * (found.standard_error or 0)


def compare_layers(
    layer: Layer, other: Layer, model: str, metric: str, *, optimism: float = 0.0
) -> Comparison:
    """A model's score in `layer` against its score in `other`, which shares no group with it.

    The layers have the same targets, of which only those that both can evaluate count.
    `optimism` is taken off the score in `other` first.
    """
    facts = metric_of(layer, metric)

    def compared(*layers: Layer) -> Comparison:
        first, second = (estimate(one, model, metric) for one in layers)
        change = first.minus_independent(second.shifted(-facts.better * optimism))
        return Comparison(facts, Interval.of(change))

    return judge(compared, *on_common_targets(layer, other, model))


def on_common_targets(layer: Layer, other: Layer, model: str) -> list[Layer]:
    """Both layers, without the targets that only one of them can evaluate."""
    own = [evaluable(one, model) for one in (layer, other)]
    if layer.pooled or np.array_equal(own[0], own[1]):
        return [layer, other]
    return [only_cells(one, own[0] & own[1]) for one in (layer, other)]


def judge(
    compared: Callable[..., Comparison], *layers: Layer, versus: str | None = None
) -> Comparison:
    """`compared(*layers)` for any statistic, with the verdict and `p` of the default methods.

    Percentiles are too narrow, fixed strata keep what chance put between them, and plain pooling
    understates a simple reference. So layers that ask for one get it only where it gives the same
    verdict. A win over the model `versus` must also hold without the samples where it only guessed.
    """
    if versus is not None:
        found = judge(compared, *layers)
        if found.side <= 0 or not (known := without_guesses(layers[0], versus)):
            return found
        return found.held_to(GUESSES, judge(compared, known, *layers[1:]))
    asked = compared(*layers)
    if all(with_default_methods(one) is one for one in layers):
        return asked
    default = compared(*map(with_default_methods, layers))
    has_limits = asked.difference.low is not None
    return (
        replace(asked, p=default.p) if has_limits and asked.verdict == default.verdict else default
    )


def _compare(
    layer: Layer,
    model: str,
    versus: str | float,
    metric: str | None,
    margin: float,
    target: str | None,
    optimism: float,
) -> Comparison:
    facts = metric_of(layer, metric)
    if not facts.better:
        raise PluginError(f"The {facts.title} cannot judge models: it has no better direction.")
    if target is not None and target not in layer.targets:
        raise PluginError(f'No target is named "{target}". {suggest(target, layer.targets)}')

    if target is not None:
        layer = replace(only_cells(layer, np.array(layer.targets) == target), pooled=False)
    if isinstance(versus, str) and not layer.repeated:  # the model's own score, on the same cells
        layer = shared_cells(layer, model, versus) or layer
    lowered = -facts.better * optimism

    def measured(part: Layer, other: str | None, intervals: bool) -> Estimate:
        if other is None:
            return estimate(part, model, facts.name, intervals=intervals)
        return difference(part, model, other, facts.name, intervals=intervals)

    def overall(other: str | None) -> Estimate:
        if descriptive(layer):
            return within_folds(layer, lambda part: measured(part, other, False)).shifted(lowered)
        return measured(layer, other, True).shifted(lowered)

    other, number = (versus, 0.0) if isinstance(versus, str) else (None, float(versus))
    found = overall(other)
    p = math.nan
    if found.uncertainty is not None and found.low is not None:
        p = found.uncertainty.p_value(number + facts.better * margin)
    in_folds = (
        measured(fold_layer(layer, fold), other, False).overall for fold in layer.every_fold
    )
    compared = Comparison(
        facts,
        difference=_minus(Interval.of(found), number),
        score=None if other is None else Interval.of(overall(None)),
        by_fold=[value - number for value in in_folds if not math.isnan(value)],
        margin=margin,
        p=p,
        standard_error=found.standard_error,
    )
    loser = {"better": other, "artefact": other, "worse": model}.get(compared.verdict)
    if loser and understated(layer, loser, facts):  # no interval allows for that bias
        plain = Interval(compared.difference.estimate)
        return replace(compared, difference=plain, p=math.nan, standard_error=None)
    claims_skill = other in (None, MEAN) or replace(compared, margin=0.0).side > 0
    if compared.side <= 0:
        return compared
    # A win is no surer than the skill that it needs, when p is adjusted for other tests.
    if facts.chance is None and claims_skill:
        if (skill := p_of_skill(layer, model, was_selected=optimism > 0)) is None:
            return replace(compared, tells_samples_apart=False)
        return replace(compared, p=max(p, skill))
    if facts.chance is not None and other and claims_skill and (own := overall(None).uncertainty):
        return replace(compared, p=max(p, own.p_value(facts.chance)))
    return compared


def p_of_skill(
    layer: Layer, model: str, target: str | None = None, *, was_selected: bool = False
) -> float | None:
    """The p by which a correlation, or another metric with a chance level, favours the model; None
    if none does.

    An error cannot tell: the median has a smaller MAE than the mean, and in a cohort whose outcomes
    are higher, any prediction that happens to be higher has a smaller RMSE.
    """

    def optimism(metric: str) -> float:
        return optimism_of_the_best(layer, model, metric) if was_selected else 0.0

    found = (
        compare(layer, model, one.chance, metric=name, target=target, optimism=optimism(name))
        for name, one in metrics_of(layer).items()
        if one.better and one.chance is not None and (one.scale_free or not layer.rank_only)
        if one.scale_free or one.correlation
    )
    return next((one.p for one in found if one.side > 0), None)


def tally(metric: MetricFacts, differences: Sequence[float]) -> tuple[int, int]:
    """How many of the differences favour their first term, and how many their second."""
    return Comparison(metric, Interval(math.nan), by_fold=differences).tally


def descriptive(layer: Layer) -> bool:
    """True where resampling samples says nothing of what the split holds out (targets, classes or
    cohorts) or the folds are seeded repeats. Such results support no claim of significance."""
    return layer.repeated or layer.by in ("target", "class", "cohort")


def _minus(limits: Interval, number: float) -> Interval:
    value, low, high = astuple(limits)
    if low is None or high is None:
        return Interval(value - number)
    return Interval(value - number, low - number, high - number)

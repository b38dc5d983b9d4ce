"""Each hypothesis's chance of being supported, and the samples that a good chance would take."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from statistics import NormalDist, fmean
from typing import Any

import numpy as np
import polars as pl

from auditkit.sdk import (
    CONTINUOUS,
    LEVEL,
    MEAN,
    Finding,
    Floats,
    Guardrail,
    Layer,
    Method,
    Question,
    StudyView,
    Table,
    derive_seed,
    fair_fits,
    layer_name,
    questions,
    say,
    stats,
)

from ..transfer.evidence import aligned
from .power import (
    EVIDENCE,
    Forecast,
    attenuated,
    donor_correlation,
    effective_size,
    forecast_optimism,
    pilot_of,
    pilot_source,
    shuffled,
)

CELLS = 20_000
"""The expected gain is a mean over weakened copies of the outcomes, about this many in all."""
ASSUMED_LEADS = (0.05, 0.1, 0.2)
"""Where development says nothing: how far the true gain is supposed to lie above the margin."""
EVENT_SHARE = 0.25
"""Events cannot be counted before the unlock, so this share is assumed."""
SKEW_ROWS = 500
"""More rows than this are jackknifed in blocks, which hide their skew."""
MOST_SAMPLES = 1_000_000
_SCHEMA: dict[str, Any] = {
    "hypothesis": pl.String,
    **dict.fromkeys(("attenuation", "gain", "chance"), pl.Float64),
    **dict.fromkeys(("samples", "samples_needed", "samples_if_exact"), pl.Int64),
}


@dataclass(frozen=True)
class Prospect:
    """What is expected of one test."""

    gain: float
    lead: float
    """How far that lies above the margin, as the test measures it."""
    doubt: float
    """The standard error of that expectation."""
    spread: float
    """The test's standard error, times the root of the number of independent samples."""
    level: float
    tail: float = 0.0
    """The standard errors that skew adds to the interval on the margin's side, times that root."""

    def chance(self, size: float) -> float:
        """That the interval lies above the margin, with this many independent samples."""
        from scipy.special import stdtrit

        error = self.spread / math.sqrt(size)
        reach = float(stdtrit(max(size - 1, 1), 1 - self.level / 2)) + self.tail / math.sqrt(size)
        return NormalDist(reach * error, math.hypot(error, self.doubt)).cdf(self.lead)

    def size_for(self, chance: float) -> float | None:
        """The independent samples that give this chance; None if no cohort would."""
        from scipy.optimize import brentq

        if self.lead <= 0 or self.chance(MOST_SAMPLES) < chance:
            return None
        if self.chance(stats.MIN_GROUPS) >= chance:
            return stats.MIN_GROUPS
        return brentq(lambda size: self.chance(size) - chance, stats.MIN_GROUPS, MOST_SAMPLES)


def weakened(pilot: Layer, attenuation: float, seed: int) -> Floats:
    """The same outcomes, dealt out so that they lose that share of their link to the samples."""
    observed = stats.outcomes(pilot)
    if pilot.outcome_type != CONTINUOUS:
        return shuffled(observed, attenuation, seed)
    order, dealt = np.argsort(attenuated(observed, attenuation, seed), axis=0), observed.copy()
    np.put_along_axis(dealt, order, np.sort(observed, axis=0), axis=0)
    return dealt


def _cells(layer: Layer, question: Question) -> Floats:
    """1 where every model of the question has a prediction for one of its targets, else NaN."""
    kept = np.isfinite([layer.predicted[model] for model in question.models]).all(axis=0)
    if question.target:
        kept &= np.array(layer.targets) == question.target
    return np.where(kept, 1.0, np.nan)


def _against_the_hardest_fit(question: Question, source: Layer) -> Question:
    """A win over a baseline must also hold against any fair fits that the study has of it."""
    asked = (replace(question, versus=one) for one in fair_fits(str(question.versus)))
    if not (refitted := [one for one in asked if one.can_be_asked(source)]):
        return question
    return min([question, *refitted], key=lambda one: one.compare(source).gain.estimate)


def _share_measured(cells: Floats) -> float:
    """The mean share of rows that a target has, among the targets that have any."""
    shares = np.isfinite(cells).mean(axis=0)
    return float(shares[shares > 0].mean()) if shares.any() else 0.0


class HypothesisPower(Forecast):
    """The chance that each hypothesis will be supported, before the unlock that decides it."""

    for_hypotheses = True

    def before_unlock(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        rows, where = [], layer_name(layer)
        for question in questions(layer, study):
            own = list(self._forecast(layer, question, study))
            rows += own
            yield self._summary(layer, question, own)
        if rows:
            attenuated = any(row.get("attenuation") is not None for row in rows)
            yield Method(say("hypothesis-power-method"))
            yield Table(
                "hypothesis_power",
                pl.DataFrame(rows, schema=_SCHEMA),
                say("hypothesis-power-title", where=where),
                say("hypothesis-power-note", enough=self.enough, attenuated=attenuated),
                headings={"gain": say("label-expected-gain")},
                cohorts=EVIDENCE,
            )

    def _forecast(
        self, layer: Layer, question: Question, study: StudyView
    ) -> Iterator[dict[str, Any]]:
        if not question.can_be_asked(layer):
            return
        cells, names = _cells(layer, question), list(study.keys.hypotheses)
        scored = stats.subset(layer, np.isfinite(cells).sum(axis=1) > 0)
        # Holm's method asks no more of a secondary hypothesis than this.
        level = LEVEL if question.name == names[0] else LEVEL / len(names)
        source, alike = pilot_source(layer, study), 1.0
        if source and question.can_be_asked(source):
            prospects = self._from_development(layer, question, source, level, study)
            if layer.outcome_type == CONTINUOUS and not source.repeated:
                alike = donor_correlation(source, question.model)
        else:
            prospects = _from_assumptions(layer, question, level)
        samples = len(scored.samples)
        size = samples and effective_size(scored, alike) * _share_measured(_cells(scored, question))
        for attenuation, prospect in prospects if size else ():
            needed, if_exact = (
                math.ceil(round(found * samples / size, 6)) if found else None
                for found in (
                    one.size_for(self.enough) for one in (prospect, replace(prospect, doubt=0))
                )
            )
            yield {
                "hypothesis": question.name,
                "attenuation": attenuation,
                "gain": prospect.gain,
                "chance": prospect.chance(size),
                "samples": samples,
                "samples_needed": needed,
                "samples_if_exact": if_exact,
            }

    def _from_development(
        self, layer: Layer, question: Question, source: Layer, level: float, study: StudyView
    ) -> Iterator[tuple[float | None, Prospect]]:
        held = np.isfinite(aligned(_cells(layer, question), layer, source.targets)).sum(axis=0) > 0
        if not held.any():
            return
        question = _against_the_hardest_fit(question, source)
        by_rank = stats.metric_of(layer, question.metric).chance is not None
        pilot = pilot_of(stats.only_cells(source, held), layer, question.models, centred=by_rank)
        pilot = replace(
            pilot,
            targets=list(compress(pilot.targets, held)),
            observed=stats.outcomes(pilot)[:, held],
            predicted={model: values[:, held] for model, values in pilot.predicted.items()},
        )
        size = len(pilot.samples) * _share_measured(stats.outcomes(pilot))
        whole = question.compare(pilot)
        seed = study.seed
        optimism = forecast_optimism(source, study, question.model, question.metric)
        draws = int(np.clip(CELLS / max(size * held.sum(), 1), 1, 32))
        losses = {
            0.0,
            self._assumed(layer),
            *(() if layer.role == "holdout" else self.alternatives),
        }
        for loss in sorted(losses) if whole.standard_error else ():
            seeds = (derive_seed(seed, "power", str(draw)) for draw in range(draws if loss else 0))
            copies = (replace(pilot, observed=weakened(pilot, loss, one)) for one in seeds)
            first = next(copies, pilot)
            gain = fmean(_gain(copy, question) for copy in (first, *copies))
            gain -= (1 - loss) * optimism
            if error := question.compare(first).standard_error:
                doubt = (1 - loss) * float(whole.standard_error or 0)
                lead, tail = _lead(layer, question, gain), _tail(first, question)
                yield loss, Prospect(gain, lead, doubt, error * size**0.5, level, tail)

    def _summary(self, layer: Layer, question: Question, rows: list[dict[str, Any]]) -> Guardrail:
        about: dict[str, Any] = {"name": question.name, "where": layer_name(layer)}
        if not rows:
            return Guardrail.from_rule("forecast-unavailable", **about)
        about["samples"] = rows[0]["samples"]
        if rows[0]["attenuation"] is None:
            row = rows[len(rows) // 2]
            about |= {
                "events": layer.outcome_type != CONTINUOUS,
                "share": EVENT_SHARE,
                "enough": self.enough,
            }
            about |= {key: row[key] for key in ("gain", "chance", "samples_needed")}
            return Guardrail.from_rule("forecast-assumed", **about)
        whole = rows[0]
        less = next((row for row in rows if row["attenuation"] == self._assumed(layer)), whole)
        about |= {"whole": self._outlook(whole), "less": self._outlook(less)}
        about |= {"loss": less["attenuation"]}
        return Guardrail.from_rule("forecast-from-development", cohorts=EVIDENCE, **about)

    def _outlook(self, row: dict[str, Any]) -> str:
        figures = {
            key: row[key] for key in ("gain", "chance", "samples_needed", "samples_if_exact")
        }
        return say("forecast-outlook", enough=self.enough, **figures)


def _gain(pilot: Layer, question: Question) -> float:
    """The gain without its interval, which costs far more."""
    model, versus, metric = question.model, question.versus, question.metric
    if isinstance(versus, str):
        difference = stats.difference(pilot, model, versus, metric, intervals=False).overall
    else:
        difference = stats.estimate(pilot, model, metric, intervals=False).overall - versus
    return stats.metric_of(pilot, metric).better * difference


def _lead(layer: Layer, question: Question, gain: float) -> float:
    """The gain less the margin. Against a number, a bounded metric is tested on Fisher's scale,
    the logit or the log, so the distance is taken there and put in the score's own units."""
    metric, lead = stats.metric_of(layer, question.metric), gain - question.margin
    if isinstance(question.versus, str) or layer.resampling.intervals == "percentile":
        return lead
    score, bar = (question.versus + metric.better * one for one in (gain, question.margin))
    bounds = [end for end in metric.plugin.value_range if math.isfinite(end)]
    if not bounds or not lead or any((score - end) * (bar - end) <= 0 for end in bounds):
        return lead
    distance = sum(abs(math.log((score - end) / (bar - end))) for end in bounds)
    return math.copysign(distance / sum(1 / abs(score - end) for end in bounds), lead)


def _tail(pilot: Layer, question: Question) -> float:
    """For `Prospect.tail`: how much further the test of one score reaches, as that is skewed."""
    if isinstance(question.versus, str):
        return 0.0
    rows = np.flatnonzero(np.isfinite(stats.outcomes(pilot)).any(axis=1))
    pilot = stats.subset(pilot, rows[:: -(-len(rows) // SKEW_ROWS)])
    found = stats.estimate(pilot, question.model, question.metric)
    spread: Any = found.uncertainty
    if not (found.standard_error and getattr(spread, "skewed", False)):
        return 0.0
    symmetric = replace(spread, skewed=False)
    better = stats.metric_of(pilot, question.metric).better
    near, far = (
        _lead(pilot, replace(question, versus=limit, margin=0.0), better * (found.overall - limit))
        for limit in (float(one.limits()[better < 0]) for one in (symmetric, spread))
    )
    return (far - near) / found.standard_error * math.sqrt(len(pilot.samples))


def _from_assumptions(
    layer: Layer, question: Question, level: float
) -> Iterator[tuple[float | None, Prospect]]:
    """For a scored endpoint or a model made elsewhere, by the variance where there is no signal.

    Signal makes the variance smaller, as does a mean over several targets, so the chance errs low.
    """
    chance = stats.metric_of(layer, question.metric).chance
    if chance not in (0, 0.5):
        return
    variance = 1.0 if chance == 0 else 1 / (12 * EVENT_SHARE * (1 - EVENT_SHARE))
    if isinstance(question.versus, str):
        own, other = (layer.predicted[m] * _cells(layer, question) for m in question.models)
        if question.versus != MEAN:
            agreement = stats.defined_mean(stats.score("spearman", own, other))
            variance *= 2 * (1 - float(np.nan_to_num(agreement)))
    for lead in ASSUMED_LEADS if variance > 0 else ():
        yield None, Prospect(lead + question.margin, lead, 0.0, math.sqrt(variance), level)

"""Is a locked cohort big enough? Answered before its unlock is spent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from auditkit.sdk import (
    CONTINUOUS,
    EVERY_OUTCOME_TYPE,
    MEAN,
    Analysis,
    Finding,
    Floats,
    Guardrail,
    Layer,
    Method,
    StudyView,
    Table,
    chosen_by_score,
    derive_seed,
    frame,
    layer_name,
    present,
    rounding,
    say,
    size_note,
    stats,
)

from ..ranks import centred_ranks, codes
from ..transfer.evidence import aligned
from ..transfer.pooling import Z_95
from ..transfer.scenarios import FIRST_PER_DONOR, one_row_per_donor
from .detectable import detectable_forecast
from .signal import signal

FEWEST_REPEATED_DONORS = 10
EVIDENCE = ("development",)
"""A forecast rests on cross-validation, and must not take the locked cohort's label."""
Share = Annotated[float, Field(ge=0, le=1)]


def donor_correlation(layer: Layer, model: str) -> float:
    """The correlation between the contributions that one donor's samples make to the score.

    It is taken to be 1 if too few donors have several samples to estimate it.
    """
    parts, donors = signal(layer, model).excess, codes(layer.samples["group"])
    parts, sizes = parts - parts.mean(), np.bincount(donors)
    if (sizes > 1).sum() < FEWEST_REPEATED_DONORS or not parts.any():
        return 1.0
    products = (np.bincount(donors, parts) ** 2).sum() - (parts**2).sum()
    return float(np.clip(products / (sizes * (sizes - 1)).sum() / parts.var(), 0, 1))


def effective_size(layer: Layer, correlation: float) -> float:
    """The number of unrelated samples that would give the same precision."""
    sizes = np.bincount(codes(layer.samples["group"]))
    return float(sizes.sum() ** 2 / (sizes.sum() + correlation * (sizes * (sizes - 1)).sum()))


def _free_share(layer: Layer) -> float:
    """The share of the variance that a bootstrap sees: it misses one donor's in each stratum."""
    if layer.resampling.intervals != "percentile":
        return 1.0
    donors = layer.samples["group"].n_unique()
    stratified = layer.resampling.bootstrap == "within-strata"
    return max(donors - (layer.samples["stratum"].n_unique() if stratified else 1), 1) / donors


def _multiplier(layer: Layer) -> float:
    """How many standard errors the layer's intervals reach to either side."""
    from scipy.special import stdtrit

    if layer.resampling.intervals == "percentile":
        return Z_95
    return float(stdtrit(max(layer.samples["group"].n_unique() - 1, 1), 0.975))


def attenuated(observed: Floats, attenuation: float, seed: int) -> Floats:
    """Ranks mixed with other samples' ranks, so that each correlation loses that share of itself.

    Whole rows are mixed in, which keeps the dependence between targets.
    """
    rng, ranks = np.random.default_rng(seed), centred_ranks(observed)
    ranks /= np.maximum(np.sqrt(stats.defined_mean(ranks**2)), 1e-12)
    noise = rng.permutation(ranks)
    noise = np.where(np.isnan(noise), rng.standard_normal(noise.shape), noise)
    return (1 - attenuation) * ranks + np.sqrt(1 - (1 - attenuation) ** 2) * noise


def shuffled(observed: Floats, attenuation: float, seed: int) -> Floats:
    """Outcomes of events with that share of the rows shuffled, which moves an AUROC or a C-index
    about that share of the way to 0.5."""
    rng, mixed = np.random.default_rng(seed), observed.copy()
    rows = rng.permutation(len(observed))[: round(attenuation * len(observed))]
    mixed[rows] = observed[np.sort(rows)]
    return mixed


def _metric(layer: Layer) -> str:
    """The metric that is forecast: Spearman's correlation, the AUROC or the C-index."""
    return layer.outcome_type.metrics[0]


def pilot_source(layer: Layer, study: StudyView) -> Layer | None:
    """The first development split that holds out whole donors, with outcomes like the layer's."""
    alike = (one for one in study.layers if one.outcome_type == layer.outcome_type)
    return None if layer.scored else next((one for one in alike if one.by == "group"), None)


def forecast_optimism(source: Layer, study: StudyView, model: str, metric: str) -> float:
    """What the model's cross-validated score owes to its selection, and no new cohort repeats."""
    return stats.selection_optimism(source, study, model) if metric == source.metric else 0.0


def pilot_of(source: Layer, layer: Layer, models: Sequence[str], *, centred: bool) -> Layer:
    """Out-of-fold predictions, one for each donor, as if they were the locked cohort's.

    Without folds, their errors are those of a fixed model. `centred` suits a rank metric.
    """
    pilot = stats.fold_layer(source, source.folds[0]) if source.repeated else source
    pilot = replace(one_row_per_donor(pilot).get(FIRST_PER_DONOR, pilot), pooling="centred")
    predicted = {m: stats.centred(pilot, m) if centred else pilot.predicted[m] for m in models}
    return replace(pilot, predicted=predicted, folds=(), resampling=layer.resampling)


class Forecast(Analysis):
    """What every forecast assumes."""

    roles = frozenset({"holdout", "validation", "exploratory"})
    outcome_types = EVERY_OUTCOME_TYPE

    attenuation: Share = 0.5
    """The share of the development correlations that an external cohort is assumed to lose."""
    alternatives: tuple[Share, ...] = (0.0, 0.25, 0.5, 0.75)
    """Other attenuations to tabulate for an external cohort. The holdout is given none."""
    enough: float = Field(0.8, gt=0, lt=1)
    """A cohort counts as large enough if its chance of showing the gain is at least this."""

    def _assumed(self, layer: Layer) -> float:
        return 0.0 if layer.role == "holdout" else self.attenuation


class Power(Forecast):
    """Expected interval widths, and the chance of beating each reference, before an unlock."""

    def before_unlock(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        source, model = pilot_source(layer, study), stats.main_model(layer, study)
        usable = source is not None and not layer.pooled_task and model in stats.models(source)
        rows = list(self._forecast(layer, source, model, study)) if source and usable else []
        events, metric, size = layer.outcome_type != CONTINUOUS, _metric(layer), size_note(layer)
        if events and not rows:
            yield from detectable_forecast(layer, self.enough)
            return
        if not rows:
            yield Guardrail.from_rule("power-unavailable", where=layer_name(layer))
            return
        yield Method(say("events-power-method", metric=metric) if events else say("power-method"))
        yield Table(
            "power",
            frame(rows),
            say("power-title", model=model, where=layer_name(layer)),
            say("events-power-note", size=size, metric=metric)
            if events
            else say("power-note", size=size),
            headings={
                "expected": say("label-expected-score"),
                "width": say("label-width-its-interval"),
                "gain": say("label-expected-gain"),
                "gain_width": say("label-width-gain-interval"),
                "chance": say("label-chance-beating-reference"),
            },
            cohorts=EVIDENCE,
        )
        assumed = [row for row in rows if row["attenuation"] == self._assumed(layer)]
        hardest = rounding.largest(assumed, lambda row: -row["chance"])
        chance = hardest["chance"]
        enough = "power-inflated" if chosen_by_score(study) else "power-enough"
        yield Guardrail.from_rule(
            enough if chance >= self.enough else "power-low",
            cohorts=EVIDENCE,
            where=layer_name(layer),
            model=model,
            other=hardest["reference"],
            attenuation=hardest["attenuation"],
            chance=chance,
            width=hardest["gain_width"],
        )

    def _forecast(
        self, layer: Layer, source: Layer, model: str, study: StudyView
    ) -> Iterator[dict[str, Any]]:
        predicted = np.isfinite(aligned(layer.predicted[model], layer, source.targets)).sum(axis=0)
        source = stats.only_cells(source, predicted > 0)
        references = [
            name for name in present(layer, study.references) if name in stats.models(source)
        ]
        events, metric, names = (
            layer.outcome_type != CONTINUOUS,
            _metric(layer),
            [model, *references],
        )
        chance = stats.metric_of(layer, metric).chance or 0.0
        scores = {name: np.nan if events else signal(source, name).score for name in names}
        for name in (one for one in names if np.isnan(scores[one])):  # as in folds of one patient
            scores[name] = stats.estimate(source, name, metric, intervals=False).overall - chance
        scores[model] -= forecast_optimism(source, study, model, metric)
        size = effective_size(layer, 1.0 if events else donor_correlation(source, model))
        fade, endpoint = (shuffled, {"target": layer.targets[0]}) if events else (attenuated, {})
        pilot = pilot_of(source, layer, names, centred=True)
        reach = _multiplier(layer)
        scale = np.sqrt(len(pilot.samples) / size * _free_share(layer) / _free_share(pilot))
        levels = {self._assumed(layer), *(() if layer.role == "holdout" else self.alternatives)}
        for level in sorted(levels):
            observed = fade(stats.outcomes(pilot), level, derive_seed(study.seed, "power"))
            faded, kept = replace(pilot, observed=observed), 1 - level
            own = stats.estimate(faded, model, metric).standard_error
            for name in references:
                error, doubt = (
                    stats.difference(one, model, name, metric).standard_error
                    for one in (faded, pilot)
                )
                if not (own and error and doubt):
                    continue
                gain, error = kept * (scores[model] - scores[name]), scale * error
                spread = float(np.hypot(error, kept * doubt))
                yield endpoint | {
                    "attenuation": level,
                    "expected": chance + kept * scores[model],
                    "width": 2 * reach * scale * own,
                    "reference": name,
                    "gain": gain,
                    "gain_width": 2 * reach * error,
                    "chance": NormalDist(reach * error, spread).cdf(gain),
                }

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        if (table := study.table("power")).is_empty():
            return
        table = table.filter(pl.col("attenuation") == self._assumed(layer), cohort=layer.cohort)
        model, rows = stats.main_model(layer, study), []
        note = {"size": size_note(layer), "attenuation": self._assumed(layer)}
        if events := layer.outcome_type != CONTINUOUS:
            if "target" not in table.columns:
                return
            table, note = table.filter(target=layer.targets[0]), note | {"metric": _metric(layer)}
        for forecast in table.filter(pl.col("reference").is_in([*layer.predicted])).to_dicts():
            other = forecast["reference"]
            found = stats.difference(layer, model, other, _metric(layer))
            if found.low is not None and found.high is not None:
                rows.append(
                    {
                        "quantity": model
                        if other == MEAN and not events
                        else f"{model} minus {other}",
                        "forecast": forecast["gain"],
                        "realised": found.overall,
                        "forecast_width": forecast["gain_width"],
                        "realised_width": found.high - found.low,
                    }
                )
        if rows:
            yield Table(
                "power_realised",
                frame(rows),
                say("power-realised-title", where=layer_name(layer)),
                say("events-power-realised-note" if events else "power-realised-note", **note),
            )

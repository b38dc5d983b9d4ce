"""Is a locked cohort big enough? Answered before its unlock is spent."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from auditkit.sdk import (
    MEAN,
    Analysis,
    Finding,
    Floats,
    Guardrail,
    Layer,
    Method,
    StudyView,
    Table,
    derive_seed,
    rounding,
    stats,
    words,
)

from ..common import chosen_by_score, frame, layer_name, number, present, size_note
from ..ranks import centred_ranks, codes
from ..transfer.evidence import aligned
from ..transfer.pooling import Z_95
from ..transfer.scenarios import FIRST_PER_DONOR, one_row_per_donor
from ..transfer.scope import new_donor_split
from .signal import signal

FEWEST_REPEATED_DONORS = 10
EVIDENCE = ("development",)
"""A forecast rests on cross-validation, and must not take the locked cohort's label."""
Share = Annotated[float, Field(ge=0, le=1)]


def donor_correlation(layer: Layer, model: str) -> float:
    """How alike one donor's samples are in their parts of the score; 1 if too few can tell."""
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
    donors = layer.samples["group"].n_unique()
    stratified = layer.resampling.bootstrap == "within-strata"
    return max(donors - (layer.samples["stratum"].n_unique() if stratified else 1), 1) / donors


def attenuated(observed: Floats, attenuation: float, seed: int) -> Floats:
    """Ranks mixed with other samples' ranks, so that each correlation loses that share of itself.

    Whole rows are mixed in, which keeps the dependence between targets.
    """
    rng, ranks = np.random.default_rng(seed), centred_ranks(observed)
    ranks /= np.maximum(np.sqrt(stats.defined_mean(ranks**2)), 1e-12)
    noise = rng.permutation(ranks)
    noise = np.where(np.isnan(noise), rng.standard_normal(noise.shape), noise)
    return (1 - attenuation) * ranks + np.sqrt(1 - (1 - attenuation) ** 2) * noise


class Power(Analysis):
    """Expected interval widths, and the chance of beating each reference, before an unlock."""

    roles = frozenset({"holdout", "validation", "exploratory"})

    attenuation: Share = 0.5
    """The share of the development correlations that an external cohort is assumed to lose."""
    alternatives: tuple[Share, ...] = (0.0, 0.25, 0.5, 0.75)
    """Further attenuations to tabulate. The holdout is judged at none."""
    enough: float = Field(0.8, gt=0, lt=1)
    """The chance that counts as enough."""

    def _assumed(self, layer: Layer) -> float:
        return 0.0 if layer.role == "holdout" else self.attenuation

    def before_unlock(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        source, model = new_donor_split(study), stats.main_model(layer, study)
        usable = source is not None and not layer.pooled and model in stats.models(source)
        rows = list(self._forecast(layer, source, model, study)) if source and usable else []
        if not rows:
            yield Guardrail.from_rule("power-unavailable", where=layer_name(layer))
            return
        yield Method(
            "Before each unlock, the bootstrap errors of the out-of-fold macro Spearman "
            "correlations were rescaled to the locked cohort's effective number of samples, "
            "given its repeated donors, after mixing the outcomes with noise to attenuate every "
            "correlation alike. The chance that a paired interval would lie above zero came from "
            "a normal approximation that includes the uncertainty of the development estimate."
        )
        yield Table(
            "power",
            frame(rows),
            f"Forecast for {model} in {layer_name(layer)}, sealed before the unlock",
            f"{size_note(layer)}. Macro Spearman correlations, with the widths of their 95% "
            "intervals. It assumes gaps and a mixture of lineages like those of development.",
            headings={
                "expected": "Expected score",
                "width": "Its width",
                "gain": "Expected gain",
                "gain_width": "Its width",
                "chance": "Chance of beating it",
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
            other=words.model(hardest["reference"]),
            attenuation=hardest["attenuation"],
            chance="over 99%" if chance > 0.99 else f"{chance:.0%}",
            width=number(hardest["gain_width"]),
        )

    def _forecast(
        self, layer: Layer, source: Layer, model: str, study: StudyView
    ) -> Iterator[dict[str, Any]]:
        predicted = np.isfinite(aligned(layer.predicted[model], layer, source.targets)).sum(axis=0)
        source = stats.only_cells(source, predicted > 0)
        references = [
            name for name in present(layer, study.references) if name in stats.models(source)
        ]
        scores = {name: signal(source, name).score for name in (model, *references)}
        size = effective_size(layer, donor_correlation(source, model))
        pilot = stats.fold_layer(source, source.folds[0]) if source.repeated else source
        pilot = one_row_per_donor(pilot).get(FIRST_PER_DONOR, pilot)
        pilot = replace(pilot, resampling=layer.resampling)
        scale = np.sqrt(len(pilot.samples) / size * _free_share(layer) / _free_share(pilot))
        levels = {self._assumed(layer), *(() if layer.role == "holdout" else self.alternatives)}
        for level in sorted(levels):
            observed = attenuated(stats.outcomes(pilot), level, derive_seed(study.seed, "power"))
            faded, kept = replace(pilot, observed=observed), 1 - level
            own = stats.estimate(faded, model, "spearman").standard_error
            for name in references:
                error, doubt = (
                    stats.difference(one, model, name, "spearman").standard_error
                    for one in (faded, pilot)
                )
                if not (own and error and doubt):
                    continue
                gain, error = kept * (scores[model] - scores[name]), scale * error
                spread = float(np.hypot(error, kept * doubt))
                yield {
                    "attenuation": level,
                    "expected": kept * scores[model],
                    "width": 2 * Z_95 * scale * own,
                    "reference": name,
                    "gain": gain,
                    "gain_width": 2 * Z_95 * error,
                    "chance": NormalDist(Z_95 * error, spread).cdf(gain),
                }

    def on_layer(self, layer: Layer, study: StudyView) -> Iterator[Finding]:
        if (table := study.table("power")).is_empty():
            return
        table = table.filter(pl.col("attenuation") == self._assumed(layer), cohort=layer.cohort)
        model, rows = stats.main_model(layer, study), []
        for forecast in table.filter(pl.col("reference").is_in([*layer.predicted])).to_dicts():
            other = forecast["reference"]
            found = stats.difference(layer, model, other, "spearman")
            if found.low is not None and found.high is not None:
                rows.append(
                    {
                        "quantity": model if other == MEAN else f"{model} minus {other}",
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
                f"Forecast and outcome in {layer_name(layer)}",
                f"{size_note(layer)}. Macro Spearman correlations and the widths of their 95% "
                f"intervals; the forecast assumed an attenuation of {self._assumed(layer):.0%}.",
            )

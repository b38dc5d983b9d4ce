"""Ridge regression with modality dropout, in closed form.

Each block of each row is replaced by its medians with probability q, as the engine does to a
block that a sample lacks. With G the Gram matrix and m the medians, the expected squared error
over all such replacements is least where

    ((1 - q)² G + q (1 - q) B + alpha I) w = (1 - q) X'y

and B is `G + n m m'` with everything between different blocks set to zero.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from auditkit.sdk import Floats, LinearFit, Setting, Training

from .grid import Penalties, Rates, combinations, descending, spell
from .means import mean_fit, outcome_mean, row_count, uninformative
from .ridge import Ridge, solve_penalised, weighted


class ModalityDropout(Ridge):
    """Ridge regression trained as if whole blocks went missing at random."""

    alpha: Penalties = Field(default=[10.0, 100.0, 1000.0, 10_000.0])
    """The ridge penalty; a list is tuned."""
    rate: Rates = Field(default=[0.25])
    """The chance that a row lacks a block; a list is tuned."""

    def describe(self) -> str:
        options = f"{spell('alpha', self.alpha)}, {spell('rate', self.rate)}"
        return f"Ridge regression with modality dropout ({options})"

    def settings(self) -> list[Setting]:
        return combinations({"alpha": descending(self.alpha), "rate": descending(self.rate)})

    def fit(self, training: Training, settings: Sequence[Setting]) -> list[LinearFit]:
        if uninformative(training):
            return [mean_fit(training)] * len(settings)
        mean, medians = outcome_mean(training), _medians(training)
        x, y = weighted(training.x, training.y - mean, training.weights)
        stacked = np.vstack([x, np.sqrt(row_count(training)) * medians])
        columns = [np.flatnonzero(training.blocks == b) for b in np.unique(training.blocks)]
        parts, bases = zip(*(_narrowed(stacked[:, block]) for block in columns), strict=True)
        owners = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        narrow = np.hstack(parts)
        gram, xty = narrow[:-1].T @ narrow[:-1], y @ narrow[:-1]
        within = (gram + np.outer(narrow[-1], narrow[-1])) * (owners[:, None] == owners)
        fits = []
        for setting in settings:
            rate, kept = setting["rate"], 1 - setting["rate"]
            penalties = np.full((1, len(gram)), setting["alpha"] / kept)
            (solution,) = solve_penalised(kept * gram + rate * within, penalties, xty)
            w = np.empty(len(medians))
            for owner, (block, basis) in enumerate(zip(columns, bases, strict=True)):
                own = solution[owners == owner]
                w[block] = own if basis is None else basis @ own
            fits.append(LinearFit(w, mean - rate * float(medians @ w)))
        return fits


def _medians(training: Training) -> Floats:
    if training.weights is None:
        return np.median(training.x, axis=0)
    upper, lower = (
        np.quantile(x, 0.5, axis=0, weights=training.weights, method="inverted_cdf")
        for x in (training.x, -training.x)
    )
    return (upper - lower) / 2


def _narrowed(block: Floats) -> tuple[Floats, Floats | None]:
    """A wide block on an orthonormal basis of its rows' span, where its coefficients lie."""
    if block.shape[1] <= len(block):
        return block, None
    basis, triangle = np.linalg.qr(block.T)
    return triangle.T, basis

"""Which features a fold's model leans on, by their coefficients or their permutation importance."""

import numpy as np

from auditkit import rounding, stats
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.learner import Features, Fit, LinearFit
from auditkit.contracts.metrics import NamedMetric
from auditkit.modelling.dataset import Cells, Dataset
from auditkit.modelling.preprocessing import Scaling

MOST_CHOSEN = 100
"""A linear fit chooses the features with its largest weights: this many, but none of weight 0."""
MOST_PERMUTED = 50
CHOICE = np.dtype(
    [("slot", "i4"), ("feature", "i4"), ("weight", "f8"), ("sign", "i1"), ("permuted", "?")]
)
"""One feature of a fold's fit. `slot` is its target's column, and 0 in a pooled task. `sign` is 0
if shuffling it improved the score: that counts in its mean weight, but the fold did not choose it.
"""

_MOST_HELD_OUT = 2000
_SHUFFLED_ROWS, _MOST_SHUFFLES = 100, 5
"""A fold with fewer held-out rows is shuffled several times."""


def largest(weights: Floats, most: int) -> Ints:
    """The places of the `most` largest positive weights, in order. A tie goes to the earlier."""
    top = weights.max(initial=0.0)
    floor = rounding.NOISE * top
    if len(weights) > most:
        floor = max(floor, np.partition(weights, -most)[-most] - 100 * floor)
    places = np.flatnonzero(weights > floor)
    return places[rounding.order(-weights[places])][:most]


def linear_choices(slot: int, features: Ints, coefficients: Floats) -> np.ndarray:
    """The `CHOICE`s of a fit with these coefficients on standardised features."""
    sizes = np.abs(coefficients)
    at = np.flatnonzero(sizes > rounding.NOISE * sizes.max(initial=0.0))
    if len(at) > MOST_CHOSEN:
        at = largest(sizes, MOST_CHOSEN)
    return _choices(slot, features[at], coefficients[at], np.sign(coefficients[at]), permuted=False)


def fold_choices(
    data: Dataset,
    scaling: Scaling,
    fit: Fit,
    cells: tuple[Cells, Cells],
    metric: NamedMetric,
    seed: int,
) -> np.ndarray:
    """The `CHOICE`s of one fit. `cells` are the fold's training and held-out ones."""
    train, test = cells
    slot = 0 if data.pooled else int(train.targets[0])
    if type(fit) is LinearFit:
        return linear_choices(slot, scaling.features, np.asarray(fit.coefficients))
    random = np.random.default_rng(seed)
    test = _at_most(test, np.flatnonzero(~np.isnan(data.outcomes(test))), random)
    if len(test.rows) < 2:
        return np.empty(0, CHOICE)
    columns = np.arange(len(scaling.features))
    if len(columns) > MOST_PERMUTED:
        train = _at_most(train, np.arange(len(train.rows)), random)
        columns = _most_followed(fit, scaling.apply(data, train))
    held_out, observed = scaling.apply(data, test), data.outcomes(test)
    losses, slopes = _importances(fit, held_out, observed, columns, metric, random)
    signs = np.where(slopes < 0, -1, 1) * (losses > 0)
    at = np.flatnonzero(np.nan_to_num(losses))
    return _choices(slot, scaling.features[columns[at]], losses[at], signs[at], permuted=True)


def _choices(
    slot: int, features: Ints, weights: Floats, signs: Floats, *, permuted: bool
) -> np.ndarray:
    choices = np.empty(len(features), CHOICE)
    choices["slot"], choices["feature"], choices["permuted"] = slot, features, permuted
    choices["weight"], choices["sign"] = weights, signs
    return choices


def _at_most(cells: Cells, among: Ints, random: np.random.Generator) -> Cells:
    if len(among) > _MOST_HELD_OUT:
        among = np.sort(random.choice(among, _MOST_HELD_OUT, replace=False))
    return Cells(cells.rows[among], cells.targets[among])


def _most_followed(fit: Fit, training: Features) -> Ints:
    """The columns that the fit's predictions for its own training rows follow most closely.

    Squares count too, so that a U-shaped effect or an interaction is not missed.
    """

    def with_squares(values: Floats) -> list[Floats]:
        centred = values - values.mean(axis=0)
        powers = [centred, np.square(centred) - np.square(centred).mean(axis=0)]
        norms = (np.linalg.norm(one, axis=0) for one in powers)
        # A constant, or the square of an indicator that halves the rows, is rounding noise.
        floors = (1e-9 * np.linalg.norm(one, axis=0) for one in (values, np.square(values)))
        return [
            one / np.where(norm > floor, norm, np.inf)
            for one, norm, floor in zip(powers, norms, floors, strict=True)
        ]

    x, x_squared = with_squares(training.x)
    fitted, fitted_squared = with_squares(fit.predict(training))
    closeness = np.square([fitted @ x, fitted @ x_squared, fitted_squared @ x_squared]).sum(axis=0)
    return np.sort(largest(closeness, MOST_PERMUTED))


def _importances(
    fit: Fit,
    held_out: Features,
    observed: Floats,
    columns: Ints,
    metric: NamedMetric,
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    """How much the metric worsens when each column is shuffled, and which way the column acts."""
    shuffles = min(-(-_SHUFFLED_ROWS // len(observed)), _MOST_SHUFFLES)
    sources = np.concatenate([random.permutation(len(observed)) for _ in range(shuffles)])
    rows = np.tile(np.arange(len(observed)), shuffles)
    x, missing = held_out.x[rows], None if held_out.missing is None else held_out.missing[rows]
    features = Features(x, missing)
    plain = np.array(fit.predict(features))  # a copy, in case the fit gives a view of `x`
    predicted, slopes = [plain], np.empty(len(columns))
    for place, column in enumerate(columns):
        _fill(features, held_out, sources, column)
        predicted.append(np.array(fit.predict(features)))
        moved = rounding.gap(predicted[-1], plain)
        slopes[place] = moved @ (x[:, column] - held_out.x[rows, column])
        _fill(features, held_out, rows, column)
    by_shuffle = rounding.tied(np.reshape(predicted, (-1, len(observed))).T)
    scores = stats.score(metric, observed[:, None], by_shuffle).reshape(-1, shuffles).mean(axis=1)
    return metric.better * rounding.gap(scores[0], scores[1:]), slopes


def _fill(features: Features, source: Features, rows: Ints, column: int) -> None:
    features.x[:, column] = source.x[rows, column]
    if features.missing is not None and source.missing is not None:
        features.missing[:, column] = source.missing[rows, column]

"""Median imputation and scaling: learned from training rows, then applied to any rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from auditkit.contracts.base import Bools, Floats, Ints
from auditkit.contracts.learner import Features, Fit, LinearFit, Training
from auditkit.contracts.links import inverse_link
from auditkit.errors import PluginError
from auditkit.jit import kernel
from auditkit.modelling.dataset import Cells, Dataset, ModelRecipe, Profiles

_TILE = 64


@dataclass(frozen=True)
class Scaling:
    """A fit's features, with the median, mean and scale of each in its training rows."""

    features: Ints
    medians: Floats
    centres: Floats
    scales: Floats
    lows: Floats | None = None
    highs: Floats | None = None
    """The limits within which a measured value is held, if there are any. NaN is no limit."""

    def apply(self, data: Profiles, cells: Cells) -> Features:
        features = _standardised(self, data, cells, counts=np.empty(0))
        if self.lows is not None and self.highs is not None:
            low, high = ((limit - self.centres) / self.scales for limit in (self.lows, self.highs))
            # `fmax` and `fmin` pass over a limit that is NaN.
            measured = True if features.missing is None else ~features.missing
            np.fmax(features.x, low, out=features.x, where=measured)
            np.fmin(features.x, high, out=features.x, where=measured)
        return features

    def part(self, at: slice) -> "Scaling":
        """The scaling of a run of its features."""
        return replace(
            self, **{name: one[at] for name, one in vars(self).items() if one is not None}
        )

    def limited_by(self, training: Features) -> "Scaling":
        """With limits: the training range, widened by its own width on each side.

        A gene that barely varies in training would otherwise turn one new value into hundreds of
        standard deviations.
        """
        low, high = training.x.min(axis=0), training.x.max(axis=0)
        return replace(
            self,
            lows=self.centres + self.scales * (2 * low - high),
            highs=self.centres + self.scales * (2 * high - low),
        )


def _standardised(scaling: Scaling, data: Profiles, cells: Cells, counts: Floats) -> Features:
    """Given the cells' `counts`, the same pass first learns the scaling's centres and scales."""
    # numpy asks for huge pages, so a large array of its making is faster to fill than numba's.
    x, missing = np.empty((len(cells.rows), len(scaling.features))), None
    for values, features, columns, at in _sides(data, scaling.features, cells):
        learned = scaling.medians[at], scaling.centres[at], scaling.scales[at]
        if _standardise(values, features, columns, counts, *learned, x, at.start):
            missing = np.zeros(x.shape[::-1], dtype=bool) if missing is None else missing
            _mark_gaps(values, features, columns, missing[at])
    return Features(x, None if missing is None else missing.T)


@dataclass(frozen=True, eq=False)
class _ChosenNames(Sequence[str]):
    """The labels of the chosen features, looked up only if a learner asks for them."""

    labels: Sequence[str]
    chosen: Ints

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, at: Any) -> Any:
        numbers = self.chosen[at]
        return [self.labels[n] for n in numbers] if numbers.ndim else self.labels[numbers]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def prepare(
    data: Dataset,
    recipe: ModelRecipe,
    features: Ints,
    cells: Cells,
    seed: int,
    *,
    frozen: bool = False,
) -> tuple[Training, Scaling]:
    """Impute and scale the training cells. A model to be `frozen` gets every feature's median."""
    outcome_type = data.outcome_type(cells.targets[0])
    y, weights, scatter = outcome_type.censored(data.outcomes(cells)), None, 0.0
    collapses = recipe.learner.collapses and outcome_type.can_average
    if data.pooled and collapses and not _uses_targets(data, features):
        first, inverse = _distinct_columns(data, cells)
        weights = np.bincount(inverse).astype(float)
        means = np.bincount(inverse, y) / weights
        scatter, y = float(np.square(y - means[inverse]).sum()), means
        cells = Cells(cells.rows[first], cells.targets[first])
    counts = np.ones(len(y)) if weights is None else weights
    scaling = Scaling(features, *np.zeros((3, len(features))))
    for values, local, columns, at in _sides(data, features, cells):
        every = frozen or values is not data.values
        needed = np.arange(len(local)) if every else np.flatnonzero(np.isnan(data.means[local]))
        if len(needed):
            scaling.medians[at][needed] = _medians(values, local[needed], columns, counts)
    scaled = _standardised(scaling, data, cells, counts)
    training = Training(
        x=scaled.x,
        missing=scaled.missing,
        y=y,
        weights=weights,
        y_scatter=scatter,
        groups=data.groups[cells.rows],
        blocks=_blocks_of(data, recipe, features),
        centres=scaling.centres,
        scales=scaling.scales,
        seed=seed,
        target=None if data.pooled else data.targets[cells.targets[0]],
        feature_names=_ChosenNames(data.feature_names, features),
        outcome_type=outcome_type,
    )
    return training, limited(data, recipe, scaling, scaled)


def limited(data: Dataset, recipe: ModelRecipe, scaling: Scaling, training: Features) -> Scaling:
    """`scaling` with the limits that the study and the learner ask for."""
    if data.clips and not recipe.learner.clips:
        unlimited = np.full(len(scaling.features), np.nan)
        return replace(scaling, lows=unlimited, highs=unlimited)
    return scaling.limited_by(training) if data.clips else scaling


def predict(data: Profiles, scaling: Scaling, fits: Sequence[Fit], cells: Cells) -> Floats:
    """The predictions, with a row for each cell and a column for each fit."""
    linear = [fit for fit in fits if type(fit) is LinearFit]
    if len(linear) == len(fits):
        coefficients = np.array([fit.coefficients for fit in linear], dtype=float)
        if coefficients.shape != (len(fits), len(scaling.features)):
            raise PluginError("A LinearFit must have one coefficient for each feature.")
        predicted = np.zeros((len(cells.rows), len(fits)))
        # Side by side, so that a sample's features are not laid out again for each target.
        for *_, at in _sides(data, scaling.features, cells):
            features, inverse = _distinct_features(data, scaling.part(at), cells)
            predicted += _linear(features.x, np.ascontiguousarray(coefficients[:, at]))[inverse]
        predicted += [fit.intercept for fit in linear]
        for column, fit in enumerate(linear):
            if fit.link != "identity":
                predicted[:, column] = inverse_link(fit.link, predicted[:, column])
        return predicted
    features, inverse = _distinct_features(data, scaling, cells)
    predicted = np.column_stack([fit.predict(features) for fit in fits])
    if predicted.shape != (len(features.x), len(fits)):
        raise PluginError("A fit must predict one number for each row.")
    return predicted[inverse]


def _distinct_features(
    data: Profiles, scaling: Scaling, cells: Cells
) -> tuple[Features, Ints | slice]:
    """The cells' features, with a sample's only once if they are the same for all its targets;
    and each cell's row."""
    if len(cells.rows) <= len(data.column) or _uses_targets(data, scaling.features):
        return scaling.apply(data, cells), slice(None)
    first, inverse = _distinct_columns(data, cells)
    return scaling.apply(data, Cells(cells.rows[first], cells.targets[first])), inverse


def _distinct_columns(data: Profiles, cells: Cells) -> tuple[Ints, Ints]:
    return np.unique(data.column[cells.rows], return_index=True, return_inverse=True)[1:]


def _uses_targets(data: Profiles, features: Ints) -> bool:
    return bool(len(features) and features[-1] >= len(data.values))


def _sides(
    data: Profiles, features: Ints, cells: Cells
) -> Iterator[tuple[Floats, Ints, Ints, slice]]:
    """Yield the samples' features, then the targets': matrix, rows, columns and place in `x`."""
    own = int((features < len(data.values)).sum())
    yield data.values, features[:own], data.column[cells.rows], slice(0, own)
    if own < len(features):
        yield data.target_values, features[own:] - len(data.values), cells.targets, slice(own, None)


def _blocks_of(data: Profiles, recipe: ModelRecipe, features: Ints) -> Ints:
    blocks = np.zeros(len(features), dtype=np.intp)
    for place, name in enumerate(recipe.blocks[1:], 1):
        span = data.space.spans.get(name, range(len(data.values), 2**62))
        blocks[(features >= span.start) & (features < span.stop)] = place
    return blocks


def _medians(values: Floats, features: Ints, columns: Ints, counts: Floats) -> Floats:
    """Each feature's median, were each column repeated `counts` times; 0 if it has only gaps."""
    medians = np.empty(len(features))
    for start in range(0, len(features), _TILE):
        tile = values[features[start : start + _TILE]].take(columns, axis=1)
        _middles(tile, np.sort(tile, axis=1), counts, medians[start:])
    return medians


@kernel
def _middles(values: Floats, ranked: Floats, counts: Floats, out: Floats) -> None:
    """Weighted medians, by bisecting each sorted row; an argsort would be ten times slower."""
    for j in range(len(values)):
        half = _count_up_to(values[j], counts, np.inf) / 2
        low, high = 0, len(counts) - 1
        while low < high:
            middle = (low + high) // 2
            if (
                np.isnan(ranked[j, middle])
                or _count_up_to(values[j], counts, ranked[j, middle]) >= half
            ):
                high = middle
            else:
                low = middle + 1
        if half and _count_up_to(values[j], counts, ranked[j, low]) == half:
            while ranked[j, high] == ranked[j, low]:
                high += 1
        out[j] = (ranked[j, low] + ranked[j, high]) / 2 if half else 0.0


@kernel
def _count_up_to(row: Floats, counts: Floats, limit: float) -> float:
    total = 0.0
    for i in range(len(row)):
        total += counts[i] * (row[i] <= limit)
    return total


@kernel
def _mark_gaps(values: Floats, features: Ints, columns: Ints, out: Bools) -> None:
    for j in range(len(features)):
        row = values[features[j]]
        for i in range(len(columns)):
            out[j, i] = np.isnan(row[np.uintp(columns[i])])


@kernel
def _gather(row: Floats, columns: Ints, fill: float, out: Floats) -> bool:
    """Copies a feature's values, with `fill` for gaps, and tells whether there were any."""
    for i in range(len(columns)):
        out[i] = row[np.uintp(columns[i])]  # unsigned, so that numba adds no test for wrapping
    gaps = 0
    for i in range(len(columns)):
        gaps += np.isnan(out[i])
        out[i] = fill if np.isnan(out[i]) else out[i]
    return gaps > 0


@kernel
def _moments(filled: Floats, counts: Floats) -> tuple[float, float]:
    """A feature's mean and standard deviation; 1 for the latter if it is constant."""
    # Measured from the first value, a constant feature has a variance of exactly 0.
    first, total, mean, variance = filled[0], 0.0, 0.0, 0.0
    for i in range(len(counts)):
        total += counts[i]
        mean += counts[i] * (filled[i] - first)
    mean /= total
    for i in range(len(counts)):
        variance += counts[i] * (filled[i] - first - mean) * (filled[i] - first - mean)
    varies = variance > total * (1e-14 * (first + mean)) ** 2
    return first + mean, np.sqrt(variance / total) if varies else 1.0


@kernel
def _standardise(
    values: Floats,
    features: Ints,
    columns: Ints,
    counts: Floats,
    medians: Floats,
    centres: Floats,
    scales: Floats,
    x: Floats,
    offset: int,
) -> bool:
    """Fills the columns of `x` from `offset` on, and tells whether it imputed any value."""
    imputed = False
    strip = np.empty((8, len(columns)))  # eight features fill a cache line of `x`
    for start in range(0, len(features), 8):
        width = min(8, len(features) - start)
        for k in range(width):
            j, line = start + k, strip[k]
            imputed |= _gather(values[features[j]], columns, medians[j], line)
            if len(counts):
                centres[j], scales[j] = _moments(line, counts)
            centre, factor = centres[j], 1 / scales[j]
            for i in range(len(columns)):
                line[i] = (line[i] - centre) * factor
        for i in range(len(columns)):
            out = x[i, offset + start :]
            for k in range(width):
                out[k] = strip[k, i]
    return imputed


@kernel
def _linear(x: Floats, coefficients: Floats) -> Floats:
    """Multiply features by coefficients. Unlike BLAS, it gives equal rows equal predictions."""
    predicted = np.empty((len(x), len(coefficients)))
    for i in range(len(x)):
        for k in range(len(coefficients)):
            total = 0.0
            for j in range(x.shape[1]):
                total += x[i, j] * coefficients[k, j]
            predicted[i, k] = total
    return predicted

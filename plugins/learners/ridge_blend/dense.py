"""Ridge on all features of a block, with each target's penalty chosen by leaving out patients.

With H the hat matrix, which includes the intercept, let M = I - H. The residuals are e = M y, and
a patient's errors when left out are e[P] divided by M[P, P]. One eigendecomposition gives M for
every penalty. A target's gaps G are taken out of it by the Schur complement
M - M[:, G] inv(M[G, G]) M[G, :], unless decomposing its own rows is quicker. Both are exact.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from auditkit.sdk import Bools, Floats, Ints

from .patients import Outcomes, Patients

PENALTIES = 4.0 ** np.arange(2, -8, -1)
"""For each feature of the block. They are tried in turn, until a target's error rises."""
ALWAYS_TRIED = 3
BETTER = 1 - 1e-7
"""An error must fall by more than rounding could make it."""
MOST_REACH = 2
"""A target's rows may be far more alike than the others. Its slopes are shrunk until no training
row is predicted further from its mean than so many times its furthest outcome."""

_MOST_CELLS = 50_000
_MOST_SQUARED_ROWS = 5000
_SETUP_FLOPS = 5e7

Solver: TypeAlias = Callable[[float, Ints], tuple[Floats, Floats]]
"""From a penalty and some targets, their residuals and their errors when left out."""


@dataclass(frozen=True)
class TunedRidge:
    """Arrays are targets by rows. The coefficients are `duals @ x`."""

    duals: Floats
    intercepts: Floats
    left_out: Floats
    """The prediction for each row without its patient, less the mean that it starts from."""


@dataclass(frozen=True)
class _Spectrum:
    """The principal components of some rows, each row scaled by the root of its weight."""

    values: Floats
    vectors: Floats
    """Rows by components. The first is the intercept, which no penalty shrinks."""
    patients: Patients

    def hat_root(self, penalty: float) -> Floats:
        return self.vectors * np.sqrt(np.r_[1.0, self.values / (self.values + penalty)])


def tuned_ridge(x: Floats, outcomes: Outcomes) -> TunedRidge:
    roots = np.sqrt(outcomes.weights)
    gram = x @ x.T if x.shape[1] >= len(x) else None
    width = int(x.any(axis=0).sum())  # a constant feature must not raise the penalty
    duals, errors = np.zeros_like(outcomes.values), outcomes.surprises.copy()
    for targets, rows, solver in _solvers(x, gram, outcomes) if width else ():
        found = _tune(solver, len(targets), len(rows), width)
        at = np.ix_(targets, rows)
        duals[at], errors[at] = found[0] * roots[rows], found[1] / roots[rows]
    # The fitted values of a target's own rows must have its mean, which is 0.
    shares = outcomes.counts / np.maximum(outcomes.counts.sum(axis=1, keepdims=True), 1)
    pairs = (duals @ x, shares @ x) if gram is None else (duals @ gram, shares)
    intercepts = -np.einsum("ij,ij->i", *pairs)
    if len(gapped := np.flatnonzero(~outcomes.measured.all(axis=1))):
        fitted = pairs[0][gapped] @ x.T if gram is None else pairs[0][gapped]
        reach = np.abs(fitted + intercepts[gapped, None]).max(axis=1)
        allowed = MOST_REACH * np.abs(outcomes.values[gapped]).max(axis=1)
        factors = np.divide(allowed, reach, out=np.ones_like(reach), where=reach > allowed)
        duals[gapped] *= factors[:, None]
        intercepts[gapped] *= factors
    return TunedRidge(duals, intercepts, outcomes.surprises - errors)


def _tune(solver: Solver, targets: int, rows: int, width: int) -> tuple[Floats, Floats]:
    """Each target's duals and left-out errors under its best penalty."""
    duals, errors = np.zeros((2, targets, rows))
    least, active = np.full(targets, np.inf), np.arange(targets)
    for tried, penalty in enumerate(width * PENALTIES, 1):
        residuals, left_out = solver(penalty, active)
        squares = np.einsum("ij,ij->i", left_out, left_out)
        better = squares < BETTER * least[active]
        at = active[better]
        least[at], duals[at], errors[at] = (
            squares[better],
            residuals[better] / penalty,
            left_out[better],
        )
        if tried >= ALWAYS_TRIED and not len(active := at):
            break
    return duals, errors


def _solvers(
    x: Floats, gram: Floats | None, outcomes: Outcomes
) -> Iterator[tuple[Ints, Ints, Solver]]:
    """Groups of targets, the rows that they are solved on, and the quickest way to solve them."""
    y, count = outcomes.values * np.sqrt(outcomes.weights), len(x)
    alike: dict[bytes, list[int]] = {}
    for target in outcomes.learnable.tolist():
        alike.setdefault(outcomes.measured[target].tobytes(), []).append(target)
    together: list[int] = []
    for targets in alike.values():
        rows = np.flatnonzero(outcomes.measured[targets[0]])
        if len(alike) > 1 and _complement_is_quicker(count, len(rows), x.shape[1], len(targets)):
            together += targets
        else:
            spectrum = _spectrum(x, gram, outcomes, rows)
            yield (
                np.array(targets),
                rows,
                partial(_without_gaps, spectrum, y[targets][:, rows]),
            )
    if together:
        spectrum = _spectrum(x, gram, outcomes, rows := np.arange(count))
        solver = partial(_with_gaps, spectrum, y[together], ~outcomes.measured[together])
        yield np.array(together), rows, solver


def _complement_is_quicker(rows: int, measured: int, features: int, targets: int) -> bool:
    rank, gaps = min(measured, features), rows - measured
    own = _SETUP_FLOPS + 12 * rank**3 + 4 * measured * rank**2
    return rows <= _MOST_SQUARED_ROWS and targets * (10 * rows * gaps**2 + 30 * gaps**3) < own


def _spectrum(x: Floats, gram: Floats | None, outcomes: Outcomes, rows: Ints) -> _Spectrum:
    """From the rows' Gram matrix or, if rows outnumber features, from the features'."""
    weights = outcomes.weights[rows]
    roots, shares = np.sqrt(weights)[:, None], weights / weights.sum()
    if gram is None:
        centred = x[rows]
        centred -= shares @ centred
        centred *= roots
        values, vectors = np.linalg.eigh(centred.T @ centred)
    else:
        centred = gram[np.ix_(rows, rows)]
        centred -= shares @ centred
        centred -= (centred @ shares)[:, None]
        values, vectors = np.linalg.eigh(centred * roots * roots.T)
    real = values > 1e-13 * weights.sum() * x.shape[1]  # the rest is rounding
    values, vectors = values[real], vectors[:, real]
    if gram is None:
        vectors = centred @ (vectors / np.sqrt(values))
    patients = Patients.of(outcomes.patients.codes[rows])
    return _Spectrum(values, np.column_stack([np.sqrt(shares), vectors]), patients)


def _without_gaps(
    spectrum: _Spectrum, y: Floats, penalty: float, targets: Ints
) -> tuple[Floats, Floats]:
    root = spectrum.hat_root(penalty)
    residuals = y[targets] - y[targets] @ root @ root.T
    errors = residuals / (1 - np.einsum("ij,ij->i", root, root))
    for rows in spectrum.patients.repeated:
        own, known = root[rows], residuals.T[rows]
        if rows.shape[1] <= root.shape[1]:
            left_out = np.linalg.solve(np.eye(rows.shape[1]) - own @ own.mT, known)
        else:  # by Woodbury's identity, so that a group of thousands of rows costs little
            inner = np.eye(root.shape[1]) - own.mT @ own
            left_out = known + own @ np.linalg.solve(inner, own.mT @ known)
        errors.T[rows] = left_out
    return residuals, errors


def _with_gaps(
    spectrum: _Spectrum, y: Floats, gaps: Bools, penalty: float, targets: Ints
) -> tuple[Floats, Floats]:
    root, count = spectrum.hat_root(penalty), y.shape[1]
    maker = np.eye(count) - root @ root.T
    residuals, gaps = y[targets] @ maker, gaps[targets]
    errors = np.empty_like(residuals)
    within = [(rows, maker[rows[:, :, None], rows[:, None]]) for rows in spectrum.patients.repeated]
    for batch in _batches(gaps.sum(axis=1), count, int(np.square(spectrum.patients.sizes).sum())):
        absent = np.nonzero(lacking := gaps[batch])[1].reshape(len(batch), -1)
        whiten = np.linalg.inv(np.linalg.cholesky(maker[absent[:, :, None], absent[:, None]]))
        reach, own = whiten @ maker[absent], residuals[batch]
        own -= (np.take_along_axis(own, absent, 1)[:, None] @ whiten.mT @ reach)[:, 0]
        own[lacking] = 0.0
        left_out = own / (maker.diagonal() - np.einsum("bgi,bgi->bi", reach, reach) + lacking)
        for rows, corner in within:
            part = reach[:, :, rows].transpose(0, 2, 1, 3)
            corners = corner - part.mT @ part + lacking[:, rows, None] * np.eye(rows.shape[1])
            left_out[:, rows] = np.linalg.solve(corners, own[:, rows, None])[..., 0]
        left_out[lacking] = 0.0
        residuals[batch], errors[batch] = own, left_out
    return residuals, errors


def _batches(gaps: Ints, rows: int, pairs: int) -> Iterator[Ints]:
    """Targets with equally many gaps, few enough at a time to stay in the processor's cache."""
    for size in np.unique(gaps).tolist():
        alike, step = np.flatnonzero(gaps == size), max(1, _MOST_CELLS // (size * rows + pairs))
        for start in range(0, len(alike), step):
            yield alike[start : start + step]

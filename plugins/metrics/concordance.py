"""Discrimination: how often the sample with the event has the higher prediction."""

from collections.abc import Iterator
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from auditkit.sdk import BINARY, Bools, Floats, Ints, Lanes, Resamples, kernel, stats

from .weighted import EventMetric, Scorer

_Places: TypeAlias = NDArray[np.uint32]
"""Unsigned, so that a kernel adds no test for a negative index."""


@kernel
def _concordance(
    order: Ints, starts: Ints, ranks: Ints, events: Bools, weights: Floats, as_event: Floats
) -> Floats:
    """For each weighting, the share of comparable pairs that are in order; a tie counts half.

    Rows enter a Fenwick tree over the predictions' ranks, latest first. An event is compared with
    all that have entered, which include the censorings at its own time but no event at that time.
    It weighs `as_event` in these pairs.
    """
    lanes, size = weights.shape[1], ranks.max() + 1
    tree, tied = np.zeros((size + 1, lanes)), np.zeros((size, lanes))
    entered, lower = np.zeros(lanes), np.zeros(lanes)
    in_order, pairs = np.zeros(lanes), np.zeros(lanes)
    for time in range(len(starts)):
        end = starts[time + 1] if time + 1 < len(starts) else len(order)
        for turn in range(3):  # censorings enter, events are compared, and events enter
            for position in range(starts[time], end):
                row = order[position]
                if events[row] != (turn > 0):
                    continue
                rank = ranks[row]
                if turn == 1:
                    for lane in range(lanes):
                        lower[lane] = tied[rank, lane] / 2
                    node = rank
                    while node > 0:
                        for lane in range(lanes):
                            lower[lane] += tree[node, lane]
                        node -= node & -node
                    for lane in range(lanes):
                        in_order[lane] += as_event[row, lane] * lower[lane]
                        pairs[lane] += as_event[row, lane] * entered[lane]
                else:
                    for lane in range(lanes):
                        tied[rank, lane] += weights[row, lane]
                        entered[lane] += weights[row, lane]
                    node = rank + 1
                    while node <= size:
                        for lane in range(lanes):
                            tree[node, lane] += weights[row, lane]
                        node += node & -node
    for lane in range(lanes):
        in_order[lane] /= pairs[lane]
    return in_order


@kernel
def _permuted_concordance(
    moved: Ints, places: _Places, ranks: _Places, starts: Ints, as_event: Floats
) -> float:
    """`_concordance` for one permutation, in which row i takes the outcome of row `moved[i]`.

    `places` has each outcome's turn, which is past the last for a gap. `starts` bounds the runs of
    censorings, and of events, that share a time. Ranks are tallied singly, by 32 and by 1,024:
    summing those short runs is several times as quick as a walk through a tree.
    """
    taken = np.zeros(len(as_event) + 1, np.uint32)
    for row in range(len(moved)):
        taken[places[moved[row]]] = ranks[row]
    coarse = np.zeros(len(ranks) // 1024 + 1, np.int32)
    middle, fine = np.zeros(32 * len(coarse), np.int32), np.zeros(1024 * len(coarse), np.int32)
    in_order = pairs = 0.0
    for run in range(len(starts) - 1):
        start, end = starts[run], starts[run + 1]
        for place in range(start, end if as_event[start] > 0 else start):
            rank, lower = np.int32(taken[place]), np.int32(0)
            singles, groups = fine[rank & -32 :], middle[(rank >> 10) << 5 :]
            for at in range(32):  # of fixed length, so that it takes no branch
                lower += singles[at] * (at < rank & 31) + groups[at] * (at < (rank >> 5) & 31)
            for at in range(len(coarse)):
                lower += coarse[at] * (at < rank >> 10)
            in_order += as_event[place] * (lower + fine[rank] / 2)
            pairs += as_event[place] * start
        for place in range(start, end):
            entering = taken[place]
            fine[entering] += 1
            middle[entering >> 5] += 1
            coarse[entering >> 10] += 1
    return in_order / pairs


@kernel
def _binary_area(values: Floats, events: Bools, rows: Ints, counts: Lanes, out: Floats) -> None:
    """Fill `out` with the AUROC of each resample, in one pass over cells of rising `values`."""
    lanes = counts.shape[2]
    for block in range(len(counts)):
        drawn, start = counts[block], 0
        below, tied = np.zeros(lanes), np.zeros(lanes)
        cases, in_order = np.zeros(lanes), np.zeros(lanes)
        while start < len(values):
            end = start
            while end < len(values) and values[end] == values[start]:
                if not events[end]:
                    for lane in range(lanes):
                        tied[lane] += drawn[rows[end], lane]
                end += 1
            for cell in range(start, end):
                if events[cell]:
                    for lane in range(lanes):
                        count = np.float64(drawn[rows[cell], lane])
                        cases[lane] += count
                        in_order[lane] += count * (below[lane] + tied[lane] / 2)
            for lane in range(lanes):
                below[lane] += tied[lane]
                tied[lane] = 0.0
            start = end
        for lane in range(lanes):
            out[block * lanes + lane] = in_order[lane] / (cases[lane] * below[lane])


@kernel
def _permuted_pairs(
    sources: Lanes, order: Ints, starts: Ints, as_case: Floats, as_control: Floats, out: Floats
) -> None:
    """Fill `out` with each permutation's weight of pairs in order. `starts` bounds the ties."""
    lanes = sources.shape[2]
    below, cases, controls = np.empty(lanes), np.zeros(lanes), np.zeros(lanes)
    for block in range(len(sources)):
        in_order = out[block * lanes :]
        for lane in range(lanes):
            below[lane] = in_order[lane] = 0.0
        for tie in range(len(starts) - 1):
            for place in range(starts[tie], starts[tie + 1]):
                moved = sources[block, order[place]]
                for lane in range(lanes):
                    cases[lane] += as_case[moved[lane]]
                    controls[lane] += as_control[moved[lane]]
            for lane in range(lanes):
                in_order[lane] += cases[lane] * (below[lane] + controls[lane] / 2)
                below[lane] += controls[lane]
                cases[lane] = controls[lane] = 0.0


def _ranks(predicted: Floats) -> Ints:
    return np.unique(predicted, return_inverse=True)[1]


def _each(sources: Lanes) -> Iterator[Ints]:
    """Each permutation, contiguous in memory."""
    for block in sources:
        yield from np.ascontiguousarray(block.T)


class Concordance(EventMetric):
    """A share of pairs that are in the right order."""

    better = 1
    chance = 0.5
    scale_free = True
    value_range: ClassVar[tuple[float, float]] = (0.0, 1.0)


class Auroc(Concordance):
    """The area under the ROC curve; for survival, at the horizon and weighted for censoring."""

    title = "AUROC"

    def scorer(self, observed: Floats, predicted: Floats) -> Scorer:
        follow_up = stats.FollowUp(self._outcome_type, observed)
        cases, controls = np.flatnonzero(follow_up.events), np.flatnonzero(follow_up.event_free)
        controls = controls[np.argsort(predicted[controls], kind="stable")]
        below = np.searchsorted(predicted[controls], predicted[cases], "left")
        up_to = np.searchsorted(predicted[controls], predicted[cases], "right")
        censored = len(cases) + len(controls) < len(observed)

        def scores(weights: Floats) -> Floats:
            # All controls share one censoring weight, which cancels.
            passed = np.zeros((len(controls) + 1, weights.shape[1]))
            np.cumsum(weights[controls], axis=0, out=passed[1:])
            as_case = weights[cases]
            if censored:
                as_case /= follow_up.uncensored(weights)[cases]
            in_order = np.einsum("rl,rl->l", as_case, passed[below] + passed[up_to])
            return in_order / (2 * as_case.sum(axis=0) * passed[-1])

        return scores

    def score_resamples(self, resamples: Resamples) -> Floats:
        if self._outcome_type != BINARY:
            return super().score_resamples(resamples)
        scores = np.empty((len(resamples.observed), resamples.size))
        for y, x, kept, out in zip(
            resamples.observed, resamples.predicted, resamples.complete, scores, strict=True
        ):
            cells = np.flatnonzero(kept)[np.argsort(x[kept])]
            rows = cells if resamples.rows is None else resamples.rows[cells]
            _binary_area(x[cells], y[cells] == 1, rows, resamples.counts, out)
        return scores

    def score_permutations(self, observed: Floats, predicted: Floats, sources: Lanes) -> Floats:
        scores = np.empty((len(observed), sources.shape[0] * sources.shape[2]))
        for target, (y, x) in enumerate(zip(observed, predicted, strict=True)):
            known, order = np.isfinite(y), np.argsort(x, kind="stable")
            starts = np.append(np.unique(x[order], return_index=True)[1], len(x))
            follow_up = stats.FollowUp(self._outcome_type, y[known])
            as_case, as_control = np.zeros((2, len(y)))
            as_case[known] = (
                follow_up.events / follow_up.uncensored(np.ones((known.sum(), 1)))[:, 0]
            )
            as_control[known] = follow_up.event_free
            pairs = as_case.sum() * as_control.sum() or np.nan
            _permuted_pairs(sources, order, starts, as_case, as_control, scores[target])
            scores[target] /= pairs
        return scores


class HarrellC(Concordance):
    """Harrell's concordance index, over follow-up to the horizon."""

    title = "C-index"
    outcome_types = frozenset({"survival"})
    weighs_censoring: ClassVar[bool] = False

    def _as_event(self, follow_up: stats.FollowUp, weights: Floats) -> Floats:
        return weights / follow_up.uncensored(weights) ** 2 if self.weighs_censoring else weights

    def scorer(self, observed: Floats, predicted: Floats) -> Scorer:
        follow_up, ranks = stats.FollowUp(self._outcome_type, observed), _ranks(predicted)
        rows = follow_up.order, follow_up.starts, ranks, follow_up.events

        def scores(weights: Floats) -> Floats:
            weights = np.ascontiguousarray(weights)
            return _concordance(*rows, weights, self._as_event(follow_up, weights))

        return scores

    def score_permutations(self, observed: Floats, predicted: Floats, sources: Lanes) -> Floats:
        scores = np.full((len(observed), sources.shape[0] * sources.shape[2]), np.nan)
        for target, (y, x) in enumerate(zip(observed, predicted, strict=True)):
            if not (known := np.isfinite(y)).any():
                continue
            follow_up = stats.FollowUp(self._outcome_type, y[known])
            as_event = self._as_event(follow_up, np.ones((known.sum(), 1)))[:, 0]
            # Latest first, with each time's censorings before its events.
            order = np.lexsort((follow_up.events, follow_up.place))
            events = follow_up.events[order]
            starts = np.flatnonzero(
                np.diff(2 * follow_up.place[order] + events, prepend=-1, append=-1)
            )
            places = np.full(len(y), len(order), np.uint32)
            places[np.flatnonzero(known)[order]] = np.arange(len(order))
            rows = places, _ranks(x).astype(np.uint32), starts, as_event[order] * events
            for at, moved in enumerate(_each(sources)):
                scores[target, at] = _permuted_concordance(moved, *rows)
        return scores


class UnoC(HarrellC):
    """Uno's concordance index, in which pairs are weighted for censoring."""

    title = "Uno's C-index"
    weighs_censoring = True

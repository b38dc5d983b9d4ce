"""Checks of a metric: that weights mean repeated rows, and that its declared facts are true."""

from functools import cached_property

import numpy as np

from auditkit import stats
from auditkit.contracts.base import Floats
from auditkit.contracts.metrics import Metric, NamedMetric, Resamples
from auditkit.contracts.outcomes import BINARY, CONTINUOUS, OutcomeType, Survival
from auditkit.stats.resampling import in_lanes
from auditkit.testing.trial import Trial, require

_ROWS = 40


def _same(first: Floats | float, second: Floats | float) -> bool:
    return np.shape(first) == np.shape(second) and np.allclose(
        first, second, rtol=1e-7, atol=1e-9, equal_nan=True
    )


class MetricTrial(Trial[Metric]):
    """Scores synthetic outcomes of the first type that it serves, with ties, gaps and weights."""

    @cached_property
    def kind(self) -> OutcomeType:
        kinds = (CONTINUOUS, BINARY, Survival(horizon=3.5))
        return next((one for one in kinds if one.name in self.plugin.outcome_types), CONTINUOUS)

    def _pairs(self, *shape: int) -> tuple[Floats, Floats]:
        """Synthetic outcomes and related positive predictions, both with ties."""
        signal, noise = np.random.default_rng(0).uniform(1, 3, (2, *shape))
        observed, predicted = (signal + noise).round(1), (signal + 2).round(1)
        if self.kind == CONTINUOUS:
            return observed, predicted
        risks = (predicted - 2.9) / 2.2
        if self.kind == BINARY:
            return (observed > 4).astype(np.float64), risks
        return Survival.pack(7 - observed, np.arange(shape[-1]) % 4 > 0), risks

    @cached_property
    def named(self) -> NamedMetric:
        return NamedMetric.of(type(self.plugin).__name__, self.plugin, self.kind)

    def inputs(self) -> tuple[Floats, Floats, Floats]:
        weights = np.random.default_rng(1).integers(1, 5, _ROWS)
        return *self._pairs(_ROWS), weights.astype(np.float64)

    def output(self, inputs: tuple[Floats, Floats, Floats]) -> float:
        return float(self.named.plugin.score(*inputs))

    def _plain(self, observed: Floats, predicted: Floats) -> float:
        kept = np.isfinite(observed)
        return self.output((observed[kept], predicted[kept], np.ones(kept.sum())))

    def check_weights_repeat_rows(self) -> None:
        observed, predicted, weights = self.inputs()
        rows = np.repeat(np.arange(_ROWS), weights.astype(int))
        require(np.isfinite(self.first.output), "It gave no score for ordinary rows.")
        require(
            _same(self.first.output, self._plain(observed[rows], predicted[rows])),
            "A row of weight 3 must count as three copies of it, or its intervals will be wrong.",
        )

    def check_row_order_ignored(self) -> None:
        order = np.random.default_rng(2).permutation(_ROWS)
        observed, predicted, weights = (values[order] for values in self.inputs())
        again = self.output((observed, predicted, weights))
        require(_same(self.first.output, again), "The score depends on the order of the rows.")

    def check_fast_paths_agree(self) -> None:
        metric, random = self.named.plugin, np.random.default_rng(3)
        observed, predicted = self._pairs(3, _ROWS)
        observed[1, ::5] = np.nan
        for rows in (None, np.arange(_ROWS) // 2):  # a pooled task has several cells in a row
            counts = random.integers(4, size=(6, _ROWS if rows is None else _ROWS // 2))
            lanes = in_lanes(counts.astype(np.uint8), _ROWS)
            given = Resamples(observed, predicted, lanes, rows)
            require(
                _same(metric.score_resamples(given), Metric.score_resamples(metric, given)),
                "`score_resamples` must give what `score` gives for each target and resample.",
            )
        sources = np.array([random.permutation(_ROWS) for _ in range(6)], np.uint32)
        fast = metric.score_permutations(observed, predicted, in_lanes(sources, _ROWS))
        pairs = zip(observed, predicted, strict=True)
        slow = np.array([[self._plain(y[moved], x) for moved in sources] for y, x in pairs])
        require(
            fast is None or _same(fast, slow),
            "`score_permutations` must give what `score` gives for each target and permutation.",
        )

    def check_direction_holds(self) -> None:
        observed, predicted = self._pairs(_ROWS)
        close = observed + (predicted - observed) / 10 if self.kind == CONTINUOUS else predicted
        lead = self._plain(observed, close) - self._plain(observed, predicted[::-1])
        require(
            not self.named.better or self.named.better * lead > 0,
            f"With `better = {self.named.better}`, unrelated predictions beat close ones.",
        )

    def check_chance_holds(self) -> None:
        if (chance := self.named.chance) is None:
            return
        observed, predicted = self._pairs(400)
        shuffled = np.random.default_rng(4).permuted(np.tile(predicted, (50, 1)), axis=1)
        null = stats.score(self.named, observed, shuffled.T)
        require(
            abs(null.mean() - chance) <= null.std() + 1e-9,
            f"Unrelated predictions score about {null.mean():.3g}, and not `chance = {chance}`.",
        )

    def check_free_of_scale(self) -> None:
        observed, predicted, weights = self.inputs()
        stretched = np.exp(observed) if self.kind == CONTINUOUS else observed
        rescaled = self.output((stretched, 10 * predicted**3, weights))
        require(
            not self.named.scale_free or _same(self.first.output, rescaled),
            "It sets `scale_free`, but its score changes with the scale of the values.",
        )

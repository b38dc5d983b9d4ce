"""Each check of a metric fails the metric that breaks its promise."""

import numpy as np
import pytest
from support_metrics import MedianError

from auditkit.testing import ConformanceError, check_plugin, checks_for
from auditkit.testing.trial import Trial
from auditkit_plugins.metrics import Pearson, Spearman


class IgnoresWeights(MedianError):
    def score(self, observed, predicted, weights):
        return np.median(np.abs(observed - predicted))


class ReadsFirstRow(MedianError):
    def score(self, observed, predicted, weights):
        return super().score(observed, predicted, weights) + observed[0]


class WrongResamples(MedianError):
    def score_resamples(self, resamples):
        return Pearson().score_resamples(resamples)


class WrongPermutations(MedianError):
    def score_permutations(self, observed, predicted, sources):
        return Spearman().score_permutations(observed, predicted, sources)


class WrongDirection(MedianError):
    better = 1


class NoDirection(MedianError):
    better = None


class WrongChance(Pearson):
    chance = 0.5


class NotFreeOfScale(Pearson):
    scale_free = True


def test_a_sound_metric_passes():
    check_plugin(MedianError())


FAULTS = [
    (IgnoresWeights, "weights_repeat_rows"),
    (ReadsFirstRow, "row_order_ignored"),
    (WrongResamples, "fast_paths_agree"),
    (WrongPermutations, "fast_paths_agree"),
    (WrongDirection, "direction_holds"),
    (NoDirection, "direction_holds"),
    (WrongChance, "chance_holds"),
    (NotFreeOfScale, "free_of_scale"),
]


@pytest.mark.parametrize(("metric", "name"), FAULTS)
def test_a_faulty_metric_fails(metric, name):
    [check] = [check for check in checks_for(metric()) if check.name == name]
    with pytest.raises(ConformanceError):
        check()


def test_every_check_of_a_metric_has_a_fault():
    shared_by_all_kinds = set(Trial.promises())
    checks = {check.name for check in checks_for(MedianError())}
    assert {name for _, name in FAULTS} == checks - shared_by_all_kinds

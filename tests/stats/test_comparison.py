"""The one rule for "better"."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr
from support_layers import simulate, with_folds

from auditkit.sdk import Interval, PluginError, stats

LAYER = simulate(120, 3)


@pytest.mark.parametrize("metric", ["spearman", "r2"])
def test_the_margin_moves_the_verdict_at_the_intervals_limits(metric):
    paired = stats.difference(LAYER, "model", "lineage", metric)
    margins = {
        paired.low - 0.01: "better",
        paired.low: "unclear",
        paired.overall + 0.001: "behind",
        paired.high + 0.01: "worse",
    }
    for margin, verdict in margins.items():
        found = stats.compare(LAYER, "model", "lineage", metric=metric, margin=margin)
        assert (found.verdict, found.difference) == (verdict, Interval.of(paired))


def test_a_lower_error_is_a_gain():
    found = stats.compare(LAYER, "model", "mean", metric="rmse")
    value, low, high = vars(found.difference).values()
    assert high < 0 and found.gain == Interval(-value, -high, -low) and found.side == 1
    assert stats.compare(LAYER, "mean", "model", metric="rmse").side == -1
    assert stats.compare(LAYER, "model", 5.0, metric="rmse").side == 1
    assert stats.compare(LAYER, "model", 0.1, metric="rmse").side == -1


def test_a_negative_margin_tests_non_inferiority():
    twin = LAYER.predicted["model"] + 0.1 * np.random.default_rng(0).normal(size=(120, 3))
    layer = replace(LAYER, predicted={**LAYER.predicted, "twin": twin})
    assert stats.compare(layer, "twin", "model").side == 0
    assert stats.compare(layer, "twin", "model", margin=-0.05).side == 1


def test_one_target_against_a_model_and_a_number():
    own, other = (
        spearmanr(LAYER.observed[:, 1], LAYER.predicted[name][:, 1]).statistic
        for name in ("model", "lineage")
    )
    found = stats.compare(LAYER, "model", "lineage", target="T1")
    assert (found.score.estimate, found.gain.estimate) == pytest.approx((own, own - other))
    assert found.gain.low == stats.difference(LAYER, "model", "lineage", "spearman").target_low[1]
    assert stats.compare(LAYER, "model", 0.3, target="T1").gain.estimate == pytest.approx(own - 0.3)
    with pytest.raises(PluginError, match="T9"):
        stats.compare(LAYER, "model", 0.3, target="T9")


def test_beating_a_model_that_is_below_chance_shows_no_skill():
    noise = np.random.default_rng(0).normal(size=(120, 3))
    layer = replace(LAYER, predicted={"noise": noise, "inverted": -LAYER.predicted["model"]})
    found = stats.compare(layer, "noise", "inverted")
    assert found.gain.low > 0 and (found.verdict, found.side) == ("artefact", 0)


def test_held_out_targets_are_counted_and_never_tested():
    found = stats.compare(with_folds(LAYER, targets=[0, 1, 2]), "model", "lineage")
    assert (found.tally, found.side, found.gain.low) == ((3, 0), 0, None)
    assert found.gain.estimate == pytest.approx(np.mean(found.by_fold))


def test_a_metric_without_a_direction_judges_nothing():
    with pytest.raises(PluginError, match="direction"):
        stats.compare(LAYER, "model", "mean", metric="calibration_slope")

from dataclasses import replace

import numpy as np
import pytest
from support_layers import FakeStudy, guardrails, make_layer, run_analyses, simulate, with_folds

from auditkit_plugins.analyses import core
from auditkit_plugins.analyses.core.extremes import extreme_predictions


def with_outlier(value, rows=40, **fields):
    """Outcomes run from 0 to 1, and all predictions but one are 0.1 too high."""
    observed = np.tile(np.linspace(0, 1, rows)[:, None], 2)
    predicted = observed + 0.1
    predicted[0, 1] = value
    return make_layer(observed, {"model": predicted}, **fields)


def rows_for(layer):
    training = with_folds(with_outlier(0.1), rows=np.arange(40) % 2)
    return list(extreme_predictions(layer, FakeStudy([training, layer])))


@pytest.mark.parametrize(("value", "count"), [(2.0, 0), (2.01, 1), (-1.0, 0), (-1.01, 1)])
@pytest.mark.parametrize("pooled", [False, True])
def test_a_prediction_is_extreme_beyond_one_width_of_the_training_range(value, count, pooled):
    assert len(rows_for(with_outlier(value, pooled=pooled))) == count


@pytest.mark.parametrize(("rows", "count"), [(900, 1), (902, 0)])
def test_it_must_make_half_of_the_squared_error(rows, count):
    # 3² against 0.1² for each other row.
    assert len(rows_for(with_outlier(3.0, rows))) == count


def test_or_half_of_the_variance_of_the_predictions():
    layer = with_outlier(3.0, 902)
    layer.predicted["model"][1:] = 0.5
    assert len(rows_for(layer)) == 1


def test_the_row_gives_the_error_with_and_without_it():
    [row] = rows_for(with_outlier(18.0))
    whole = (0.1 + np.sqrt((18**2 + 39 * 0.01) / 40)) / 2
    facts = [row.values[name] for name in ("count", "total", "value", "target")]
    assert facts == [1, 80, 18.0, "T1"]
    assert np.allclose([row.values["rmse_without"], row.values["rmse"]], [0.1, whole])


def test_another_scale_is_not_judged():
    assert not rows_for(with_outlier(18.0, rank_only=True))


def test_seeded_repeats_are_judged_one_by_one():
    layer = with_folds(with_outlier(18.0), targets=[1, 2], repeated=True)
    [row] = extreme_predictions(layer, FakeStudy([layer]))
    assert row.values["where"].values["seed"] == "2"


def test_good_ranks_with_bad_values_are_told_apart():
    good = simulate(signal=2)
    bad = replace(good, predicted=good.predicted | {"model": good.predicted["model"] + 5})
    fired = [guardrails(run_analyses(core, FakeStudy([one]), one)) for one in (good, bad)]
    assert ["error-above-mean" in rules for rules in fired] == [False, True]


def test_a_layer_says_why_it_has_no_interval_or_not_the_usual_one():
    def fired(layer, **options):
        layer = replace(layer, resampling=replace(layer.resampling, **options))
        about = {"no-interval", "intervals-percentile", "intervals-corrected", "pooling-plain"}
        return about & set(guardrails(core.metrics.Metrics().on_layer(layer, FakeStudy([layer]))))

    folded = with_folds(simulate(20, 1), rows=np.arange(20) % 2)
    assert fired(folded) == fired(simulate(20, 1, repeats=2)) == set()
    assert fired(simulate(18, 1, repeats=2)) == {"no-interval"}
    assert fired(folded, intervals="percentile") == {"intervals-percentile"}
    assert fired(folded, planned_percentiles=True) == {"intervals-corrected"}
    assert fired(replace(folded, pooling="plain")) == {"pooling-plain"}

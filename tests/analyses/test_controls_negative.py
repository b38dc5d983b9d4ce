from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats as reference
from support_layers import FakeStudy, guardrails, make_layer, simulate, tables, with_folds

from auditkit.sdk import Block, InputError
from auditkit_plugins.analyses.controls import NegativeControls
from auditkit_plugins.analyses.controls.negative import scrambled, shuffled
from auditkit_plugins.analyses.controls.signal import signal

ROWS = 90
DONORS = np.arange(ROWS) * 2 // 3
STRATA, FOLDS = DONORS % 3, DONORS % 4


@dataclass
class Pipeline(FakeStudy):
    """A correlation screen and a ridge. If `leaky`, the screen also sees the test rows."""

    leaky: bool = False

    def features(self, layer, block):
        return Block([], [], self.blocks[block])

    def redevelop(self, models, *, observed=None, blocks=None, without=None):
        [name], layer = models, self.layers[0]
        y, blocks = layer.observed if observed is None else observed, self.blocks | (blocks or {})
        x = np.hstack([blocks[b] for b in self.candidates["model"] if b != without])
        predicted = np.empty_like(y)
        for fold in range(4):
            train = fold != FOLDS
            seen = train | self.leaky
            strength = np.abs(reference.zscore(x[seen]).T @ (y[seen] - y[seen].mean(axis=0)))
            for target, chosen in enumerate(np.argsort(-strength, axis=0)[:10].T):
                z = x[:, chosen] - x[train][:, chosen].mean(axis=0)
                slopes = np.linalg.solve(
                    z[train].T @ z[train] + 20 * np.eye(10), z[train].T @ y[train, target]
                )
                predicted[~train, target] = z[~train] @ slopes + y[train, target].mean()
        return with_folds(replace(layer, observed=y, predicted={name: predicted}), rows=FOLDS)


def controls(seed, *, leaky=False, blocks=("expression",), **options):
    """Outcomes with a strong lineage effect, which expression reveals, and repeated donors."""
    rng = np.random.default_rng(seed)
    x = {
        name: rng.normal(size=(60, 150))[DONORS] + rng.normal(0, 0.3, (ROWS, 150))
        for name in blocks
    }
    x["expression"][:, :20] += rng.normal(size=(3, 20))[STRATA]
    y = 0.3 * x["expression"][:, 30:34] + rng.normal(size=(60, 4))[DONORS]
    y += rng.normal(size=(3, 4))[STRATA]
    study = Pipeline([make_layer(y, {}, groups=DONORS, strata=STRATA)], {"model": blocks})
    study.seed, study.blocks, study.leaky = seed, x, leaky
    study.layers = [study.redevelop(["model"])]
    return list(NegativeControls(**options).on_layer(study.layers[0], study))


def test_an_honest_study_passes_though_it_keeps_its_lineage_signal():
    found = controls(0, blocks=("expression", "mutation"))
    assert set(guardrails(found)) == {"controls-pass"}
    plain, within, _, irrelevant = tables(found)["negative_controls"].to_dicts()
    assert plain["mark"] == 0
    assert within["score"] > 0.2 and within["mark"] > 0.2
    assert irrelevant["score"] > 0.2 and irrelevant["mark"] > 0.2


def test_honest_studies_fail_no_more_often_than_the_level():
    passed = [
        tables(controls(seed, repeats=1, alpha=0.1))["negative_controls"]["passed"]
        for seed in range(40)
    ]
    assert 0.01 < 1 - np.mean(passed) < 0.13


def test_a_screen_that_sees_the_test_rows_trips_every_control():
    found = controls(0, leaky=True)
    assert not tables(found)["negative_controls"]["passed"].any()
    kinds = {rule: row.kind for rule, row in guardrails(found).items()}
    assert kinds == {"shuffle-beats-mark": "alert", "scramble-beats-mark": "alert"}


def test_a_split_that_reuses_samples_lets_scrambled_features_identify_them():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(ROWS, 1)) + rng.normal(size=(ROWS, 6))

    class Recall(FakeStudy):
        def redevelop(self, models, *, observed=y, blocks=None):
            others = (observed.sum(axis=1, keepdims=True) - observed) / 5
            return with_folds(make_layer(observed, {"model": others}), targets=np.arange(6))

    study = Recall(blocks={("development", "expression"): Block([], [], y)})
    study.layers = [study.redevelop(["model"])]
    found = list(NegativeControls().on_layer(study.layers[0], study))
    assert set(guardrails(found)) == {"scramble-identifies-samples"}


def test_an_unknown_model_is_refused():
    with pytest.raises(InputError, match='Did you mean "model"'):
        controls(0, model="modle")


def test_the_lineage_mark_is_the_mean_score_under_permutation_within_folds_and_strata():
    folds, rng = np.arange(60) % 2, np.random.default_rng(0)
    layer = with_folds(simulate(60, 1), rows=folds)
    x, blocks = layer.predicted["model"], np.arange(60) % 6

    def score(y):
        ranks = [[reference.rankdata(v[folds == f], axis=0) for v in (y, x)] for f in (0, 1)]
        return np.mean([reference.pearsonr(*pair).statistic for pair in ranks])

    found = signal(layer, "model", within_strata=True)
    assert found.score == pytest.approx(score(layer.observed))
    null = shuffled(np.tile(layer.observed, 20_000), blocks, rng)
    assert found.mark == pytest.approx(score(null), abs=0.004)


def test_shuffling_keeps_gaps_and_each_strata_values():
    observed, strata = simulate(60, gaps=0.3).observed, np.arange(60) % 3
    result = shuffled(observed, strata, np.random.default_rng(0))
    np.testing.assert_array_equal(np.isnan(result), np.isnan(observed))
    np.testing.assert_array_equal(np.sort(result[::3], axis=0), np.sort(observed[::3], axis=0))
    assert (result == observed).mean() < 0.15


def test_scrambling_keeps_a_shared_sample_whole_and_a_missing_block_missing():
    samples = np.r_[np.arange(20), np.arange(20)]
    values = np.where(samples < 3, np.nan, samples)[:, None]
    result = scrambled(values, samples, np.random.default_rng(0))
    np.testing.assert_array_equal(result[:20], result[20:])
    assert np.isnan(result[:3]).all() and (result != values).mean() > 0.7
    assert sorted(result[3:20, 0]) == list(range(3, 20))

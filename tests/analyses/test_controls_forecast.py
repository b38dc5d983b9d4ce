from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats as reference
from support_layers import FakeStudy, guardrails, make_layer, simulate, tables, with_folds

from auditkit.sdk import Question, Resampling, stats
from auditkit_plugins.analyses.controls import Power, ResidualPerformance
from auditkit_plugins.analyses.controls.hypothesis_power import HypothesisPower
from auditkit_plugins.analyses.controls.residual import LINEAGES, residual_correlation

RESAMPLING = Resampling(seed=1, resamples=400)


def cohort(rows, seed, *, kept=1.0, repeats=1, **fields):
    """One population: each correlation is `kept` times that of development."""
    rng, donors = np.random.default_rng(seed), np.arange(rows) // repeats

    def draw(shared=0.0):
        values = shared**0.5 * rng.normal(size=(rows, 1)) + (1 - shared) ** 0.5 * rng.normal(
            size=(rows, 6)
        )
        return values[donors]

    feature, weak = draw(0.3), draw()
    y = kept * 0.35 * feature + np.sqrt(1 - (kept * 0.35) ** 2) * draw(0.3)
    models = {"model": feature, "lineage": 0.5 * feature + 0.75**0.5 * weak, "mean": 0 * y}
    return make_layer(y, models, groups=donors, resampling=RESAMPLING, **fields)


@pytest.fixture(scope="module")
def study():
    return FakeStudy([with_folds(cohort(5000, 0), rows=np.arange(5000) % 5)])


def forecast(study, layer, **options):
    locked = replace(layer, observed=None)
    return list(Power(alternatives=(), **options).before_unlock(locked, study))


@pytest.mark.parametrize(("rows", "repeats", "attenuation"), [(60, 1, 0.0), (300, 3, 0.5)])
def test_forecast_widths_and_chances_match_realised_ones(study, rows, repeats, attenuation):
    shape = {"kept": 1 - attenuation, "repeats": repeats, "cohort": "new", "role": "validation"}
    layers = [cohort(rows, seed, **shape) for seed in range(1, 151)]
    found = forecast(study, layers[0], attenuation=attenuation)
    row = tables(found)["power"].filter(reference="lineage").row(0, named=True)
    scores = [stats.estimate(layer, "model", "spearman") for layer in layers]
    gains = [stats.difference(layer, "model", "lineage", "spearman") for layer in layers]
    assert row["width"] == pytest.approx(np.mean([s.high - s.low for s in scores]), rel=0.1)
    assert row["gain_width"] == pytest.approx(np.mean([g.high - g.low for g in gains]), rel=0.1)
    assert row["chance"] == pytest.approx(np.mean([g.low > 0 for g in gains]), abs=0.1)


def test_the_chance_that_is_enough_is_the_threshold(study):
    layer = cohort(40, 1)
    chance = tables(forecast(study, layer))["power"]["chance"].min()
    assert set(guardrails(forecast(study, layer, enough=chance))) == {"power-enough"}
    assert set(guardrails(forecast(study, layer, enough=chance + 0.001))) == {"power-low"}


def test_repeats_of_a_donor_count_in_full_where_development_shows_them_unrelated():
    pairs = pl.Series(np.arange(1500) // 2).cast(pl.String)
    folds = with_folds(cohort(1500, 0), rows=np.arange(1500) // 2 % 5)
    unrelated = FakeStudy([replace(folds, samples=folds.samples.with_columns(group=pairs))])
    single, paired = (
        tables(forecast(unrelated, cohort(100, 1, repeats=repeats)))["power"]["width"][0]
        for repeats in (1, 2)
    )
    assert paired == pytest.approx(single, rel=0.05)


def test_no_forecast_is_made_from_a_split_of_targets():
    by_target = FakeStudy([with_folds(cohort(50, 0), targets=np.arange(6) % 2)])
    assert set(guardrails(forecast(by_target, cohort(40, 1)))) == {"power-unavailable"}


def residuals(layer):
    return list(ResidualPerformance().on_layer(layer, FakeStudy([layer])))


def test_residual_correlations_match_least_squares():
    import statsmodels.formula.api as formula

    layer = simulate(60, gaps=0.2, metric="rmse")
    cells = {"y": layer.observed.ravel(), "x": layer.predicted["model"].ravel()}
    cells |= {"target": np.tile(np.arange(4), 60), "stratum": np.repeat(np.arange(60) % 3, 4)}
    cells = pl.DataFrame(cells).drop_nans().to_pandas()
    found = residuals(layer)
    row = tables(found)["residual_performance"].row(0, named=True)
    terms = {"raw": "1", "within_targets": "C(target)", "within_lineages": "C(target)*C(stratum)"}
    for column, term in terms.items():
        sides = (formula.ols(f"{side} ~ {term}", cells).fit().resid for side in "yx")
        assert row[column] == pytest.approx(reference.pearsonr(*sides).statistic)
    assert set(guardrails(found)) == {"residual-signal"}


def test_under_a_rank_metric_one_wild_prediction_does_not_decide():
    layer = simulate()
    layer.predicted["model"][0, 0] = 1e6
    row = tables(residuals(layer))["residual_performance"].row(0, named=True)
    y, x = layer.observed, layer.predicted["model"]
    assert row["raw"] == pytest.approx(reference.spearmanr(y.ravel(), x.ravel()).statistic)
    each = [reference.spearmanr(*pair).statistic for pair in zip(y.T, x.T, strict=True)]
    assert row["within_targets"] == pytest.approx(np.mean(each))


def means_only(seed, lineages=3):
    rng, strata = np.random.default_rng(seed), np.arange(60) % lineages
    means = 3 * rng.normal(size=4) + rng.normal(size=(lineages, 4))[strata]
    y, x = means + rng.normal(size=(2, 60, 4))
    return make_layer(y, {"model": x}, strata=strata)


def test_a_model_of_means_alone_looks_good_until_they_are_removed():
    found = residuals(means_only(0))
    assert tables(found)["residual_performance"]["raw"].item() > 0.6
    assert set(guardrails(found)) == {"residual-no-signal"}


def test_residual_intervals_cover_with_two_samples_in_each_lineage():
    sides = [
        residual_correlation(means_only(seed, 30), "model", LINEAGES).side for seed in range(150)
    ]
    assert 0.9 <= np.mean(np.equal(sides, 0)) < 1


def test_seeded_repeats_are_only_described():
    layer = with_folds(simulate(), rows=np.arange(80) % 2, repeated=True)
    assert set(guardrails(residuals(layer))) == {"residual-described"}


def test_a_forecast_for_the_best_of_several_noise_models_expects_next_to_no_gain():
    plain, corrected = [], []
    for seed in range(12):
        rng, names = np.random.default_rng(seed), list("abcdefgh")
        y = rng.normal(size=(100, 1))
        models = {name: rng.normal(size=y.shape) for name in names} | {"mean": 0 * y}
        source = with_folds(make_layer(y, models), rows=np.arange(100) % 5)
        best = max(names, key=lambda name: stats.estimate(source, name, "spearman").overall)
        for gains, tried in ((plain, [best]), (corrected, names)):
            study = FakeStudy([source], dict.fromkeys(tried, ("expression",)), {"mean": []}, best)
            found = forecast(study, make_layer(y, models, role="holdout"))
            gains.append(tables(found)["power"]["gain"].item())
    assert np.mean(plain) > 0.1
    assert np.mean(corrected) < np.mean(plain) / 2


def test_the_forecast_against_a_number_allows_for_the_skew_that_its_test_does():
    def drawn(rows, seed):
        x, noise = np.random.default_rng(seed).normal(size=(2, rows, 1))
        return make_layer(0.8 * x + 0.6 * noise, {"model": x})

    question, level = Question("claim", "model", 0.5, None, "spearman", 0.0), 0.05 / 30
    analysis, locked, chances = HypothesisPower(attenuation=0, alternatives=()), drawn(60, 0), []
    for pilot in (drawn(2000, seed) for seed in range(1000, 1020)):
        [(_, found)] = analysis._from_development(locked, question, pilot, level, FakeStudy([]))
        chances.append([found.chance(60), replace(found, tail=0).chance(60)])
    came_true = np.mean([question.compare(drawn(60, seed)).p < level for seed in range(1000)])
    said, without_skew = np.mean(chances, axis=0)
    assert said == pytest.approx(came_true, abs=0.05) and without_skew > came_true + 0.05

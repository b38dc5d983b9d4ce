from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats as reference
from support_layers import FakeStudy, figures, guardrails, make_layer, simulate, tables, with_folds

from auditkit import sdk
from auditkit_plugins.analyses.transfer import (
    Attenuation,
    Concordance,
    Distributions,
    DonorAudit,
    LineageGain,
    LineageSensitivity,
    Synthesis,
    WithinSample,
)


def cohort(name="external", rows=90, targets=8, **options):
    return simulate(rows, targets, cohort=name, role="validation", **options)


def on_layer(analysis, layer):
    return list(analysis.on_layer(layer, FakeStudy([layer])))


def on_study(analysis, *layers, **options):
    return list(analysis.on_study(FakeStudy(list(layers), **options)))


def correlations(layer, rows=slice(None), model="model"):
    pairs = zip(layer.observed[rows].T, layer.predicted[model][rows].T, strict=True)
    return np.array([reference.spearmanr(y, x, nan_policy="omit").statistic for y, x in pairs])


def predicting(layer, **models):
    return replace(layer, predicted=layer.predicted | models)


def test_subgroups_and_omitted_lineages_match_scipy():
    layer = cohort(gaps=0.1)
    found = on_layer(LineageSensitivity(), layer)
    for row in tables(found)["lineage_subgroups"].to_dicts():
        inside = (layer.samples["stratum"] == row["lineage"]).to_numpy()
        assert row["estimate"] == pytest.approx(correlations(layer, inside).mean())
        assert row["left_out"] == pytest.approx(correlations(layer, ~inside).mean())
        assert row["low"] < row["estimate"] < row["high"]
    assert set(guardrails(found)) == {"signal-within-lineages", "no-lineage-decides"}


@pytest.mark.parametrize(("size", "small"), [(6, True), (7, False)])
def test_a_lineage_under_seven_samples_is_only_described(size, small):
    layer = cohort()
    strata = pl.Series(["rare"] * size + ["common"] * (90 - size))
    found = on_layer(
        LineageSensitivity(), replace(layer, samples=layer.samples.with_columns(stratum=strata))
    )
    rare = tables(found)["lineage_subgroups"].row(1, named=True)
    assert (rare["descriptive"], rare["low"]) == (small, None)
    assert ("small-lineages" in guardrails(found)) == small


def test_a_signal_that_is_one_lineage_against_the_rest_is_called_so():
    noise = np.random.default_rng(0).normal(size=(90, 4))
    apart = 20.0 * (np.arange(90) < 45)[:, None]
    layer = make_layer(apart + noise, {"model": apart - noise}, strata=apart[:, 0])
    rules = guardrails(on_layer(LineageSensitivity(), layer))
    assert set(rules) == {"signal-between-lineages", "one-lineage-decides"}


def test_the_share_that_adjustment_must_keep_is_the_threshold():
    layer = cohort()
    overall = tables(on_layer(LineageSensitivity(), layer))["lineage_adjusted"].row(0, named=True)
    kept = overall["partial"] / overall["spearman"]
    for shift, rule in ((-0.001, "signal-within-lineages"), (0.001, "signal-between-lineages")):
        assert rule in guardrails(on_layer(LineageSensitivity(retained=kept + shift), layer))


def two_families(name, seed):
    """Noise, in which each half of 20 targets is nearly one target."""
    rng = np.random.default_rng(seed)
    y, model, lineage = (
        np.repeat(rng.normal(size=(40, 2)), 10, axis=1) + rng.normal(0, 0.2, (40, 20))
        for _ in range(3)
    )
    layer = cohort(name, rows=40, targets=20)
    return replace(predicting(layer, model=model, lineage=lineage), observed=y)


def test_related_targets_on_noise_neither_gain_over_lineage_nor_agree_between_cohorts():
    gains, agreements, naive = [], [], []
    for seed in range(30):
        layers = two_families("a", seed), two_families("b", seed + 100)
        gains.append("targets-gain" in guardrails(on_layer(LineageGain(), layers[0])))
        table = tables(on_study(Concordance(permutations=200), *layers))["concordance"]
        agreements.append(table["verdict_p"][2] < 0.05)
        naive.append(table["p"][2] < 0.05)
        assert table["p"][2] == pytest.approx(
            reference.spearmanr(*map(correlations, layers)).pvalue
        )
    assert sum(naive) >= 15
    assert max(sum(gains), sum(agreements)) <= 4
    assert "targets-gain" in guardrails(on_layer(LineageGain(), cohort()))


def test_noise_has_no_signal_to_keep_within_lineages():
    layer = next(one for seed in range(9) if correlations(one := noise("a", seed)).mean() > 0.01)
    assert not guardrails(on_layer(LineageSensitivity(), layer))


def test_wilcoxon_matches_scipy_and_the_mean_gain_decides():
    layer = cohort(signal=0.3)
    gains = correlations(layer) - correlations(layer, model="lineage")
    p = reference.wilcoxon(gains, alternative="greater").pvalue
    table = tables(on_layer(LineageGain(), layer))["lineage_gain"]
    assert table["p"].item() == pytest.approx(p) != table["verdict_p"].item()
    p = table["verdict_p"].item()
    assert "targets-gain" in guardrails(on_layer(LineageGain(alpha=p * 1.001), layer))
    assert "targets-gain-unclear" in guardrails(on_layer(LineageGain(alpha=p * 0.999), layer))


def test_the_histograms_hold_every_resample():
    for intervals, counts in (("percentile", [200, 199]), ("jackknife", [199])):
        layer = cohort()
        layer = replace(layer, resampling=replace(layer.resampling, intervals=intervals))
        figure = figures(on_layer(Distributions(), layer))["distributions"]
        assert [panel.data["count"].sum() for panel in figure.panels] == counts


def partly_known(layer, known):
    groups = ["pair", "pair", *layer.samples["sample"][2:]]
    flags = np.arange(len(groups)) < known
    return replace(
        layer, samples=layer.samples.with_columns(group=pl.Series(groups), group_known=flags)
    )


def test_the_donor_audit_counts_as_the_paper_does_and_its_scenarios_match_scipy():
    layer = partly_known(cohort(rows=94), 25)
    found = on_layer(DonorAudit(), layer)
    assert tables(found)["donor_audit"]["count"].to_list() == [94, 25, 24, 1, 2, 69, 93]
    estimates = dict(tables(found)["donor_sensitivity"].select("scenario", "estimate").rows())
    for scenario, rows in {
        "First sample per donor": np.arange(94) != 1,
        "Without S00000": np.arange(94) != 0,
        "Known donors only": np.arange(94) < 25,
        "Donors ignored": slice(None),
    }.items():
        assert estimates[scenario] == pytest.approx(correlations(layer, rows).mean())
    y, x = (np.r_[[v[:2].mean(0)], v[2:]] for v in (layer.observed, layer.predicted["model"]))
    expected = correlations(make_layer(y, {"model": x})).mean()
    assert estimates["Donor means"] == pytest.approx(expected)
    assert set(guardrails(found)) == {"donors-do-not-matter", "known-donors-agree"}


def test_known_donors_that_disagree_are_reported():
    layer = partly_known(cohort(rows=120), 20)
    layer.observed[:20] *= -1
    found = on_layer(DonorAudit(), layer)
    rows, estimates = guardrails(found), tables(found)["donor_sensitivity"]["estimate"]
    # No row may say that donors do not matter beside a table in which they do.
    assert set(rows) == {"known-donors-differ", "donors-matter"}
    told = rows["donors-matter"].values
    assert (told["least"], told["most"]) == (estimates.min(), estimates.max())
    assert "Known donors only" in told["scenarios"]


def test_a_signal_that_rests_on_counting_repeats_as_donors_is_flagged():
    # Eight donors with a Spearman correlation near 0.4, each sampled 40 times.
    donors = np.arange(320) // 40
    y, x = np.array([[0.0, 1, 2, 3, 4, 5, 6, 7], [3, 0, 6, 1, 7, 2, 4, 5]])[:, donors, None]
    layer = make_layer(y, {"model": x}, groups=donors, min_outcomes=5)
    row = guardrails(on_layer(DonorAudit(), layer))["donors-matter"]
    assert row.values["scenarios"] == ["Donors ignored"]


def ranked_cohort(**options):
    layer = cohort(**options)
    return predicting(layer, mean=np.tile(np.arange(len(layer.targets), dtype=float), (90, 1)))


def test_within_sample_ranking_matches_a_loop_over_samples():
    layer = ranked_cohort(gaps=0.25)
    rows = {name: [] for name in layer.predicted}
    for sample, y in enumerate(layer.observed):
        if (kept := np.isfinite(y)).sum() >= 5:
            for name, values in layer.predicted.items():
                x = values[sample, kept]
                shared = set(np.argsort(x)[:3]) & set(np.argsort(y[kept])[:3])
                rows[name].append((reference.spearmanr(x, y[kept]).statistic, len(shared) / 3))
    found = on_layer(WithinSample(), layer)
    for row in tables(found)["within_sample"].to_dicts():
        expected = np.mean(rows[row["model"]], axis=0)
        assert (row["spearman"], row["overlap"]) == pytest.approx(expected)
    gains = np.subtract(rows["model"], rows["lineage"])[:, 0]
    limits = reference.bootstrap((gains,), np.mean, method="percentile", rng=0).confidence_interval
    row = tables(found)["within_sample"].row(2, named=True)
    assert (row["spearman_gain_low"], row["spearman_gain_high"]) == pytest.approx(limits, abs=0.006)
    assert set(guardrails(found)) == {"within-sample-spearman-gain", "within-sample-overlap-gain"}


def test_beating_the_mean_but_not_lineage_within_samples_is_no_gain():
    layer = ranked_cohort(repeats=2)
    found = on_layer(WithinSample(), predicting(layer, lineage=layer.predicted["model"]))
    assert set(guardrails(found)) == {
        "within-sample-spearman-no-gain",
        "within-sample-overlap-no-gain",
    }
    assert "Donor means" in tables(found)["within_sample_donors"]["scenario"]


def test_noise_makes_no_gain_on_comparators_whose_order_is_wrong():
    layer = ranked_cohort()
    noise = np.random.default_rng(99).normal(size=layer.observed.shape)
    wrong = dict.fromkeys(("mean", "lineage"), -layer.observed)
    rows = guardrails(on_layer(WithinSample(), predicting(layer, model=noise, **wrong)))
    assert set(rows) == {"within-sample-spearman-hollow", "within-sample-overlap-hollow"}


def test_losing_to_a_comparator_within_samples_is_called_a_loss():
    layer = ranked_cohort()
    found = on_layer(WithinSample(), predicting(layer, lineage=layer.observed))
    assert set(guardrails(found)) == {"within-sample-spearman-loss", "within-sample-overlap-loss"}


def test_a_large_panel_gets_estimates_without_the_costly_intervals():
    layer = ranked_cohort(repeats=2)
    assert "within_sample_donors" not in tables(on_layer(WithinSample(max_targets=7), layer))
    scenarios = tables(on_layer(DonorAudit(max_targets=7), layer))["donor_sensitivity"]
    assert (scenarios["estimate"].count(), scenarios["low"].count()) == (4, 1)
    second, analysis = cohort("b", seed=1), Concordance(permutations=4000, max_targets=4)
    method, signs, *_ = on_study(analysis, layer, second)
    assert method.text.values["permutations"] == 2000
    assert signs.values["p"].values == {"p": 1 / 2001, "at_floor": True}


def test_three_cohorts_with_their_own_targets_are_pooled_by_name():
    first, second, third = (cohort(name, seed=seed) for seed, name in enumerate("abc"))
    third = replace(third, targets=["other", *third.targets[:0:-1]])
    found = on_study(Synthesis(), first, second, third)
    inputs = tables(found)["synthesis_inputs"].filter(target="T7")
    rho = [correlations(first)[7], correlations(second)[7], correlations(third)[1]]
    assert inputs["spearman"].to_list() == pytest.approx(rho)
    pooled = tables(found)["synthesis_targets"]
    expected = np.tanh(np.average(np.arctanh(rho), weights=inputs["z_error"].to_numpy() ** -2))
    assert pooled.filter(target="T7")["estimate"].item() == pytest.approx(expected)
    assert sorted(pooled["target"]) == first.targets
    assert tables(found)["synthesis"]["estimate"].item() == pytest.approx(pooled["estimate"].mean())
    assert set(guardrails(found)) == {"synthesis", "tier-a"}


def noise(name, seed):
    layer = cohort(name, seed=seed)
    return predicting(layer, model=np.random.default_rng(seed + 50).normal(size=(90, 8)))


def test_noise_reaches_no_tier_a_and_the_permutation_decides_concordance():
    layers = noise("a", 1), noise("b", 2)
    assert "no-tier-a" in guardrails(on_study(Synthesis(), *layers))
    p = tables(on_study(Concordance(permutations=500), *layers))["concordance"]["p"][1]
    for alpha, rule in ((p, "signs-not-concordant"), (p * 1.001, "signs-concordant")):
        assert rule in guardrails(on_study(Concordance(permutations=500, alpha=alpha), *layers))


@pytest.mark.parametrize(("step", "rule"), [(1, "cohorts-agree"), (-1, "cohorts-do-not-agree")])
def test_agreement_must_be_positive(step, rule):
    def graded(name, seed, order):
        layer, blur = cohort(name, seed=seed), noise(name, seed).predicted["model"]
        model = layer.observed + blur * np.geomspace(0.2, 3, 8)[::order]
        return predicting(layer, model=model)

    found = on_study(Concordance(permutations=2000), graded("a", 1, 1), graded("b", 2, step))
    assert set(guardrails(found)) == {"signs-concordant", rule}
    assert tables(found)["concordance"]["p"][0] == pytest.approx(0.5**8)
    assert found[-1].note.values["random"] == 0.25


@pytest.mark.parametrize(("sample", "flagged"), [("S00003", True), ("excluded", False)])
def test_a_sample_that_two_cohorts_share_is_pooled_once(sample, flagged):
    link = {"cohort": "b", "sample": sample, "other_cohort": "a", "other_sample": "S00001"}
    audit = {"identity": pl.DataFrame([link])}
    first, later = cohort("a"), cohort("b", seed=1)
    found = on_study(Synthesis(), first, later, tables=audit)
    assert ("synthesis-overlap" in guardrails(found)) == flagged
    apart = sdk.stats.subset(later, (later.samples["sample"] != sample).to_numpy())
    expected = on_study(Synthesis(), first, apart)
    assert tables(found)["synthesis_targets"].equals(tables(expected)["synthesis_targets"])


@pytest.mark.parametrize(("signal", "rule"), [(0.2, "attenuated"), (1.2, "attenuation-unclear")])
def test_attenuation_from_the_holdout(signal, rule):
    holdout, outside = simulate(90, 8), cohort(signal=signal, seed=1)
    found = on_study(Attenuation(), holdout, outside)
    expected = (correlations(outside) - correlations(holdout)).mean()
    assert tables(found)["attenuation"]["estimate"].item() == pytest.approx(expected)
    assert set(guardrails(found)) == {rule}


def test_without_a_holdout_attenuation_starts_from_cross_validation():
    folds = with_folds(simulate(90, 8), rows=np.arange(90) % 5)
    found = on_study(Attenuation(), folds, cohort("a", signal=0), cohort("b", signal=0, seed=1))
    assert tables(found)["attenuation"]["compared"].to_list() == ["a", "b", "Combined"]


def test_analyses_are_silent_where_the_data_do_not_allow_them():
    plain = make_layer(np.eye(30)[:, :1], {"model": np.eye(30)[:, :1]}, role="validation")
    for analysis in (LineageSensitivity(), LineageGain(), DonorAudit(), WithinSample()):
        assert on_layer(analysis, plain) == []
    for analysis in (Synthesis(), Concordance(), Attenuation()):
        assert on_study(analysis, cohort()) == []


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        {"targets": 1},
        {"rows": 4},
        {"rows": 12, "repeats": 12},
        {"rows": 24, "gaps": 0.55, "repeats": 2},
        {"gaps": 1.0, "repeats": 2},
        {"digits": -2, "repeats": 2},
        {"pooled": True, "metric": "rmse", "repeats": 3},
    ],
)
def test_odd_cohorts_give_no_error_and_print_no_nan(options):
    first, second = (cohort(name, seed=seed, **options) for seed, name in enumerate("ab"))
    found = []
    for analysis in (LineageSensitivity, LineageGain, DonorAudit, Distributions):
        found += on_layer(analysis(), first)
    found += on_layer(WithinSample(resamples=100), first)
    for analysis in (Synthesis(), Concordance(permutations=100), Attenuation()):
        found += on_study(analysis, simulate(**{"targets": 8} | options), first, second)
    assert not any(
        "nan" in row.observed or "None " in row.observed[1:] for row in guardrails(found).values()
    )


def test_targets_that_share_their_luck_narrow_no_combined_interval():
    def repeated(name, seed):
        observed, predicted = np.random.default_rng(seed).normal(size=(2, 50, 1)).repeat(8, axis=2)
        return make_layer(observed, {"model": predicted}, role="validation", cohort=name)

    found = tables(on_study(Synthesis(), repeated("a", 0), repeated("b", 1)))
    one, combined = (found[name].row(0, named=True) for name in ("synthesis_targets", "synthesis"))
    assert (combined["low"], combined["high"]) == pytest.approx((one["low"], one["high"]), abs=0.02)


def test_percentiles_change_no_verdict_between_cohorts_or_within_samples():
    def verdicts(seed, **keys):
        holdout, outside = (
            make_layer(y, {"model": x, "mean": m}, resampling=sdk.Resampling(1, **keys), **place)
            for (y, x, m), place in zip(
                np.random.default_rng(seed).normal(size=(2, 3, 12, 6)),
                ({"role": "holdout", "cohort": "holdout"}, {"role": "validation", "cohort": "a"}),
                strict=True,
            )
        )
        found = on_study(Attenuation(), holdout, outside) + on_layer(
            WithinSample(resamples=100), outside
        )
        return set(guardrails(found)), sdk.stats.compare_layers(
            outside, holdout, "model", "spearman"
        ).side

    for seed in range(12):
        assert verdicts(seed, intervals="percentile", resamples=3) == verdicts(seed)

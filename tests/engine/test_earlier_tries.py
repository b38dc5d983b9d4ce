"""A win allows for the tries before it, and a lead that earlier outcomes explain is exploratory."""

import shutil

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm, spearmanr
from support_series import (
    BLINDED,
    CROSS_VALIDATED,
    EXPLORATORY,
    RIDGE,
    claim_of,
    cohort,
    develop,
    run,
)
from support_study import ONLY_METRICS, guardrail_rows, overall

from auditkit.multiplicity import after_tries
from auditkit.sdk import Interval

ROWS = 60


@pytest.fixture(autouse=True)
def own_log(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDITKIT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def correlated(seed, rho):
    """Predictions and outcomes with nearly this rank correlation."""
    random = np.random.default_rng(seed)
    while True:
        x, noise = random.normal(size=(2, ROWS))
        if abs(spearmanr(x, y := rho * x + np.sqrt(1 - rho**2) * noise)[0] - rho) < 0.005:
            return x, y


def at_site(site, rho, out=None, target="D", **more):
    predicted, observed = correlated(ord(site), rho)
    keys = cohort(f"y-{site}", "validation", {target: observed}, site, predicted=predicted)
    claim = {"works": {"cohort": "site", "versus": 0.0}}
    return run(out or site, {"site": keys}, **{"hypotheses": claim} | more)


def test_any_number_of_tries_together_keep_false_wins_under_five_percent():
    one_sided = 0.025 / np.array([after_tries(1e-15, k) / 1e-15 for k in range(1, 10_000)])
    assert one_sided[0] == 0.025 and one_sided.sum() < 0.05


@pytest.mark.parametrize("stated", ["at the outset", "after three sites"])
def test_a_first_hypothesis_allows_for_the_sites_that_were_unlocked_without_one(stated):
    def site(name, rho):
        predicted, observed = correlated(ord(name), rho)
        return cohort(f"y-{name}", "validation", {"D": observed}, name, predicted=predicted)

    sites, late = {name: site(name, 0.0) for name in "bde"}, stated != "at the outset"
    if late:
        run("study", sites)
    claim = {"hypotheses": {"works": {"cohort": "a", "versus": 0.0}}}
    study = run(
        "study", sites | {"a": site("a", 0.32)}, reason="A site." if late else None, **claim
    )
    assert claim_of(study) == ("inconclusive" if late else "supported", BLINDED)
    [row] = study.table("hypotheses").to_dicts()
    assert row["p_adjusted"] == pytest.approx(row["p"] * (4 if late else 1))


@pytest.mark.parametrize("measure", ["response", "response in lung"])
def test_another_title_and_measure_hide_no_attempt_at_the_same_targets(normal, measure):
    for at, own in enumerate(["response", measure]):
        lines = cohort(
            f"y{at}", "development", {"D": normal(30)}, "ab"[at], expression=normal(30, 3)
        )
        keys = {"title": f"Tissue {at}", "outcome": {"measure": own}}
        study = run(f"study{at}", {"lines": lines}, **RIDGE | keys)
    assert [row.values["earlier"] for row in guardrail_rows(study, "earlier-tries")] == [1]


@pytest.mark.parametrize("genes", ["same", "others"])
def test_a_signature_is_known_however_its_file_is_sorted_and_scaled(normal, genes):
    for at, order in enumerate([(0, 1, 2), (2, 1, 0) if genes == "same" else (3, 4, 0)]):
        weights = {"feature": [f"G{one}" for one in order], "weight": np.add(order, 1.0) * (at + 1)}
        pl.DataFrame(weights).write_csv(f"w{at}.csv")
        site = cohort(
            f"y{at}", "validation", {f"D{at}": normal(30)}, "ab"[at], expression=normal(30, 5)
        )
        signatures = {"old": {"blocks": ["expression"], "weights": f"w{at}.csv"}}
        keys = {"title": f"Site {at}", "outcome": {"measure": "auc", "targets": [f"D{at}"]}}
        study = run(f"study{at}", {"site": site}, signatures=signatures, **keys)
    assert bool(guardrail_rows(study, "earlier-tries")) == (genes == "same")


def test_a_narrow_win_counts_at_the_first_site_that_is_tried_but_not_at_the_third():
    first = at_site("a", 0.32)
    assert claim_of(first) == ("supported", BLINDED)
    assert not guardrail_rows(first, "earlier-tries")
    at_site("b", 0.0)
    third = at_site("c", 0.32)
    assert claim_of(third) == ("supported", EXPLORATORY)
    [row] = guardrail_rows(third, "hypothesis-among-tries")
    assert row.values["result"].values["p_among_tries"] == pytest.approx(
        9 * third.table("hypotheses")["p"][0]
    )
    assert third.verify().labels["site"] == BLINDED and third.replay().ok

    assert claim_of(at_site("d", 0.6)) == ("supported", BLINDED)
    # A repeat is as good as the run that it repeats, and no further try.
    assert claim_of(at_site("a", 0.32, "a-again")) == ("supported", BLINDED)
    assert claim_of(at_site("c", 0.32, "c-again")) == ("supported", EXPLORATORY)
    assert guardrail_rows(at_site("e", 0.0), "earlier-tries")[0].values["earlier"] == 4
    other = {"title": "Another question", "outcome": {"measure": "toxicity"}, "target": "E"}
    assert claim_of(at_site("f", 0.34, **other)) == ("supported", BLINDED)


def test_a_try_in_a_copied_folder_counts_under_the_same_cohort_name():
    at_site("a", 0.0, "study", unlock=False)
    shutil.copytree("study", "copy")
    at_site("a", 0.0, "copy")
    kept = at_site("b", 0.3, "study", reason="Another site")
    assert claim_of(kept) == ("supported", EXPLORATORY)


def test_an_interval_gives_the_p_value_of_a_normal_estimate():
    low, high = norm.interval(0.95, -0.3, 0.1)
    assert Interval(-0.3, low, high).p == pytest.approx(2 * norm.sf(3))
    assert np.isnan(Interval(0.3).p) and Interval(0.0, 0.0, 0.0).p == 1


@pytest.mark.parametrize(
    ("earlier", "rho", "label"),
    [("", 0.3, BLINDED), ("abc", 0.3, EXPLORATORY), ("abc", 0.7, BLINDED)],
)
def test_a_lesser_claim_allows_for_earlier_tries(earlier, rho, label):
    for site in earlier:
        at_site(site, 0.0)
    study = at_site("d", rho, analyses=ONLY_METRICS | {"residual-performance": True})
    assert labels_of(study, "residual-signal") == [label]


@pytest.mark.parametrize(("earlier", "label"), [("", BLINDED), ("abc", EXPLORATORY)])
def test_a_claim_over_several_cohorts_allows_for_earlier_tries(earlier, label):
    for site in earlier:
        at_site(site, 0.0)
    sites = {}
    for site, rho in (("d", 0.3), ("e", 0.15)):
        x, y = correlated(ord(site), rho)
        sites[site] = cohort(f"y-{site}", "validation", {"D": y}, site, predicted=x)
    study = run("both", sites, analyses=ONLY_METRICS | {"synthesis": True})
    assert labels_of(study, "tier-a") == [label]


def labels_of(study, rule):
    return study.table("guardrails").filter(rule=rule)["evidence"].to_list()


def test_a_cross_validated_win_allows_for_other_measures_of_the_same_samples():
    random = np.random.default_rng(0)
    x, y = correlated(3, 0.42)
    x = np.column_stack([x, x**3 / 1e3 + random.normal(size=ROWS) * 1e-3])
    for at in range(3):
        own = {"title": f"Drug {at}", "outcome": {"measure": f"measure {at}"}}
        develop(f"try{at}", {f"D{at}": random.normal(size=ROWS)}, x, ["G0"], **own)
    late = develop("late", {"D": y}, x, ["G0"])
    shutil.rmtree("home")
    alone = develop("alone", {"D": y}, x, ["G0"])
    assert overall(late, "development") == overall(alone, "development")
    assert guardrail_rows(alone, "finding-better") and not guardrail_rows(late, "finding-better")
    assert guardrail_rows(late, "lead-among-tries")[0].values["earlier"] == 3
    assert late.replay(inputs=".").ok
    assert "3 earlier attempts" in late.report().html.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("share", "signal", "label"),
    [(0.5, 0, EXPLORATORY), (0, 0, CROSS_VALIDATED), (0.35, 1, CROSS_VALIDATED)],
)
def test_genes_picked_on_a_weakly_related_outcome_carry_no_label(share, signal, label):
    random = np.random.default_rng(4)
    x, first = random.normal(size=(100, 1500)), random.normal(size=100)
    develop("first", {"A": first}, x)
    picked = np.argsort(-np.abs(first @ x))[:40]
    other = random.normal(size=100)
    other -= first * (first @ other) / (first @ first)
    second = share * first + other + signal * x[:, picked[10:14]] @ [1, -1, 1, -1]
    assert abs(spearmanr(first, second)[0]) < 0.5
    study = develop(
        "second", {"B": second}, x, [f"G{at}" for at in picked], outcome={"measure": "b"}
    )
    assert study.verify().labels["development"] == label


def test_the_mean_of_the_targets_that_did_best_is_no_new_outcome():
    random = np.random.default_rng(2)
    x, screen = random.normal(size=(ROWS, 30)), random.normal(size=(ROWS, 150))
    outcomes = {f"D{at}": one for at, one in enumerate(screen.T)}
    scores = develop("screen", outcomes, x).table("metrics").drop_nulls("target")
    scores = scores.filter(pl.col("fold").is_null(), model="expression", metric="spearman")
    best = np.mean([outcomes[name] for name in scores.top_k(8, by="estimate")["target"]], axis=0)
    study = develop("blend", {"index": best}, x, outcome={"measure": "index"})
    assert overall(study, "development")["estimate"] > 0.25
    assert study.verify().labels["development"] == EXPLORATORY
    real = x[:, 0] + random.normal(size=ROWS)
    study = develop("real", {"other": real}, x, outcome={"measure": "other"})
    assert study.verify().labels["development"] == CROSS_VALIDATED


@pytest.mark.parametrize(
    "change", ["nothing", "fewer measured", "fewer and renamed", "other drugs"]
)
def test_targets_picked_at_one_unlock_are_not_confirmed_by_a_second_readout(change):
    random = np.random.default_rng(0)
    x, new = random.normal(size=(2, 40, 5))
    trained, first, noise = random.normal(size=(3, 60, 40))

    def unlock(out, developed, tested, read, prefix="D"):
        def named(columns, values):
            return {f"{prefix}{at}": values[at] for at in columns}

        cohorts = {
            "lines": cohort(f"y-{out}", "development", named(developed, trained), expression=x),
            "site": cohort(f"v-{out}", "validation", named(tested, read), "b", expression=new),
        }
        model = {"screen": "none", "learner": {"name": "ridge", "alpha": [30]}}
        keys = {"model": model, "candidates": {"expression": {"blocks": ["expression"]}}}
        return run(out, cohorts, **keys).verify().labels["site"]

    half, few = range(30), range(8)
    assert unlock("first", half, half, first) == BLINDED
    second = 0.3 * first + noise
    arguments, label = {
        "nothing": ((half, half, second), BLINDED),
        "fewer measured": ((half, few, second), EXPLORATORY),
        "fewer and renamed": ((few, few, second, "Drug"), EXPLORATORY),
        "other drugs": ((range(30, 60), range(30, 60), second), BLINDED),
    }[change]
    assert unlock("second", *arguments) == label


def test_a_new_title_and_measure_do_not_hide_the_tries_of_an_imported_score():
    for site in "ab":
        at_site(site, 0.0, title=f"Hospital {site}", outcome={"measure": f"measure {site}"})
    assert claim_of(at_site("c", 0.31)) == ("supported", EXPLORATORY)


@pytest.mark.parametrize(("asked", "earlier"), [("D", [1]), ("other", [])])
def test_other_drugs_beside_it_hide_no_attempt_at_the_same_drug(normal, asked, earlier):
    for site, target in (("a", "D"), ("b", asked)):
        outcomes = {target: normal(30), f"E{site}": normal(30)}
        lines = cohort(f"y{site}", "development", outcomes, site, expression=normal(30, 3))
        claim = {"works": {"cohort": "development", "target": target, "versus": "mean"}}
        study = run(site, {"lines": lines}, title=f"Site {site}", hypotheses=claim, **RIDGE)
    assert [row.values["earlier"] for row in guardrail_rows(study, "earlier-tries")] == earlier


@pytest.mark.parametrize("role", ["validation", "exploratory"])
def test_an_exploratory_win_does_not_ease_the_adjustment_of_a_blinded_one(role):
    def site(name, rho, role="validation"):
        predicted, observed = correlated(ord(name), rho)
        return cohort(f"y-{name}", role, {"D": observed}, name, predicted=predicted)

    claims = {name: {"cohort": name, "versus": 0.0} for name in "ba"}
    study = run("study", {"a": site("a", 0.32), "b": site("b", 0.7, role)}, hypotheses=claims)
    row = study.table("hypotheses").row(by_predicate=pl.col("name") == "a", named=True)
    assert row["p_adjusted"] == pytest.approx(row["p"] * (1 if role == "validation" else 2))


@pytest.mark.parametrize(
    ("targets", "earlier"), [(["D"], [1]), (["D", "E"], [1]), (["d_auc"], [1]), (["E", "F"], [])]
)
def test_a_renamed_block_or_another_drug_beside_it_hides_no_attempt(normal, targets, earlier):
    for site, block, own in (("a", "expression", ["D"]), ("b", "rna", targets)):
        outcomes = {name: normal(30) for name in own}
        lines = cohort(f"y{site}", "development", outcomes, site, expression=normal(30, 3))
        lines["features"] = {block: lines["features"]["expression"]}
        models = RIDGE | {"candidates": {"model": {"blocks": [block]}}}
        study = run(site, {"lines": lines}, title=f"Site {site}", **models)
    assert [row.values["earlier"] for row in guardrail_rows(study, "earlier-tries")] == earlier


@pytest.mark.parametrize(("rho", "label"), [(0.25, EXPLORATORY), (0.6, BLINDED)])
def test_a_claim_at_a_laxer_level_allows_for_the_other_cohorts_too(rho, label):
    cohorts = {}
    for site, own in (("a", 0.8), ("b", 0.0), ("c", 0.0), ("d", rho)):
        x, y = correlated(ord(site), own)
        role = "development" if site == "a" else "validation"
        cohorts[site] = cohort(f"y{site}", role, {"D": y}, site, expression=x[:, None])
    analyses = ONLY_METRICS | {"drivers": True, "replication": {"fdr": 0.1}}
    study = run("study", cohorts, analyses=analyses, **RIDGE)
    assert (study.table("replication").filter(cohort="d")["q"].item() > 0.05) == (rho < 0.3)
    assert labels_of(study, "drivers-replicated") == [label]

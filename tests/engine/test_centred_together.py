"""Features and outcomes that were centred together with the tested samples predict pure noise."""

import numpy as np
import polars as pl
import pytest
from scipy.ndimage import median_filter
from support_series import BLINDED, CROSS_VALIDATED, EXPLORATORY, RIDGE, claim_of, cohort, run
from support_study import guardrail_rows, overall

from auditkit.engine.guards.contrasts import were_centred

PLATE = np.arange(96) // 6
pytestmark = pytest.mark.usefixtures("in_a_new_folder")


def by_plate(values, middle=np.mean):
    return values - np.array([middle(values[one == PLATE], axis=0) for one in PLATE])


def lines(x, y, name="y", role="development", site="a", **columns):
    keys = cohort(name, role, {f"D{at}": one for at, one in enumerate(y.T)}, site, expression=x)
    pl.read_csv(f"{site}.csv").with_columns(**columns).write_csv(f"{site}.csv")
    return keys


def labels_and_columns(study):
    rows = guardrail_rows(study, "centred-together")
    return study.verify().labels, {row.values["name"]: row.values["column"] for row in rows}


@pytest.mark.parametrize("step", ["plates", "covariates", "components", "a panel"])
def test_unnamed_adjustments_cost_the_cross_validation_and_the_holdout_their_labels(normal, step):
    x, y = normal(96, 96 if step == "a panel" else 400), normal(96, 10)
    removed = {
        "plates": np.eye(16)[PLATE],
        "covariates": normal(96, 12),
        "components": np.linalg.svd(x)[0][:, :12],
        "a panel": normal(96, 20),
    }[step]
    removed = np.column_stack([np.ones(96), removed])
    x, y = (one - removed @ np.linalg.lstsq(removed, one)[0] for one in (x, y))
    study = run("study", {"lines": lines(x, y) | {"holdout": 0.25}}, **RIDGE)
    assert overall(study, "development")["low"] > 0 and overall(study, "holdout")["low"] > 0
    both = ["development", "holdout"]
    assert labels_and_columns(study) == (dict.fromkeys(both, EXPLORATORY), dict.fromkeys(both))
    assert study.replay(inputs=".").ok


@pytest.mark.parametrize(
    ("genes", "middle", "name"), [(60, np.mean, "site"), (400, np.median, "plate")]
)
def test_a_named_batch_shows_it_with_few_features_and_with_medians(normal, genes, middle, name):
    x, y = by_plate(normal(96, genes), middle), by_plate(normal(96, 30), middle)
    study = run("study", {"lines": lines(x, y, **{f"{name.title()}_ID": PLATE})}, **RIDGE)
    assert overall(study, "development")["low"] > 0
    assert labels_and_columns(study) == ({"development": EXPLORATORY}, {"development": name})


@pytest.mark.parametrize("middle", [np.median, lambda one, axis: np.log2((2**one).mean(axis))])
def test_unnamed_plates_show_after_centring_on_medians_or_as_log_ratios(normal, middle):
    x, y = by_plate(normal(96, 400), middle), by_plate(normal(96, 10), middle)
    study = run("study", {"lines": lines(x, y)}, **RIDGE)
    assert overall(study, "development")["low"] > 0
    assert labels_and_columns(study) == ({"development": EXPLORATORY}, {"development": None})


def test_one_outcome_shows_its_medians_in_a_column_with_a_longer_name(normal):
    x, y = by_plate(normal(96, 400), np.median), by_plate(normal(96, 1) ** 3, np.median)
    study = run("study", {"lines": lines(x, y, **{"Plate barcode": PLATE})}, **RIDGE)
    assert labels_and_columns(study) == ({"development": EXPLORATORY}, {"development": "plate"})


@pytest.mark.parametrize(("tested", "label"), [("rows", EXPLORATORY), ("plates", BLINDED)])
def test_a_validation_cohort_must_not_share_its_plates_with_development(normal, tested, label):
    x, y = by_plate(normal(96, 400)), by_plate(normal(96, 10))
    own = (np.arange(96) if tested == "rows" else PLATE) % 3 == 0
    cohorts = {
        "lines": lines(x[~own], y[~own]),
        "site": lines(x[own], y[own], "v", "validation", "b"),
    }
    claim = {"hypotheses": {"works": {"cohort": "site", "versus": "mean"}}}
    verdict = "supported" if tested == "rows" else "inconclusive"
    assert claim_of(run("study", cohorts, **RIDGE | claim)) == (verdict, label)


@pytest.mark.parametrize("done", ["features", "outcomes", "all samples", "plates as groups"])
def test_centring_that_leaks_nothing_keeps_the_label(normal, done):
    factors = normal(96, 3)
    x, y = factors @ normal(3, 400) + normal(96, 400), factors @ normal(3, 10) + normal(96, 10)
    if done == "all samples":
        x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    else:
        x, y = x if done == "outcomes" else by_plate(x), y if done == "features" else by_plate(y)
    columns = {"group": "plate"} if done == "plates as groups" else {}
    study = run("study", {"lines": lines(x, y, plate=PLATE) | {"columns": columns}}, **RIDGE)
    assert overall(study, "development")["low"] > 0
    assert labels_and_columns(study) == ({"development": CROSS_VALIDATED}, {})


def test_outcomes_with_a_few_extreme_values_are_not_taken_for_centred(normal):
    contrasts = np.zeros((96, 4))
    contrasts[:8] = np.kron(np.eye(4), [[1], [-1]]) / np.sqrt(2)
    skewed = np.exp(2.5 * normal(100, 96, 20))
    assert sum(were_centred(one, contrasts) for one in skewed) <= 3
    assert all(were_centred(one - contrasts @ contrasts.T @ one, contrasts) for one in skewed[:10])


@pytest.mark.parametrize("then", ["blanks", "clipping", "fewer samples", "no centring"])
def test_unnamed_plates_show_although_the_table_was_edited_afterwards(normal, then):
    x, y = by_plate(normal(96, 800)), by_plate(normal(96, 10))
    if then == "clipping":
        x = x.clip(-1.5, 1.5)
    elif then == "fewer samples":
        x, y = (one[np.arange(96) % 7 > 0] for one in (x, y))
    else:
        x[normal(96, 800) > 2] = np.nan
        y = normal(96, 10) if then == "no centring" else y
    labels, _ = labels_and_columns(run("study", {"lines": lines(x, y)}, **RIDGE))
    assert labels["development"] == (CROSS_VALIDATED if then == "no centring" else EXPLORATORY)


@pytest.mark.parametrize("centred", ["both", "features"])
def test_unnamed_plates_show_in_a_small_panel_whatever_the_order_of_rows(normal, centred):
    x, y, order = by_plate(normal(96, 50)).round(2), normal(96, 20), np.argsort(normal(96))
    y = by_plate(y) if centred == "both" else y
    labels, _ = labels_and_columns(run("study", {"lines": lines(x[order], y[order])}, **RIDGE))
    assert labels["development"] == (EXPLORATORY if centred == "both" else CROSS_VALIDATED)


def test_a_cohort_on_another_platform_and_scale_is_not_taken_for_centred(normal):
    x = normal(2, 80, 400)
    y = x[..., :5] + normal(2, 80, 5)
    site = lines(0.3 * x[1, :14] + 3 * normal(400), 0.05 * y[1, :14], "v", "validation", "b")
    study = run(
        "study", {"lines": lines(x[0], y[0]), "site": site | {"allow_shift": True}}, **RIDGE
    )
    assert labels_and_columns(study) == ({"development": CROSS_VALIDATED, "site": BLINDED}, {})


def test_a_strong_signal_in_a_panel_with_repeated_genes_is_not_taken_for_centring(normal):
    x = normal(96, 80)
    y = x @ normal(80, 10) / 9 + normal(96, 10)
    study = run("study", {"lines": lines(np.hstack([x, x[:, :10]]), y)}, **RIDGE)
    assert labels_and_columns(study) == ({"development": CROSS_VALIDATED}, {})


@pytest.mark.parametrize("case", ["means", "medians", "a strong signal"])
def test_plates_that_follow_each_other_in_the_file_show_in_a_few_genes(normal, case):
    middle = np.median if case == "medians" else np.mean
    x, y = by_plate(normal(96, 8), middle), by_plate(normal(96, 20), middle)
    if case == "a strong signal":
        x = (common := normal(96, 1)) + 0.1 * normal(96, 8)
        y = common + 0.3 * normal(96, 20)
    labels, _ = labels_and_columns(run("study", {"lines": lines(x, y)}, **RIDGE))
    assert labels["development"] == (CROSS_VALIDATED if "signal" in case else EXPLORATORY)


@pytest.mark.parametrize("case", ["both", "features", "cases and controls by turns"])
def test_a_running_median_that_was_subtracted_from_genes_and_outcomes_shows(normal, case):
    def less_its_drift(values):
        return values - median_filter(values, size=(9, 1))

    x, y = less_its_drift(normal(96, 200)), normal(96, 20)
    if case == "both":
        y = less_its_drift(y)
    elif case != "features":
        turns = (-1.0) ** np.arange(96)[:, None]
        x, y = turns + normal(96, 200), turns + y
    study = run("study", {"lines": lines(x, y)}, **RIDGE)
    assert (overall(study, "development")["low"] > 0) == (case != "features")
    labels, _ = labels_and_columns(study)
    assert labels["development"] == (EXPLORATORY if case == "both" else CROSS_VALIDATED)


@pytest.mark.parametrize("case", ["flipped", "a real signal"])
def test_centred_genes_confirm_nothing_by_a_flip_of_outcomes_that_differ_by_plate(normal, case):
    x, y = by_plate(normal(96, 400)), normal(96, 10) + normal(16, 10)[PLATE]
    if case == "a real signal":
        x += (factor := by_plate(normal(96, 1))) * normal(400)
        y += 2 * factor
    own = np.arange(96) % 3 == 0
    site = lines(x[own], y[own], "v", "validation", "b") | {"flip_outcomes": case == "flipped"}
    claim = {"hypotheses": {"works": {"cohort": "site", "versus": "mean"}}}
    study = run("study", {"lines": lines(x[~own], y[~own]), "site": site}, **RIDGE | claim)
    assert claim_of(study) == ("supported", EXPLORATORY if case == "flipped" else BLINDED)

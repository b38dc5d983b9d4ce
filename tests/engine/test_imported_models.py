"""Predictions made elsewhere: several models on a cohort, and out-of-fold ones in development."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import kendalltau, spearmanr
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsRegressor
from support_study import Lab, guardrail_rows, overall, write_matrix

import auditkit
from auditkit.errors import AuditkitError, InputError
from auditkit.record.study import Record


def without_development(lab, **files):
    del lab.keys["cohorts"]["discovery"], lab.keys["candidates"], lab.keys["references"]
    for name, (columns, values) in files.items():
        ids = lab.external.samples["id"].head(len(values))
        write_matrix(lab.folder / f"{name}.csv", ids, columns, values)
    lab.keys["cohorts"]["other"]["predictions"] = {name: f"{name}.csv" for name in files}


def test_the_first_import_leads_and_no_other_costs_it_a_sample(tmp_path):
    lab = Lab(tmp_path, targets=1)
    x, y = lab.external.x, lab.external.y
    without_development(lab, zebra=(["T0"], x[:, :1]), ant=(["T0"], -x[:30, 1:2]))
    study = lab.run()
    zebra, ant = (overall(study, "other", name) for name in ("zebra", "ant"))
    assert zebra["estimate"] == pytest.approx(spearmanr(x[:, 0], y[:, 0])[0])
    assert ant["estimate"] == pytest.approx(spearmanr(-x[:30, 1], y[:30, 0])[0])
    assert (zebra["evidence"], ant["evidence"]) == ("blinded validation", "exploratory")
    assert guardrail_rows(study, "imported-models")[0].values["leading"] == "zebra"
    assert study.replay().ok
    # Naming the other first after the unlock makes it lead, but earns it no label.
    lab.keys["cohorts"]["other"]["predictions"] = {"ant": "ant.csv", "zebra": "zebra.csv"}
    study = lab.run(reason="The other looks better")
    assert Record(study.folder).selected == "ant"
    assert overall(study, "other", "ant")["evidence"] == "retrospective"


def test_each_import_of_an_endpoint_must_be_a_probability_and_no_copy(tmp_path):
    lab = Lab(tmp_path, targets=1)
    risks = 1 / (1 + np.exp(lab.external.x[:, 1:2] - 5))
    lab.external.y = events = (lab.external.y > 0).astype(float)
    lab.external.write()
    lab.keys["endpoints"] = {"T0": {"type": "binary"}}
    without_development(lab, own=(["T0"], risks), second=(["T0"], 100 * risks))
    with pytest.raises(InputError, match=r"second\.csv .* probability"):
        auditkit.check(lab.protocol)
    write_matrix(tmp_path / "second.csv", lab.external.samples["id"], ["T0"], events / 2)
    study = lab.run()
    own = overall(study, "other", "own", "auroc")
    assert own["estimate"] == pytest.approx(roc_auc_score(events[:, 0], risks[:, 0]))
    assert own["evidence"] == "blinded validation"
    assert [row.values["model"] for row in guardrail_rows(study, "outcome-as-prediction")] == [
        "second"
    ]


def test_an_import_cannot_take_a_models_name(tmp_path):
    lab = Lab(tmp_path)
    lab.keys["cohorts"]["other"]["predictions"] = {"Lineage": "a.csv"}
    with pytest.raises(InputError, match='"Lineage" is taken'):
        auditkit.check(lab.protocol)


def test_cohorts_must_agree_on_the_import_that_leads(tmp_path):
    lab = Lab(tmp_path, targets=1)
    without_development(lab, a=(["T0"], lab.external.y), b=(["T0"], lab.external.y))
    lab.keys["cohorts"]["more"] = lab.discovery.keys("validation", predictions={"b": "b.csv"})
    with pytest.raises(InputError, match='Begin with "a"'):
        auditkit.check(lab.protocol)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A study that waits for its unlock, and a neighbours model's predictions on its folds."""
    lab = Lab(tmp_path_factory.mktemp("folds"), genes=4, targets=2)
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 1.0}}
    del lab.keys["references"], lab.keys["cohorts"]["other"]
    splits = lab.run(unlock=False).table("splits").filter(pl.col("inner_fold").is_null())
    made, parts = lab.discovery, []
    for (fold,), own in splits.group_by("fold", maintain_order=True):
        train, test = (own.filter(part=part)["unit"] for part in ("train", "test"))
        fit = KNeighborsRegressor().fit(made.x[made.rows(train)], made.y[made.rows(train)])
        values = pl.DataFrame(fit.predict(made.x[made.rows(test)]), schema=made.targets)
        parts.append(values.select(pl.lit(fold).alias("fold"), test.alias("sample"), pl.all()))
    lab.keys["cohorts"]["discovery"]["predictions"] = {"neighbours": "folds.csv"}
    return lab, pl.concat(parts)


def test_out_of_fold_predictions_are_scored_as_exploratory(exported):
    lab, table = exported
    long = table.unpivot(index=["fold", "sample"], variable_name="target", value_name="predicted")
    long.write_csv(lab.folder / "folds.csv")
    study = lab.run(reason="Add a rival")
    y = lab.discovery.y[lab.discovery.rows(table["sample"])]
    errors = np.sqrt(np.mean((table.select("T0", "T1").to_numpy() - y) ** 2, axis=0))
    assert overall(study, "development", "neighbours", "rmse")["estimate"] == pytest.approx(
        errors.mean()
    )
    x, row = table.select("T0", "T1").to_numpy(), overall(study, "development", "neighbours")
    folds = [(table["fold"] == fold).to_numpy() for fold in table["fold"].unique()]
    scores = [[spearmanr(x[rows, at], y[rows, at])[0] for at in range(2)] for rows in folds]
    expected = np.average(np.mean(scores, axis=1), weights=np.sum(folds, axis=1))
    assert row["estimate"] == pytest.approx(expected, abs=1e-3)
    assert row["evidence"] == "exploratory"
    assert overall(study, "development")["evidence"] == "cross-validated"
    assert study.replay().ok


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table, _: table.drop("fold"), "no column `fold`"),
        (lambda table, _: table.with_columns(pl.col("fold").reverse()), "does not test them"),
        (lambda table, _: table.with_columns(pl.col("fold").cast(int) - 1), 'a fold "0"'),
        (lambda table, _: table.slice(1), "lacks 2 of the predictions of fold 1"),
        (lambda table, y: table.with_columns(T0=2 * y[:, 0]), "exactly the order"),
    ],
)
def test_predictions_that_do_not_fit_the_folds_are_refused(exported, spoil, message):
    lab, table = exported
    y = lab.discovery.y[lab.discovery.rows(table["sample"])]
    spoil(table, y).write_csv(lab.folder / "folds.csv")
    with pytest.raises(AuditkitError, match=message):
        lab.run("another")


def test_each_imported_risk_of_survival_is_scored(tmp_path):
    lab = Lab(tmp_path, targets=1)
    times, x = np.exp(lab.external.y), lab.external.x
    lab.external.y, lab.external.targets = np.hstack([times, np.ones_like(times)]), ["days", "died"]
    lab.external.write()
    keys = {"type": "survival", "time": "days", "status": "died", "horizon": times.max() + 1}
    lab.keys["endpoints"] = {"T0": keys}
    without_development(lab, a=(["T0"], 1 - x[:, :1] / 10), b=(["T0"], x[:, 1:2] / 10))
    # Without censoring or ties, Harrell's C is Kendall's tau on another scale.
    a, b = ((1 + kendalltau(score, times[:, 0])[0]) / 2 for score in (x[:, 0], -x[:, 1]))
    lab.keys["analyses"]["pairs"] = True
    [row] = lab.run().table("head_to_head").to_dicts()
    assert (row["model"], row["estimate"]) == ("a", pytest.approx(a - b))

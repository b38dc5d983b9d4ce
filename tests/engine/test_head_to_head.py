"""Every candidate is sealed and scored, and none but the selected one can stop a study."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support_study import Lab, guardrail_rows, overall, write_matrix

from auditkit.engine.sealed_layers import layers_of
from auditkit.errors import InputError, RefusedError
from auditkit.record.study import Record
from auditkit.sdk import hookimpl, stats
from auditkit_plugins.learners.ridge import Ridge as RidgeLearner

RIDGE = {"name": "ridge", "alpha": 3000.0}


class Brittle(RidgeLearner):
    """Fails on more rows than a fold has, so only its final fits do."""

    def fit(self, training, settings):
        if len(training.y) > 50:
            raise ValueError("too many rows")
        return super().fit(training, settings)


class Plugins:
    @hookimpl
    def register_learners(self, register):
        register("brittle", Brittle)


@pytest.fixture(scope="module")
def rivals(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("rivals"), genes=8, targets=2)
    rng, cohorts = np.random.default_rng(5), lab.keys["cohorts"]
    for block, kept, shift in (("absent", 0, 0), ("partial", 30, 0), ("shifted", 40, 900)):
        for name, made in (("discovery", lab.discovery), ("other", lab.external)):
            ids = made.samples["id"].head(kept if name == "other" else 80)
            values = rng.normal(5, 1, (len(ids), 8)) + (shift if name == "other" else 0)
            if len(ids):
                write_matrix(made.folder / f"{block}.csv", ids, made.genes, values)
                cohorts[name]["features"][block] = f"{made.folder.name}/{block}.csv"
        lab.keys["candidates"][block] = {"blocks": [block]}
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 1.0}}
    lab.keys["candidates"] |= {
        "shrunk": {"blocks": ["expression"], "learner": RIDGE},
        "brittle": {"blocks": ["expression"], "learner": RIDGE | {"name": "brittle"}},
    }
    del lab.keys["references"]
    lab.keys["analyses"]["pairs"] = {"most_intervals": 4}
    return lab, lab.run(plugins=[Plugins()])


def test_a_candidate_that_was_not_selected_is_refitted_and_scored(rivals):
    lab, study = rivals
    fit = make_pipeline(StandardScaler(), Ridge(alpha=3000)).fit(lab.discovery.x, lab.discovery.y)
    expected = fit.predict(lab.external.x)
    sealed = study.table("predictions").filter(cohort="other", model="shrunk", target="T0")
    assert sealed.sort("sample")["predicted"].to_numpy() == pytest.approx(expected[:, 0], abs=1e-6)
    scores = [spearmanr(expected[:, at], lab.external.y[:, at])[0] for at in range(2)]
    assert overall(study, "other", "shrunk")["estimate"] == pytest.approx(np.mean(scores))
    for cohort in ("holdout", "other"):
        assert overall(study, cohort, "shrunk")["evidence"] == "exploratory"
    assert overall(study, "other")["evidence"] == "blinded validation"
    assert study.verify().ok


def test_a_candidate_that_cannot_be_served_is_left_out_and_costs_no_sample(rivals):
    _, study = rivals
    rows = guardrail_rows(study, "unselected-left-out")
    assert {(row.values["name"], row.values["model"], row.values["why"].rule) for row in rows} == {
        ("holdout", "brittle", "left-out-no-fit"),
        ("other", "brittle", "left-out-no-fit"),
        ("other", "absent", "left-out-no-block"),
        ("other", "shifted", "left-out-scale"),
    }
    sealed = study.table("predictions").filter(cohort="other", target="T0")
    counts = dict(sealed.group_by("model").len().rows())
    assert counts == {"expression": 40, "mean": 40, "shrunk": 40, "partial": 30}
    [row] = guardrail_rows(study, "unselected-on-fewer-samples")
    assert (row.values["count"], row.values["total"]) == (30, 40)


def test_the_candidates_left_out_are_left_out_again_in_a_replay(rivals):
    assert rivals[1].replay(allow=["brittle"]).ok


def test_each_pair_is_compared_on_the_samples_that_both_predicted(rivals):
    lab, study = rivals
    pairs = study.table("pairs").filter(cohort="other")
    assert pairs.filter(pl.col("target").is_null()).select("model", "versus").n_unique() == 6
    sealed = study.table("predictions").filter(cohort="other", target="T1").sort("sample")
    first, second = (
        spearmanr(sealed.filter(model=name)["predicted"][:30], lab.external.y[:30, 1])[0]
        for name in ("expression", "partial")
    )
    row = pairs.row(
        by_predicate=(pl.col("versus") == "partial") & (pl.col("target") == "T1"), named=True
    )
    assert row["estimate"] == pytest.approx(first - second)
    [layer] = layers_of(Record(study.folder), "other")
    alone = stats.compare(layer, "expression", "partial", target="T1").difference
    assert (row["low"], row["high"]) == pytest.approx((alone.low, alone.high))


def test_a_pair_takes_its_weaker_label_and_intervals_are_bounded(rivals):
    pairs = rivals[1].table("pairs").filter(cohort="other")
    blinded = pairs.filter(evidence="blinded validation").select("model", "versus").unique()
    assert blinded.rows() == [("expression", "mean")]
    by_target = pairs.drop_nulls("target")
    assert (len(by_target), by_target["low"].count()) == (12, 4)
    verdicts = pairs.filter(model="expression").drop_nulls("verdict")
    assert dict(verdicts.select("versus", "verdict").rows()) == {
        "partial": "better",
        "shrunk": "unclear",
        "mean": "better",
    }


def test_predict_takes_any_model_that_was_frozen(rivals):
    lab, study = rivals
    file, allow = lab.external.folder / "expression.csv", ["brittle"]
    sealed = study.table("predictions").filter(cohort="other", model="shrunk", target="T1")
    predicted = study.predict(file, model="shrunk", allow=allow)["T1"]
    assert predicted.to_list() == pytest.approx(sealed.sort("sample")["predicted"].to_list())
    with pytest.raises(RefusedError, match="did not freeze"):
        study.predict(file, model="brittle", allow=allow)
    with pytest.raises(InputError, match="shrunk"):
        study.predict(file, model="shrank", allow=allow)


def test_a_table_of_several_labels_is_read_back_with_each_rows_own(rivals):
    found = Record(rivals[1].folder).findings
    [table] = (
        one
        for one in found
        if (one.analysis, one.cohort) == ("pairs", "other") and one.finding.place != "data"
    )
    assert set(table.row_labels) == {"exploratory", "blinded validation"}

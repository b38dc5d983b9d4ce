"""Named features, covariates and signatures, against plain scikit-learn. All data are synthetic."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support_study import Lab, guardrail_rows

import auditkit
from auditkit.errors import InputError
from auditkit.record.study import Record

RIDGE = {"screen": "none", "learner": {"name": "ridge", "alpha": 1}}


def prior_lab(folder):
    lab = Lab(folder, targets=2, genes=12)
    del lab.keys["cohorts"]["discovery"]["holdout"], lab.keys["references"]
    for made, levels in ((lab.discovery, [*"abc" * 3, None]), (lab.external, [*"Bz" * 5, None])):
        made.genes = [f"G{at} ({at + 100})" for at in range(12)]
        made.targets = ["G5", "G6"]
        stage = [levels[at % len(levels)] for at in range(len(made.x))]
        age = 50 + np.arange(len(stage)) % 7
        made.samples = made.samples.with_columns(stage=pl.Series(stage), age=age)
        made.write()
    for cohort in lab.keys["cohorts"].values():
        cohort["covariates"] = ["stage", "age"]
    lab.keys["outcome"]["targets"] = ["G5", "G6"]
    lab.keys["model"] = RIDGE | {"screen": {"name": "correlation", "top": 2}}
    (folder / "markers.csv").write_text("Drug,Gene\ng5,G1\nG5,103\nG6,G2\nOTHER,NOPE\n")
    (folder / "weights.csv").write_text("term,beta\n(Intercept),-1\nG0,0.5\nstage=b,2\nage,-0.02\n")
    return lab


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    lab = prior_lab(tmp_path_factory.mktemp("prior"))
    lab.keys["candidates"] = {"kept": {"blocks": ["expression", "covariates"]}}
    lab.keys["candidates"]["kept"]["keep"] = ["{target}", "stage"]
    lab.keys["references"] = {
        "screened": {"blocks": ["expression"], "features": ["G0", "g1", "G9", "G10"]},
        "markers": {"blocks": ["expression"], "features": {"file": "markers.csv"}} | RIDGE,
        "clinical": {"blocks": ["covariates"]} | RIDGE,
    }
    blocks = ["expression", "covariates"]
    lab.keys["signatures"] = {"old": {"blocks": blocks, "weights": "weights.csv", "link": "logit"}}
    return lab, lab.run()


def features(study, model, target):
    used = study.table("models").filter(model=model, target=target)["feature"]
    return {label.partition(" ")[0] for label in used}


def sealed(study, made, model, target="G5"):
    table = study.table("predictions").filter(cohort="other", model=model, target=target)
    return table["predicted"].to_numpy(), made.rows(table["sample"])


def covariates(made):
    stage = made.samples["stage"].str.to_lowercase()
    levels = [(stage == level).cast(pl.Float64).to_numpy() for level in "abc"]
    return np.column_stack([*levels, made.samples["age"]])


def published(made):
    _, is_b, _, age = covariates(made).T
    return -1 + 0.5 * made.x[:, 0] + 2 * is_b - 0.02 * age


def test_each_target_gets_its_listed_features(finished):
    _, study = finished
    assert features(study, "markers", "G5") == {"G1", "G3"}
    assert features(study, "markers", "G6") == {"G2"}
    assert features(study, "screened", "G5") == {"G0", "G1"}
    assert features(study, "kept", "G5") >= {"G0", "G1", "G5", "stage=a", "stage=b", "stage=c"}
    assert features(study, "kept", "G6") & {"G5", "G6"} == {"G6"}
    assert {"markers.csv", "weights.csv"} <= {one["name"] for one in Record(study.folder).inputs}


@pytest.mark.parametrize(
    ("model", "inputs"), [("clinical", covariates), ("markers", lambda made: made.x[:, [1, 3]])]
)
def test_predictions_equal_scikit_learns(finished, model, inputs):
    lab, study = finished
    oracle = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), Ridge(alpha=1))
    oracle.fit(inputs(lab.discovery), lab.discovery.y[:, 0])
    predicted, rows = sealed(study, lab.external, model)
    assert len(rows) == 40
    np.testing.assert_allclose(predicted, oracle.predict(inputs(lab.external))[rows], atol=1e-8)


def test_a_signature_beside_candidates_is_not_fitted(finished):
    lab, study = finished
    scores = published(lab.external)
    scores[np.isnan(scores)] = np.nanmedian(published(lab.discovery))
    predicted, rows = sealed(study, lab.external, "old")
    np.testing.assert_allclose(predicted, expit(scores)[rows], atol=1e-9)


def test_predict_and_replay_serve_covariates_and_lists(finished):
    lab, study = finished
    folder = lab.external.folder
    predicted, rows = sealed(study, lab.external, "kept")
    again = study.predict(folder / "expression.csv", samples=folder / "samples.csv")
    np.testing.assert_allclose(again["G5"].to_numpy()[rows], predicted, atol=1e-9)
    assert study.replay().differences == []


def test_a_signature_is_validated_without_development(tmp_path):
    lab = prior_lab(tmp_path)
    made = lab.external
    made.y, made.targets = (made.y[:, :1] > 0).astype(float), ["cured"]
    made.write()
    del lab.keys["cohorts"]["discovery"], lab.keys["candidates"], lab.keys["model"]
    lab.keys["outcome"] |= {"targets": ["cured"], "min_outcomes": 5}
    lab.keys["endpoints"] = {"cured": {"type": "binary"}}
    lab.keys["signatures"] = {"old": {"blocks": ["expression", "covariates"]}}
    lab.keys["signatures"]["old"]["weights"] = "weights.csv"
    with pytest.raises(InputError, match="logit"):
        lab.run()
    lab.keys["signatures"]["old"]["link"] = "logit"
    study, expected = lab.run(), expit(published(made))
    predicted, rows = sealed(study, made, "imported", "cured")
    assert set(rows) == set(np.flatnonzero(~np.isnan(expected)))
    np.testing.assert_allclose(predicted, expected[rows], atol=1e-12)
    assert len(guardrail_rows(study, "signature-validated")) == 1
    again = study.predict(made.folder / "expression.csv", samples=made.folder / "samples.csv")
    np.testing.assert_allclose(again["cured"].to_numpy(), expected, atol=1e-12)


def test_locked_outcomes_change_no_sealed_prediction(finished, tmp_path):
    lab = prior_lab(tmp_path)
    lab.keys, lab.external.y = finished[0].keys, -lab.external.y
    lab.external.write()
    ours, theirs = (
        study.table("predictions").filter(cohort="other").select("model", "sample", "predicted")
        for study in (lab.run(unlock=False), finished[1])
    )
    assert ours.equals(theirs)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"features": ["G0", "G1O"]}, "G1O"),
        ({"keep": ["age"]}, "age"),
        ({"features": ["markers.csv"]}, "file = "),
        ({"features": {"file": "absent.csv"}}, "absent.csv"),
        ({"features": []}, "at least one"),
    ],
)
def test_a_name_that_matches_nothing_is_refused(tmp_path, keys, cause):
    lab = prior_lab(tmp_path)
    lab.keys["candidates"]["expression"] |= keys
    with pytest.raises(InputError, match=cause):
        auditkit.check(lab.protocol)


def test_levels_that_are_all_spelt_otherwise_are_refused(tmp_path):
    lab = prior_lab(tmp_path)
    lab.external.samples = lab.external.samples.with_columns(stage=pl.lit("early"))
    lab.external.write()
    lab.keys["candidates"] = {"clinical": {"blocks": ["covariates"]} | RIDGE}
    [refusal] = auditkit.check(lab.protocol).refusals
    assert '"stage"' in refusal

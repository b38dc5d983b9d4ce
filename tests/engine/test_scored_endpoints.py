"""A model of a measurement, judged against what happened to patients."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from support_clinic import RESPONSE, SURVIVAL, Clinic, clinical_table, estimate, labels
from support_stored import AMENDED, LATER_COHORT, copy_stored

import auditkit
from auditkit.cohorts.adjustment import scored_columns
from auditkit.data.covariates import covariate_block
from auditkit.engine.sealed_layers import layers_of
from auditkit.errors import InputError
from auditkit.protocol.schema import EndpointKeys
from auditkit.record.study import Record

SCORED = {
    "response": RESPONSE | {"score": "auc", "expect": "lower", "adjust": ["age", "stage"]},
    "death": SURVIVAL | {"score": "auc", "expect": "higher", "treatment": "arm", "treated": "drug"},
}


def scored_clinic(folder, **options):
    """In the north, the first 30 patients also have the measurement. Five lack a response."""
    row = pl.int_range(pl.len())
    table = clinical_table().with_columns(
        pl.when(row < 150).then("auc"), pl.when(~row.is_between(120, 124)).then("best_response")
    )
    return Clinic(folder, SCORED, ["auc"], table=table, **options)


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    clinic = scored_clinic(tmp_path_factory.mktemp("scored"), sites=("north", "south"))
    return clinic, clinic.run()


def test_each_endpoint_has_a_layer_of_its_own_patients(scored):
    record = Record(scored[1].folder)
    shape = [(one.targets, one.part, len(one.samples)) for one in layers_of(record, "north")]
    assert shape == [(["auc"], None, 30), (["response"], "response", 75), (["death"], "death", 80)]
    death = layers_of(record, "south")[-1]
    arms = death.samples.join(scored[0].table, on="sample", maintain_order="left")["arm"]
    assert death.scored.treated.tolist() == (arms == "drug").to_list()
    assert death.scored.above_cut(death.predicted["clinical"][:, 0]).sum() == 40


def test_direction_and_adjustment_match_scikit_learn(scored):
    clinic, study = scored
    rows = clinic.with_predictions(study, "north", "auc").drop_nulls("best_response")
    event, score = (rows["best_response"] == "Remission").to_numpy(), rows["predicted"].to_numpy()
    auroc = estimate(study, "north", "response", "auroc")
    assert auroc == pytest.approx(roc_auc_score(event, -score))
    assert auroc > 0.7
    covariates = rows.select("age", "stage").to_dummies("stage", drop_first=True).to_numpy()
    design = np.column_stack([score / score.std(ddof=1), covariates])
    fit = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10).fit(design, event)
    ratio = estimate(study, "north", "response", "adjusted_odds_ratio")
    assert ratio == pytest.approx(np.exp(fit.coef_[0, 0]), rel=0.02)


@pytest.mark.usefixtures("blank_figure_files")
def test_exports_withhold_covariates_and_replay(scored, tmp_path):
    study = scored[1]
    assert study.replay().ok
    study.report()
    for name, with_outcomes in (("closed", False), ("open", True)):
        study.export(tmp_path / name, with_outcomes=with_outcomes)
        assert bool(list((tmp_path / name).rglob("covariates.parquet"))) == with_outcomes
        assert bool(list((tmp_path / name).rglob("predictions.*"))) == with_outcomes
    [ledger] = (tmp_path / "open").rglob("ledger.jsonl")
    assert auditkit.Study(ledger.parent).replay().ok


@pytest.mark.usefixtures("blank_figure_files")
def test_an_endpoint_added_after_its_cohort_was_sealed_stops_a_plain_export(tmp_path):
    clinic = Clinic(tmp_path, {}, ["auc"])
    clinic.run(unlock=False)
    clinic.keys["endpoints"] = {"response": SCORED["response"]}
    study = clinic.run(reason="Responses have come")
    study.report()
    with pytest.raises(auditkit.RefusedError, match=r"endpoints of north.*--with-predictions"):
        study.export(tmp_path / "sent")
    assert study.replay(inputs=clinic.keys).ok


@pytest.mark.parametrize("change", [{"expect": "higher"}, {"cut": 0.1}])
def test_a_change_after_the_unlock_is_retrospective(tmp_path, change):
    clinic = scored_clinic(tmp_path)
    del clinic.keys["endpoints"]["death"]
    assert labels(clinic.run())["north"] == "blinded validation"
    clinic.keys["endpoints"]["response"] |= change
    assert labels(clinic.run(reason="Second thoughts"))["north"] == "retrospective"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"adjust": ["grade"]}, 'no covariate "grade"'),
        ({"treatment": "arm"}, "treated ="),
        ({"column": "responce"}, "no column responce"),
    ],
)
def test_check_refuses_what_would_waste_the_unlock(tmp_path, change, cause):
    clinic = scored_clinic(tmp_path)
    clinic.keys["endpoints"]["response"] |= change
    with pytest.raises(InputError, match=cause):
        clinic.check()


def columns_from(cells, **keys):
    """The regression's columns for a covariate `x` that holds these cells, with None for a gap."""
    table = pl.DataFrame({"sample": [f"S{at}" for at in range(len(cells))], "x": cells})
    member = SimpleNamespace(
        name="trial",
        cohort=SimpleNamespace(block_names=["covariates"], block=lambda _: covariate_block(table)),
        measured_cells=lambda samples, _: np.ones((len(samples), 1), bool),
    )
    found = scored_columns(member, "end", EndpointKeys(type="binary", **keys), table)
    return pl.DataFrame(found).fill_nan(None).to_dict(as_series=False)


@pytest.mark.parametrize(
    ("cells", "keys", "arms"),
    [
        (["yes", "no", "Unknown", "NA"], {}, [1, 0, None, None]),
        (["1", "0", "?", "[Not Evaluated]"], {"treated": [1]}, [1, 0, None, None]),
        (["drug", "None", "Not reported", "'--"], {"treated": "drug"}, [1, 0, None, None]),
        (["Y", "N", "yes", "no"], {}, [1, 0, 1, 0]),
        (["A", "B", "C", "D"], {"treated": "a", "control": ["B", "C"]}, [1, 0, 0, None]),
        (["1", "0", "9", None], {"control": [0]}, [1, 0, None, None]),
        (["A", "Not assigned"], {"treated": "A", "control": "not assigned"}, [1, 0]),
    ],
)
def test_an_unknown_arm_is_in_neither(cells, keys, arms):
    assert columns_from(cells, treatment="x", **keys) == {"treated": arms}


@pytest.mark.parametrize(
    ("cells", "keys", "line"),
    [
        (["drug", "placebo", "Screen failure"], {"treated": "drug"}, "control ="),
        (["1", "0", "9"], {"treated": [1]}, "control ="),
        (["drug", "placebo"], {"treated": "drug", "control": "placbo"}, "control ="),
        (["drug", "Unknown"], {"treated": "drug"}, "a treated arm and another"),
    ],
)
def test_an_unclear_comparison_arm_is_refused(cells, keys, line):
    with pytest.raises(InputError, match=line):
        columns_from(cells, treatment="x", **keys)


@pytest.mark.parametrize("known", [["+", "-", "-"], ["R", "NR", "None"], ["1", "2", "3"]])
@pytest.mark.parametrize("word", ["Unknown", "not reported", "NA"])
def test_an_unknown_covariate_is_no_complete_case(known, word):
    found = columns_from([*known, word], adjust="x")
    assert found == columns_from([*known, None], adjust="x")
    assert all(None not in column[:3] and column[3] is None for column in found.values())


def test_patients_join_a_study_of_0_1_0_at_no_cost_to_its_labels(tmp_path):
    stored = copy_stored(AMENDED, tmp_path)
    before, target = stored.study.table("metrics"), Record(stored.out).targets[0]
    ids = pl.read_csv(stored.folder / "data/synthetic-later-samples.csv").select(pl.first())
    patients = ids.with_columns(response=pl.int_range(pl.len()) % 2)
    patients.write_csv(stored.folder / "data/synthetic-later-outcomes.csv")
    endpoint = f'[endpoints.response]\ntype = "binary"\nscore = "{target}"\nexpect = "lower"\n'
    stored.add_to_protocol(LATER_COHORT + endpoint)
    study = stored.run(reason="Patients", unlock=True)
    after = study.table("metrics")
    for cohort in before["cohort"].unique():
        assert set(after.filter(cohort=cohort)["evidence"]) == set(
            before.filter(cohort=cohort)["evidence"]
        )
    assert "odds_ratio" in after.filter(cohort="later", target="response")["metric"]
    assert labels(study)["later"] == "blinded validation"

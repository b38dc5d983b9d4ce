"""Biopsies that only their ids, or two clinical values, show to be one patient's."""

import numpy as np
import polars as pl
import pytest
from support_series import BLINDED, EXPLORATORY, RIDGE, cohort, run, with_columns
from support_study import guardrail_rows

from auditkit.errors import InputError, RefusedError

pytestmark = pytest.mark.usefixtures("in_a_new_folder")
PATIENT = np.arange(120) // 3
STEMS = [f"P{one}_{at % 3}" for at, one in enumerate(PATIENT)]
SERIAL = [f"S{at}" for at in range(120)]
CLINICAL = {
    "model": {"screen": "none", "learner": "ridge"},
    "candidates": {"clinical": {"blocks": ["covariates"]}},
}


def clinic(ids, values, response, role="development", **more):
    columns = {"sample": ids, "age": values[:, 0], "bmi": values[:, 1]} | more
    pl.DataFrame(columns).write_csv("samples.csv")
    pl.DataFrame({"sample": ids, "response": response}).write_csv("outcomes.csv")
    files = {"samples": "samples.csv", "outcomes": "outcomes.csv"}
    return {"role": role, "source": "table", "covariates": ["age", "bmi"]} | files


@pytest.mark.parametrize("shown_by", ["ids", "lettered ids", "values"])
def test_they_are_refused_until_the_patients_are_named(normal, shown_by):
    response = normal(40)[PATIENT]
    if shown_by == "values":
        parts = SERIAL, normal(40, 2)[PATIENT], np.round(response)
    else:
        lettered = [f"P{one}{'abc'[at % 3]}" for at, one in enumerate(PATIENT)]
        ids = STEMS if shown_by == "ids" else lettered
        parts = ids, normal(120, 2), response + 0.6 * normal(120)
    with pytest.raises(RefusedError, match=r"like one patient's.*group = \"patient\""):
        run("study", {"site": clinic(*parts)}, **CLINICAL)
    named = clinic(*parts, donor_code=PATIENT) | {"columns": {"group": "donor_code"}}
    assert run("study", {"site": named}, **CLINICAL).verify().ok


@pytest.mark.parametrize("case", ["unlike", "sorted", "tissues", "a strong marker"])
def test_sets_that_something_else_explains_are_left_alone(normal, case):
    ids, values, response, more = STEMS, normal(120, 2), normal(120), {}
    if case == "sorted":
        response.sort()
    elif case == "tissues":
        response, more = 3 * normal(40)[PATIENT] + response, {"stratum": PATIENT}
    elif case == "a strong marker":
        ids, values = SERIAL, normal(40, 2)[PATIENT]
        response = values.sum(axis=1) + 0.1 * response
    assert run("study", {"site": clinic(ids, values, response, **more)}, **CLINICAL).verify().ok


@pytest.mark.parametrize(("shared", "label"), [(2, EXPLORATORY), (0, BLINDED)])
def test_in_a_locked_cohort_they_show_after_the_unlock(normal, shared, label):
    site = clinic(STEMS, normal(120, 2), shared * normal(40)[PATIENT] + normal(120), "validation")
    pl.DataFrame({"sample": STEMS, "response": normal(120)}).write_csv("predicted.csv")
    del site["covariates"]
    study = run("study", {"site": site | {"predictions": "predicted.csv"}})
    assert study.verify().labels["site"] == label
    assert bool(guardrail_rows(study, "patients-unnamed")) == bool(shared)


@pytest.mark.parametrize("group", [False, "biopsy", "family"])
def test_a_group_may_gather_named_patients_but_not_divide_them(normal, group):
    keys = cohort("y", "development", {"D": normal(48)}, expression=normal(48, 3))
    at = np.arange(48)
    with_columns("a.csv", patient=at // 4, biopsy=at // 2, family=at // 8)
    cohorts = {"lines": keys | {"columns": {"group": group}}}
    if group == "family":
        assert run("study", cohorts, **RIDGE).table("samples")["group"].n_unique() == 6
    else:
        with pytest.raises(InputError, match=r'puts one patient.*group = "patient"'):
            run("study", cohorts, **RIDGE)

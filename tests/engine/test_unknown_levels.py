"""A model that restates stage must not beat a reference whose stages are misspelt or blank."""

import numpy as np
import polars as pl
import pytest
from support_study import events, guardrail_rows, overall

import auditkit
from auditkit.errors import RefusedError

SIZE = 200
ROW = pl.int_range(pl.len())
RESPELT = pl.col("stage") + "A"


def trial(folder, changed=None, to=None, *, where="new", **cohort_keys):
    """The keys of a study in which `changed` samples of the cohort `where` have the stage `to`."""
    rng, cohorts = np.random.default_rng(0), {}
    for name, role in (("old", "development"), ("new", "validation")):
        stage, ids = np.arange(SIZE) % 3, [f"{name}-{at}x" for at in rng.permutation(SIZE)]
        age = rng.normal(size=SIZE)
        table = pl.DataFrame(
            {
                "sample": ids,
                "stage": np.array(["I", "II", "III"])[stage],
                "age": age,
                "sex": rng.choice(["F", "M"], SIZE),
            }
        )
        if name == where and changed is not None:
            table = table.with_columns(stage=pl.when(changed).then(to).otherwise("stage"))
        genes = {"G0": stage + rng.normal(0, 0.05, SIZE), "G1": rng.normal(size=SIZE)}
        outcome = 3 * stage + 0.2 * age + rng.normal(size=SIZE)
        files = {"s": table, "x": {"sample": ids} | genes, "y": {"sample": ids, "drug": outcome}}
        for stem, frame in files.items():
            pl.DataFrame(frame).write_csv(folder / f"{name}-{stem}.csv")
        samples, matrix, outcomes = (str(folder / f"{name}-{stem}.csv") for stem in files)
        cohorts[name] = {
            "role": role,
            "source": "table",
            "samples": samples,
            "features": {"expression": matrix},
            "outcomes": outcomes,
            "covariates": ["stage", "age", "sex"],
            "permutations": 20,
        }
    cohorts["new"] |= cohort_keys
    tested = "new" if where == "new" else "development"
    return {
        "title": "Synthetic stages",
        "seed": 1,
        "outcome": {"measure": "response"},
        "cohorts": cohorts,
        "model": {"screen": "none", "learner": "ridge"},
        "candidates": {"genes": {"blocks": ["expression"]}},
        "references": {"clinical": {"blocks": ["covariates"]}},
        "hypotheses": {"beats": {"cohort": tested, "versus": "clinical"}},
    }


def run(keys, folder, unlock=True):
    return auditkit.run(keys, folder / "study", unlock=unlock, report=False, workers=1)


def guessed(study, cohort="new"):
    return set(study.table("guesses").filter(cohort=cohort, model="clinical")["sample"])


def samples(folder, changed, where="new"):
    return set(pl.read_csv(folder / f"{where}-s.csv").filter(changed)["sample"])


def test_a_level_that_only_excluded_samples_had_in_development_is_new(tmp_path):
    keys = trial(tmp_path, ROW % 5 < 2, RESPELT)
    table = pl.read_csv(tmp_path / "old-s.csv")
    unmeasured = table.head(3).with_columns(sample=pl.col("sample") + "y", stage=RESPELT)
    pl.concat([table, unmeasured]).write_csv(tmp_path / "old-s.csv")
    assert any("IIIA" in note for note in auditkit.check(keys).notes)


@pytest.mark.parametrize(
    ("to", "where"), [(RESPELT, "new"), (None, "new"), (None, "old")], ids=["new", "blank", "cv"]
)
def test_restating_stage_is_no_win_where_the_reference_lacks_it(tmp_path, to, where):
    changed = ROW % 5 < 2
    keys = trial(tmp_path, changed, to, where=where, min_coverage=0.6)
    assert any('"stage"' in note for note in auditkit.check(keys).notes) == (where == "new")
    study = run(keys, tmp_path, unlock=where == "new")
    assert study.table("hypotheses")["verdict"][0] != "supported"
    assert guardrail_rows(study, "reference-guessed")
    cohort = keys["hypotheses"]["beats"]["cohort"]
    assert guessed(study, cohort) == samples(tmp_path, changed, where)
    named = [row.values["levels"] for row in guardrail_rows(study, "levels-unmatched")]
    assert named == ([] if to is None else [["IA", "IIA", "IIIA"]])


def test_a_reference_is_not_dropped_unasked_for_a_covariate_that_is_mostly_blank(tmp_path):
    keys = trial(tmp_path, ROW % 5 < 3, None) | {"hypotheses": {}}
    keys["cohorts"]["old"]["holdout"] = 0.2
    with pytest.raises(RefusedError, match=r'(?s)"stage" is blank in 120 of 200.*still locked'):
        run(keys, tmp_path)


def test_a_gap_in_a_covariate_that_hardly_counts_is_no_guess(tmp_path):
    keys = trial(tmp_path, ROW == 0, RESPELT)
    for name in ("old", "new"):
        table = pl.read_csv(tmp_path / f"{name}-s.csv")
        table.with_columns(sex=pl.when(ROW % 2 == 0).then("sex")).write_csv(
            tmp_path / f"{name}-s.csv"
        )
    study = run(keys, tmp_path, unlock=False)
    assert set(study.table("guesses")["sample"]) == samples(tmp_path, ROW == 0)


def test_a_clinical_candidate_guesses_as_a_reference_does(tmp_path):
    keys = trial(tmp_path, ROW % 10 == 0, RESPELT)
    keys["candidates"] |= keys.pop("references")
    keys["hypotheses"]["beats"]["model"] = "genes"
    assert guessed(run(keys, tmp_path, unlock=False)) == samples(tmp_path, ROW % 10 == 0)


@pytest.mark.parametrize("left", [0, 5])
def test_a_reference_that_nearly_always_guesses_costs_no_unlock_and_gives_no_win(tmp_path, left):
    keys = trial(tmp_path, left <= ROW, None, min_coverage=1e-6)
    with pytest.raises(RefusedError, match=f"could only guess for {SIZE - left} of"):
        run(keys, tmp_path)
    del keys["hypotheses"]
    study = auditkit.run(
        keys, tmp_path / "study", unlock=True, workers=1, reason="No claim.", report=False
    )
    assert guardrail_rows(study, "reference-guessed")
    assert not guardrail_rows(study, "finding-better")


def test_levels_are_known_without_the_development_files(tmp_path):
    keys = trial(tmp_path, ROW % 5 < 2, RESPELT)
    first = keys | {"cohorts": {"old": keys["cohorts"]["old"] | {"holdout": 0.2}}, "hypotheses": {}}
    run(first, tmp_path)
    for file in tmp_path.glob("old-*.csv"):
        file.unlink()
    first["cohorts"]["new"] = keys["cohorts"]["new"]
    study = auditkit.run(first, tmp_path / "study", reason="A cohort.", report=False, workers=1)
    assert "IIIA" in guardrail_rows(study, "levels-unmatched")[0].values["levels"]


@pytest.mark.parametrize("inputs", ["covariates", "expression"])
def test_no_screen_takes_from_a_reference_what_a_quarter_of_training_lacks(tmp_path, inputs):
    keys = trial(tmp_path, ROW % 4 == 0, None, where="old")
    genes = pl.read_csv(tmp_path / "old-x.csv")
    genes.with_columns(G0=pl.when(ROW % 4 > 0).then("G0")).write_csv(tmp_path / "old-x.csv")
    named = {"features": ["G0", "G1"]} if inputs == "expression" else {}
    keys["references"] = {"clinical": {"blocks": [inputs], **named}}
    keys |= {"model": {"learner": "ridge"}, "hypotheses": {}}
    study = run(keys, tmp_path)
    assert overall(study, "new", "clinical")["estimate"] > 0.8


@pytest.mark.parametrize("alpha", [100, 0.01])
def test_a_win_over_a_reference_that_a_penalty_made_constant_is_not_claimed(tmp_path, alpha):
    keys = trial(tmp_path)
    keys["references"]["clinical"]["learner"] = {"name": "elastic-net", "alpha": alpha}
    keys["cohorts"]["old"]["covariates"] = keys["cohorts"]["new"]["covariates"] = ["age"]
    keys["hypotheses"]["beats"]["cohort"] = "development"
    study, constant = run(keys, tmp_path), alpha == 100
    rows = guardrail_rows(study, "reference-constant")
    assert [row.kind for row in rows] == ["alert"] * (2 if constant else 0)
    assert study.table("hypotheses")["verdict"][0] == ("inconclusive" if constant else "supported")
    wins = guardrail_rows(study, "finding-better")
    assert ["clinical" in row.values["references"] for row in wins] == [not constant] * 2


def test_a_hypothesis_against_a_constant_is_refused_before_the_unlock(tmp_path):
    keys = trial(tmp_path)
    keys["references"]["clinical"]["learner"] = {"name": "elastic-net", "alpha": 100}
    with pytest.raises(auditkit.RefusedError, match=r"hypotheses\.beats\.versus: .* same pred"):
        run(keys, tmp_path)
    assert "unlock new" not in events(tmp_path / "study")
    keys["references"]["clinical"]["learner"] = "ridge"
    study = auditkit.run(keys, tmp_path / "study", unlock=True, report=False, reason="As advised")
    assert study.table("hypotheses")["evidence"][0] == "blinded validation"


@pytest.mark.parametrize(("gene", "weight"), [("G0", -1), ("G1", 1)])
def test_so_does_a_win_over_a_signature_of_the_wrong_sign(tmp_path, gene, weight):
    (weights := tmp_path / "weights.csv").write_text(f"feature,weight\n{gene},{weight}\n")
    signatures = {"old": {"blocks": ["expression"], "weights": str(weights)}}
    study = run(trial(tmp_path) | {"signatures": signatures}, tmp_path)
    assert bool(guardrail_rows(study, "reference-backwards")) == (gene == "G0")


def test_predict_names_the_samples_whose_level_is_new(tmp_path):
    keys = trial(tmp_path, ROW == 0, RESPELT)
    study = run(keys, tmp_path, unlock=False)
    study.predict(str(tmp_path / "old-s.csv"), model="clinical")
    assert not any("guess" in note for note in study.messages)
    study.predict(str(tmp_path / "new-s.csv"), model="clinical")
    [note] = (note for note in study.messages if "guess" in note)
    assert '"stage"' in note and f"for {samples(tmp_path, ROW == 0).pop()}," in note

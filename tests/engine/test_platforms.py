"""Studies across platforms, against plain numpy and scikit-learn. All data are synthetic."""

import shutil
import tomllib

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support_study import Lab, guardrail_rows, make_cohort, write_matrix

import auditkit
from auditkit.errors import InputError, RefusedError
from auditkit.modelling.alignment import TrainingSummary
from auditkit.modelling.features import FeatureSpace
from auditkit.scaffold.study import new_study

SHARED = 20


def on_another_platform(made, genes=SHARED):
    """Fewer genes, each with an offset and a gain of its own."""
    rng = np.random.default_rng(5)
    made.x = made.x[:, :genes] * rng.uniform(0.5, 2, genes) + rng.uniform(8, 12, genes)
    made.genes = made.genes[:genes]
    return made.write()


def ridge_lab(folder):
    lab = Lab(folder, targets=2)
    del lab.keys["cohorts"]["discovery"]["holdout"], lab.keys["references"]
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 10}}
    return lab


def ridge(x, y):
    return make_pipeline(StandardScaler(), Ridge(alpha=10)).fit(x, y)


def sealed(study, cohort, made, model="expression"):
    """The predictions for the first target, and the rows of `made` that they are for."""
    table = study.table("predictions").filter(cohort=cohort, model=model, target="T0")
    return table["predicted"].to_numpy(), made.rows(table["sample"])


def standardised(new, known):
    return (new - new.mean(axis=0)) / new.std(axis=0) * known.std(axis=0) + known.mean(axis=0)


def quantile_mapped(new, known):
    levels = (rankdata(new, axis=0) - 0.5) / len(new)
    pairs = zip(known.T, levels.T, strict=True)
    return np.column_stack([np.quantile(one, at, method="hazen") for one, at in pairs])


@pytest.fixture(scope="module")
def aligned(tmp_path_factory):
    lab = ridge_lab(tmp_path_factory.mktemp("aligned"))
    lab.external.y[:5] = np.nan  # these are not predicted, so they play no part in the alignment
    on_another_platform(lab.external)
    lab.keys["model"]["features"] = "shared"
    lab.keys["cohorts"]["other"]["align"] = "standardise"
    return lab, lab.run()


def test_shared_and_aligned_predictions_equal_scikit_learns(aligned):
    lab, study = aligned
    known = lab.discovery.x[:, :SHARED]
    expected = ridge(known, lab.discovery.y[:, 0]).predict(standardised(lab.external.x[5:], known))
    predicted, rows = sealed(study, "other", lab.external)
    np.testing.assert_allclose(predicted, expected[rows - 5], atol=1e-8)
    labels = study.table("metrics").filter(cohort="other", model="expression")["evidence"]
    assert set(labels) == {"blinded validation"}
    assert len(guardrail_rows(study, "features-aligned")) == 1


def test_predict_aligns_a_cohort_and_refuses_one_sample(aligned):
    lab, study = aligned
    file = lab.external.folder / "expression.csv"
    predicted, rows = sealed(study, "other", lab.external)
    again = study.predict(pl.read_csv(file)[5:], align="standardise")["T0"].to_numpy()
    np.testing.assert_allclose(again[rows - 5], predicted, atol=1e-8)
    with pytest.raises(RefusedError, match="--align"):
        study.predict(file)
    with pytest.raises(RefusedError, match="at least 10"):
        study.predict(pl.read_csv(file).head(1), align="standardise")


def test_a_later_cohort_needs_no_development_files_and_changes_no_model(aligned, tmp_path):
    lab = ridge_lab(tmp_path)
    shutil.copytree(aligned[0].folder, tmp_path, dirs_exist_ok=True)
    lab.keys = tomllib.loads((tmp_path / "protocol.toml").read_text())
    later = on_another_platform(make_cohort(tmp_path / "later", 7, n=30, targets=2), SHARED - 1)
    lab.keys["cohorts"]["later"] = later.keys("validation", align="quantile-map")
    lab.discovery.folder.rename(tmp_path / "away")
    study = lab.run(reason="A further cohort")
    assert study.table("models").equals(aligned[1].table("models"))

    known = lab.discovery.x[:, :SHARED]
    absent = np.full(len(later.x), np.median(known[:, -1]))
    inputs = np.column_stack([quantile_mapped(later.x, known[:, :-1]), absent])
    predicted, rows = sealed(study, "later", later)
    expected = ridge(known, lab.discovery.y[:, 0]).predict(inputs)
    np.testing.assert_allclose(predicted, expected[rows], atol=1e-5)
    (tmp_path / "away").rename(lab.discovery.folder)
    assert study.replay().differences == []


def test_calls_stay_and_a_feature_of_too_few_samples_becomes_a_gap():
    rng, space = np.random.default_rng(0), FeatureSpace({"b": ["call", "rare", "flat"]})
    known = np.vstack([rng.integers(0, 2, 50), rng.normal(size=(2, 50))])
    new = np.vstack([np.r_[1.0, np.zeros(11)], np.r_[np.ones(3), [np.nan] * 9], np.full(12, 0.1)])
    moved = TrainingSummary.of(space, known, ["b"]).aligned(space, new, "standardise")
    np.testing.assert_array_equal(moved[0], new[0])
    assert np.isnan(moved[1]).all()
    np.testing.assert_allclose(moved[2], known[2].mean())


def test_check_and_new_study_give_the_lines_that_make_it_run(tmp_path):
    lab = ridge_lab(tmp_path)
    on_another_platform(lab.external)
    result = auditkit.check(lab.protocol)
    assert result.refusals
    [note] = [note for note in result.notes if "[model]" in note]
    lines = tomllib.loads(note.partition("\n")[2])
    assert lines == {
        "cohorts": {"other": {"align": "standardise"}},
        "model": {"features": "shared"},
    }

    new_study(tmp_path / "draft.toml", data=tmp_path)
    draft = tomllib.loads((tmp_path / "draft.toml").read_text())
    assert draft["model"]["features"] == "shared"
    assert draft["cohorts"]["external_lab"]["align"] == "standardise"
    assert auditkit.check(tmp_path / "draft.toml").refusals == []


def test_ranks_and_gene_sets_serve_one_patient_on_any_scale(tmp_path):
    lab = ridge_lab(tmp_path)
    new = lab.external
    new.x, new.genes = np.exp(new.x[:, :SHARED]), new.genes[:SHARED]
    new.write()
    (tmp_path / "sets.gmt").write_text("A\thttp://x\tg0\tG2\tG25\nB\t\tG1\tG3\nTINY\t\tG4\tZZ\n")
    sets = {"ranks_of": "expression", "gene_sets": "sets.gmt", "min_genes": 2}
    lab.keys["derived"] = {"ranks": {"ranks_of": "expression"}, "sets": sets}
    lab.keys["candidates"] = {"both": {"blocks": ["ranks", "sets"]}}
    study = lab.run()

    def derived(x):
        ranks = (rankdata(x[:, :SHARED], axis=1) - 0.5) / SHARED
        return np.column_stack([ranks, ranks[:, [0, 2]].mean(1), ranks[:, [1, 3]].mean(1)])

    expected = ridge(derived(lab.discovery.x), lab.discovery.y[:, 0]).predict(derived(new.x))
    predicted, rows = sealed(study, "other", new, "both")
    np.testing.assert_allclose(predicted, expected[rows], atol=1e-8)
    (tmp_path / "sets.gmt").unlink()
    # A further gene would move every rank, were the list not fixed.
    write_matrix(tmp_path / "one.csv", ["P"], [*new.genes, "NEW"], np.r_[new.x[3] ** 2, 1e4][None])
    assert study.predict(tmp_path / "one.csv")["T0"].item() == pytest.approx(expected[3])
    write_matrix(tmp_path / "one.csv", ["P"], new.genes[:10], new.x[3:4, :10])
    with pytest.raises(InputError, match="fixed list of 20"):
        study.predict(tmp_path / "one.csv")

"""The engine's predictions equal those of a plain scikit-learn pipeline on the same folds."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support_study import Lab, make_cohort, write_matrix

GRID = [(alpha, ratio) for alpha in (0.1, 0.01) for ratio in (0.1, 0.9)]


def screen(x, y, top=8):
    eligible = (np.isnan(x).mean(axis=0) <= 0.2) & (np.nanvar(x, axis=0) > 1e-8)
    filled = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    r = [
        abs(np.corrcoef(c, y)[0, 1]) if ok else -1 for c, ok in zip(filled.T, eligible, strict=True)
    ]
    return np.sort(np.argsort(r)[-top:])


def pipeline(estimator):
    return make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), estimator)


def fit(x, y, setting, features=None):
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    features = screen(x, y) if features is None else features
    net = ElasticNet(alpha=setting[0], l1_ratio=setting[1], tol=1e-12, max_iter=100_000)
    model = pipeline(net).fit(x[:, features], y)
    return (lambda new: model.predict(new[:, features])), features


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("oracle"), gaps=0.08)
    lab.discovery.x[:, 20] = 3.0
    lab.discovery.x[::2, 3] = np.nan  # predicts T2, but is too often missing to be eligible
    lab.discovery.write()
    lab.external.y[:4, 1] = np.nan
    lab.external.write()
    lab.keys["model"]["learner"]["tol"] = 1e-12
    return lab, lab.run()


def tuned(lab, splits, fold, y):
    """The best setting in the sealed inner folds, with its mean score."""
    x, scores = lab.discovery.x, np.zeros(len(GRID))
    for inner in (1, 2, 3):
        part = splits.filter(fold=fold, inner_fold=inner)
        train, test = (lab.discovery.rows(part.filter(part=p)["unit"]) for p in ("train", "test"))
        test = test[~np.isnan(y[test])]
        for i, setting in enumerate(GRID):
            scores[i] += spearmanr(fit(x[train], y[train], setting)[0](x[test]), y[test])[0] / 3
    return GRID[int(np.argmax(scores.round(10)))], scores.max()


def sealed_setting(study, **place):
    values = dict(
        study.table("settings").filter(model="expression", **place)["parameter", "value"].rows()
    )
    return float(values["alpha"]), float(values["l1_ratio"])


@pytest.mark.parametrize("column", range(3))
def test_nested_folds_holdout_and_refit(done, column):
    lab, study = done
    made, target = lab.discovery, f"T{column}"
    x, y, splits = made.x, made.y[:, column], study.table("splits")
    sealed = study.table("predictions").filter(model="expression", target=target)
    chosen = []
    for fold in "123":
        setting, score = tuned(lab, splits, fold, y)
        chosen.append((setting, score))
        assert sealed_setting(study, fold=fold, target=target) == setting
        outer = splits.filter(pl.col("inner_fold").is_null(), fold=fold)
        train, ours = made.rows(outer.filter(part="train")["unit"]), sealed.filter(fold=fold)
        assert set(ours["sample"]) == set(outer.filter(part="test")["unit"])
        expected = fit(x[train], y[train], setting)[0](x[made.rows(ours["sample"])])
        np.testing.assert_allclose(ours["predicted"], expected, atol=1e-6)

    votes = Counter(setting for setting, _ in chosen)
    modal = max(votes, key=lambda s: (votes[s], np.mean([v for t, v in chosen if t == s])))
    assert sealed_setting(study, cohort="holdout", target=target) == modal
    development = made.rows(study.table("samples").filter(part="development")["sample"])
    predict, features = fit(x[development], y[development], modal)
    ours = sealed.filter(cohort="holdout")
    np.testing.assert_allclose(ours["predicted"], predict(x[made.rows(ours["sample"])]), atol=1e-6)

    ours = sealed.filter(cohort="other")
    expected = fit(x, y, modal, features)[0](lab.external.x[lab.external.rows(ours["sample"])])
    np.testing.assert_allclose(ours["predicted"], expected, atol=1e-6)


def test_metrics_equal_scipy_on_the_sealed_predictions(done):
    lab, study = done
    sealed = study.table("predictions").filter(cohort="other", model="lineage", target="T1")
    observed = lab.external.y[lab.external.rows(sealed["sample"]), 1]
    assert sealed["predicted"].n_unique() == 3 and np.isnan(observed).any()
    [ours] = study.table("metrics").filter(cohort="other", model="lineage", target="T1")["estimate"]
    assert ours == pytest.approx(spearmanr(sealed["predicted"], observed, nan_policy="omit")[0])


def test_a_scikit_learn_estimator_is_frozen_and_applied(tmp_path):
    lab = Lab(tmp_path)
    lab.keys["model"] = {
        "screen": "none",
        "learner": {"name": "sklearn", "estimator": "sklearn.neighbors.KNeighborsRegressor"},
    }
    from sklearn.neighbors import KNeighborsRegressor

    ours = lab.run().table("predictions").filter(cohort="other", model="expression", target="T0")
    model = pipeline(KNeighborsRegressor()).fit(lab.discovery.x, lab.discovery.y[:, 0])
    np.testing.assert_allclose(ours["predicted"], model.predict(lab.external.x), atol=1e-9)


def test_the_pooled_task_equals_ridge_on_repeated_rows(tmp_path):
    lab, made = Lab(tmp_path), make_cohort(tmp_path / "pool", 3, targets=6, gaps=0.25)
    drugs = {"A": made.targets[:3], "B": made.targets[3:]}
    lab.keys |= {
        "outcome": {"measure": "auc", "task": "pooled", "primary_metric": "rmse", "scales": "keep"},
        "cohorts": {name: made.keys("development", targets=own) for name, own in drugs.items()},
        "model": {
            "screen": {"name": "variance", "top": 12},
            "learner": {"name": "ridge", "alpha": 1},
        },
        "references": {},
        "splits": {
            "drug": {
                "name": "group-shuffle",
                "by": "target",
                "test_fraction": 0.3,
                "seeds": [7, 8],
            },
            "dataset": {"name": "leave-one-out", "by": "cohort"},
        },
    }
    study = lab.run()
    rows, columns = np.nonzero(~np.isnan(made.y))
    x, y, names = made.x[rows], made.y[rows, columns], np.array(made.targets)[columns]
    tests = {name: np.flatnonzero(np.isin(names, own)) for name, own in drugs.items()}
    for seed in (7, 8):
        splitter = GroupShuffleSplit(1, test_size=0.3, random_state=seed)
        tests[str(seed)] = next(splitter.split(x, groups=names))[1]
    for fold, test in tests.items():
        train = np.setdiff1d(np.arange(len(y)), test)
        kept = np.argsort(np.nanvar(x[train], axis=0))[-12:]
        expected = pipeline(Ridge(1.0)).fit(x[train][:, kept], y[train]).predict(x[test][:, kept])
        ours = study.table("predictions").filter(fold=fold).sort("sample", "target")
        np.testing.assert_allclose(
            ours.filter(model="expression")["predicted"], expected, atol=1e-8
        )
        np.testing.assert_allclose(ours.filter(model="mean")["predicted"], y[train].mean())
    assert study.replay().ok


def test_a_pooled_holdout_and_refit_over_two_cohorts_equal_ridge(tmp_path):
    lab = Lab(tmp_path, gaps=0.08)
    made = {"discovery": lab.discovery, "other": lab.external}
    made["second"] = make_cohort(tmp_path / "second", 7, n=40, gaps=0.08)
    lab.keys["cohorts"]["second"] = made["second"].keys("development", holdout=0.3)
    lab.keys["outcome"] |= {"task": "pooled", "scales": "keep"}
    lab.keys["model"] = {"screen": "none", "learner": {"name": "ridge", "alpha": 10}}
    study = lab.run()

    def cells(*parts):
        for row in study.table("samples").filter(pl.col("part").is_in(parts)).to_dicts():
            cohort = made[row["cohort"]]
            [at] = cohort.rows([row["sample"]])
            for column in np.flatnonzero(~np.isnan(cohort.y[at])):
                yield (row["sample"], f"T{column}"), cohort.x[at], cohort.y[at, column]

    for cohort, tested, trained in (
        ("holdout", "holdout", ["development"]),
        ("other", "external", ["development", "holdout"]),
    ):
        (_, x, y), (keys, new, _) = (zip(*cells(*p), strict=True) for p in (trained, [tested]))
        expected = pipeline(Ridge(alpha=10)).fit(x, y).predict(new)
        rows = study.table("predictions").filter(cohort=cohort, model="expression")
        sealed = {(s, t): value for s, t, value in rows["sample", "target", "predicted"].rows()}
        assert sealed == pytest.approx(dict(zip(keys, expected, strict=True)), abs=1e-9)


def test_external_features_are_matched_by_id_not_by_position(tmp_path, done):
    lab = Lab(tmp_path)
    before = lab.run("first").table("predictions").filter(cohort="other")
    made = lab.external
    write_matrix(
        made.folder / "expression.csv",
        made.samples["id"][::-1],
        made.genes[::-1],
        made.x[::-1, ::-1],
    )
    assert lab.run("second").table("predictions").filter(cohort="other").equals(before)

"""Published validations of clinical models, and a drug model judged against patients."""

import math

import polars as pl
import pytest
import tomlkit
from support_study import guardrail_rows

import auditkit


def run(protocol, folder):
    return auditkit.run(protocol, folder / "study", unlock=True, report=False)


def scores(study, cohort, model, target):
    rows = study.table("metrics").filter(
        pl.col("fold").is_null(), cohort=cohort, model=model, target=target
    )
    return dict(rows.select("metric", "estimate").rows())


def net_benefit(study, cohort, model, threshold):
    rows = study.table("net_benefit").filter(cohort=cohort, model=model, threshold=threshold)
    return rows["net_benefit"].item()


def coefficients(study):
    """The final model's coefficients by feature, and its intercept, on the features' own scales."""
    rows = study.table("models").filter(model="published")
    slopes = rows["coefficient"] / rows["scale"]
    intercept = study.table("fits").filter(model="published", cohort="external")["intercept"].item()
    return dict(zip(rows["feature"], slopes, strict=True)), intercept - slopes.dot(rows["centre"])


def figures(*values):
    names = (
        "auroc",
        "brier",
        "scaled_brier",
        "observed_expected",
        "calibration_intercept",
        "calibration_slope",
    )
    return pytest.approx(dict(zip(names, values, strict=True)), abs=0.001)


def test_steyerberg_2010(shared, tmp_path):
    study = run(shared / "data/clinical/testicular/protocol.toml", tmp_path)
    found = scores(study, "validation", "published", "tumour")
    assert found == figures(0.7851, 0.1606, 0.2004, 0.9945, -0.0276, 0.7402)
    assert net_benefit(study, "validation", "published", 0.2) == pytest.approx(0.6529, abs=0.001)
    slopes, intercept = coefficients(study)
    published = {
        "ter_pos": 0.9955,
        "preafp": 0.8592,
        "prehcg": 0.5541,
        "sqpost": 0.0737,
        "reduc10": -0.2644,
    }
    assert slopes | {"": intercept} == pytest.approx(published | {"": -0.3016}, abs=0.001)


def test_van_calster_2025(shared, tmp_path):
    study = run(shared / "data/clinical/ovarian/protocol.toml", tmp_path)
    found = scores(study, "validation", "imported", "malignant")
    assert found == figures(0.9114, 0.1326, 0.4693, 1.2281, 0.8096, 0.9338)
    assert net_benefit(study, "validation", "imported", 0.1) == pytest.approx(0.4427, abs=0.001)
    assert guardrail_rows(study, "risks-off-level")[0].values["too_low"]
    assert study.replay().ok


def test_mclernon_2023(shared, tmp_path):
    study = run(shared / "data/clinical/rotterdam-gbsg/protocol.toml", tmp_path)
    found = scores(study, "gbsg", "published", "recurrence")
    weighted = {"auroc": 0.6775, "uno_c": 0.6354, "brier": 0.2247, "scaled_brier": 0.1006}
    assert {name: found.pop(name) for name in weighted} == pytest.approx(weighted, abs=0.004)
    plain = {"c_index": 0.6524, "observed_expected": 1.0174, "calibration_slope": 1.0562}
    assert found == pytest.approx(plain, abs=0.001)
    benefits = [net_benefit(study, "gbsg", "published", threshold) for threshold in (0.23, 0.5)]
    assert benefits == pytest.approx([0.3615, 0.1317], abs=0.001)
    slopes, intercept = coefficients(study)
    names = ("size_20_50", "size_over_50", "nodes_capped", "nodes_spline", "grade3")
    published = [0.34184, 0.57355, 0.30397, -0.81117, 0.36171]
    assert [slopes[name] for name in names] == pytest.approx(published, abs=0.001)
    assert math.exp(-math.exp(intercept)) == pytest.approx(0.80381, abs=0.001)


def translation(shared, folder, name):
    """The protocol without its hypotheses, with its files found where they are."""
    source = shared / "data/translation"
    keys = tomlkit.parse((source / f"{name}.toml").read_text("utf-8")).unwrap()
    del keys["hypotheses"]
    for cohort in keys["cohorts"].values():
        for table, key in (
            (cohort, "samples"),
            (cohort, "outcomes"),
            (cohort["features"], "expression"),
        ):
            table[key] = str(source / table[key])
    (folder / "protocol.toml").write_text(tomlkit.dumps(keys), "utf-8")
    return run(folder / "protocol.toml", folder)


def test_a_paclitaxel_model_against_breast_patients(shared, tmp_path):
    study = translation(shared, tmp_path, "patients")
    response, relapse = (
        scores(study, "patients", "expression", name) for name in ("response", "relapse")
    )
    assert response.pop("auroc") == pytest.approx(0.693, abs=0.001)
    assert response == pytest.approx({"odds_ratio": 0.51, "adjusted_odds_ratio": 0.68}, abs=0.005)
    assert relapse["hazard_ratio"] == pytest.approx(0.64, abs=0.005)
    adjusted = study.table("metrics").filter(model="expression", metric="adjusted_hazard_ratio")
    limits = adjusted.select("estimate", "low", "high").row(0)
    assert limits == pytest.approx((0.81, 0.65, 1.02), abs=0.005)
    for rule, endpoint in (("scored-as-expected", "response"), ("scored-against", "relapse")):
        assert [row.values["endpoint"] for row in guardrail_rows(study, rule)] == [endpoint]


def test_a_signature_against_receptor_status(shared, tmp_path):
    study = translation(shared, tmp_path, "signature")
    found = [
        scores(study, "validation", m, "response")["auroc"] for m in ("expression", "receptor")
    ]
    assert found == pytest.approx([0.727, 0.613], abs=0.001)

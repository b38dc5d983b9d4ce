"""A model must not beat a reference through the samples of which that reference knows nothing."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from support_study import TISSUES, Lab, guardrail_rows, overall

from auditkit.operations.replay import versions


def lab_of_lineages(folder):
    """Features and outcomes differ by tissue alone, and a third of the tissues are not given."""
    lab, rng = Lab(folder, n=160, genes=12, targets=2), np.random.default_rng(0)
    profiles = rng.normal(5, 1, (3, 12))
    for made, unknown in ((lab.discovery, None), (lab.external, "Gut")):
        tissue = np.array([TISSUES.index(name) for name in made.samples["tissue"]])
        made.x = profiles[tissue] + rng.normal(0, 0.5, made.x.shape)
        made.y = 3.0 * tissue[:, None] + rng.normal(size=made.y.shape)
        hidden = pl.Series(np.arange(len(tissue)) // 6 % 3 == 0)
        named = pl.when(hidden).then(pl.lit(unknown)).otherwise("tissue")
        made.samples = made.samples.with_columns(tissue=named)
        made.write()
    lab.keys["analyses"]["references"] = True
    return lab


@pytest.fixture(scope="module")
def lineages(tmp_path_factory):
    lab = lab_of_lineages(tmp_path_factory.mktemp("lineages"))
    return lab, lab.run()


def test_a_model_that_only_knows_lineage_does_not_beat_lineage(lineages):
    _, study = lineages
    assert not guardrail_rows(study, "finding-better")
    gains = study.table("references").filter(model="lineage")
    assert len(gains) == 3
    assert gains["difference"].max() <= 0
    assert len(guardrail_rows(study, "reference-on-fewer-samples")) == 3


def test_lineage_predicts_just_the_samples_whose_lineage_it_knows(lineages):
    lab, study = lineages
    samples = pl.concat([lab.discovery.samples, lab.external.samples])
    predicted = study.table("predictions")
    known = samples.filter(pl.col("tissue").is_in(TISSUES))
    assert set(predicted.filter(model="lineage")["sample"]) == set(known["id"])
    assert set(predicted.filter(model="expression")["sample"]) == set(samples["id"])


def test_a_later_version_replays_the_predictions_that_were_left_out(lineages, monkeypatch):
    lab, study = lineages
    monkeypatch.setattr(versions.metadata, "version", lambda name: "9.0.0")
    assert study.replay(inputs=lab.protocol).ok


def test_a_signature_is_scored_on_the_samples_that_have_all_its_genes(tmp_path):
    lab = Lab(tmp_path, genes=6, targets=1, signal=3.0)
    for made in (lab.discovery, lab.external):
        made.x[:: 4 if made is lab.external else 7, 0] = np.nan
        made.write()
    (tmp_path / "weights.csv").write_text("feature,weight\nG0,3\nG1,-3\n")
    lab.keys["signatures"] = {"published": {"blocks": ["expression"], "weights": "weights.csv"}}
    lab.keys["candidates"]["expression"]["features"] = ["G1", "G2"]
    lab.keys["hypotheses"] = {"beats": {"cohort": "other", "versus": "published"}}
    study, made = lab.run(), lab.external
    expected = spearmanr(made.x[:, 0] - made.x[:, 1], made.y[:, 0], nan_policy="omit").statistic
    assert overall(study, "other", "published")["estimate"] == pytest.approx(expected)
    assert study.table("hypothesis_tests")["versus_score"].item() == pytest.approx(expected)
    predicted = study.table("predictions").filter(model="published", origin="discovery")
    assert not np.isnan(lab.discovery.x[lab.discovery.rows(predicted["sample"]), 0]).any()

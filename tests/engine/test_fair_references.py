"""A model must not beat a reference through the samples of which that reference knows nothing."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from support_study import TISSUES, Lab, guardrail_rows, overall

from auditkit import stats
from auditkit.engine.sealed_layers import layers_of
from auditkit.record.study import Record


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
    lab.keys["hypotheses"] = {"beats": {"cohort": "other", "versus": "lineage"}}
    return lab


@pytest.fixture(scope="module")
def lineages(tmp_path_factory):
    lab = lab_of_lineages(tmp_path_factory.mktemp("lineages"))
    return lab, lab.run()


def test_a_model_that_only_knows_lineage_does_not_beat_lineage(lineages):
    _, study = lineages
    assert not guardrail_rows(study, "finding-better")
    gains = study.table("references").filter(model="lineage")
    assert (
        len(guardrail_rows(study, "reference-guessed")) == (gains["difference_low"] > 0).sum() > 0
    )
    stated = study.table("hypotheses").row(0, named=True)
    assert stated["verdict"] == "inconclusive"
    assert stated["low"] < 0 < stated["estimate"] and stated["p"] > 0.05
    assert study.table("guardrails")["observed"].str.contains("reference could only guess").any()


def test_lineage_predicts_every_sample_and_its_guesses_are_listed(lineages):
    lab, study = lineages
    samples = pl.concat([lab.discovery.samples, lab.external.samples])
    assert set(study.table("predictions").filter(model="lineage")["sample"]) == set(samples["id"])
    known = samples.filter(pl.col("tissue").is_in(TISSUES))
    assert set(study.table("guesses")["sample"]) == set(samples["id"]) - set(known["id"])


def test_a_lead_that_holds_among_known_lineages_is_a_win(lineages):
    [layer] = layers_of(Record(lineages[1].folder), "other")
    good = layer.observed + np.random.default_rng(0).normal(0, 0.1, layer.observed.shape)
    layer = replace(layer, predicted={**layer.predicted, "good": good})
    found = stats.compare(layer, "good", "lineage")
    known = stats.subset(layer, (layer.samples["stratum"] != "Gut").to_numpy())
    assert found.verdict == "better"
    both = (stats.compare(replace(one, guesses=None), "good", "lineage") for one in (layer, known))
    assert found.p == pytest.approx(max(one.p for one in both))


def test_a_gap_in_a_marker_is_a_guess_for_its_own_target_alone(lineages):
    [layer] = layers_of(Record(lineages[1].folder), "other")
    verdicts = [
        stats.compare(replace(layer, guesses=own), "expression", "lineage", target=layer.targets[1])
        for own in (layer.guesses.with_columns(target=pl.lit(name)) for name in layer.targets)
    ]
    assert [one.verdict for one in verdicts] == ["better", "artefact"]


def test_a_signature_guesses_the_median_for_a_sample_that_lacks_a_gene(tmp_path):
    lab = Lab(tmp_path, genes=6, targets=1, signal=3.0)
    for made in (lab.discovery, lab.external):
        made.x[:: 6 if made is lab.external else 7, 0] = np.nan
        made.write()
    (tmp_path / "weights.csv").write_text("feature,weight\nG0,3\nG1,-3\n")
    lab.keys["signatures"] = {"published": {"blocks": ["expression"], "weights": "weights.csv"}}
    study, made = lab.run(), lab.external
    median = np.nanmedian(lab.discovery.x[:, 0] - lab.discovery.x[:, 1])
    sums = np.nan_to_num(made.x[:, 0] - made.x[:, 1], nan=median)
    expected = spearmanr(sums, made.y[:, 0]).statistic
    assert overall(study, "other", "published")["estimate"] == pytest.approx(expected)
    guessed = study.table("guesses").filter(model="published", cohort="other")
    assert sorted(made.rows(guessed["sample"])) == list(range(0, len(sums), 6))

"""An honest study replays whatever the rounding, the order of rows, or the wording of the day."""

import numpy as np
import polars as pl
import pytest
from support_forgery import forged
from support_study import Lab

import auditkit
from auditkit import rounding
from auditkit.modelling import preprocessing
from auditkit.operations.replay import entries
from auditkit.operations.replay.tables import table_differences
from auditkit.operations.replay.values import value_differences
from auditkit.resources import registry
from auditkit.stats import layer_scores


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A reported study that is full of ties: five targets are equal, and outcomes are whole."""
    lab = Lab(tmp_path_factory.mktemp("ties"), n=60, genes=8, targets=6)
    for made in (lab.discovery, lab.external):
        made.y = made.y.round()
        made.y[:, 2:] = made.y[:, [1]]
        made.write()
    lab.keys["outcome"]["primary_metric"] = "spearman"
    lab.keys["analyses"] |= dict.fromkeys(["references", "targets", "permutation"], True)
    del lab.keys["cohorts"]["discovery"]["holdout"]
    lab.run(report=True)
    return lab


def test_rounding_noise_fails_no_study(lab, monkeypatch):
    rng, linear, scores = (
        np.random.default_rng(0),
        preprocessing._linear,
        layer_scores.weighted_scores,
    )

    def noisy(values):
        return values * (1 + 1e-14 * rng.normal(size=values.shape))

    def noisy_scores(*given):
        return {name: noisy(values) for name, values in scores(*given).items()}

    def noisy_linear(x, coefficients):
        return linear(x, noisy(coefficients))

    monkeypatch.setattr(preprocessing, "_linear", noisy_linear)
    monkeypatch.setattr(layer_scores, "weighted_scores", noisy_scores)
    result = auditkit.Study(lab.out).replay(workers=1)
    assert result.from_inputs and not result.differences and not result.unchecked
    monkeypatch.setattr(rounding, "NOISE", 0.0)
    assert not auditkit.Study(lab.out).replay(workers=1).ok


def test_rows_are_matched_by_what_they_name():
    table = pl.DataFrame(
        {"target": ["a", "b", "b", None], "x": [1, 2, 3, 4], "y": [0.1, 0.2, 0.3, None]}
    )
    assert not list(table_differences(table, table.reverse()))
    assert not list(table_differences(table.drop("target"), table.drop("target").reverse()))
    assert list(table_differences(table, table.reverse(), ordered=True))
    for doctored in (table.with_columns(pl.col("y").reverse()), table[:3], table[[0, 0, 2, 3]]):
        assert list(table_differences(table, doctored))


def test_findings_are_matched_by_what_they_are(lab, monkeypatch):
    analyse = entries.analyse
    monkeypatch.setattr(entries, "analyse", lambda *given: analyse(*given)[::-1])
    result = auditkit.Study(lab.out).replay()
    assert not result.differences and not result.unchecked


def test_rewording_fails_no_study_and_excuses_no_number(lab, tmp_path, monkeypatch):
    for rule, wording in registry("guardrails").items():
        reworded = wording | {"observed": f"Note: {wording['observed']}", "permitted": "Little."}
        monkeypatch.setitem(registry("guardrails"), rule, reworded)
    for rule, wording in registry("texts").items():
        if " " in wording:
            monkeypatch.setitem(registry("texts"), rule, f"{wording} (sic)")
    result = auditkit.Study(lab.out).replay()
    assert not result.differences and result.reworded
    assert b"Little." in result.report.fresh["report.html"]
    assert "report.html" not in result.report.confirmed

    true = (
        f"{auditkit.Study(lab.out).table('references').filter(cohort='other')['estimate'][0]:.3f}"
    )
    doctored = forged(lab.out, tmp_path / "report", "report", "report.html", (true, "0.987"))
    assert "0.987" in doctored.replay().differences[0]


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e6])
def test_a_halved_error_is_seen_in_any_unit_and_rounding_is_not(unit):
    def table(rmse, correlation):
        return pl.DataFrame({"metric": ["rmse", "spearman"], "estimate": [rmse, correlation]})

    fresh = table(0.8 * unit, 0.0)
    assert list(table_differences(table(0.4 * unit, 0.0), fresh))
    assert list(value_differences({"own": 0.4 * unit}, {"own": 0.8 * unit}))
    assert not list(table_differences(table(0.8 * unit * (1 + 1e-9), 1e-15), fresh))

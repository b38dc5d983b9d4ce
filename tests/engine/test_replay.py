"""Replay catches what a rebuilt chain hides from `verify`."""

import shutil

import numpy as np
import polars as pl
import pytest
from support_forgery import forged
from support_ledger import rebuild
from support_study import Lab, overall, write_matrix

import auditkit
from auditkit.sdk import Analysis, Method, hookimpl


@pytest.fixture(scope="module")
def reported(lab, tmp_path_factory):
    """A copy of the study with its report."""
    folder = shutil.copytree(lab.out, tmp_path_factory.mktemp("reported") / "study")
    auditkit.Study(folder).report()
    return folder


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("replay"))
    lab.keys["analyses"]["references"] = True
    lab.run()
    return lab


def test_an_honest_study_replays_and_is_left_untouched(lab):
    before = sorted((path, path.stat().st_mtime_ns) for path in lab.out.rglob("*"))
    result = auditkit.Study(lab.out).replay()
    assert result.ok and result.from_inputs and not result.environment
    assert {"develop", "seal:other", "evaluate:other"} <= set(result.stages)
    assert sorted((path, path.stat().st_mtime_ns) for path in lab.out.rglob("*")) == before


@pytest.mark.parametrize(
    ("stage", "file", "change", "needs_inputs"),
    [
        ("evaluate:other", "tables/metrics*", pl.col("estimate") + 0.001, False),
        ("evaluate:other", "tables/guardrails*", pl.col("permitted") + " And more.", False),
        ("seal:other", "tables/predictions*", pl.col("predicted").reverse(), False),
        ("evaluate:development", "outcomes/tables/metrics*", pl.col("estimate") + 0.001, False),
        ("develop", "tables/selection*", pl.col("score") + 0.01, False),
        ("register", "findings.json", ("synthetic", "genuine"), False),
        ("register", "cohorts.json", ('"groups_unknown": 0', '"groups_unknown": 1'), True),
        # Ranks stay the same, so no sealed metric of this rank-only cohort gives these away.
        ("seal:other", "tables/predictions*", pl.col("predicted") * 1.001, True),
        ("open:other", "outcomes/values*", pl.col("value") * 2, True),
    ],
)
def test_a_doctored_value_is_caught(lab, tmp_path, stage, file, change, needs_inputs):
    study = forged(lab.out, tmp_path / "forged", stage, file, change)
    sealed_only = study.replay()
    assert not sealed_only.from_inputs and sealed_only.unchecked
    assert sealed_only.ok == needs_inputs
    assert study.replay(inputs=lab.folder).differences[0].startswith(stage)


def test_a_doctored_report_is_caught(reported, tmp_path):
    true = f"{overall(auditkit.Study(reported), 'other')['estimate']:.3f}"
    edit = "report", "report.html", (true, "0.999")
    result = forged(reported, tmp_path / "doctored", *edit).replay()
    assert not result.ok and "report.html" not in result.report.confirmed
    assert not auditkit.Study(reported).verify().notes
    rebuild(tmp_path / "doctored", lambda entry: entry.update(seconds=99))
    assert "probably REBUILT" in auditkit.Study(tmp_path / "doctored").verify().as_text()
    assert any("0.999" in said and true in said for said in result.differences)


@pytest.mark.parametrize(
    ("name", "true"), [("article.html", "Limitations"), ("references.bib", "Spearman")]
)
def test_a_doctored_source_of_the_manuscript_is_caught(reported, tmp_path, name, true):
    result = forged(reported, tmp_path / "doctored", "report", name, (true, "Forged")).replay()
    assert not result.ok and name not in result.report.confirmed
    assert result.differences[0].count(name) == 1 and "Forged" in result.differences[0]


def test_a_report_that_differs_only_in_its_drawing_is_named_as_unchecked(reported, monkeypatch):
    monkeypatch.setattr("auditkit.report.figures.canvas.Canvas.svg", lambda *_: "<svg>Other</svg>")
    result = auditkit.Study(reported).replay()
    assert result.ok and result.report.unchecked and "report.html" not in result.report.confirmed


@pytest.mark.usefixtures("blank_figure_files")
def test_an_export_that_withholds_outcomes_replays_from_the_inputs(lab, reported, tmp_path):
    exported = auditkit.Study(reported).export(tmp_path / "export")
    study = auditkit.Study(exported.folder)
    assert exported.withheld
    with pytest.raises(auditkit.InputError, match="withholds its outcomes"):
        study.replay()
    result = study.replay(inputs=lab.folder)
    assert result.ok and not result.unchecked
    texts = {"report.html", "article.html", "references.bib"}
    assert set(result.report.confirmed) == texts | {"report.pdf", "supplement.pdf"}


def test_other_inputs_are_named(lab, tmp_path):
    shutil.copytree(lab.folder, tmp_path / "copy")
    with (tmp_path / "copy/discovery/expression.csv").open("a") as file:
        file.write("\n")
    [difference] = auditkit.Study(lab.out).replay(inputs=tmp_path / "copy").differences
    assert "expression.csv is not the file that was sealed" in difference


def test_a_changed_environment_is_reported(lab, monkeypatch):
    monkeypatch.setattr("platform.python_version", lambda: "3.99.0")
    result = auditkit.Study(lab.out).replay()
    assert result.ok and result.environment[0].endswith("3.99.0 here")


class Remark(Analysis):
    """Says one sentence."""

    def on_study(self, study):
        yield Method("A remark.")


class RemarkPlugin:
    @hookimpl
    def register_analyses(self, register):
        register("remark", Remark)


def test_a_strangers_plugin_runs_only_when_allowed(tmp_path):
    lab = Lab(tmp_path)
    lab.keys["analyses"]["remark"] = True
    study = lab.run(plugins=[RemarkPlugin()])
    with pytest.raises(auditkit.InputError, match='No analysis is named "remark"'):
        auditkit.Study(lab.out).replay()
    with pytest.raises(auditkit.RefusedError, match="--allow remark"):
        study.replay()
    assert study.replay(allow=["remark"]).ok


@pytest.mark.parametrize("path", ["lab.models.Network", "sklearn.datasets.clear_data_home"])
def test_an_import_path_is_not_followed_unless_allowed(lab, path):
    keys = lab.keys | {"model": {"learner": {"name": "sklearn", "estimator": path}}}
    with pytest.raises(auditkit.RefusedError, match=f"--allow {path}"):
        auditkit.Study(lab.out).replay(inputs=keys)


def test_predict_applies_the_frozen_models(lab, tmp_path):
    study, made = auditkit.Study(lab.out), lab.external
    sealed = study.table("predictions").filter(cohort="other", model="expression")
    expected = sealed.pivot("target", index="sample", values="predicted")
    assert study.predict(made.folder / "expression.csv").equals(expected)
    write_matrix(tmp_path / "turned.csv", made.genes, made.samples["id"], made.x.T)
    assert study.predict(tmp_path / "turned.csv").equals(expected)
    ids = made.samples["id"].to_list()
    turned = pl.read_csv(tmp_path / "turned.csv").insert_column(
        1, pl.lit("na").alias("Description")
    )
    gct = f"#1.2\n{len(made.genes)}\t{len(ids)}\n" + turned.write_csv(separator="\t")
    (tmp_path / "x.gct").write_text(gct)
    assert study.predict(tmp_path / "x.gct").equals(expected)
    for sample in ids[:2]:
        lengths = dict.fromkeys(["Length", "EffectiveLength", "NumReads"], 9)
        turned.select(Name="id", TPM=sample, **lengths).write_csv(tmp_path / f"{sample}.sf")
    assert study.predict(tmp_path / "*.sf").drop("sample").equals(expected[:2].drop("sample"))
    assert study.predict(auditkit.Block(ids, made.genes, made.x)).equals(expected)
    with pytest.raises(auditkit.RefusedError, match="another scale"):
        study.predict(auditkit.Block(ids, made.genes, np.exp(made.x)))
    with pytest.raises(auditkit.RefusedError, match="80%"):
        study.predict(auditkit.Block(ids, made.genes[:3], made.x[:, :3]))


def test_predict_matches_features_by_name_in_any_kind_of_table(lab):
    import pandas as pd

    study, made = auditkit.Study(lab.out), lab.external
    expected, ids = study.predict(made.folder / "expression.csv"), made.samples["id"].to_list()
    labels = [f"{gene} ({number})" for number, gene in enumerate(made.genes, 1)]
    shuffled = pd.DataFrame(made.x, index=ids, columns=labels).iloc[::-1, ::-1]
    for table in (shuffled, shuffled.T, pl.from_pandas(shuffled.reset_index())):
        assert study.predict(table).equals(expected)
    for unnamed in (made.x, shuffled.reset_index(drop=True)):
        with pytest.raises(auditkit.InputError, match=r"Block|no sample ids"):
            study.predict(unnamed)
    shuffled.loc[ids[0]] = np.nan
    predicted = study.predict(shuffled)
    assert predicted.row(0) == (ids[0], None, None, None) and predicted[1:].equals(expected[1:])

"""What `check` and the report say of a cohort that is added to a finished study."""

import re
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from support_study import Lab, make_cohort

import auditkit
from auditkit.record.study import Record
from auditkit.report.design import design_diagram
from auditkit.report.evidence import list_layers
from auditkit.report.publish import write_report
from auditkit.report.spreadsheets import with_headings


def test_lineages_replicates_and_the_amendment_are_told(tmp_path):
    lab = Lab(tmp_path, n=48, targets=2)
    del lab.keys["cohorts"]["discovery"]["holdout"]
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": 1}
    lab.keys["analyses"]["references"] = True
    lab.run()
    hill = make_cohort(tmp_path / "hill", 5, n=24, targets=2)
    hill.samples = hill.samples.with_columns(tissue=pl.Series(["Colon", "Hide", "Gill"] * 8))
    outcomes = hill.write().folder / "outcomes.csv"
    pl.concat([pl.read_csv(outcomes)] * 2).write_csv(outcomes)
    keys = lab.keys["cohorts"]["hill"] = hill.keys("validation")
    with pytest.raises(auditkit.InputError, match='merge them with `replicates = "mean"`'):
        auditkit.check(lab.protocol)
    keys |= {"replicates": "mean", "lineages": {"Hyde": "Skin"}}
    with pytest.raises(auditkit.InputError, match='Did you mean "Hide"'):
        auditkit.check(lab.protocol)
    keys["lineages"] = {"hide": "skin"}
    notes = " ".join(auditkit.check(lab.protocol).notes)
    assert re.search(r'8 of 24 samples have lineages unknown.*`lineages = { "Gill"', notes)

    lab.run(reason="A new cohort")
    page = write_report(lab.out).html.read_text(encoding="utf-8")
    for said in ("Colon as Bowel (n = 8) and Hide as Skin (n = 8)", "Replicates were averaged (24"):
        assert said in notes and said in page
    summary = page.partition('<section id="summary"')[2].partition("</section>")[0]
    assert re.search(r"<li>In the hill cohort, [^\n]*lacks the lineage of 8 of 24", summary)
    box, _, rest = summary.partition("</div>")
    assert "amended" not in box and "amended only to add the cohort hill" in rest
    assert "prespecified" not in summary

    record = Record(lab.out)
    layers = list_layers(record)
    layers += [replace(layers[-1], cohort=f"c{at}") for at in range(5)]
    diagram = design_diagram(record, layers)
    assert [goal for _, goal in diagram.arrows] == diagram.boxes[1:]


def test_an_exported_table_has_no_empty_column():
    frame = pl.DataFrame({"layer": ["a", "b"], "metric": [None, None], "n": [1, None]})
    assert with_headings(frame, {}).columns == ["layer", "n"]


@pytest.mark.parametrize("cohorts", [[], ["holdout"], ["other"], ["holdout", "other"]])
def test_every_box_of_a_design_is_reached(cohorts):
    record = Record(Path(__file__).parents[1] / "stored/format-1/study")
    layers = [one for one in list_layers(record) if one.cohort in ("development", *cohorts)]
    diagram = design_diagram(record, layers)
    assert [goal for _, goal in diagram.arrows] == diagram.boxes[1:]

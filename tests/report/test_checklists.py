import re
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from support_submission import GAPS, copy_of, outcomes

from auditkit.errors import InputError, PluginError, RefusedError
from auditkit.record.study import Record
from auditkit.report.authors import Authors, load_authors
from auditkit.report.checklists.filling import fill_checklists, require_complete
from auditkit.report.checklists.questions import scaffold_authors
from auditkit.report.checklists.registry import load_registry
from auditkit.report.checklists.study_facts import StudyFacts

EVERY_LIST = list(load_registry({}).checklists)
EXTRA = """
title = "Journal"
citation = "Its instructions."
rows = [{ id = "1", topic = "Identity", items = ["counts", "authentication"] }]
[items]
authentication = { ask = "How were the lines authenticated?" }
"""


@pytest.fixture
def record(tmp_path):
    return Record(copy_of("finished", tmp_path))


def rows_of(record, extra=None, **written):
    checklists = fill_checklists(record, Authors(add_checklists=EVERY_LIST, **written), extra)
    return {f"{one.name} {row.id}": row for one in checklists for row in one.rows}


def test_the_lists_are_whole_and_every_item_is_used():
    registry = load_registry({})
    lists = registry.checklists.values()
    assert [len({row.id for row in one.rows}) for one in lists] == [13, 8, 21, 32, 52]
    rows = (row for one in lists for row in one.rows)
    assert {i for row in rows for i in registry.items_of(row, imported=True)} == {*registry.items}


def test_ids_are_those_of_the_published_lists(shared):
    text = (shared / "reference" / "checklists.md").read_text(encoding="utf-8")
    for name, heading in (("tripod-ai", "TRIPOD+AI"), ("dome", "DOME"), ("reforms", "REFORMS")):
        section = text.split(f"## {heading}\n")[1].split("\n## ")[0]
        ids = re.findall(r"(?m)^\| (\w?\d+\w?) ", section)
        assert [row.id for row in load_registry({}).checklists[name].rows] == ids


def test_answering_the_scaffold_completes_every_list(record):
    path = scaffold_authors(record)
    blank = load_authors(record)
    questions = tomllib.loads(path.read_text(encoding="utf-8"))["answers"]
    with pytest.raises(RefusedError) as refusal:
        require_complete(fill_checklists(record, blank), blank)
    assert sorted(re.findall(r"(?m)^  (\w+):", str(refusal.value))) == sorted(questions)
    assert 'names = ["First Author"] at the top' in str(refusal.value)
    full = replace(blank, names=["A"], answers=dict.fromkeys(questions, "An answer."))
    require_complete(fill_checklists(record, full), full)


def test_one_answer_fills_every_row_that_needs_it(record):
    names = ("dome O1", "reforms 1c", "reforms 5b", "tripod-ai 12c")
    before, after = rows_of(record), rows_of(record, answers={"model_rationale": "Because."})
    assert {before[name].status for name in names} == {"missing"}
    assert {after[name].status for name in names} == {"author"}
    assert after["dome O1"].answer.endswith("\nAuthors: Because.")
    assert after["dome O1"].anchor.endswith("model-specification")


def test_not_applicable_carries_its_reason_and_cannot_hide_the_record(record):
    rows = rows_of(record, not_applicable={"treatments": "Cell lines.", "counts": "Secret."})
    assert rows["tripod-ai 6c"].status == rows["tripod-ai 13"].status == "not-applicable"
    assert rows["tripod-ai 6c"].answer.endswith("Cell lines.")
    assert rows["reforms 3e"].status == "record"
    assert "60 samples from 30 groups" in rows["reforms 3e"].answer


def test_facts_are_true_of_the_study(record):
    facts = StudyFacts(record)
    assert facts.get("releases") == "lab: synthetic data, of no real release."
    assert facts.get("tuning").startswith("Nothing was tuned")
    assert facts.get("features") == "Features in each fit of expression: 3."
    assert "no external cohort" in facts.get("external")
    gaps = re.findall(r"(\d+) of (\d+)", facts.get("missing_outcomes"))
    assert np.array(gaps, int).sum(axis=0).tolist() == [GAPS, 160]
    held_out = record.table("samples").filter(part="holdout")["sample"]
    values = outcomes()[1][[int(sample[2:]) for sample in held_out]]
    summary = f"lab holdout: {np.nanmean(values):.3f} ({np.nanstd(values, ddof=1):.3f})"
    assert summary.replace("-", "−") in facts.get("outcome_summary")


def test_a_locked_study_says_nothing_of_the_holdouts_outcomes(tmp_path):
    facts = StudyFacts(Record(copy_of("locked", tmp_path)))
    assert "holdout" not in facts.get("performance") + facts.get("outcome_summary")
    assert "holdout: sealed, still locked" in facts.get("evidence")


def test_the_record_does_not_vouch_for_predictions_made_elsewhere(record):
    assert rows_of(record)["reforms 5e"].status == "record"
    record.protocol.cohorts["lab"].predictions = "theirs.csv"
    assert list(rows_of(record)["reforms 5e"].open_questions) == ["imported_model"]


def test_authors_choose_lists_and_typos_are_caught(record):
    assert [one.name for one in fill_checklists(record, Authors(checklists=["dome"]))] == ["dome"]
    (record.folder / "authors.toml").write_text('checklists = ["dom"]\n[answers]\nfundng = "None."')
    with pytest.raises(InputError, match=r'(?s)line 1.*"dome".*line 3.*"funding"'):
        fill_checklists(record, load_authors(record))


def test_a_plugin_adds_a_list_with_its_own_question(record, tmp_path):
    extra = {"journal": tmp_path / "journal.toml"}
    extra["journal"].write_text(EXTRA)
    assert 'authentication = ""' in scaffold_authors(record, extra).read_text(encoding="utf-8")
    assert rows_of(record, extra)["journal 1"].status == "missing"
    assert rows_of(record, extra, answers={"authentication": "STR"})["journal 1"].status == "author"


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("dome", EXTRA, "built in"),
        ("journal", EXTRA.replace('"counts"', '"count"'), 'Did you mean "counts"'),
        ("journal", EXTRA.replace("authentication", "ethics"), "another item has this name"),
        ("journal", EXTRA.replace("citation", "#"), '"citation" is missing'),
    ],
    ids=range(4),
)
def test_a_broken_list_is_refused(tmp_path, name, text, said):
    (tmp_path / "list.toml").write_text(text)
    with pytest.raises(PluginError, match=said):
        load_registry({name: tmp_path / "list.toml"})


def test_a_refit_is_declared_though_no_cohort_uses_it(record):
    assert record.stage("refit")
    assert "refitted with the holdout’s rows" in StudyFacts(record).get("updating")


@pytest.mark.parametrize(("top", "short"), [(3, False), (4, True)])
def test_a_screen_that_kept_fewer_features_than_it_names_is_noticed(record, top, short):
    record.protocol.candidates["expression"].screen.top = top
    assert StudyFacts(record).methods.screen_fell_short is short

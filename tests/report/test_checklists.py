import re
import tomllib
from dataclasses import replace

import lxml.html
import numpy as np
import pytest
from support_submission import GAPS, copy_of, outcomes

import auditkit
from auditkit.errors import InputError, PluginError, RefusedError
from auditkit.record.study import Record
from auditkit.report.authors import DECLARATIONS, Authors, load_authors
from auditkit.report.checklists.filling import fill_checklists, require_complete
from auditkit.report.checklists.questions import scaffold_authors
from auditkit.report.checklists.registry import load_registry
from auditkit.report.checklists.study_facts import StudyFacts
from auditkit.report.document import Document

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
    assert {*re.findall(r"(?m)^  (\w+):", str(refusal.value)), *DECLARATIONS} == {*questions}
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
    summary = f"the holdout of lab: {np.nanmean(values):.3f} ({np.nanstd(values, ddof=1):.3f})"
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


def test_the_lists_suit_the_study_and_authors_add_others(record):
    def printed(**written):
        return [one.name for one in fill_checklists(record, Authors(**written))]

    assert printed() == ["dome", "reforms"]
    assert printed(add_checklists=["tripod-ai", "dome"]) == ["dome", "reforms", "tripod-ai"]
    with pytest.raises(InputError, match='"tripod-ai"'):
        printed(add_checklists=["tripod"])


def test_an_open_row_shows_its_question_and_no_key(record):
    items = load_registry({}).items
    for row in rows_of(record).values():
        assert all(items[key].ask in row.answer for key in row.open_questions)
        assert not any(key in row.answer for key in row.open_questions if "_" in key)


def test_a_row_is_open_until_all_that_it_asks_is_given(record):
    rows = rows_of(record)
    wanted = {"reforms 2c": "hardware", "dome M4": "hardware", "reforms 3f": "missing_features"}
    for name, key in (wanted | {"benchmark-fields 2": "scale"}).items():
        assert (rows[name].status, list(rows[name].open_questions)) == ("missing", [key])
    assert "squared error" in rows["reforms 5a"].answer
    # The refit is a method of updating, but no result comes from it.
    assert rows["tripod-ai 12f"].status == "record"
    assert rows["tripod-ai 24"].status == "not-applicable"
    record.protocol.candidates["expression"].learner.name = "from-elsewhere"
    rows = rows_of(record)
    assert list(rows["reforms 5a"].open_questions) == ["loss"]
    assert list(rows["dome O7"].open_questions) == ["regularisation"]


@pytest.mark.parametrize("state", ["locked", "finished"])
def test_every_link_lands(tmp_path, state):
    record = Record(copy_of(state, tmp_path))
    found = assert_links_land(record)
    for score in record.primary_scores().filter(model="expression")["estimate"]:
        assert f"{score:.3f}" in found["tripod-ai 23a"]
    assert "“models”" in found["tripod-ai 22"]


def assert_links_land(record):
    """Returns, by row, the text of the places that it links to."""
    authors = Authors(checklists=EVERY_LIST)
    checklists = fill_checklists(record, authors)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Document, "_picture", lambda *_: "")
        document = Document(record, authors, checklists, paper="A4", templates=None)
        page = lxml.html.fromstring(document.render("print"))
    places = {one.get("id"): one.text_content() for one in page.xpath("//*[@id]")}
    rows = {f"{one.name} {row.id}": row for one in checklists for row in one.rows}
    links = page.xpath("//table[contains(@class, 'checklist')]//a/@href")
    assert links == [f"#{place}" for row in rows.values() for place in row.places] != []
    return {name: " ".join(places[place] for place in row.places) for name, row in rows.items()}


@pytest.mark.parametrize(
    ("study", "published"),
    [
        ("testicular", [-0.3016, 0.9955, 0.8592, 0.5541, 0.0737, -0.2644]),
        (
            "rotterdam-gbsg",
            [np.log(-np.log(0.80381)), 0.34184, 0.57355, 0.30397, -0.81117, 0.36171],
        ),
    ],
)
def test_tripod_22_lands_on_the_published_equation(shared, tmp_path, study, published):
    protocol = shared / "data" / "clinical" / study / "protocol.toml"
    auditkit.run(protocol, tmp_path / "study", workers=1, report=False)
    record = Record(tmp_path / "study")
    assert [one.name for one in fill_checklists(record, Authors())] == ["tripod-ai"]
    equation = assert_links_land(record)["tripod-ai 22"].partition("where s =")[2]
    terms = re.findall(r"(−?) ?(\d+\.\d+)", equation)
    assert [float(size) * (-1 if sign else 1) for sign, size in terms] == pytest.approx(
        published, abs=1e-4
    )
    rows = rows_of(record)
    assert "events in" in rows["tripod-ai 21"].answer
    assert ("Median time" in rows["tripod-ai 20a"].answer) == (study == "rotterdam-gbsg")

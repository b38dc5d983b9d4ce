"""The article's first page, and the study's own words."""

import re

import numpy as np
import pytest
import tinyhtml5
from support_study import ONLY_METRICS, Lab, events, make_cohort, overall

from auditkit.errors import InputError
from auditkit.record.study import Record
from auditkit.report.authors import read_authors
from auditkit.report.document import Document
from auditkit.report.exhibits import list_exhibits
from auditkit.report.first_page import plainly
from auditkit.report.vocabulary import worded

WORDS = """
[words]
sample = "cell line"
target = "compound"
outcome = "growth <inhibition>"
models = { expression = "the RNA model" }
targets = { T2 = "Third" }
cohorts = { other = { name = "the biobank", sample = ["mouse", "mice"] } }
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """In `other`, T2 runs backwards. The outcomes of `noise` are unrelated to its features."""
    lab = Lab(tmp_path_factory.mktemp("article"), seed=7, signal=2)
    lab.external.y[:, 2] *= -1
    lab.external.write()
    noise = make_cohort(lab.folder / "noise", 3, n=40, signal=0)
    lab.keys["cohorts"]["noise"] = noise.keys("validation")
    wanted = ("references", "permutation")
    lab.keys["analyses"] = {name: False for name in ONLY_METRICS if name not in wanted}
    return lab.run()


def authors_with(tmp_path, text):
    (tmp_path / "authors.toml").write_text(text)
    return read_authors(tmp_path / "authors.toml")


def first_page(study, authors):
    document = Document(Record(study.folder), authors, [], paper="A4", templates=None)
    page = tinyhtml5.parse(document.render("print", "article", first_page_only=True))
    blocks = (one for one in page.iter() if one.tag.endswith(("}p", "}li", "}figcaption")))
    return [" ".join("".join(one.itertext()).split()) for one in blocks]


@pytest.fixture(scope="module")
def page(study, tmp_path_factory):
    return first_page(study, authors_with(tmp_path_factory.mktemp("words"), WORDS))


def test_the_first_page_has_no_jargon(page):
    assert not re.search(r"(?i)\b(macro|strat(um|a)|layers?|checkpoint)\b", " ".join(page))
    assert plainly("a macro RMSE within strata") == "a mean RMSE within subgroups"


def test_each_cohort_is_told_in_its_own_words_with_its_sealed_score(study, page):
    told = next(line for line in page if line.startswith("In 40 mice (the biobank)"))
    row = overall(study, "other")
    numbers = [float(one.replace("−", "-")) for one in re.findall(r"−?\d\.\d+", told)]
    assert np.allclose(numbers[:3], [row[key] for key in ("estimate", "low", "high")], atol=0.005)
    assert "growth <inhibition>" in told
    assert "3 compounds" in " ".join(page)


def test_the_answer_comes_first_and_owns_up_to_a_null_result(study, page):
    assert overall(study, "noise")["low"] < 0
    answer = page[1]
    assert answer.startswith("Answer.")
    assert "the RNA model" in answer
    assert re.search(r"noise cell line cohort, it was not shown to predict", answer)


def test_a_target_that_runs_backwards_is_named_with_its_tabled_score(study, page):
    statements = list_exhibits(Record(study.folder)).statements
    (row,) = (one.rule.values for one in statements if one.rule.rule == "targets-backwards")
    tabled = study.table("metrics").filter(
        cohort="other", target="T2", model="expression", metric="spearman"
    )
    assert (row["names"], row["worst"]) == (["T2"], tabled["estimate"].item())
    assert any("Third" in line and "backwards" in line for line in page)


def test_words_change_no_result_and_no_numbering(study, tmp_path):
    record, before = Record(study.folder), events(study)
    own = worded(record, authors_with(tmp_path, WORDS))
    assert own.table("metrics").equals(record.table("metrics"))
    anchors = [[item.anchor for item in list_exhibits(one).ordered] for one in (own, record)]
    assert anchors[0] == anchors[1]
    assert events(study) == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('models = { expresion = "x" }', 'Did you mean "expression"'),
        ('cohorts = { othre = "x" }', 'Did you mean "other"'),
        ('samples = "x"', 'Did you mean "sample"'),
        ('models = { expression = "x", lineage = "x" }', "two models"),
        ('sample = ["a", "b", "c"]', "sample"),
    ],
)
def test_a_mistake_in_the_words_is_named_with_its_line(study, tmp_path, line, message):
    with pytest.raises(InputError, match=f"(?s)line 2.*{message}"):
        worded(Record(study.folder), authors_with(tmp_path, f"[words]\n{line}"))

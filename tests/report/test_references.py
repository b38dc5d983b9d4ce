import re

import pytest
from support_study import Lab
from support_submission import copy_of

from auditkit import sdk
from auditkit.errors import InputError
from auditkit.record.study import Record
from auditkit.report import markdown
from auditkit.report.authors import load_authors
from auditkit.report.bibtex import bibtex
from auditkit.report.references import Bibliography, formatted
from auditkit.resources import registry
from auditkit_plugins.learners import Ridge


@pytest.fixture
def record(tmp_path):
    return Record(copy_of("finished", tmp_path))


def bibliography(record, authors=""):
    (record.folder / "authors.toml").write_text(authors, encoding="utf-8")
    return Bibliography(record, load_authors(record))


def read(works, html):
    """The text without its tags, and the keys that it lists."""
    page = works.numbered(f"{html}|{works.place}")
    text = re.sub("<[^>]*>", "", page.partition("|")[0])
    return " ".join(text.split()), list(works.cited_in(page))


def test_works_are_numbered_as_first_cited_and_only_those_are_listed(record):
    works = bibliography(record, '[references]\nown = "Typed whole."')
    text = "A [@own]. B [@holm1979; @zou2005; @own]. C [@zou2005, @own]. Mail me@own."
    assert read(works, markdown.to_html(text)) == (
        "A [1]. B [1–3]. C [1,3]. Mail me@own.",
        ["own", "holm1979", "zou2005"],
    )


def test_a_method_is_cited_once_where_the_prose_names_it(record):
    works = bibliography(record)
    html = (
        '<td>jackknife</td><p><a title="jackknife">Bridge regression</a>, by Holm&#39;s method, '
        "Holm’s method and a\nJackknife.</p>"
    )
    assert read(works, works.with_methods_cited(html)) == (
        "jackknifeBridge regression, by Holm&#39;s method [1], Holm’s method and a Jackknife [2].",
        ["holm1979", "tukey1958"],
    )


def test_a_table_cohort_claims_no_source_until_the_authors_give_one(record):
    assert bibliography(record).data("lab") == ""
    mended = '[sources]\nlab = "iorio2016"\n[references.iorio2016]\ntitle = "Mended"'
    works = bibliography(record, mended)
    assert read(works, works.data("lab")) == ("[1]", ["iorio2016"])
    assert works.works["iorio2016"].title == "Mended"


@pytest.mark.parametrize("synthetic", [False, True])
def test_a_providers_papers_are_cited_for_real_data_alone(record, synthetic):
    facts = record.cohorts["lab"]
    facts["synthetic"] = synthetic
    facts["provider"] |= {"name": "DepMap, with drug response from CTD2", "doi": "10.1/x"}
    works = bibliography(record)
    cited = works.cited_in(works.numbered(works.data("lab") + works.place))
    dois = ["10.1016/j.cell.2017.06.010", "10.1158/2159-8290.CD-15-0235", "10.1/x"]
    assert [work.doi for work in cited.values()] == ([] if synthetic else dois)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('\n[sections]\nDiscussion = "See [@zuo2005]."', 'line 3.*"zou2005"'),
        ('[sources]\nlabb = "zou2005"', 'line 2.*"lab"'),
        ('[sources]\nlab = "Our paper"', r"line 2.*\[references\]"),
        ('[references]\n"a b" = "Title"', "line 2.*letters"),
        ('[references.a]\ntitel = "Title"', "title"),
    ],
    ids=range(5),
)
def test_a_bad_reference_is_refused_with_its_place(record, text, said):
    with pytest.raises(InputError, match=said):
        bibliography(record, text)


def test_an_outside_plugins_citations_are_sealed_and_printed_without_it(tmp_path):
    class Citing(Ridge):
        def cite(self):
            return {
                "named": sdk.Citation(title="Named", terms=["our trick"]),
                "zou2005": sdk.Citation(title="Another work under a taken key"),
            }

    class Offer:
        @sdk.hookimpl
        def register_learners(self, register):
            register("citing", Citing)

    lab = Lab(tmp_path, seed=1, genes=6)
    lab.keys["model"]["learner"] = {"name": "citing", "alpha": 1}
    lab.run(workers=1, plugins=[Offer()])
    works = bibliography(Record(lab.out))
    assert read(works, works.with_methods_cited("<p>By our trick.</p>")) == (
        "By our trick [1]. We also used the learner “citing” [2].",
        ["named", "zou2005+"],
    )


def test_markdown_gives_emphasis_and_lists_and_nothing_that_loads():
    html = markdown.to_html(
        "*a* **b** lineage_mean_x <img src=x> <!--cite zou2005--> ![p](https://example.org/p.png) "
        "[j](javascript:alert(1)) [f](file:///x)\n\n- c\n\n1. d"
    )
    assert re.findall(r"<([\w!]+)", html) == ["p", "em", "strong", "a", "ul", "li", "ol", "li"]
    assert re.findall('href="([^"]*)"', html) == ["https://example.org/p.png"]
    name = "HLA-A*02 and B*07 _x_ [@y] `z`"
    assert markdown.to_html(markdown.literal(name)) == f"<p>{name}</p>\n"


def test_a_reference_stays_text_in_the_page_and_in_bibtex():
    work = sdk.Citation(
        title="<b>5% & }\\input{x}",
        authors=["Zou, H.", "A and B Consortium", "others"],
        journal="J",
        pages="1–2",
        url="javascript:}",
    )
    assert re.findall(r"<(\w+)", formatted(work)) == ["i"]
    assert bibtex({"k": work}).splitlines() == [
        "@article{k,",
        "  author = {Zou, H. and {A and B Consortium} and others},",
        r"  title = {{<b>5\% \& \textbraceright{}\textbackslash{}input\textbraceleft{}x"
        r"\textbraceright{}}},",
        "  journal = {J},",
        "  pages = {1--2},",
        "  url = {javascript:%7D},",
        "}",
    ]


def test_every_built_in_work_can_be_found_by_a_reader():
    for works in registry("references").values():
        for key, work in works.items():
            assert key.endswith(str(work["year"]))
            assert work["authors"] and work["terms"]
            assert "doi" in work or "pages" in work or "publisher" in work

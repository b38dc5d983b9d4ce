"""The Word manuscript has the article's text, in structures that Word knows."""

import re

import docx
import lxml.html
import pytest
from markupsafe import Markup
from matplotlib.font_manager import findfont
from PIL import Image, ImageFont
from support_submission import TITLE, copy_of

from auditkit.record.study import Record
from auditkit.report.document import Document
from auditkit.report.export import export_study
from auditkit.report.publish import write_report

IMAGE = Markup('<img alt="{}">')
AUTHORS = r'''
names = ["A. Author", "B. \u0001Author"]
[sections]
Introduction = """
*EGFR* and <b>raw</b> [@own].

1. one
   - inner
2. two

Between.

1. again
"""
[answers]
funding = "No *one*."
[references]
own = "Our earlier work."
'''


def write_blank_figure(svg, path):
    path.parent.mkdir(exist_ok=True)
    path.touch()
    Image.new("RGB", (4, 2)).save(path.with_suffix(".png"))
    return path.with_suffix(".png")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    study = copy_of("finished", tmp_path_factory.mktemp("manuscript"))
    (study / "authors.toml").write_text(AUTHORS)
    with pytest.MonkeyPatch.context() as patch:
        # Drawing is slow, and test_markup.py has a manuscript with real figures.
        patch.setattr(Document, "_picture", lambda _, one, __: IMAGE.format(one.alt))
        patch.setattr("auditkit.report.reader_files._write_figure_files", write_blank_figure)
        write_report(study, paper="Letter")
        return export_study(study, study.parent / "export").folder


@pytest.fixture(scope="module")
def manuscript(exported):
    return docx.Document(exported / "manuscript.docx")


@pytest.fixture(scope="module")
def article(exported):
    record = Record(exported)
    html = record.ledger.checked(record.entries[-1], "article.html").read_text("utf-8")
    return lxml.html.fromstring(html.replace("\x01", ""))


def squeezed(text):
    return "".join(text.split())


def styled(manuscript, *names):
    return [one for one in manuscript.paragraphs if one.style.name.startswith(names)]


def words_of(element):
    return squeezed("".join(element.xpath(".//w:t/text()")))


def test_it_holds_every_word_of_the_article_in_order(manuscript, article):
    summary, figure = "ancestor::*[@id='summary']", "ancestor::figure"
    # The summary's figure comes after it, since an abstract can hold none.
    order = (f"{summary} and not({figure} or ancestor::header)", f"{summary} and {figure}")
    parts = (article.xpath(f"//body//text()[{where}]") for where in (*order, f"not({summary})"))
    assert words_of(manuscript.element.body).endswith(squeezed("".join(map("".join, parts))))
    assert styled(manuscript, "Title")[0].text == TITLE


def test_headings_tables_and_figures_are_words_own(manuscript, article):
    headings = [squeezed(one.text_content()) for one in article.xpath("//h2 | //h3 | //h4")]
    assert [squeezed(one.text) for one in styled(manuscript, "Heading")] == headings
    cells = [[squeezed(c.text) for r in t.rows for c in r.cells] for t in manuscript.tables]
    tables = article.xpath("//table")
    assert cells == [[squeezed(c.text_content()) for c in t.iter("th", "td")] for t in tables] != []
    body = manuscript.element.body
    assert len(body.xpath(".//w:tblHeader")) == len(tables)
    assert body.xpath(".//wp:docPr/@descr") == article.xpath("//figure//img/@alt")
    captions = [words_of(one._p) for one in styled(manuscript, "Caption")]
    assert len(captions) == len(tables) + len(manuscript.inline_shapes)
    assert all(re.match(r"(Table|Figure)\d+\.", caption) for caption in captions)
    assert len(body.xpath(".//w:fldSimple[starts-with(@w:instr, 'SEQ')]")) == len(captions)


def test_a_column_is_wide_enough_for_its_longest_word(manuscript):
    times = ImageFont.truetype(findfont("STIXGeneral"), 100)
    for table in manuscript.tables:
        for cell in (cell for row in table.rows for cell in row.cells):
            size = cell.paragraphs[0].style.font.size.pt
            longest = max(map(times.getlength, cell.text.split()), default=0) * size / 100
            assert longest + 8 <= cell.width.pt, cell.text


def test_lines_are_numbered_and_every_page_says_synthetic(manuscript):
    page = manuscript.sections[0]
    assert page._sectPr.xpath("w:lnNumType/@w:restart") == ["continuous"]
    assert page.header.paragraphs[0].text.startswith("SYNTHETIC DATA")
    assert page.page_width.inches == pytest.approx(8.5)


def test_the_authors_markdown_is_kept_and_each_list_counts_apart(manuscript):
    (first,) = (one for one in manuscript.paragraphs if "<b>raw</b>" in one.text)
    assert [run.text for run in first.runs if run.italic] == ["EGFR"]
    lists = {one.text: one._p.pPr.numPr.numId.val for one in styled(manuscript, "List N", "List B")}
    assert lists["one"] == lists["two"]
    assert len({lists["one"], lists["inner"], lists["again"]}) == 3


def test_the_answers_that_journals_ask_for_are_sections(manuscript):
    texts = [one.text for one in manuscript.paragraphs]
    assert texts[texts.index("No *one*.") - 1].endswith("Funding")
    assert not any(text.endswith("Competing interests") for text in texts)


def test_links_land_and_the_references_are_in_the_bibtex(manuscript, article, exported):
    body = manuscript.element.body
    assert set() < set(body.xpath(".//@w:anchor")) <= set(body.xpath(".//w:bookmarkStart/@w:name"))
    assert styled(manuscript, "Bibliography")[0].text == "Our earlier work."
    listed = [one.removeprefix("reference-") for one in article.xpath("//ol/li/@id")]
    keys = re.findall(r"(?m)^@\w+\{(.*),", (exported / "references.bib").read_text("utf-8"))
    assert keys[: len(listed)] == listed
    assert "hoerl1970" in keys
    assert "zou2005" not in keys  # the study fits no Elastic Net

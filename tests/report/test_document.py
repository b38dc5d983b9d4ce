import io
import json
import re
import shutil

import pypdf
import pytest
import tinyhtml5
from support_study import Lab, events, overall

from auditkit.contracts.findings import Guardrail
from auditkit.errors import InputError, RefusedError
from auditkit.ledger import verifier
from auditkit.record.study import Record
from auditkit.report import css_printer, exhibits, pdf
from auditkit.report.publish import write_report
from auditkit.report.statements import Statement

MARKUP = '<img src="logo.png"></style>{{ 7*7 }}$x_$ & <script>'
AUTHORS = f"""
names = ['{MARKUP}']
checklists = ["benchmark-fields"]
[sections]
Introduction = '{MARKUP}'
'<i>Thanks</i>' = 'url(logo.png)'
"""


def parse(path):
    return tinyhtml5.parse(path.read_text(encoding="utf-8"), namespace_html_elements=False)


def text_of(element):
    return " ".join("".join(element.itertext()).split())


def by_id(page, name):
    return page.find(f".//*[@id='{name}']")


def pages_of(path):
    return [" ".join(page.extract_text().split()) for page in pypdf.PdfReader(path).pages]


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A finished study, amended after its unlocks, whose free text is all markup."""
    lab = Lab(tmp_path_factory.mktemp("report"), seed=41)
    lab.keys["title"] = f"A study of {MARKUP}"
    lab.run()
    lab.keys["cohorts"]["other"]["resamples"] = 100
    study = lab.run(reason=f"fewer resamples {MARKUP}")
    (lab.out / "authors.toml").write_text(AUTHORS)
    return study, write_report(lab.out)


@pytest.fixture
def copy(reported, tmp_path):
    return shutil.copytree(reported[0].folder, tmp_path / "copy")


@pytest.fixture
def no_pdf(monkeypatch):
    monkeypatch.setattr(pdf, "find_printer", lambda *_: None)


@pytest.fixture
def pango():
    if error := css_printer.load_error():
        pytest.skip(f"Printing with CSS needs Pango: {error}")


@pytest.fixture
def lab_style(tmp_path):
    (tmp_path / "style").mkdir()
    (tmp_path / "style/custom.css").write_text("h2 { color: teal } @page { size: 600pt 900pt }")
    return tmp_path / "style"


def test_the_summary_is_the_first_page_and_opens_with_the_alerts(reported):
    study, result = reported
    first, second, *_ = pages_of(result.pdf)
    alerts = study.table("guardrails").filter(kind="alert")["observed"]
    summary = text_of(by_id(parse(result.html), "summary"))
    assert any("amend" in alert for alert in alerts)
    assert any("synthetic" in alert.lower() for alert in alerts)
    for alert in alerts:
        assert summary.index(alert) < summary.index("Figure 1.")
        assert alert[:20] in first
    assert f"{overall(study, 'other')['estimate']:.2f}" in first
    assert "retrospective" in first.lower()
    assert "self-attested" in first
    assert "Introduction" in second


def test_every_page_carries_the_checkpoint_and_the_word_synthetic(reported):
    study, result = reported
    checkpoint = Record(study.folder).entries[-1]["prev"]
    for page in (*pages_of(result.pdf), *pages_of(result.supplement)):
        assert checkpoint[:12] in page
        assert "SYNTHETIC" in page
    assert checkpoint in result.html.read_text(encoding="utf-8")


def test_the_pdf_has_bookmarks_and_only_the_reports_own_fonts(reported):
    reader = pypdf.PdfReader(reported[1].pdf)
    titles = [item.title for item in reader.outline if not isinstance(item, list)]
    assert {"Summary", "2 Results", "3 Methods"} <= set(titles)
    fonts = {
        font.get_object()["/BaseFont"].partition("+")[2]
        for font in reader.pages[0]["/Resources"]["/Font"].values()
    }
    assert fonts
    assert all(name.startswith(("STIXGeneral", "DejaVuSans")) for name in fonts)


def test_both_pdfs_are_sealed_and_tagged_and_the_article_is_short(reported, copy):
    article, supplement = (pypdf.PdfReader(copy / name) for name in verifier.REPORTS[1:])
    assert len(article.pages) <= 12
    for reader in (article, supplement):
        assert reader.root_object["/MarkInfo"]["/Marked"]
        assert reader.root_object["/StructTreeRoot"]["/K"]
    assert "Reporting checklists" in supplement.pages[0].extract_text()
    (copy / "supplement.pdf").write_bytes(b"edited")
    assert not verifier.verify(copy).ok


def test_the_page_is_self_contained_and_every_link_has_one_target(reported):
    page = parse(reported[1].html)
    ids = [element.get("id") for element in page.iter() if element.get("id")]
    assert len(ids) == len(set(ids))
    links = {link.get("href") for link in page.iter("a")}
    within = {link for link in links if not link.startswith("https://doi.org/")}
    assert within <= {f"#{name}" for name in ids}
    assert not [element for element in page.iter() if element.get("src")]
    styles = "".join(style.text for style in page.iter("style"))
    assert set(re.findall(r'url\("?(\w+)', styles)) == {"data"}
    pictures = page.findall(".//figure/div/*")
    assert pictures
    assert all(picture.get("aria-label") for picture in pictures)
    assert not re.search(r"\b(nan|None|null)\b(?! of)", text_of(page.find(".//main")))


def test_markup_stays_text(reported):
    page = parse(reported[1].html)
    assert text_of(page.find(".//h1")) == f"A study of {MARKUP}"
    assert MARKUP in [paragraph.text for paragraph in page.findall(".//section/p")]
    assert "<i>Thanks</i>" in [text_of(heading)[2:] for heading in page.iter("h2")]
    assert page.find(".//img") is None
    assert len(page.findall(".//script[@type='module']")) == 1
    assert "{{ 7*7 }}" in pages_of(reported[1].pdf)[0]


def test_no_two_tables_share_a_title(reported):
    titles = [table.title for table in exhibits.list_exhibits(Record(reported[0].folder)).tables]
    assert len(set(titles)) == len(titles)
    assert any(title.endswith("(internal holdout)") for title in titles)


def test_the_methods_follow_the_ledger(reported):
    record = Record(reported[0].folder)
    text = text_of(parse(reported[1].html).find(".//main"))
    assert f"cohort were sealed in ledger entry {record.stage('seal:other')['seq']}," in text
    assert "after the outcomes of the holdout and the other cohort had been unlocked" in text
    assert "It was not amended" not in text


def test_the_sealed_numbering_is_the_printed_one(reported):
    record = Record(reported[0].folder)
    sealed = record.entries[-1]
    numbering = json.loads(record.ledger.checked(sealed, "numbering.json").read_bytes())
    page = parse(reported[1].html)
    printed = [label.text[:-1] for label in page.findall(".//span[@class='label']")]
    for kind, word in (("figures", "Figure"), ("tables", "Table")):
        assert [item["label"] for item in numbering[kind]] == [p for p in printed if word in p]
    assert record.ledger.checked(sealed, "authors.toml").read_text() == AUTHORS


def test_an_unchanged_study_adds_no_entry_and_gets_its_copies_back(copy):
    before = events(copy)
    (copy / "report.html").write_text("edited")
    write_report(copy)
    assert events(copy) == before
    assert verifier.verify(copy).ok


def test_css_without_pango_gives_the_page_and_no_stale_pdf(copy, lab_style, monkeypatch):
    monkeypatch.setattr(css_printer, "load_error", lambda: "no library")
    (copy / "authors.toml").write_text('names = ["A. Author"]')
    result = write_report(copy, templates=lab_style)
    assert "A. Author" in result.html.read_text(encoding="utf-8")
    assert result.pdf is None
    assert not list(copy.glob("*.pdf"))
    assert "libpango" in result.messages[0]
    assert verifier.verify(copy).ok


def test_a_labs_css_styles_the_page_and_the_pdf(copy, lab_style, pango):
    (lab_style / "report.html").write_text(  # only the summary, since WeasyPrint is slow
        '{% set first_page_only = true %}{% include "auditkit/report.html" %}'
    )
    result = write_report(copy, templates=lab_style)
    assert "color: teal" in result.html.read_text(encoding="utf-8")
    for printed in (result.pdf, result.supplement):
        assert tuple(pypdf.PdfReader(printed).pages[0].mediabox) == (0, 0, 600, 900)


def test_a_labs_template_reaches_the_page_and_the_pdf_without_pango(copy, tmp_path, monkeypatch):
    monkeypatch.setattr(css_printer, "load_error", lambda: "no library")
    (tmp_path / "lab").mkdir()
    own = '{% include "auditkit/limitations.html" %}<p>Our caveat.</p>'
    (tmp_path / "lab/limitations.html").write_text(own)
    result = write_report(copy, templates=tmp_path / "lab")
    page = result.html.read_text(encoding="utf-8")
    assert page.index('id="limitations"') < page.index("Our caveat.")
    assert "Our caveat." in " ".join(pages_of(result.pdf))


def test_a_labs_template_reads_the_protocol_as_a_mapping(copy, tmp_path, no_pdf):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/limitations.html").write_text(
        "{% for p in (protocol, record.protocol) %}<p>Ours: {{ p['seed'] }} {{ p.outcome.task }} "
        "{{ p.outcome.get('choose', 'all') }} {{ p.references.mean.learner['name'] }} "
        "{{ 'cohorts' in p }}</p>{% endfor %}"
    )
    page = write_report(copy, templates=tmp_path / "lab").html.read_text(encoding="utf-8")
    assert page.count(f"Ours: {Record(copy).protocol.seed} per-target all mean True") == 2


@pytest.mark.parametrize("fault", ["\n{% if %}", "\n{{ no_such_name }}", "\n{{ 1 / 0 }}"])
def test_a_broken_template_is_named_with_its_line(copy, tmp_path, no_pdf, fault):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/summary.html").write_text(fault)
    with pytest.raises(InputError, match=r"summary\.html, line 2"):
        write_report(copy, templates=tmp_path / "lab")
    assert events(copy).count("report") == 1


def test_a_submission_is_refused_with_what_is_missing(copy):
    with pytest.raises(RefusedError, match="panel_rationale"):
        write_report(copy, submission=True)


def test_a_locked_study_gets_an_interim_report(tmp_path, no_pdf):
    lab = Lab(tmp_path, seed=42)
    lab.run(unlock=False)
    summary = text_of(by_id(parse(write_report(lab.out).html), "summary"))
    assert "The study is not finished" in summary
    assert "Sealed, still locked: the holdout" in summary
    assert "blinded" not in summary
    with pytest.raises(RefusedError, match="evaluate:holdout"):
        write_report(lab.out, submission=True)


def test_the_printer_of_css_opens_no_file(tmp_path, pango):
    style = tmp_path / "small.css"
    style.write_text("@page { size: 300pt }")

    def width(address):
        printed = css_printer.CssPrinter().print(f'<link rel="stylesheet" href="{address}">')
        return round(pypdf.PdfReader(io.BytesIO(printed)).pages[0].mediabox.width)

    assert width(f"data:text/css,{style.read_text()}") == 300
    assert width(style.as_uri()) == 595


def test_a_crowded_summary_is_cut_to_one_letter_page_and_says_so(copy, monkeypatch):
    rules = [Guardrail(f"{n} " + "long words " * 70, "", "x", "r", "finding") for n in range(7)]
    crowd = [Statement(rule, "results-1", "cross-validated") for rule in rules]
    monkeypatch.setattr(exhibits, "list_statements", lambda *_: crowd)
    (copy / "authors.toml").write_text("checklists = []")
    first, second, *_ = pages_of(write_report(copy, paper="letter").pdf)
    assert "For want of room" in first
    assert "self-attested" in first
    assert re.search(r"entry \d+ · \w+ 1 Results", second)  # straight after the running head
    assert tuple(pypdf.PdfReader(copy / "report.pdf").pages[0].mediabox) == (0, 0, 612, 792)
    assert events(copy).count("report") == 2
    assert verifier.verify(copy).ok

"""Markup, template syntax and formulas in a study's title, ids and authors' text stay text."""

import base64
import csv
import gzip
import json
import zipfile

import docx
import polars as pl
import pypdf
import pytest
import tinyhtml5
import tomlkit
from PIL import Image
from support_study import Lab

from auditkit.ledger import verifier
from auditkit.report import typeset
from auditkit.report.export import export_study
from auditkit.report.figures import files as figure_files
from auditkit.report.publish import write_report

TARGET = "=T<b>{{7*7}}$x_$"
LINEAGE = '@L<img src="logo.png">{0}'
SAMPLE = "+S<script>{%raw%}"
COHORT = "-C<i>&amp;</g>"
IDS = (TARGET, LINEAGE, SAMPLE, COHORT)
TITLE = '=H("x")"></style><b>{{7*7}}'
AUTHOR = "<u>A</u>{{6*7}}"
ANSWER = "=SUM(A1)<hr>{%if%}"
SECRET = "the-contents-of-an-outside-file"


def naming(folder):
    """Text that names files which exist, in each way that a page or a template could load one."""
    Image.new("RGB", (2, 2)).save(folder / "logo.png")
    (folder / "secret.css").write_text(f"body::before {{ content: '{SECRET}' }}")
    logo, secret = (folder / "logo.png").as_uri(), folder / "secret.css"
    return (
        f'<img src="{logo}"> <link rel="stylesheet" href="{secret.as_uri()}"> '
        f'<style>p {{ background: url({logo}) }}</style> {{% include "{secret}" %}}'
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The export, the authors' section, and the pictures that Typst was given."""
    folder = tmp_path_factory.mktemp("markup")
    lab = Lab(folder, seed=43, genes=6)
    for cohort in (lab.discovery, lab.external):
        cohort.targets[0] = TARGET
        cohort.samples = cohort.samples.with_columns(
            id=SAMPLE + pl.col("id"), tissue=pl.col("tissue").replace("Lung", LINEAGE)
        )
    # With one repeated donor, the report names the samples that it leaves out in turn.
    donors = [f"donor {max(row, 1)}" for row in range(40)]
    lab.external.samples = lab.external.samples.with_columns(patient=pl.Series(donors))
    lab.discovery.write()
    lab.external.write()
    lab.keys["title"], lab.keys["outcome"]["targets"] = TITLE, lab.discovery.targets
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": 1}
    lab.keys["cohorts"][COHORT] = lab.keys["cohorts"].pop("other")
    del lab.keys["cohorts"]["discovery"]["holdout"], lab.keys["references"]
    for name in ("targets", "lineage-sensitivity", "donor-audit"):
        del lab.keys["analyses"][name]
    lab.run(workers=1)
    section = naming(folder)
    authors = {
        "names": [AUTHOR],
        "checklists": ["benchmark-fields"],
        "answers": {"panel_rationale": ANSWER},
        "sections": {"Introduction": section},
    }
    (lab.out / "authors.toml").write_text(tomlkit.dumps(authors))
    given, describe = [], typeset.describe

    def noting(html):
        page, pictures = describe(html)
        given.extend(pictures)
        return page, pictures

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typeset, "describe", noting)
        patch.setattr(figure_files, "PNG_DPI", 20)  # no test can read a PNG's text
        write_report(lab.out)
        return export_study(lab.out, folder / "export").folder, section, given


def squeezed(text):
    return "".join(text.split())


def pdf_text(*paths):
    pages = (page for path in paths for page in pypdf.PdfReader(path).pages)
    return squeezed("".join(page.extract_text() for page in pages))


def test_they_stay_text_in_the_page_and_its_figures(made):
    exported, section, _ = made
    html = (exported / "report.html").read_text(encoding="utf-8")
    page = tinyhtml5.parse(html, namespace_html_elements=False)

    def text(path):
        return "\n".join("".join(found.itertext()) for found in page.findall(path))

    assert text("head/title") == text(".//h1") == TITLE
    assert AUTHOR in text(".//header/p")
    assert section in text(".//section/p")
    assert all(name in text(".//td") for name in (*IDS, ANSWER))
    assert all(name in text(".//figure/div/*") for name in (TARGET, LINEAGE, COHORT))
    assert not [tag for tag in ("img", "link", "u", "hr") if page.findall(f".//{tag}")]
    code = [script for script in page.findall(".//script") if script.get("type") == "module"]
    assert len(code) == 1
    data = [script.text for script in page.findall(".//script") if script not in code]
    assert all(gzip.decompress(base64.b64decode(one, validate=True)) for one in data)


def test_they_stay_text_in_the_pdfs(made):
    exported, section, _ = made
    report, drawn = (pdf_text(*exported.glob(files)) for files in ("*.pdf", "figures/*.pdf"))
    assert all(squeezed(text) in report for text in (*IDS, TITLE, AUTHOR, ANSWER, section))
    assert all(squeezed(name) in drawn for name in (TARGET, LINEAGE, COHORT))


def test_they_stay_text_in_the_manuscript(made):
    exported, section, _ = made
    manuscript = docx.Document(exported / "manuscript.docx")
    assert {TITLE, AUTHOR, section} <= {paragraph.text for paragraph in manuscript.paragraphs}
    assert len(manuscript.inline_shapes) == len(list(exported.glob("figures/Figure-[0-9]*.png")))
    linked = [one.target_ref for one in manuscript.part.rels.values() if one.is_external]
    assert all(address.startswith("https://doi.org/") for address in linked)


def test_nothing_that_they_name_is_read(made):
    exported, _, given = made
    assert given and all(name.endswith(".svg") for name in given)
    assert SECRET not in pdf_text(*exported.glob("*.pdf"))
    assert SECRET not in (exported / "report.html").read_text(encoding="utf-8")


def test_they_are_no_formulas_and_no_file_names(made):
    exported, *_ = made
    cells = {
        cell
        for path in exported.rglob("*.csv")
        for row in csv.reader(path.read_text(encoding="utf-8").splitlines())
        for cell in row
    }
    for name in IDS:
        assert any(cell.startswith(f"'{name}") for cell in cells)
    assert any(ANSWER in cell for cell in cells)
    assert not any(cell.startswith((*IDS, TITLE, ANSWER)) for cell in cells)
    with zipfile.ZipFile(exported / "supplementary-tables.xlsx") as book:
        assert not any(b"<f" in book.read(n) for n in book.namelist() if "worksheets/" in n)
    assert not [path for path in exported.rglob("*") if set(path.name) & set("<>&{")]
    assert TITLE in (exported / "README.txt").read_text(encoding="utf-8")
    crate = json.loads((exported / "ro-crate-metadata.json").read_bytes())
    assert {TITLE, AUTHOR} <= {item.get("name") for item in crate["@graph"]}
    assert verifier.verify(exported).ok

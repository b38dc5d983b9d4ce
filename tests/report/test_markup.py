"""Markup, template syntax and formulas in a study's names, through the report and the export."""

import csv
import zipfile

import polars as pl
import pypdf
import pytest
import tinyhtml5
from support_study import Lab

from auditkit.ledger import verifier
from auditkit.report.export import export_study
from auditkit.report.publish import write_report

TARGET = "=T<b>{{7*7}}$x_$"
LINEAGE = '@L<img src="logo.png">{0}'
SAMPLE = "+S<script>{%raw%}"
COHORT = "-C<i>&amp;</g>"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("markup")
    lab = Lab(folder, seed=43)
    for made in (lab.discovery, lab.external):
        made.targets[0] = TARGET
        made.samples = made.samples.with_columns(
            id=SAMPLE + pl.col("id"), tissue=pl.col("tissue").replace("Lung", LINEAGE)
        )
    # With one repeated donor, the report names the samples that it leaves out in turn.
    donors = [f"donor {max(row, 1)}" for row in range(40)]
    lab.external.samples = lab.external.samples.with_columns(patient=pl.Series(donors))
    lab.discovery.write()
    lab.external.write()
    lab.keys["outcome"]["targets"] = lab.discovery.targets
    lab.keys["cohorts"][COHORT] = lab.keys["cohorts"].pop("other")
    for name in ("targets", "references", "lineage-sensitivity", "donor-audit"):
        del lab.keys["analyses"][name]
    lab.run(workers=1)
    (lab.out / "authors.toml").write_text("checklists = ['benchmark-fields']")
    write_report(lab.out)
    return export_study(lab.out, folder / "export").folder


def test_names_stay_text_in_the_page_and_its_figures(exported):
    html = (exported / "report.html").read_text(encoding="utf-8")
    page = tinyhtml5.parse(html, namespace_html_elements=False)
    cells = "\n".join("".join(cell.itertext()) for cell in page.iter("td"))
    drawn = "\n".join("".join(svg.itertext()) for svg in page.findall(".//figure/div/*"))
    assert all(name in cells for name in (TARGET, LINEAGE, SAMPLE, COHORT))
    assert all(name in drawn for name in (TARGET, LINEAGE, COHORT))
    assert page.find(".//img") is None
    assert len(page.findall(".//script")) == 1


def test_names_stay_text_in_the_pdfs(exported):
    def text(*paths):
        pages = (page for path in paths for page in pypdf.PdfReader(path).pages)
        return "".join("".join(page.extract_text().split()) for page in pages)

    report, drawn = text(exported / "report.pdf"), text(*exported.glob("figures/*.pdf"))
    assert all(name.replace(" ", "") in report for name in (TARGET, LINEAGE, SAMPLE, COHORT))
    assert all(name.replace(" ", "") in drawn for name in (TARGET, LINEAGE, COHORT))


def test_names_are_no_formulas_and_no_file_names(exported):
    cells = {
        cell
        for path in exported.rglob("*.csv")
        for row in csv.reader(path.read_text(encoding="utf-8").splitlines())
        for cell in row
    }
    for name in (TARGET, LINEAGE, SAMPLE, COHORT):
        assert any(cell.startswith(f"'{name}") for cell in cells)
        assert not any(cell.startswith(name) for cell in cells)
    with zipfile.ZipFile(exported / "supplementary-tables.xlsx") as book:
        assert not any(b"<f" in book.read(n) for n in book.namelist() if "worksheets/" in n)
    assert not [path for path in exported.rglob("*") if set(path.name) & set("<>&{")]
    assert verifier.verify(exported).ok

"""The files of an export that are made for readers: manuscript, figures, tables and checklists."""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.findings import Table
from auditkit.errors import RefusedError
from auditkit.record.study import Entry, Record
from auditkit.report.authors import AUTHORS, Authors, load_authors, read_authors
from auditkit.report.checklists.filling import fill_checklists
from auditkit.report.document import ARTICLE_TEXT, BIBTEX, Document
from auditkit.report.exhibits import Exhibits, list_exhibits
from auditkit.report.figures import Drawing, drawing_of
from auditkit.report.figures.data import letter
from auditkit.report.figures.files import pdf_of, png_of
from auditkit.report.sample_figure import sample_figure
from auditkit.report.spreadsheets import Sheet, with_headings, write_csv, write_workbook
from auditkit.report.vocabulary import worded
from auditkit.threads import MOST_AT_ONCE, cores

MANUSCRIPT, WORKBOOK = "manuscript.docx", "supplementary-tables.xlsx"
MOST_CSV_ROWS = 1_000_000
_CHECKLIST_COLUMNS = ("id", "topic", "status", "answer", "anchor")


class ReaderFiles:
    """Writes into the folder of `record`, and notes each file's path and name in `written`.

    The record is the exported copy, so nothing that was withheld from it can reach these files.
    """

    def __init__(self, record: Record, report: Entry) -> None:
        self.record, self.report = record, report
        self.written: dict[str, str] = {}
        self.parquet_only: list[str] = []
        self._authors = read_authors(record.ledger.checked(report, AUTHORS))
        self._reported = Record(record.folder, before=report["seq"])
        self.exhibits: Exhibits = list_exhibits(worded(self._reported, self._authors))
        self.set_afresh = ARTICLE_TEXT not in record.ledger.files(report)
        """True for a report of version 0.1.0, which holds no article and is numbered otherwise."""
        numbered_alike = self.exhibits.numbering() == record.json(report, "numbering.json")
        if not (numbered_alike or self.set_afresh):
            raise RefusedError(
                "The sealed report numbers its figures and tables differently from this version "
                "of auditkit. Run `auditkit report` on the study, and export it again."
            )

    def write_all(self) -> None:
        """The figures' files are made in other threads, mostly without Python's lock."""
        pool = ThreadPoolExecutor(min(cores(), MOST_AT_ONCE))
        try:
            pictures = self._write_figures(pool)
            self._write_tables()
            self._write_manuscript(pictures)
            for picture in pictures.values():
                picture.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _write_tables(self) -> None:
        sheets = [*self._numbered_tables(), *self._checklists()]
        self._write_sealed_tables()
        banner = "SYNTHETIC DATA. " * self.record.synthetic + self.record.protocol.title
        created = datetime.fromisoformat(self.report["time"])
        write_workbook(self.record.folder / WORKBOOK, sheets, banner, created)
        self.written[WORKBOOK] = "Every numbered table and checklist"

    def _write(self, path: str, name: str, content: bytes | pl.DataFrame) -> None:
        target = self.record.folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            target.write_bytes(content)
        else:
            marked = pl.lit(True).alias("synthetic_data")
            write_csv(target, content.with_columns([marked] * self.record.synthetic))
        self.written[path] = name

    def _write_figures(self, pool: ThreadPoolExecutor) -> dict[str, Future[Path]]:
        """Returns each figure's PNG file, by its anchor."""
        legends, pictures = [], {}

        def start(stem: str, name: str, drawing: Drawing) -> Future[Path]:
            self.written |= {f"figures/{stem}.{format}": name for format in ("pdf", "png")}
            path = self.record.folder / "figures" / f"{stem}.pdf"
            return pool.submit(_write_figure_files, drawing.canvas.svg(), path)

        for figure in self.exhibits.figures:
            stem, name = _slug(figure.label), f"{figure.label}. {words.sentence(figure.title)}"
            pictures[figure.anchor] = start(stem, name, figure.drawing)
            for position, (title, data) in enumerate(figure.sources.items()):
                panel = letter(position) if len(figure.sources) > 1 else ""
                name_of_data = f"Source data of {figure.label}: {title}"
                self._write(f"source-data/{stem}{panel}.csv", name_of_data, data)
            evidence = f" Evidence: {figure.evidence}." * bool(figure.evidence)
            legends.append(
                f"{name} {figure.caption}{evidence}{' Synthetic data.' * self.record.synthetic}\n"
            )
        if shared := sample_figure(self.record, self.exhibits.layers):
            # It has no number, since the sealed report must not depend on what an export shares.
            synthetic, models = self.record.synthetic, self.exhibits.models
            drawing = drawing_of(shared, synthetic=synthetic, models=models)
            pictures[shared.name] = start(shared.name, shared.title, drawing)
            for position, one in enumerate(shared.panels):
                path = f"source-data/{shared.name}-{letter(position)}.csv"
                self._write(path, f"{shared.title}: {one.title}", one.data)
            legends.append(f"{shared.name}: {words.sentence(shared.title)} {shared.caption}\n")
        self._write("figures/legends.txt", "The figures’ legends", "\n".join(legends).encode())
        return pictures

    def _article(self) -> dict[str, bytes]:
        """The article's text and its references, by their names in a report entry."""
        sealed = partial(self.record.ledger.checked, self.report)
        if not self.set_afresh:
            return {name: sealed(name).read_bytes() for name in (ARTICLE_TEXT, BIBTEX)}
        authors = load_authors(self._reported, sealed(AUTHORS))
        checklists = fill_checklists(self._reported, Authors())
        document = Document(self._reported, authors, checklists, paper="A4", templates=None)
        article = document.for_print()
        return document.for_export(article, article)

    def _write_manuscript(self, pictures: Mapping[str, Future[Path]]) -> None:
        from auditkit.report.manuscript.from_html import Manuscript  # loads while figures are made

        folder, article = self.record.folder, self._article()
        text = article[ARTICLE_TEXT].decode()
        manuscript = Manuscript(
            title=self.record.protocol.title,
            authors=self._authors,
            synthetic=self.record.synthetic,
            paper=self.report["paper"],
            time=datetime.fromisoformat(self.report["time"]),
            pictures={
                name: png.result() for name, png in pictures.items() if f'id="{name}"' in text
            },
        )
        manuscript.write(text, folder / MANUSCRIPT)
        self.written[MANUSCRIPT] = "The article, as a manuscript to edit"
        self._write(BIBTEX, "The references, as BibTeX", article[BIBTEX])

    def _numbered_tables(self) -> Iterator[Sheet]:
        for table in self.exhibits.tables:
            name, frame = (
                f"{table.label}. {table.title}",
                with_headings(table.frame, table.headings),
            )
            self._write(f"tables/{_slug(table.label)}.csv", name, frame)
            evidence = f" Evidence: {table.evidence}." * bool(table.evidence)
            yield Sheet(table.label, name, table.note + evidence, frame)

    def _checklists(self) -> Iterator[Sheet]:
        sealed: list[dict[str, Any]] = self.record.json(self.report, "checklists.json")
        for number, checklist in enumerate(sealed, 1):
            rows = [[row[column] for column in _CHECKLIST_COLUMNS] for row in checklist["rows"]]
            frame = pl.DataFrame(rows, schema=list(_CHECKLIST_COLUMNS), orient="row")
            place = pl.when(pl.col("anchor") != "").then("report.html#" + pl.col("anchor"))
            frame = frame.select(pl.exclude("anchor"), place=place)
            path = f"checklists/{number}-{_slug(checklist['name'])}.csv"
            self._write(path, checklist["title"], frame)
            yield Sheet(f"Checklist {number}", checklist["title"], checklist["citation"], frame)

    def _write_sealed_tables(self) -> None:
        findings = (sealed.finding for sealed in self.record.findings)
        titles = {found.name: found.title for found in findings if isinstance(found, Table)}
        for name in self.record.table_names:
            if self.record.scan(name).select(pl.len()).collect().item() > MOST_CSV_ROWS:
                self.parquet_only.append(name)
            else:
                title = titles.get(name, words.capital(words.spaced(name)))
                self._write(f"results/{name}.csv", title, self.record.table(name))


def _write_figure_files(svg: str, path: Path) -> Path:
    """Writes the PDF file `path`, and returns the PNG file that it writes beside it."""
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(printed := pdf_of(svg))
    (picture := path.with_suffix(".png")).write_bytes(png_of(printed))
    return picture


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:60].strip("-")

"""Writes a study's report, seals it, and puts copies at the top of the study."""

import gc
import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from auditkit.atomic import written_whole
from auditkit.contracts import words
from auditkit.errors import InputError, RefusedError
from auditkit.ledger.verifier import REPORTS
from auditkit.ledger.writer import Ledger
from auditkit.record.findings import write_json
from auditkit.record.study import Entry, Record
from auditkit.report import pdf
from auditkit.report.authors import AUTHORS, Authors, load_authors
from auditkit.report.checklists.filling import (
    Checklist,
    checklists_json,
    fill_checklists,
    require_complete,
)
from auditkit.report.checklists.questions import scaffold_authors
from auditkit.report.css_printer import why_no_printer
from auditkit.report.document import HTML, PDF, SUPPLEMENT_PDF, Document
from auditkit.report.edition import edition
from auditkit.report.paper import DEFAULT_PAPER, paper_named
from auditkit.report.vocabulary import worded

DRAFT = "draft.html"
_DRAFT_MARK = '<p id="unsealed-draft"'
_DRAFT_BANNER = (
    f'{_DRAFT_MARK} style="padding: 0.5em 1em; background: #9a3412; color: white">'
    "<b>Draft.</b> This page is not sealed. To seal it, run <code>auditkit report</code> "
    "without <code>--draft</code>.</p>"
)


@dataclass(frozen=True)
class ReportResult:
    html: Path
    pdf: Path | None
    messages: list[str]

    @property
    def supplement(self) -> Path | None:
        return self.pdf and self.pdf.with_name(SUPPLEMENT_PDF)


def write_report(
    folder: str | Path,
    *,
    paper: str = "A4",
    templates: Path | None = None,
    submission: bool = False,
    checklists: Mapping[str, Path] | None = None,
) -> ReportResult:
    """Report on the study as far as it has come. A report that would not differ is not made again.

    Files in the folder `templates` take the place of the built-in ones of the same name. With
    `submission`, the report is refused while anything that a journal asks for is missing.
    """
    paper = paper_named(paper)
    require_templates(templates)
    ledger = Record(folder).ledger
    with ledger.locked(), _without_collection():
        record = Record(folder)
        in_words, authors, filled = _with_authors(record, checklists or {})
        if submission:
            _require_finished(record)
            require_complete(filled, authors)
        files = {AUTHORS: authors.source, "checklists.json": checklists_json(filled)}
        fields = {"paper": paper, "edition": edition(record)}
        source = _source_digest(record, templates, fields, files)
        entry = next((e for e in reversed(record.entries) if e["event"] == "report"), {})
        unchanged = entry.get("source") == source
        if not (unchanged and PDF in ledger.files(entry)):
            printer = pdf.find_printer(paper, templates)
            if submission and not printer:
                raise RefusedError(f"{record.folder} is not ready to submit. {why_no_printer()}")
            if printer or not unchanged:
                document = Document(in_words, authors, filled, paper=paper, templates=templates)
                entry = _seal(ledger, document, printer, files, source=source, **fields)
        has_pdf = PDF in ledger.files(entry)
        for name in set(REPORTS).intersection(ledger.files(entry)):
            ledger.publish(entry, name)
    return ReportResult(
        record.folder / HTML,
        record.folder / PDF if has_pdf else None,
        [] if has_pdf else [why_no_printer()],
    )


def write_draft(
    folder: str | Path,
    *,
    templates: Path | None = None,
    checklists: Mapping[str, Path] | None = None,
) -> ReportResult:
    """Write the web page as draft.html, marked as a draft. Nothing is sealed."""
    require_templates(templates)
    with _without_collection():
        record = Record(folder)
        in_words, authors, filled = _with_authors(record, checklists or {})
        document = Document(in_words, authors, filled, paper=DEFAULT_PAPER, templates=templates)
        page = _marked_as_draft(document.for_screen())
    path = record.folder / DRAFT
    if path.exists() and _DRAFT_MARK.encode() not in path.read_bytes():
        raise InputError(f"{path} is not a draft by auditkit, and would be lost. Rename it.")
    with written_whole(path, sync=False) as file:
        file.write_bytes(page.encode())
    return ReportResult(path, None, [])


def _with_authors(
    record: Record, checklists: Mapping[str, Path]
) -> tuple[Record, Authors, list[Checklist]]:
    """The record in the authors' words, their file and the filled checklists.

    Every step reads one worded record where it can, so that the exhibits are listed once.
    """
    in_words = worded(record, Authors())
    scaffold_authors(in_words, checklists)
    authors = load_authors(record)
    in_words = worded(in_words, authors)
    return in_words, authors, fill_checklists(in_words, authors, checklists)


def _marked_as_draft(page: str) -> str:
    """The mark is added after the templates, so that a lab's own cannot leave it out."""
    start = re.search(r"<main\b[^>]*>", page) or re.search(r"<body\b[^>]*>", page)
    at = start.end() if start else len(page)
    return f"{page[:at]}{_DRAFT_BANNER}{page[at:]}".replace("<title>", "<title>Draft: ", 1)


def require_templates(folder: Path | None) -> None:
    if folder and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the folder that holds the templates.")


@contextmanager
def _without_collection() -> Iterator[None]:
    """Drawing and layout make millions of objects, which the collector would keep searching."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _seal(
    ledger: Ledger,
    document: Document,
    printer: pdf.Printer | None,
    files: dict[str, bytes],
    **fields: str,
) -> Entry:
    files |= document.files(printer)
    with ledger.append("report", **fields) as draft:
        for name, content in files.items():
            (draft.folder / name).write_bytes(content)
        write_json(draft.folder / "numbering.json", document.exhibits.numbering())
    return ledger.entries[-1]


def _source_digest(record: Record, templates: Path | None, *choices: object) -> str:
    """A digest of all that the report is made from, earlier reports apart."""
    entries = [entry["manifest_sha256"] for entry in record.entries if entry["event"] != "report"]
    digest = hashlib.sha256(repr((entries, choices)).encode())
    kinds = (".html", ".css", ".js", ".svg")
    files = [path for path in templates.rglob("*") if path.suffix in kinds] if templates else []
    for name, content in sorted((path.name, path.read_bytes()) for path in files if path.is_file()):
        digest.update(name.encode() + hashlib.sha256(content).digest())
    return digest.hexdigest()


def _require_finished(record: Record) -> None:
    if waiting := [stage for stage in record.plan["stages"] if not record.stage(stage)]:
        raise RefusedError(
            f"{record.folder} is not ready to submit: the stages {words.series(waiting)} are "
            "missing. `auditkit status` says what comes next."
        )

"""Sets the last sealed report again, and compares it with the one that the study holds."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from html.parser import HTMLParser
from pathlib import Path

from auditkit.record.status import current_report
from auditkit.record.study import Entry, Record
from auditkit.report import pdf, publish
from auditkit.report.authors import AUTHORS, load_authors
from auditkit.report.checklists import checklists_json, fill_checklists
from auditkit.report.document import Document
from auditkit.report.publish import HTML, PAPERS, PDF

_MOST_SHOWN = 5


@dataclass
class ReportCheck:
    confirmed: list[str] = field(default_factory=list)
    """The files that equal a fresh rendering, byte for byte."""
    differences: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    fresh: dict[str, bytes] = field(default_factory=dict)
    """The fresh rendering, by file name."""


def check_report(now: Record, checklists: Mapping[str, Path]) -> ReportCheck:
    if (entry := current_report(now.entries)) is None:
        return ReportCheck(unchecked=["the report, which is older than the results in force"])
    record, ledger = Record(now.ledger, before=entry["seq"]), now.ledger
    if not all(record.holds(one, name) for one in record.current for name in ledger.files(one)):
        return ReportCheck(unchecked=["the report, which draws on outcomes that are withheld"])
    sealed = {
        name: ledger.checked(entry, name).read_bytes()
        for name in (HTML, PDF)
        if name == HTML or name in ledger.files(entry)
    }
    fresh, same_source = _set_again(record, entry, checklists, sealed)
    check = ReportCheck([name for name in fresh if fresh[name] == sealed[name]], fresh=fresh)
    passages = [] if HTML in check.confirmed else list(_changed_text(sealed[HTML], fresh[HTML]))
    shown = passages[:_MOST_SHOWN]
    if more := len(passages) - len(shown):
        shown.append(f"and {more:,} more passages")
    if passages and same_source:
        check.differences = [f"{HTML}: {passage}" for passage in shown]
        return check
    if passages:
        said = (
            f"{HTML}, which reads otherwise than a fresh one. Its entry says that another "
            "auditkit, or other templates or checklists, set it; judge the differences yourself:"
        )
        check.unchecked.append("\n  ".join([said, *shown]))
    elif HTML not in check.confirmed:
        check.unchecked.append(
            f"the figures and styling of {HTML}. Its prose and tables are those of a fresh one, "
            "but other bytes differ, as they do between versions of its libraries"
        )
    if PDF in sealed and PDF not in check.confirmed:
        why = "is not byte for byte a fresh one" if PDF in fresh else "needs Pango to be set again"
        check.unchecked.append(f"{PDF}, which {why}; its text is not compared")
    return check


def _set_again(
    record: Record, entry: Entry, checklists: Mapping[str, Path], sealed: Mapping[str, bytes]
) -> tuple[dict[str, bytes], bool]:
    """The pages from the built-in templates, and whether the entry names this code as its maker."""
    with_sealed_authors = copy.copy(record)
    with_sealed_authors.folder = record.ledger.checked(entry, AUTHORS).parent
    authors = load_authors(with_sealed_authors)
    filled = fill_checklists(record, authors, checklists)
    # The size goes into a stylesheet, so it is never taken from the study as it stands.
    paper = PAPERS.get(str(entry.get("paper")).casefold(), "A4")
    document, pages = Document(record, authors, filled, paper=paper, templates=None), {}
    _match_summary(document, sealed[HTML])
    if PDF in sealed and (printer := pdf.find_printer()):
        pages[PDF] = printer.print(document.for_print())
    files = {AUTHORS: authors.source, "checklists.json": checklists_json(filled)}
    source = publish._source_digest(record, None, paper, files)
    return {HTML: document.for_screen().encode(), **pages}, source == entry.get("source")


def _match_summary(document: Document, sealed: bytes) -> None:
    """How much of the summary fits on a page varies by machine, so take the nearest length."""
    wanted, distances = Counter(_Text(sealed).runs), []
    for summary in document._summaries:
        document._summary = summary
        page = document._render("screen")
        runs = Counter(_Text(page.encode()).runs)
        tight = 'id="summary" class="tight"'
        other_spacing = (tight in page) != (tight.encode() in sealed)
        distances.append(((runs - wanted).total() + (wanted - runs).total(), other_spacing))
        if not any(distances[-1]):
            return
    document._summary = document._summaries[distances.index(min(distances))]


class _Text(HTMLParser):
    """A page's runs of text, less its figures' labels, which the drawing library chooses."""

    def __init__(self, page: bytes) -> None:
        super().__init__()
        self.runs: list[str] = []
        self._open: Counter[str] = Counter()
        self.feed(page.decode(errors="replace"))
        self.close()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._open[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        self._open[tag] -= 1

    def handle_data(self, data: str) -> None:
        if data.strip() and not any(self._open[tag] for tag in ("script", "style", "svg")):
            self.runs.append(" ".join(data.split()))


def _changed_text(sealed: bytes, fresh: bytes) -> Iterator[str]:
    old, new = _Text(sealed).runs, _Text(fresh).runs
    for change, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
        if change != "equal":
            sides = (" ".join(runs).split() for runs in (old[i:j], new[k:m]))
            yield 'it has "{}" where a fresh one has "{}"'.format(*_from_first_change(*sides))


def _from_first_change(old: list[str], new: list[str]) -> Iterator[str]:
    same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    start = max(0, (min(len(old), len(new)) if same is None else same) - 6)
    return (" ".join(words[start:])[:160] for words in (old, new))

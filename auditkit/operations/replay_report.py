"""Sets the last sealed report again, and compares it with the one that the study holds."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from html.parser import HTMLParser
from pathlib import Path

from auditkit.record.status import current_report
from auditkit.record.study import Entry, Record
from auditkit.report import pdf
from auditkit.report.authors import AUTHORS, load_authors
from auditkit.report.checklists.filling import fill_checklists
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


def check_report(
    now: Record, checklists: Mapping[str, Path], templates: Path | None = None
) -> ReportCheck:
    """Only equal bytes confirm a file. Other text is a difference, within one version."""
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
    document = _document(record, entry, checklists, templates)
    _match_summary(document, sealed[HTML])
    check = ReportCheck(fresh={HTML: document.for_screen().encode()})
    if PDF in sealed and (printer := pdf.find_printer()):
        check.fresh[PDF] = printer.print(document.for_print())
    check.confirmed = [name for name, fresh in check.fresh.items() if fresh == sealed[name]]
    if HTML not in check.confirmed:
        _compare_text(_Text(sealed[HTML]), _Text(check.fresh[HTML]), check)
    if PDF in sealed and PDF not in check.confirmed and not check.differences:
        why = "differs from a fresh one" if PDF in check.fresh else "needs Pango to be set again"
        check.unchecked.append(f"{PDF}, which {why}. Only its bytes can be compared, not its text")
    return check


def _document(
    record: Record, entry: Entry, checklists: Mapping[str, Path], templates: Path | None
) -> Document:
    authors = load_authors(record, record.ledger.checked(entry, AUTHORS))
    printed = {checklist["name"] for checklist in record.json(entry, "checklists.json")}
    own = {name: path for name, path in checklists.items() if name in printed}
    # The size goes into a stylesheet, so it is never taken from the study as it stands.
    paper = PAPERS.get(str(entry.get("paper")).casefold(), "A4")
    filled = fill_checklists(record, authors, own)
    return Document(record, authors, filled, paper=paper, templates=templates)


def _compare_text(sealed: "_Text", fresh: "_Text", check: ReportCheck) -> None:
    passages = list(_changed_passages(sealed.runs, fresh.runs))
    shown = [f"{HTML} {passage}" for passage in passages[:_MOST_SHOWN]]
    if more := len(passages) - len(shown):
        shown.append(f"and {more:,} more passages differ")
    if not passages:
        check.unchecked.append(
            f"the figures and styling of {HTML}. Its prose and tables are those of a fresh one, "
            "but other bytes differ, as they do between versions of its libraries"
        )
    elif sealed.generator and sealed.generator != fresh.generator:
        said = (
            f"{HTML}, which says that {sealed.generator[:60]} set it; this is {fresh.generator}. "
            "Install that version, or judge the differences yourself:"
        )
        check.unchecked.append("\n  ".join([said, *shown]))
    else:
        advice = (
            "If the author used templates or checklists of their own, get them, and name the "
            "templates with --templates FOLDER. They can run code, so read them first."
        )
        check.differences = [*shown, advice]


def _match_summary(document: Document, sealed: bytes) -> None:
    """How much of the summary fits on a page varies by machine, so take the nearest length."""
    wanted, distances = Counter(_Text(sealed).runs), []
    for summary in document.summaries:
        document.summary = summary
        page = document.render("screen")
        runs = Counter(_Text(page.encode()).runs)
        tight = 'id="summary" class="tight"'
        other_spacing = (tight in page) != (tight.encode() in sealed)
        distances.append(((runs - wanted).total() + (wanted - runs).total(), other_spacing))
        if not any(distances[-1]):
            return
    document.summary = document.summaries[distances.index(min(distances))]


class _Text(HTMLParser):
    """A page's runs of text, less its figures' labels, which the drawing library chooses."""

    def __init__(self, page: bytes) -> None:
        super().__init__()
        self.runs: list[str] = []
        self.generator: str | None = None
        self._open: Counter[str] = Counter()
        self.feed(page.decode(errors="replace"))
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if ("name", "generator") in attrs:
            self.generator = dict(attrs).get("content")
        self._open[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        self._open[tag] -= 1

    def handle_data(self, data: str) -> None:
        if data.strip() and not any(self._open[tag] for tag in ("script", "style", "svg")):
            self.runs.append(" ".join(data.split()))


def _changed_passages(old: list[str], new: list[str]) -> Iterator[str]:
    for change, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
        if change != "equal":
            sides = (" ".join(runs).split() for runs in (old[i:j], new[k:m]))
            yield 'has "{}" where a fresh one has "{}"'.format(*_from_first_change(*sides))


def _from_first_change(old: list[str], new: list[str]) -> Iterator[str]:
    same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    start = max(0, (min(len(old), len(new)) if same is None else same) - 6)
    return (" ".join(words[start:])[:160] for words in (old, new))

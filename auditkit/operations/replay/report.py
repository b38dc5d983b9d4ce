"""Sets the last sealed report again, and compares it with the one that the study holds."""

from collections import Counter
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path

from auditkit import DISTRIBUTION
from auditkit.operations.replay.report_numbers import changed_numbers, unsealed_numbers
from auditkit.operations.replay.report_text import PageText, changed_passages, same_data
from auditkit.operations.replay.result import ReportCheck
from auditkit.record.status import current_report
from auditkit.record.study import Entry, Record
from auditkit.report import pdf
from auditkit.report.authors import AUTHORS, load_authors
from auditkit.report.checklists.filling import fill_checklists
from auditkit.report.document import ARTICLE_TEXT, BIBTEX, HTML, PDF, SUPPLEMENT_PDF, Document
from auditkit.report.edition import edition
from auditkit.report.paper import DEFAULT_PAPER, PAPERS

_MOST_SHOWN = 5
_OWN_TEMPLATES = (
    "If the author used templates or checklists of their own, get them, and name the "
    "templates with --templates FOLDER. They can run code, so read them first."
)


def check_report(
    now: Record, checklists: Mapping[str, Path], templates: Path | None = None
) -> ReportCheck:
    """Only equal bytes confirm a file. Other text fails only if the same code set both."""
    if (entry := current_report(now.entries)) is None:
        return ReportCheck(unchecked=["the report, which is older than the results in force"])
    record, ledger = Record(now.ledger, before=entry["seq"]), now.ledger
    if not all(record.holds(one, name) for one in record.current for name in ledger.files(one)):
        return ReportCheck(unchecked=["the report, which draws on outcomes that are withheld"])
    sealed = {
        name: ledger.checked(entry, name).read_bytes()
        for name in (HTML, PDF, SUPPLEMENT_PDF, ARTICLE_TEXT, BIBTEX)
        if name == HTML or name in ledger.files(entry)
    }
    # The size goes into a stylesheet, so it is never taken from the study as it stands.
    paper = next((name for name in PAPERS if name == entry.get("paper")), DEFAULT_PAPER)
    document = _document(record, entry, checklists, paper, templates)
    _match_summary(document, sealed[HTML])
    printer = pdf.find_printer(paper, templates) if PDF in sealed else None
    check = ReportCheck(fresh=document.files(printer, fit=False))
    check.confirmed = [name for name in sealed if check.fresh.get(name) == sealed[name]]
    page = PageText(sealed[HTML])
    if HTML not in check.confirmed:
        _compare_text(record, entry, page, PageText(check.fresh[HTML]), check)
    others = [name for name in sealed if name != HTML and name not in check.confirmed]
    if others and not check.differences and _set_by_this_code(record, entry, page):
        changed = [
            f"{name} {passage}"
            for name in (ARTICLE_TEXT, BIBTEX)
            if name in others
            for passage in changed_passages(_text(name, sealed), _text(name, check.fresh))
        ]
        check.differences = [*_shown(changed), _OWN_TEMPLATES] if changed else []
    if not check.differences:
        check.unchecked += [f"{name}, which {_why_unchecked(name, check)}" for name in others]
    return check


def _text(name: str, files: Mapping[str, bytes]) -> list[str]:
    if name == BIBTEX:
        return files[name].decode(errors="replace").splitlines()
    return PageText(files[name]).runs


def _why_unchecked(name: str, check: ReportCheck) -> str:
    if name not in check.fresh:
        return "needs Pango to be set again, because the templates hold CSS"
    if name in (PDF, SUPPLEMENT_PDF):
        return "differs from a fresh one. Only its bytes can be compared, not its text"
    return "differs from a fresh one, as it does when other code or libraries set it"


def _set_by_this_code(record: Record, entry: Entry, sealed: PageText) -> bool:
    return not _other_version(sealed) and entry.get("edition") in (None, edition(record))


def _other_version(sealed: PageText) -> bool:
    return bool(sealed.generator) and sealed.generator != f"auditkit {version(DISTRIBUTION)}"


def _document(
    record: Record, entry: Entry, checklists: Mapping[str, Path], paper: str, templates: Path | None
) -> Document:
    authors = load_authors(record, record.ledger.checked(entry, AUTHORS))
    printed = {checklist["name"] for checklist in record.json(entry, "checklists.json")}
    own = {name: path for name, path in checklists.items() if name in printed}
    filled = fill_checklists(record, authors, own)
    return Document(record, authors, filled, paper=paper, templates=templates, cached=False)


def _compare_text(
    record: Record, entry: Entry, sealed: PageText, fresh: PageText, check: ReportCheck
) -> None:
    other_version, same_code = _other_version(sealed), _set_by_this_code(record, entry, sealed)
    if sealed.runs == fresh.runs and same_code and not same_data(sealed, fresh):
        wrong_data = f"{HTML} has other data for its target view or its CSV files than a fresh one"
        check.differences = [wrong_data, _OWN_TEMPLATES]
        return
    if sealed.runs == fresh.runs:
        check.unchecked.append(
            f"the figures and styling of {HTML}. Its prose and tables are those of a fresh one, "
            "but other bytes differ, as they do between versions of its libraries"
        )
        return
    if same_code:
        changed = changed_passages(sealed.runs, fresh.runs)
        check.differences = [*_shown(f"{HTML} {passage}" for passage in changed), _OWN_TEMPLATES]
        return
    # Another version may leave out a row that a fresh one prints, so only its summary is paired.
    wrong = list(changed_numbers(sealed.summary if other_version else sealed.passages, fresh))
    authors = record.ledger.checked(entry, AUTHORS).read_text("utf-8", "replace")
    wrong += unsealed_numbers(sealed, fresh, record, authors)
    if wrong:
        check.differences = [*_shown(f"{HTML} {passage}" for passage in wrong), _OWN_TEMPLATES]
        return
    setter = (
        str(sealed.generator)[:60] if other_version else "other wording or code of this version"
    )
    checked = (
        "Only the numbers of its summary were checked"
        if any(sealed.summary)
        else "It has no summary to check"
    )
    check.unchecked.append(
        f"{HTML}, which says that {setter} set it; this is {fresh.generator}. {checked}. Replay "
        "with what set it to check the rest"
    )


def _shown(found: Iterable[str]) -> list[str]:
    passages = list(dict.fromkeys(found))
    shown = passages[:_MOST_SHOWN]
    if more := len(passages) - len(shown):
        shown.append(f"and {more:,} more passages differ")
    return shown


def _match_summary(document: Document, sealed: bytes) -> None:
    """How much of the summary fits on a page varies by machine, so take the nearest length."""
    wanted, distances = Counter(PageText(sealed).runs), []
    for summary in document.summaries:
        document.summary = summary
        page = document.render("screen")
        runs = Counter(PageText(page.encode()).runs)
        tight = 'id="summary" class="tight"'
        other_spacing = (tight in page) != (tight.encode() in sealed)
        distances.append(((runs - wanted).total() + (wanted - runs).total(), other_spacing))
        if not any(distances[-1]):
            return
    document.summary = document.summaries[distances.index(min(distances))]

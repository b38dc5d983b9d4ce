"""Sets the last sealed report again, and compares it with the one that the study holds."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from auditkit.operations.replay.report_numbers import changed_numbers, unsealed_numbers
from auditkit.operations.replay.report_text import PageText, changed_passages, same_data
from auditkit.operations.replay.result import ReportCheck
from auditkit.record.status import current_report
from auditkit.record.study import Entry, Record
from auditkit.report import pdf
from auditkit.report.authors import AUTHORS, load_authors
from auditkit.report.checklists.filling import fill_checklists
from auditkit.report.document import Document
from auditkit.report.edition import edition
from auditkit.report.publish import HTML, PAPERS, PDF, SUPPLEMENT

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
        for name in (HTML, PDF, SUPPLEMENT)
        if name == HTML or name in ledger.files(entry)
    }
    document = _document(record, entry, checklists, templates)
    _match_summary(document, sealed[HTML])
    check = ReportCheck(fresh={HTML: document.for_screen().encode()})
    if PDF in sealed and (printer := pdf.find_printer()):
        check.fresh[PDF], check.fresh[SUPPLEMENT] = document.print_both(printer, fit=False)
    check.confirmed = [name for name, fresh in check.fresh.items() if fresh == sealed.get(name)]
    if HTML not in check.confirmed:
        _compare_text(record, entry, PageText(sealed[HTML]), PageText(check.fresh[HTML]), check)
    why = "differs from a fresh one" if PDF in check.fresh else "needs Pango to be set again"
    check.unchecked += [
        f"{name}, which {why}. Only its bytes can be compared, not its text"
        for name in (PDF, SUPPLEMENT)
        if name in sealed and name not in check.confirmed and not check.differences
    ]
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


def _compare_text(
    record: Record, entry: Entry, sealed: PageText, fresh: PageText, check: ReportCheck
) -> None:
    other_version = bool(sealed.generator) and sealed.generator != fresh.generator
    same_code = not other_version and entry.get("edition") in (None, edition(record))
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
        check.differences = [*_shown(changed_passages(sealed.runs, fresh.runs)), _OWN_TEMPLATES]
        return
    # Another version may leave out a row that a fresh one prints, so only its summary is paired.
    wrong = list(changed_numbers(sealed.summary if other_version else sealed.passages, fresh))
    authors = record.ledger.checked(entry, AUTHORS).read_text("utf-8", "replace")
    wrong += unsealed_numbers(sealed, fresh, record, authors)
    if wrong:
        check.differences = [*_shown(wrong), _OWN_TEMPLATES]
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
    shown = [f"{HTML} {passage}" for passage in passages[:_MOST_SHOWN]]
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

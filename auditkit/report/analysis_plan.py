"""The analysis plan: two pages for a registry or a data custodian, with the ledger's head."""

from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from auditkit import DISTRIBUTION
from auditkit.atomic import written_whole
from auditkit.contracts import words
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.text import from_sealed, to_sealed
from auditkit.errors import InputError
from auditkit.record.hypothesis_findings import claim, forecasts
from auditkit.record.status import amendments
from auditkit.record.study import Record
from auditkit.report.cache import ReportCache
from auditkit.report.evidence import scheme
from auditkit.report.fonts import embedded_fonts
from auditkit.report.typeset import Typesetter
from auditkit.resources import TEMPLATES

NAME = "analysis-plan"
_PAGES = 2


@dataclass(frozen=True)
class PlanResult:
    html: Path
    pdf: Path
    head: str
    """The ledger's head, which the plan prints."""
    messages: list[str]


def write_plan(record: Record, paper: str) -> PlanResult:
    """Writes the plan beside the ledger. It adds no entry, so the head that it prints stands."""
    html, printed = (record.folder / f"{NAME}.{kind}" for kind in ("html", "pdf"))
    facts, printer, messages = _facts(record) | {"paper": paper}, Typesetter(paper), []
    page = _render(facts, brief=False)
    if printer.count_pages(page) > _PAGES:
        page = _render(facts, brief=True)
    fonts = embedded_fonts(page, ReportCache())
    files = {
        html: page.replace("<!--fonts-->", f"<style>{fonts}</style>", 1).encode(),
        printed: printer.print(page),
    }
    try:
        for path, content in files.items():
            with written_whole(path) as draft:
                draft.write_bytes(content)
    except OSError as error:
        raise InputError(
            f"The plan cannot be written to {record.folder}: {error.strerror}. Close any program "
            "that holds it open, or work on a copy of the study."
        ) from None
    if facts["opened"]:
        messages.append(
            f"The plan says that {words.series(facts['opened'])} had been unlocked when it was "
            "written. To register a study in advance, write its plan before the unlock."
        )
    return PlanResult(html, printed, record.checkpoint.hash, messages)


def _facts(record: Record) -> dict[str, Any]:
    vocabulary = record.vocabulary(None)
    findings = record.guardrails
    rows = [one.finding for one in findings if isinstance(one.finding, Guardrail)]
    protocol = record.ledger.checked(record.plan_entry, "protocol.toml")
    released = (e["cohort"] for e in record.entries if e["event"] in ("unlock", "receipt"))
    return {
        "record": record,
        "keys": record.protocol,
        "opened": list(dict.fromkeys(released)),
        "claims": [
            (one, from_sealed(to_sealed(claim(one)), vocabulary)) for one in record.hypotheses
        ],
        "forecasts": forecasts(findings),
        "primary": next((row.observed for row in rows if row.rule == "primary-comparison"), None),
        "elsewhere": [row.observed for row in rows if row.rule == "unlocked-elsewhere"],
        "amendments": amendments(record.entries),
        "protocol_digest": sha256(protocol.read_bytes()).hexdigest(),
        "date": record.entries[-1]["time"][:10],
        "version": version(DISTRIBUTION),
        "locked": any(stage.startswith("open:") for stage in record.plan["stages"]),
    }


def _render(facts: dict[str, Any], *, brief: bool) -> str:
    """A `brief` plan has no forecasts and shorter lists, but keeps every hypothesis."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES / "plan"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = {"words": words, "scheme": scheme, "fonts_place": Markup("<!--fonts-->")}
    return environment.get_template("plan.html").render(facts | helpers, brief=brief)

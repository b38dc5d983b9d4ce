"""The report's sections, with their numbers, for headings, contents and cross-references."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import accumulate

from auditkit.report.checklists.filling import Checklist
from auditkit.report.evidence import ACROSS
from auditkit.report.exhibits import Exhibits

ARTICLE, SUPPLEMENT, WHOLE = "article", "supplement", "all"
"""The volumes: report.pdf, supplement.pdf, and the page, which holds both."""
_BEFORE_RESULTS = ("abstract", "introduction", "background")


@dataclass(frozen=True)
class Section:
    """A part of the report is made from `template`; `text` is what an author wrote."""

    anchor: str
    number: str
    title: str
    template: str = ""
    text: str = ""
    children: list["Section"] = field(default_factory=list)

    @property
    def supplementary(self) -> bool:
        return self.number.startswith("S")


class Outline:
    """`parts` are the sections of one volume; `sections` has those of both, by anchor."""

    def __init__(
        self,
        exhibits: Exhibits,
        checklists: Sequence[Checklist],
        written: Mapping[str, str],
        *,
        has_models: bool,
    ) -> None:
        self.parts: list[Section] = []
        self.sections: dict[str, Section] = {}
        self._add_written(written, before_results=True)
        self._add("results", "Results")
        self._add("methods", "Methods")
        self._add("guardrails", "Guardrails")
        self._add("limitations", "Limitations")
        self._add_written(written, before_results=False)
        self._add("references", "References")
        methods = {
            "design": "Study design",
            "methods-data": "Data and cohorts",
            **({"methods-models": "Models"} if has_models else {}),
            "methods-validation": "Validation and blinding",
            "methods-statistics": "Statistical analysis",
            "methods-software": "Software",
        }
        self._add("methods_full", "Methods in full", methods, prefix="S")
        results = {layer.anchor: layer.title for layer in exhibits.layers}
        about = [item.section for item in exhibits.ordered]
        about += [s.section for s in exhibits.statements if s.rule.kind != "alert" and s.is_result]
        if ACROSS in about:
            results[ACROSS] = "The study as a whole"
        self._add("supplement", "Results in full", results, prefix="S")
        self._add("guardrails_full", "Every guardrail", prefix="S")
        titles = {f"checklist-{place + 1}": item.title for place, item in enumerate(checklists)}
        self._add("checklists", "Reporting checklists", titles, prefix="S")
        self._add("provenance", "Provenance", prefix="S")

    def of(self, volume: str) -> "Outline":
        """The same outline, with only the parts that `volume` prints."""
        outline = copy(self)
        if volume != WHOLE:
            outline.parts = [p for p in self.parts if p.supplementary == (volume == SUPPLEMENT)]
        return outline

    @property
    def halves(self) -> tuple[list[Section], list[Section]]:
        """The parts as two columns of the contents, as near equal in length as may be."""
        lines = list(accumulate(1 + len(part.children) for part in self.parts))
        cut = 1 + min(range(len(lines)), key=lambda at: abs(2 * lines[at] - lines[-1]))
        return self.parts[:cut], self.parts[cut:]

    def _add(
        self, anchor: str, title: str, children: Mapping[str, str] | None = None, prefix: str = ""
    ) -> None:
        earlier = sum(part.supplementary == bool(prefix) for part in self.parts)
        part = Section(anchor, f"{prefix}{earlier + 1}", title, f"{anchor}.html")
        for place, (name, heading) in enumerate((children or {}).items()):
            part.children.append(Section(name, f"{part.number}.{place + 1}", heading))
        self.parts.append(part)
        self.sections |= {section.anchor: section for section in (part, *part.children)}

    def _add_written(self, written: Mapping[str, str], *, before_results: bool) -> None:
        for title, text in written.items():
            if text.strip() and (title.casefold() in _BEFORE_RESULTS) == before_results:
                number = str(len(self.parts) + 1)
                self.parts.append(Section(f"written-{number}", number, title, "written.html", text))

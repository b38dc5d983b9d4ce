"""The report's sections, with their numbers, for headings, contents and cross-references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from auditkit.report.checklists.filling import Checklist
from auditkit.report.evidence import ACROSS
from auditkit.report.exhibits import Exhibits

_BEFORE_METHODS = ("abstract", "introduction", "background")


@dataclass(frozen=True)
class Section:
    """A part of the report is made from `template`; `text` is what an author wrote."""

    anchor: str
    number: str
    title: str
    template: str = ""
    text: str = ""
    children: list["Section"] = field(default_factory=list)


class Outline:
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
        self._add_written(written, before_methods=True)
        methods = {
            "design": "Study design",
            "methods-data": "Data and cohorts",
            **({"methods-models": "Models"} if has_models else {}),
            "methods-validation": "Validation and blinding",
            "methods-statistics": "Statistical analysis",
            "methods-software": "Software",
        }
        self._add("methods", "Methods", methods)
        results = {layer.anchor: layer.title for layer in exhibits.layers}
        about = [item.section for item in exhibits.ordered]
        about += [s.section for s in exhibits.statements if s.rule.kind != "alert" and s.is_result]
        self._add(
            "results", "Results", results | ({ACROSS: "Across layers"} if ACROSS in about else {})
        )
        self._add("guardrails", "Guardrails")
        self._add("limitations", "Limitations")
        self._add_written(written, before_methods=False)
        titles = {f"checklist-{place + 1}": item.title for place, item in enumerate(checklists)}
        self._add("checklists", "Reporting checklists", titles)
        self._add("provenance", "Provenance")
        self._add("supplement", "Supplementary material")

    @property
    def halves(self) -> tuple[list[Section], list[Section]]:
        """The parts as two columns of the contents, as near equal in length as may be."""
        lines = list(accumulate(1 + len(part.children) for part in self.parts))
        cut = 1 + min(range(len(lines)), key=lambda at: abs(2 * lines[at] - lines[-1]))
        return self.parts[:cut], self.parts[cut:]

    def _add(self, anchor: str, title: str, children: Mapping[str, str] | None = None) -> None:
        part = Section(anchor, str(len(self.parts) + 1), title, f"{anchor}.html")
        for place, (name, heading) in enumerate((children or {}).items()):
            part.children.append(Section(name, f"{part.number}.{place + 1}", heading))
        self.parts.append(part)
        self.sections |= {section.anchor: section for section in (part, *part.children)}

    def _add_written(self, written: Mapping[str, str], *, before_methods: bool) -> None:
        for title, text in written.items():
            if text.strip() and (title.casefold() in _BEFORE_METHODS) == before_methods:
                number = str(len(self.parts) + 1)
                self.parts.append(Section(f"written-{number}", number, title, "written.html", text))

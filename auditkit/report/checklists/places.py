"""Finds the table, figure or paragraph of the report that bears out a checklist's item."""

import re
from functools import cached_property

from auditkit.record.study import Record
from auditkit.report.checklists.registry import Item
from auditkit.report.evidence import external_cohorts, has_holdout
from auditkit.report.exhibits import Exhibit, list_exhibits
from auditkit.report.methods import MethodFacts

_MOST_LINKS = 4


class Places:
    def __init__(self, record: Record) -> None:
        self.record = record

    @cached_property
    def _exhibits(self) -> list[Exhibit]:
        return list_exhibits(self.record).ordered

    @cached_property
    def _statistics(self) -> list[str]:
        return MethodFacts(self.record).analyses

    @cached_property
    def _absent(self) -> set[str]:
        """The paragraphs that this study's Methods lack."""
        record = self.record
        external = bool(external_cohorts(record))
        present = {
            "methods-models": bool(record.protocol.candidates),
            "methods-models-final": bool(record.selected),
            "methods-validation-sealing": external or has_holdout(record),
            "methods-validation-external": external and bool(record.protocol.candidates),
        }
        return {anchor for anchor, there in present.items() if not there}

    def printed(self, name: str) -> list[Exhibit]:
        """The printed tables of this name or, if there is none, the figures."""
        named = [exhibit for exhibit in self._exhibits if exhibit.name == name]
        return [exhibit for exhibit in named if exhibit.kind == "Table"] or named

    def of(self, item: Item) -> list[str]:
        """Anchors in the report. There are none where the row itself is the answer's only place."""
        names = [item.exhibit] if item.exhibit else item.shown_in
        anchors = [one.anchor for name in names for one in self.printed(name)[:_MOST_LINKS]]
        if item.mentions:
            anchors += [
                f"methods-statistics-{number}"
                for number, paragraph in enumerate(self._statistics, 1)
                if re.search(item.mentions, paragraph)
            ][:_MOST_LINKS]
        if item.anchor and not item.exhibit and item.anchor not in self._absent:
            anchors.insert(0, item.anchor)
        return anchors

"""Checks of an analysis, at every stage of two synthetic studies."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from auditkit.contracts.analysis import Analysis
from auditkit.contracts.findings import Figure, Table
from auditkit.contracts.outcomes import BINARY
from auditkit.engine.runner import analyse
from auditkit.engine.view import View
from auditkit.modelling.workers import silent
from auditkit.record.findings import SealedFinding, write_findings
from auditkit.report.figures.data import plotted
from auditkit.testing.studies import Moment, moments
from auditkit.testing.trial import Trial, require, snapshot

_RAW_INPUTS = ("features", "predict", "redevelop")
# Quantiles of a distribution are outcome values too, but they are few.
_MOST_VALUES_SHOWN = 0.8


def _copied_view(view: View, copies: dict[int, Any], on_raw_inputs: Callable[[], None]) -> View:
    """A study's view for one analysis, which tells when it is asked for raw inputs."""

    def watched(name: str, *arguments: Any, **options: Any) -> Any:
        on_raw_inputs()
        return getattr(view, name)(*arguments, **options)

    own = copy.copy(view)
    for name in ("layers", "protocol", "keys"):
        setattr(own, name, copy.deepcopy(getattr(view, name), copies))
    for name in _RAW_INPUTS:
        setattr(own, name, partial(watched, name))
    return own


class AnalysisTrial(Trial[Analysis]):
    _read_inputs = False

    def inputs(self) -> list[Moment]:
        copies: dict[int, Any] = {}
        note = partial(setattr, self, "_read_inputs", True)
        return [replace(one, view=_copied_view(one.view, copies, note)) for one in moments()]

    def state(self, inputs: list[Moment]) -> Any:
        layers = {id(layer): layer for moment in inputs for layer in moment.view.layers}
        protocols = [(moment.view.protocol, moment.view.keys.as_dict()) for moment in inputs]
        return snapshot([layers, protocols])

    def output(self, inputs: list[Moment]) -> list[list[SealedFinding]]:
        analyses = {type(self.plugin).__name__: self.plugin}
        return [analyse(one.stage, analyses, one.record, one.view, silent) for one in inputs]

    def _findings(self) -> list[Any]:
        """The analysis's own, without those of the host's test of the hypothesis."""
        found = (sealed for stage in self.first.output for sealed in stage)
        return [sealed.finding for sealed in found if sealed.analysis == self.subject]

    def check_reports_something(self) -> None:
        require(
            self._findings(),
            "It found nothing to report in the kit's studies, so the other checks say little. "
            "Look at its `roles` and `needs`.",
        )

    def check_findings_can_be_sealed(self) -> None:
        for findings in filter(None, self.first.output):
            with TemporaryDirectory() as folder:
                write_findings(Path(folder), findings)
        for finding in self._findings():
            for panel in finding.panels if isinstance(finding, Figure) else ():
                plotted(panel)

    def check_inputs_declared(self) -> None:
        _ = self.first
        require(
            self.plugin.reads_inputs or not self._read_inputs,
            "It calls features, predict or redevelop. Set `reads_inputs = True`, or a replay "
            "without the raw files will fail.",
        )

    def check_outcomes_can_be_withheld(self) -> None:
        layers = {id(layer): layer for moment in moments() for layer in moment.view.layers}
        columns = [
            np.unique(column[~np.isnan(column)])
            for layer in layers.values()
            # Any table may hold a 0 and a 1.
            if layer.observed is not None and layer.outcome_type != BINARY
            for column in layer.observed.T
        ]
        for name, frame in self._exported():
            shown = frame.select(cs.float()).to_numpy()
            require(
                all(np.isin(column, shown).mean() <= _MOST_VALUES_SHOWN for column in columns),
                f'"{name}" holds the outcomes of single samples, which an export must be able '
                "to withhold. Put them in a Table with `discloses_outcomes=True`.",
            )

    def _exported(self) -> Iterator[tuple[str, pl.DataFrame]]:
        for finding in self._findings():
            if isinstance(finding, Table) and not finding.discloses_outcomes:
                yield finding.name, finding.frame
            elif isinstance(finding, Figure):
                yield from ((finding.name, panel.data) for panel in finding.panels)

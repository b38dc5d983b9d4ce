"""Runs analyses on a view of the study, and labels what they find from the ledger."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from auditkit.cohorts.sealed import FilesAbsentError
from auditkit.contracts.analysis import Analysis
from auditkit.contracts.findings import Finding, Guardrail, Table
from auditkit.contracts.layer import Layer
from auditkit.engine.disclosure import telling_splits
from auditkit.engine.labelling import Labeller
from auditkit.engine.planning.plan import overrides
from auditkit.engine.view import View
from auditkit.errors import AuditkitError, PluginError
from auditkit.ledger import verifier
from auditkit.modelling.workers import Progress
from auditkit.record.findings import SealedFinding, write_findings
from auditkit.record.study import Record


@dataclass(frozen=True)
class Scope:
    """What one stage asks of the analyses."""

    step: str
    """The method of `Analysis` that it calls."""
    title: str
    cohorts: Sequence[str]
    """Those whose labels a finding takes."""
    layers: Sequence[Layer] | None
    """None for one call about the whole study."""
    awaits_outcomes: bool = False
    """True if the layers are locked, so that an analysis that needs outcomes is still called."""


def run_analyses(
    scope: Scope, analyses: Mapping[str, Analysis], record: Record, view: View, progress: Progress
) -> list[SealedFinding]:
    """The labelled findings of each analysis that has the scope's step and suits its layers."""
    step, cohorts, title = scope.step, scope.cohorts, scope.title
    layers: Sequence[Layer | None] = [None] if scope.layers is None else scope.layers
    calls = [
        (name, layer)
        for layer in layers
        for name, analysis in analyses.items()
        if overrides(analysis, step)
        and (
            _suits(analysis, layer, scope)
            if layer
            else view.of_types(analysis.outcome_types).layers
        )
    ]
    late = {name: found for name in record.plan["cohorts"] if (found := record.late_models(name))}
    in_scope = late if scope.layers is None else cohorts
    late_here = {model for cohort in in_scope for model in late.get(cohort, ())}
    blind_view = view.without(late)
    sealed: list[SealedFinding] = []
    progress(title, 0, len(calls))
    for done, (name, layer) in enumerate(calls, 1):
        at_most = verifier.EXPLORATORY if analyses[name].exploratory else verifier.BLINDED
        labeller = Labeller(record, name, layer, cohorts, at_most)
        findings = list(_findings(name, analyses[name], step, layer, view))
        if late_here:
            blind_layer = next(
                (
                    one
                    for one in blind_view.layers
                    if layer and (one.cohort, one.part) == (layer.cohort, layer.part)
                ),
                None,
            )
            try:
                blind = list(_findings(name, analyses[name], step, blind_layer, blind_view))
            except AuditkitError:  # it cannot do without a late model, so all its findings are late
                blind = []
            labelled = labeller.label_beside(findings, blind, late_here)
        else:
            labelled = (labeller.label(finding) for finding in findings)
        sealed += (replace(one, part=layer.part if layer else None) for one in labelled)
        progress(title, done, len(calls))
    return sealed


def write_analysis(folder: Path, findings: list[SealedFinding], record: Record) -> dict[str, str]:
    """Store the findings, and return the label that the entry claims for each analysis."""
    write_findings(folder, findings, telling_splits(record))
    labelled = (one for one in findings if one.evidence)  # a hypothesis has a label of its own
    weakest_first = sorted(labelled, key=lambda one: verifier.LABELS.index(one.evidence))
    return {one.analysis: one.evidence for one in weakest_first}


def _suits(analysis: Analysis, layer: Layer, scope: Scope) -> bool:
    has = {
        "outcomes": layer.observed is not None or scope.awaits_outcomes,
        "common-scale": not layer.rank_only,
        "strata": layer.samples["stratum"].n_unique() > 1,
        "per-target": not layer.pooled_task,
        "pooled": layer.pooled_task,
        "scored": layer.scored is not None,
    }
    serves = layer.role in analysis.roles and layer.outcome_type.name in analysis.outcome_types
    return serves and all(has[need] for need in analysis.needs)


def _by_target(finding: Finding) -> Finding:
    """In `metrics`, a row without a target stands for the cohort: only its first layer has one."""
    if isinstance(finding, Table) and finding.name == "metrics":
        return replace(finding, frame=finding.frame.filter(pl.col("target").is_not_null()))
    return finding


def _findings(
    name: str, analysis: Analysis, step: str, layer: Layer | None, view: View
) -> Iterator[Finding]:
    try:
        findings = list(
            getattr(analysis, step)(
                *([layer] if layer else []), view.of_types(analysis.outcome_types, layer)
            )
        )
        if not all(isinstance(finding, Finding) for finding in findings):
            raise TypeError("it must yield only Table, Figure, Guardrail and Method")
        yield from map(_by_target, findings) if layer and layer.part else findings
    except FilesAbsentError as error:
        yield Guardrail.from_rule("analysis-without-files", analysis=name, name=error.cohort)
    except (AuditkitError, MemoryError):
        raise
    except Exception as error:
        raise PluginError(
            f'The analysis "{name}" failed: {type(error).__name__}: {error}. Mend it, or set '
            f"`{name} = false` under [analyses] and amend the study. Nothing sealed was lost."
        ) from error

"""Runs analyses on a view of the study, and labels what they find from the ledger."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from auditkit.contracts.analysis import Analysis
from auditkit.contracts.findings import Finding
from auditkit.contracts.layer import Layer
from auditkit.contracts.names import IMPORTED
from auditkit.engine.plan import overrides
from auditkit.engine.view import View
from auditkit.errors import AuditkitError, PluginError
from auditkit.ledger import verifier
from auditkit.modelling.workers import Progress
from auditkit.record.findings import SealedFinding, write_findings
from auditkit.record.study import Record

STEPS = {"forecast": "before_unlock", "evaluate": "on_layer", "synthesise": "on_study"}
_TITLES = {"forecast": "Forecasting", "evaluate": "Evaluating", "synthesise": "Synthesising"}


def analyse(
    stage: str, analyses: Mapping[str, Analysis], record: Record, view: View, progress: Progress
) -> list[SealedFinding]:
    kind, _, cohort = stage.partition(":")
    step = STEPS[kind]
    layers = [layer for layer in view.layers if layer.cohort == cohort] if cohort else [None]
    calls = [
        (name, layer)
        for layer in layers
        for name, analysis in analyses.items()
        if overrides(analysis, step) and (layer is None or _suits(analysis, layer, kind))
    ]
    sealed, title = [], f"{_TITLES[kind]} {cohort}".strip()
    progress(title, 0, len(calls))
    for done, (name, layer) in enumerate(calls, 1):
        for finding in _findings(name, analyses[name], step, layer, view):
            cohorts = list(getattr(finding, "cohorts", ()))
            if layer or not cohorts:
                cohorts += [cohort] if layer else _measured_cohorts(view)
            lowered = [verifier.EXPLORATORY] * analyses[name].exploratory
            label = verifier.weakest([*lowered, *(record.label(one, name) for one in cohorts)])
            sealed.append(
                SealedFinding(finding, name, cohort or None, layer.split if layer else None, label)
            )
        progress(title, done, len(calls))
    return sealed


def write_analysis(folder: Path, findings: list[SealedFinding], record: Record) -> dict[str, str]:
    """Store the findings, and return the label that the entry claims for each analysis."""

    def model_label(sealed: SealedFinding, model: str | None) -> str:
        if model is None or sealed.cohort is None or not _is_model(record, model):
            return sealed.evidence
        own = record.label(sealed.cohort, sealed.analysis, model)
        return verifier.weakest([sealed.evidence, own])

    write_findings(folder, findings, model_label)
    weakest_first = sorted(findings, key=lambda one: verifier.LABELS.index(one.evidence))
    return {one.analysis: one.evidence for one in weakest_first}


def _is_model(record: Record, name: str) -> bool:
    """A table may also name differences between models in its column `model`."""
    candidates = record.protocol["candidates"]
    return name in (*candidates, IMPORTED) or name.rpartition("+")[0] in candidates


def _measured_cohorts(view: View) -> list[str]:
    measured = [layer.cohort for layer in view.layers if layer.observed is not None]
    return measured or [layer.cohort for layer in view.layers]


def _suits(analysis: Analysis, layer: Layer, kind: str) -> bool:
    has = {
        "outcomes": layer.observed is not None or kind == "forecast",
        "common-scale": not layer.rank_only,
        "strata": layer.samples["stratum"].n_unique() > 1,
        "per-target": not layer.pooled,
        "pooled": layer.pooled,
    }
    return layer.role in analysis.roles and all(has[need] for need in analysis.needs)


def _findings(
    name: str, analysis: Analysis, step: str, layer: Layer | None, view: View
) -> Iterator[Finding]:
    try:
        for finding in getattr(analysis, step)(*([layer] if layer else []), view):
            if not isinstance(finding, Finding):
                raise TypeError("it must yield only Table, Figure, Guardrail and Method")
            yield finding
    except (AuditkitError, MemoryError):
        raise
    except Exception as error:
        raise PluginError(
            f'The analysis "{name}" failed: {type(error).__name__}: {error}. Mend it, or set '
            f"`{name} = false` under [analyses] and amend the study. Nothing sealed was lost."
        ) from error

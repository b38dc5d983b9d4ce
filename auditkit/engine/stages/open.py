"""Stores a cohort's outcomes once it is unlocked, with the exposure log's verdict on them."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.contracts.findings import Guardrail
from auditkit.engine.context import Context, write_engine_findings
from auditkit.engine.exposure import Exposure
from auditkit.engine.gate import Gate
from auditkit.engine.sealed_layers import outcome_names, whole_layers
from auditkit.engine.stage_keys import digest
from auditkit.engine.tables import write_outcomes
from auditkit.ledger.writer import Draft
from auditkit.record.study import OUTCOMES, Record


def open_outcomes(context: Context, record: Record, draft: Draft) -> None:
    name = draft.fields["cohort"]
    [layer] = whole_layers(record, name)
    layer = replace(layer, targets=outcome_names(record, name))
    values = Gate(context.assembly).open(record, name, layer.samples, layer.targets)
    write_outcomes(draft.folder, values, layer.samples, layer.targets)
    draft.fields.update(exposure="none", exposure_reason="")
    if log := context.exposure:
        samples = layer.samples["sample"].to_list()
        # Rounded, so that a rerun on another processor is still a replay.
        predictions = {
            model: hashlib.sha256((np.round(matrix, 6) + 0.0).tobytes()).hexdigest()
            for model, matrix in layer.predicted.items()
        }
        plan = record.plan
        judged = plan["cohorts"][name], plan["analyses"], plan["panel"], record.selected
        fingerprint = digest(judged, samples, layer.targets, predictions)
        origin = {"ledger_id": record.checkpoint.ledger_id, "fingerprint": fingerprint}
        exposure = _first_exposure(record, name, draft.folder / OUTCOMES) or log.check(
            samples, layer.targets, values, **origin
        )
        log.note(samples, layer.targets, values, locked=True, **origin)
        draft.fields.update(exposure=exposure.verdict, exposure_reason=exposure.reason)
        if exposure.verdict == "seen":
            row = Guardrail.from_rule("seen-before", name=name, reason=exposure.reason.rstrip("."))
            write_engine_findings(draft.folder, [row], name)


def _first_exposure(record: Record, cohort: str, outcomes: Path) -> Exposure | None:
    """The verdict of the cohort's first opening, which holds for the models that have not changed.

    The log would call the second opening "seen". The ledger says that already of any other model.
    """
    history = record.history
    first = history.first_opens.get(cohort)
    if not first or all(history.change(cohort, one) for one in history.model_labels(cohort)):
        return None
    if record.holds(first, OUTCOMES):
        files = record.outcomes_file(first, OUTCOMES), outcomes
        then, now = (pl.read_parquet(path, glob=False) for path in files)
        if not now.equals(then):
            return Exposure("seen", f"entry {first['seq']} read other values from the same files")
    return Exposure(first["exposure"], first.get("exposure_reason", ""))

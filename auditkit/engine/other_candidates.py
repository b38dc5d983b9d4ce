"""The candidates that were not selected: fitted and sealed beside the selected one, if they can be.

None of them may stop a study or change a cohort's samples. So whatever would refuse the selected
model only leaves one of these out, with a row that says why.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.members import with_blocks
from auditkit.cohorts.refusals import shift_guardrails
from auditkit.cohorts.scale_shift import out_of_range
from auditkit.contracts.base import Bools
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.names import STRATUM_BLOCK, measured_blocks
from auditkit.contracts.text import say
from auditkit.engine.context import Context
from auditkit.engine.final_fit import fit_final
from auditkit.errors import AuditkitError, RefusedError
from auditkit.modelling.dataset import Profiles
from auditkit.modelling.frozen import FrozenModels
from auditkit.record.study import Record


def required_models(record: Record) -> list[str]:
    """The models without which the study cannot go on."""
    return [str(record.selected), *record.protocol.references]


def other_candidates(record: Record) -> list[str]:
    if not record.protocol.seal_all_candidates:
        return []
    return [name for name in record.protocol.candidates if name != record.selected]


def freeze(
    context: Context,
    record: Record,
    folder: Path,
    disclosing: Sequence[str],
    earlier: FrozenModels | None = None,
    *,
    to: str,
) -> FrozenModels:
    """Fits and stores the final models for the cohorts `to`, less the other candidates that fail.

    One pass over the features usually serves all. Only after a failure is each fitted alone.
    """
    required, learners = required_models(record), context.protocol.learners
    others = [name for name in other_candidates(record) if not earlier or name in earlier.names]

    def stored(frozen: FrozenModels) -> FrozenModels:
        frozen.write(folder, to, learners, disclosing)
        return frozen

    if others:
        with suppress(AuditkitError):
            return stored(fit_final(context, record, earlier, [*required, *others]))
    frozen = stored(fit_final(context, record, earlier, required))
    for name in others:
        with suppress(AuditkitError):
            fitted = fit_final(context, record, earlier, [name]).fitted
            frozen = stored(replace(frozen, fitted=[*frozen.fitted, *fitted]))
    return frozen


def left_out(cohort: str, model: str, why: str) -> Guardrail:
    return Guardrail.from_rule("unselected-left-out", name=cohort, model=model, why=why)


def served_rows(assembly: Assembly, cohort: str, model: str, rows: pl.DataFrame) -> Bools:
    """Which of an external cohort's sealed samples have the blocks that a candidate needs."""
    needed = measured_blocks(assembly.protocol.models[model].blocks)
    samples = rows.select("sample", excluded=pl.lit(None, pl.String))
    marked = with_blocks(
        samples, assembly.members[cohort].blocks, needed, assembly.keys.require_blocks
    )
    return marked["excluded"].is_null().to_numpy()


def only_rows(data: Profiles, kept: Bools) -> Profiles:
    if kept.all():
        return data
    return replace(data, values=data.values[:, data.column[kept]], column=np.arange(kept.sum()))


def unmet_needs(assembly: Assembly, cohort: str, model: str, rows: pl.DataFrame) -> Iterator[str]:
    """Why a cohort cannot serve a candidate, as far as its files tell."""
    blocks, keys = assembly.protocol.models[model].blocks, assembly.keys.cohorts[cohort]
    if lacking := assembly.unserved(cohort).get(model):
        yield say("left-out-no-block", blocks=lacking)
    least = 1 if keys.role == "projection" else assembly.keys.outcome.min_outcomes
    if (count := int(served_rows(assembly, cohort, model, rows).sum())) < least:
        yield say("left-out-few-samples", count=count)
    if blocks == (STRATUM_BLOCK,) and len(assembly.of_unknown_lineage(rows)) > len(rows) / 2:
        yield say("left-out-lineages")
    try:
        shifted = not keys.allow_shift and bool(shift_guardrails(assembly, cohort, blocks))
    except RefusedError:
        shifted = True
    if shifted:
        yield say("left-out-scale")


def failed_gates(
    assembly: Assembly, cohort: str, frozen: FrozenModels, data: Profiles, coverage: pl.DataFrame
) -> Iterator[str]:
    """Why a cohort cannot serve the one model of `frozen`, given what its fits rely on."""
    keys = assembly.keys.cohorts[cohort]
    if coverage["passed"].sum() < len(coverage) / 2:
        yield say("left-out-coverage", minimum=keys.min_coverage)
    if not keys.allow_shift and out_of_range(frozen, frozen.names[0], data, keys.min_coverage):
        yield say("left-out-scale")

"""Finds features that a cohort never measured, and that were filled with one value before import.

Joining two panels of genes often leaves zeros in place of gaps. They pass the coverage gate, and
tell a model as little as the gaps would.
"""

from dataclasses import replace

import numpy as np

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Bools
from auditkit.contracts.names import COVARIATE_BLOCK
from auditkit.errors import RefusedError, listing
from auditkit.modelling.dataset import Profiles
from auditkit.modelling.frozen import FrozenModels

_LEAST_SAMPLES = 10


def refuse_filled(assembly: Assembly, name: str, frozen: FrozenModels, data: Profiles) -> None:
    """Refuse the cohort `name` if a model would fail the coverage gate without such features."""
    if assembly.is_settled(name) or assembly.absent.keys() & assembly.protocol.development:
        return
    values, minimum = data.values, assembly.keys.cohorts[name].min_coverage
    flat = np.fmax.reduce(values, axis=1) == np.fmin.reduce(values, axis=1)
    flat[flat] = np.isfinite(values[flat]).sum(axis=1) >= _LEAST_SAMPLES
    flat &= frozen.measurable[: len(flat)]
    # A trial may well have one stage, or one sex.
    flat[list(frozen.space.spans.get(COVARIATE_BLOCK, ()))] = False

    def failing(model: str, lacking: Bools) -> Profiles | None:
        emptied = replace(data, values=np.where(lacking[:, None], np.nan, values))
        before, after = (frozen.coverage(model, one, minimum)["passed"] for one in (data, emptied))
        return emptied if 2 * after.sum() < len(after) <= 2 * before.sum() else None

    for model in frozen.names if flat.any() else ():
        # The training rows are read only where they could matter.
        if failing(model, flat) and (emptied := failing(model, _varied(assembly, frozen, flat))):
            raise RefusedError(
                f"In the cohort {name}, every sample has the same value of "
                f'{listing(frozen.most_missed(model, emptied), 3)}, on which "{model}" relies. '
                "Nothing was sealed for it. If gaps were filled in, supply the measurements, or "
                'delete those features and set `features = "shared"` under [model]. If the values '
                "are real, lower the cohort's `min_coverage`."
            )


def _varied(assembly: Assembly, frozen: FrozenModels, among: Bools) -> Bools:
    """Those features `among` that had no usual value in training, as a mutation's call has."""
    known = assembly.profiles(frozen.space, assembly.rows("development")).values[among]
    ordered, varied = np.sort(known, axis=1), among.copy()
    measured = np.isfinite(known).sum(axis=1)
    middles = (ordered[np.arange(len(known)), at] for at in ((measured - 1) // 2, measured // 2))
    usual = np.max([(known == middle[:, None]).sum(axis=1) for middle in middles], axis=0)
    varied[among] = 2 * usual < measured
    return varied

"""Finds a lead that rests on the batches which a tested cohort shares with development.

A model can learn each plate's outcome from its training samples, and know the plate again by its
features. Comparing the tested samples within batches rules that out, but needs several in each.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.findings import Guardrail
from auditkit.contracts.layer import Layer
from auditkit.contracts.names import BATCH_COLUMNS, MEAN
from auditkit.data.likeness import z_scores
from auditkit.engine.gate import Gate
from auditkit.engine.guards.contrasts import rests_on
from auditkit.modelling.features import positions
from auditkit.stats.confounding import batches_of, has_small_batches
from auditkit.stats.subsets import means_by_group

SHARED_BATCHES = "the lead rests on batches that are shared with development"
_TARGETS = 32


def batch_mate_alerts(assembly: Assembly, layers: Sequence[Layer]) -> list[Guardrail]:
    """An alert if a model's lead is lost given the outcomes of the samples' batch mates."""
    development = assembly.protocol.development
    if not development or assembly.absent.keys() & development:
        return []
    found = (column for layer in layers if not layer.scored for column in _causes(assembly, layer))
    if (column := next(found, None)) is None:
        return []
    return [Guardrail.from_rule("shared-batches", name=layers[0].cohort, column=column)]


def _causes(assembly: Assembly, layer: Layer) -> Iterator[str]:
    """The columns of batches on which some model's lead rests."""
    if layer.observed is None:
        return
    rows = assembly.rows("development")
    compared_within = [one for one in batches_of(layer) if not has_small_batches(layer, one)]
    probes = np.arange(0, len(layer.targets), len(layer.targets) // _TARGETS + 1)
    for column in BATCH_COLUMNS:
        if column in compared_within or not all(column in one for one in (rows, layer.samples)):
            continue
        names = rows[column].cast(pl.String)
        batches = names.drop_nulls().unique(maintain_order=True).to_list()
        trained, tested = (
            positions(one.fill_null(""), batches)
            for one in (names, layer.samples[column].cast(pl.String))
        )
        if (tested < 0).all():
            continue
        at = positions([layer.targets[int(one)] for one in probes], assembly.targets)
        known = z_scores(layer.outcome_type.as_numbers(Gate(assembly).development()[:, at]))
        means = means_by_group(known[trained >= 0], trained[trained >= 0])
        mates = np.where(tested[:, None] >= 0, means[tested], 0)
        outcomes = layer.outcome_type.as_numbers(layer.observed[:, probes])
        for model, predicted in layer.predicted.items():
            if model != MEAN and rests_on(mates, predicted[:, probes], outcomes):
                yield column

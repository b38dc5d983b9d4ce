"""Says which predictions give outcomes away, and are therefore sealed among the outcomes.

A study that version 0.1.0 began keeps all its predictions together, as that version did.
"""

import polars as pl

from auditkit.contracts.layer import Fold
from auditkit.protocol.resolve import Protocol
from auditkit.record.study import Record


def disclosing_models(protocol: Protocol, record: Record) -> list[str]:
    """Those such as a lineage's mean, which is an outcome if the lineage has one patient, and
    gives one by subtraction if two fits differ by one of its patients."""
    if record.ledger.format == 1:
        return []
    return [name for name, learner in protocol.learners.items() if learner.discloses_outcomes]


def leaves_one_out(record: Record, fold: Fold, rows: pl.DataFrame) -> bool:
    """Whether the fold's training mean, which any model may predict, is the total less one
    patient."""
    return record.ledger.format > 1 and rows["group"].filter(~fold.train_rows).n_unique() == 1

"""The event `refit`: the frozen models that every external cohort is predicted with."""

from auditkit.engine.alignment import write_summary
from auditkit.engine.context import Context
from auditkit.engine.drivers import write_final_features
from auditkit.engine.other_candidates import freeze
from auditkit.ledger.writer import Draft
from auditkit.modelling.frozen import FrozenModels
from auditkit.record.study import Record


def refit(context: Context, record: Record, draft: Draft) -> None:
    """Features and settings stay fixed; medians, scales and coefficients are learned again."""
    seal, space = record.stage("seal:holdout"), context.assembly.space
    earlier = seal and FrozenModels.read(record, seal, context.protocol.learners, space)
    frozen = freeze(context, record, draft.folder, earlier or None, to="external")
    write_summary(draft.folder, context.assembly, record, frozen)
    write_final_features(context, record, draft.folder, frozen)

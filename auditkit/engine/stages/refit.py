"""The event `refit`: the frozen models that every external cohort is predicted with."""

from auditkit.engine.alignment import write_summary
from auditkit.engine.context import Context
from auditkit.engine.disclosure import disclosing_models, write_disclosing
from auditkit.engine.drivers import write_final_features
from auditkit.engine.other_candidates import freeze
from auditkit.ledger.writer import Draft
from auditkit.modelling.frozen import FrozenModels
from auditkit.record.study import Record


def refit(context: Context, record: Record, draft: Draft) -> None:
    """Features and settings stay fixed; medians, scales and coefficients are learned again."""
    disclosing = disclosing_models(context.assembly, record, record.targets)
    earlier = _holdout_models(context, record)
    frozen = freeze(context, record, draft.folder, disclosing, earlier, to="external")
    write_disclosing(draft.folder, disclosing)
    write_summary(draft.folder, context.assembly, record, frozen)
    write_final_features(context, record, draft.folder, frozen)


def _holdout_models(context: Context, record: Record) -> FrozenModels | None:
    if (seal := record.stage("seal:holdout")) is None:
        return None
    return FrozenModels.read(record, seal, context.protocol.learners, context.assembly.space)

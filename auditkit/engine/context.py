"""What every stage of a run has to hand."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.splits import group_codes
from auditkit.contracts.base import Floats
from auditkit.contracts.findings import Finding
from auditkit.engine.exposure import ExposureLog
from auditkit.modelling.cross_validation import CrossValidation
from auditkit.modelling.dataset import Dataset, ModelRecipe
from auditkit.modelling.workers import Progress, Workers
from auditkit.protocol.resolve import Protocol
from auditkit.record.findings import SealedFinding, write_findings


@dataclass(frozen=True)
class Context:
    assembly: Assembly
    workers: Workers
    progress: Progress
    exposure: ExposureLog | None = None
    """None in a replay, which is no new look at the outcomes."""
    scratch: Path | None = None
    """Where unfinished work is kept. None in a replay, which must trust none."""

    @property
    def protocol(self) -> Protocol:
        return self.assembly.protocol

    def recipes(self, names: Iterable[str]) -> list[ModelRecipe]:
        models = (self.protocol.models[name] for name in names)
        return [ModelRecipe(m.name, m.blocks, m.screen.plugin, m.learner.plugin) for m in models]

    def dataset(self, rows: pl.DataFrame, observed: Floats, targets: Sequence[str]) -> Dataset:
        profiles = self.assembly.profiles(self.assembly.space, rows)
        return Dataset(
            **vars(profiles),
            observed=np.ascontiguousarray(observed),
            groups=group_codes(rows),
            pooled=self.protocol.pooled,
            clips=self.protocol.keys.clip_features,
            ranks_folds=self.protocol.keys.rank_folds,
            fitted_apart=any(one.exact_ids for one in self.protocol.keys.cohorts.values()),
            own_means=self.protocol.pooled and self.protocol.keys.outcome.within_targets,
            targets=targets,
            outcome_types=[self.protocol.keys.type_of(target) for target in targets],
            metrics=[
                self.protocol.tuning_metric_for(t)
                for t in targets
                if t in self.protocol.keys.learned
            ],
            listed=self.assembly.listed_features,
            target_features=self.assembly.target_features.features,
        )

    def model_targets(self, targets: Sequence[str]) -> Sequence[str | None]:
        """The target of each of a model's fits."""
        return [None] if self.protocol.pooled else targets

    def cross_validation(self, store: Path | None = None) -> CrossValidation:
        seed, metric = self.protocol.keys.seed, self.protocol.primary_metric
        return CrossValidation(seed, metric, self.workers, self.progress, store)


def write_engine_findings(
    folder: Path, findings: Iterable[Finding], cohort: str, evidence: str = ""
) -> None:
    write_findings(folder, [SealedFinding(f, "engine", cohort, None, evidence) for f in findings])

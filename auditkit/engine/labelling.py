"""Gives each finding, and each row of a table, the label that the ledger supports."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from auditkit.contracts.findings import Figure, Finding, Guardrail, Method, Table
from auditkit.contracts.layer import Layer
from auditkit.contracts.names import IMPORTED, adapted_model
from auditkit.contracts.text import say, sentences
from auditkit.ledger.verifier import EXPLORATORY, LABELS, RETROSPECTIVE, weakest
from auditkit.multiplicity import LEVEL, after_tries
from auditkit.record.findings import SealedFinding
from auditkit.record.study import Record
from auditkit.record.tries import tries_at, were_chosen


@dataclass(frozen=True)
class Labeller:
    """Labels what one analysis found on one layer, or across the study."""

    record: Record
    analysis: str
    layer: Layer | None
    cohorts: Sequence[str]
    """Those that a finding is about if it names none."""
    at_most: str

    def label(self, finding: Finding) -> SealedFinding:
        """The weakest label among the finding's cohorts, and among the models that it names."""
        record, analysis, layer = self.record, self.analysis, self.layer
        cohorts = list(getattr(finding, "cohorts", ()))
        if layer or not cohorts:
            cohorts += self.cohorts
        labels = [self.at_most, *(record.label(cohort, analysis) for cohort in cohorts)]
        labels += (
            record.label(cohort, analysis, model)
            for cohort in cohorts
            for model in getattr(finding, "models", ())
            if self._has_label(cohort, model)
        )
        if isinstance(finding, Guardrail) and (p := finding.p) is not None:
            tries = max((tries_at(record.history, cohort) for cohort in cohorts), default=1)
            adjusted = after_tries(p * (layer or finding).comparisons, tries)
            labels += [EXPLORATORY] if p < LEVEL <= adjusted else []
        if not layer and len(set(cohorts)) > 1 and were_chosen(record.history, cohorts):
            labels.append(EXPLORATORY)
        own, split = (layer.cohort, layer.split) if layer else (None, None)
        sealed = SealedFinding(finding, analysis, own, split, weakest(labels))
        if isinstance(finding, Table):
            return replace(sealed, row_labels=self._row_labels(finding.frame, sealed.evidence))
        return sealed

    def label_beside(
        self, findings: Sequence[Finding], blind: Sequence[Finding], late: Collection[str]
    ) -> Iterator[SealedFinding]:
        """Labels `findings`, given what the analysis finds when the `late` models are hidden.

        Whatever they change is retrospective, so no analysis has to know of them. A conclusion
        that they change is given both ways: as it was planned, and with them.
        """
        for finding in blind:
            if isinstance(finding, Guardrail) and finding not in findings:
                yield self.label(finding)
        for finding in findings:
            sealed = self.label(finding)
            twins = [one for one in blind if _same_kind(one, finding)]
            if isinstance(finding, Table):
                yield _with_late_rows(sealed, finding, twins, late)
            elif isinstance(finding, Method) or any(_same(finding, twin) for twin in twins):
                yield sealed
            else:
                yield _retrospective(sealed)

    def _row_labels(self, frame: pl.DataFrame, evidence: str) -> pl.Series | None:
        if self.layer is None or frame.schema.get("model") != pl.String:
            return None
        cohort, analysis = self.layer.cohort, self.analysis
        named = [frame[name] for name in ("model", "versus") if frame.schema.get(name) == pl.String]
        strengths = {
            model: LABELS.index(weakest([evidence, self.record.label(cohort, analysis, model)]))
            for model in pl.concat(named).drop_nulls().unique()
            if self._has_label(cohort, model)
        }
        usual = LABELS.index(evidence)
        own = (one.replace_strict(strengths, default=usual, return_dtype=pl.Int8) for one in named)
        return pl.Series("model", LABELS).gather(pl.select(pl.min_horizontal(own)).to_series())

    def _has_label(self, cohort: str, name: str) -> bool:
        """False for a name such as that of a difference, which a column `model` may also hold."""
        seal = self.record.stage(f"seal:{cohort}") or {}
        if "models" in seal:
            return name in seal["models"]
        candidates = self.record.protocol.candidates
        declared = self.record.protocol.cohorts.get(cohort)
        adapters = declared.adapt if declared else ()
        adapted = (adapted_model(model, one.name) for model in candidates for one in adapters)
        imported = declared.imported if declared else ()
        out_of_fold = self.record.protocol.imported_out_of_fold
        late = (self.record.stage("develop") or {}).get("exposure_models", ())
        return name in (*late, *candidates, IMPORTED, *adapted, *imported, *out_of_fold)


def _retrospective(sealed: SealedFinding) -> SealedFinding:
    return replace(sealed, evidence=weakest([sealed.evidence, RETROSPECTIVE]), row_labels=None)


def _with_late_rows(
    sealed: SealedFinding, table: Table, twins: Sequence[Finding], late: Collection[str]
) -> SealedFinding:
    """The rows that no twin has are retrospective, and so is a table with no other rows."""
    frame = table.frame
    known = [t.frame for t in twins if isinstance(t, Table) and t.frame.schema == frame.schema]
    if known and frame.is_empty():
        return sealed
    if not known:
        return _retrospective(sealed)
    stands = frame.hash_rows().is_in(pl.concat(known).hash_rows().implode())
    if stands.all():
        return sealed
    if not stands.any():
        return _retrospective(sealed)
    own = pl.lit(sealed.evidence) if sealed.row_labels is None else pl.lit(sealed.row_labels)
    labels = pl.when(stands).then(own).otherwise(pl.lit(_retrospective(sealed).evidence))
    note = sentences(table.note, say("late-rows", models=sorted(late)))
    return replace(
        sealed, finding=replace(table, note=note), row_labels=pl.select(labels).to_series()
    )


def _same_kind(one: Finding, other: Finding) -> bool:
    names = (getattr(finding, "name", "") for finding in (one, other))
    return type(one) is type(other) and len(set(names)) == 1


def _same(one: Finding, other: Finding) -> bool:
    if not (isinstance(one, Figure) and isinstance(other, Figure)):
        return one == other
    return (one.caption, len(one.panels)) == (other.caption, len(other.panels)) and all(
        ours.data.equals(theirs.data) and ours.marks == theirs.marks
        for ours, theirs in zip(one.panels, other.panels, strict=True)
    )

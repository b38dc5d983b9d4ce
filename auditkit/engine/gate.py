"""The one door to outcome values. A locked one is read only after its unlock is in the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.committed import released_values
from auditkit.cohorts.lookalikes import refuse_two_classes
from auditkit.cohorts.members import StudyCohort
from auditkit.cohorts.side_files import file_sha256
from auditkit.contracts.base import Floats
from auditkit.data.readers.inputs import blaming
from auditkit.data.readers.tables import read_table
from auditkit.data.suspect_values import Inspection, Suspect
from auditkit.errors import InputError, RefusedError, listing
from auditkit.ledger.custodian import accept_release
from auditkit.memo import remembered
from auditkit.modelling.features import positions
from auditkit.record.matrices import to_matrix
from auditkit.record.study import Entry, Record


@dataclass(frozen=True)
class Gate:
    assembly: Assembly
    suspects: list[Suspect] = field(default_factory=list)
    """The codes and overflows that were set right in the locked outcomes opened so far."""

    def development(self) -> Floats:
        """The development rows' outcomes. The holdout's rows are never asked for."""
        values = _development(self.assembly).copy()
        if self.assembly.keys.learned:
            self._require_events(values)
        return values

    def _require_events(self, values: Floats) -> None:
        """The first type of endpoint selects the candidate, so it must be evaluable."""
        keys, targets = self.assembly.keys, self.assembly.targets
        kind, least = keys.outcome_type, keys.outcome.min_outcomes
        first = [at for at, target in enumerate(targets) if keys.type_of(target) == kind]
        counts = kind.information(values[:, first])
        if (most := counts.sum() if keys.pooled else counts.max()) < least:
            counted = "events by its horizon" if kind.name == "survival" else "in its rarer class"
            raise InputError(
                f'In the development rows, "{targets[first[counts.argmax()]]}" has {most} '
                f"{counted}, and `min_outcomes` under [outcome] is {least}. Check the endpoint's "
                "keys, and the unit of any horizon. Otherwise add samples, or lower `min_outcomes`."
            )

    def unlock(self, record: Record, cohort: str, release: Path | None = None) -> None:
        """Spend the unlock, unless something would waste it."""
        seal = _seal_of(record, cohort)
        for name in record.ledger.files(seal):
            record.ledger.checked(seal, name)
        for member in (self.assembly.members[name] for name in self._holders(cohort)):
            for file in member.index.inputs if member.index else ():
                if file.path and file_sha256(file.path) != file.sha256:
                    raise RefusedError(f"{file.path} has changed since the seal. Restore it.")
        if self.held_by_custodian(cohort) and not _receipt_for(record, seal):
            if release is None:
                raise RefusedError(f"A custodian holds the outcomes of {cohort}. Add --release.")
            accept_release(record.ledger, cohort, release)
        with record.ledger.append("unlock", cohort=cohort, seal=seal["seq"]) as draft:
            (draft.folder / "seal.sha256").write_bytes(f"{seal['manifest_sha256']}\n".encode())

    def held_by_custodian(self, cohort: str) -> bool:
        return any(self.assembly.keys.cohorts[name].commitment for name in self._holders(cohort))

    def open(
        self, record: Record, cohort: str, rows: pl.DataFrame, targets: Sequence[str]
    ) -> Floats:
        if not is_unlocked(record, cohort):
            raise RefusedError(f"The outcomes of {cohort} are locked. Run `auditkit unlock`.")
        if receipt := _receipt_for(record, _seal_of(record, cohort)):
            released = read_table(record.outcomes_file(receipt, "outcomes/outcomes.csv"))
            held = released["target"].unique(maintain_order=True).to_list()
            member = self.assembly.members[cohort]
            table = released.lazy().with_columns(
                pl.col("sample").replace(member.committed_ids),
                pl.col("value").cast(float),
                origin=pl.lit(cohort),
            )
            values = to_matrix(table, rows, held, "value")
            values = released_values(
                values, held, rows["sample"], targets, member.endpoints, member.cohort.find_targets
            )
            measured = member.measured_cells(rows["sample"].to_list(), targets)
            values = np.where(measured, values, np.nan)
            codes = (member.keys.missing_codes or {}).get("outcomes", [])
            measurements = [name not in member.endpoints for name in targets]
            values[np.isin(values, codes) & measurements] = np.nan
            samples = rows["sample"].to_list()
            if inspection := self._inspection(member, samples, targets):
                values = inspection.mended(values, samples, targets)
                self.suspects.extend(inspection.found)
            return self._valid(values, rows, targets)
        return self._read(rows, targets, locked=True)

    def _holders(self, cohort: str) -> list[str]:
        """The cohorts of the protocol whose files hold these outcomes."""
        return self.assembly.protocol.development if cohort == "holdout" else [cohort]

    def _inspection(
        self, member: StudyCohort, samples: Sequence[str], labels: Sequence[str]
    ) -> Inspection | None:
        if member.keys.exact_ids:  # sealed by 0.1.0, which read every number as it stood
            return None
        real = (member.keys.real_values or {}).get("outcomes", ())
        measurements = frozenset(labels).difference(self.assembly.keys.endpoints)
        return Inspection("outcomes", real, frozenset(samples), measurements)

    def _inspect_times(
        self, member: StudyCohort, read: Floats, samples: list[str], inspection: Inspection
    ) -> None:
        """Make a gap of each survival time that is a code. Its sign only holds the status."""
        assert member.index is not None
        declared = (member.keys.missing_codes or {}).get("outcomes", [])
        for at, name in enumerate(member.index.targets):
            if name in member.endpoints and self.assembly.keys.type_of(name).name == "survival":
                times, own = np.abs(read[:, [at]]), Inspection("outcomes", inspection.real)
                times = own.mended(
                    np.where(np.isin(times, declared), np.nan, times), samples, [name]
                )
                read[:, at] = np.copysign(times[:, 0], read[:, at])
                inspection.found += own.found

    def _read(self, rows: pl.DataFrame, targets: Sequence[str], *, locked: bool) -> Floats:
        """A code or an overflow is refused, unless a refusal would waste an unlock."""
        values = np.full((len(rows), len(targets)), np.nan)
        for origin in rows["origin"].unique(maintain_order=True):
            member, own = self.assembly.members[origin], (rows["origin"] == origin).to_numpy()
            assert member.index is not None
            samples = rows["sample"].filter(own).to_list()
            inspection = self._inspection(member, samples, member.index.labels)
            read = member.cohort.read_outcomes(member.index, samples, inspection)
            if inspection:
                self._inspect_times(member, read, samples, inspection)
            if inspection and locked:
                self.suspects.extend(inspection.found)
            elif inspection:
                with blaming(listing(file.name for file in member.index.inputs)):
                    inspection.refuse()
            columns = positions(targets, member.index.targets)
            values[np.ix_(own, columns >= 0)] = read[:, columns[columns >= 0]]
        return self._valid(values, rows, targets)

    def _valid(self, values: Floats, rows: pl.DataFrame, targets: Sequence[str]) -> Floats:
        """`values`, or an InputError that names the first one that the outcome type forbids."""
        kinds = [self.assembly.keys.type_of(target) for target in targets]
        valid = np.ones(values.shape, dtype=bool)
        for kind in set(kinds):
            own = np.array([one == kind for one in kinds])
            valid &= kind.valid(values) | ~own
        for row, column in np.argwhere(~valid)[:1].tolist():
            raise InputError(
                f"In the outcomes of {rows['origin'][row]}, {rows['sample'][row]} has "
                f"{values[row, column]:g} for {targets[column]}. An outcome must be "
                f"{kinds[column].valid_values}: correct it, or leave the cell empty."
            )
        refuse_two_classes(
            self.assembly.keys, values, targets, listing(rows["origin"].unique().sort())
        )
        return values


@remembered
def _development(assembly: Assembly) -> Floats:
    return Gate(assembly)._read(assembly.rows("development"), assembly.targets, locked=False)


def is_unlocked(record: Record, cohort: str) -> bool:
    seal = record.stage(f"seal:{cohort}")
    return bool(seal and record.following("unlock", seal))


def _receipt_for(record: Record, seal: Entry) -> Entry | None:
    """A custodian releases once, so a later seal against that commitment uses the same release."""
    receipts = (entry for entry in record.entries if entry["event"] == "receipt")
    same = (one for one in receipts if record.entries[one["seal"]]["outcomes"] == seal["outcomes"])
    return next(same, None)


def _seal_of(record: Record, cohort: str) -> Entry:
    if (seal := record.stage(f"seal:{cohort}")) is None:
        raise RefusedError(f"{cohort} is not sealed yet, so its outcomes stay locked.")
    return seal

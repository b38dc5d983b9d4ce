"""Assembles a study that has a ledger. What its finished stages sealed is read, not derived."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.loading import LoadedCohorts
from auditkit.cohorts.overlap import SCHEMA
from auditkit.cohorts.sealed import AbsentCohort, Settled
from auditkit.data.readers.inputs import InputFile
from auditkit.engine.absent import ABSENT, absent_cohort, sealed_inputs
from auditkit.engine.locations import refuse_changed_files
from auditkit.engine.planning.plan import outline_now, plan_from
from auditkit.errors import InputError
from auditkit.modelling.workers import Progress, silent
from auditkit.protocol.resolve import Protocol
from auditkit.record.fixed_features import FIXED_FEATURES
from auditkit.record.study import Entry, Record

_COUNTS = ("samples", "groups", "groups_unknown")


def assemble_to_continue(protocol: Protocol, record: Record, progress: Progress) -> Assembly:
    """The assembly for `run` and `unlock`. A cohort that no stage needs may lack its files."""
    return Assembly(protocol, progress, _Past(record, protocol, files_may_be_absent=True))


def assemble_as_sealed(
    protocol: Protocol, record: Record, progress: Progress = silent, *, rederive: bool = False
) -> Assembly:
    """The assembly for a replay, which needs every file.

    With `rederive`, today's code works out who is in each cohort, so that the seals can be checked.
    """
    return Assembly(protocol, progress, _Past(record, protocol, rederive=rederive))


class _Past:
    """Implements `cohorts.loading.Past`."""

    def __init__(
        self,
        record: Record,
        protocol: Protocol,
        *,
        files_may_be_absent: bool = False,
        rederive: bool = False,
    ) -> None:
        self._record, self._protocol = record, protocol
        self._files_may_be_absent, self._rederive = files_may_be_absent, rederive
        self._history = record.history
        self._failures: dict[str, InputError] = {}

    def lacks_files(self, name: str, read: list[InputFile], failure: InputError | None) -> bool:
        record = self._record
        if not self._files_may_be_absent or name not in record.protocol.cohorts:
            return False
        sealed = {file.sha256: file for file in sealed_inputs(record, name)}
        found = {file.sha256 for file in read}
        if (found - sealed.keys() or found == sealed.keys()) and not failure:
            return False
        stages = _stages_that_read(name, record.protocol.cohorts[name].role, record.plan)
        if not all(map(record.stage, stages)):
            return False
        folder = (
            self._protocol.document.base / self._protocol.sources[name].plugin.path.expanduser()
        )
        unread = {Path(folder, file.name): sha for sha, file in sealed.items() if sha not in found}
        if not failure and all(path.exists() for path in unread):
            return False  # the protocol no longer asks for them
        refuse_changed_files(record.folder, unread)
        if found - sealed.keys():
            return False
        self._failures[name] = failure or InputError(
            f"{next(path for path in unread if not path.exists())} was not found."
        )
        return True

    def absent(self, name: str) -> AbsentCohort:
        return absent_cohort(self._record, self._protocol, name)

    def side_files(self) -> list[InputFile]:
        return sealed_inputs(self._record, "development")

    def targets(self) -> list[str]:
        return self._record.json(self._record.plan_entry, "choice.json")["targets"]

    def settled(self, cohorts: LoadedCohorts) -> Settled:
        outline = outline_now(cohorts, self._record)
        plan = plan_from(outline, self._record, self._protocol.catalog)
        found = {
            stage: self._history.done.get((stage, key)) for stage, key in plan["stages"].items()
        }
        done = {stage: entry for stage, entry in found.items() if entry}
        if needed := list(self._needed_files(cohorts, plan, done)):
            raise InputError("\n".join(needed))
        seals = [entry for entry in done.values() if entry["event"] == "seal"]
        seals.sort(key=lambda seal: seal["seq"])
        overlap = {seal["cohort"]: self._table(seal, "identity").select(*SCHEMA) for seal in seals}
        order = [name for name in overlap if name != "holdout"]
        if self._rederive:
            # An overlap with a cohort that was dropped or sealed again cannot be found again.
            development = self._protocol.development
            overlap = {
                name: overlap[name]
                for at, name in enumerate(order)
                if set(overlap[name]["other_cohort"].drop_nulls()) - {*development, *order[:at]}
            }
        standing = {name: done[f"seal:{name}"] for name in order if name in overlap}
        facts: dict[str, dict[str, Any]] = {name: {} for name in outline.rank_only}
        for name in order:
            seal = done[f"seal:{name}"]
            if name in standing or ABSENT in self._record.ledger.files(seal):
                counts = self._record.json(self._latest_plan(seal), "cohorts.json")[name]
                facts[name] |= {key: counts[key] for key in _COUNTS}
        samples = {name: self._samples(seal) for name, seal in standing.items()}
        settled = Settled(samples=samples, overlap=overlap, facts=facts, order=order)
        settled = replace(settled, shared=self._fixed("shared"), derived=self._fixed("derived"))
        if self._rederive:
            return settled
        for name, rank_only in outline.rank_only.items():
            facts[name]["rank_only"] = rank_only
        if not (split := done.get("split")):
            return (
                settled if self._protocol.development else replace(settled, targets=outline.targets)
            )
        splits = self._table(split, "splits")
        return replace(
            settled,
            targets=self._record.json(self._latest_plan(split), "choice.json")["targets"],
            internal=self._samples(split),
            developed="develop" in done,
            splits=[splits.filter(split=name) for name in self._protocol.schemes],
        )

    def _fixed(self, part: str) -> dict[str, Any]:
        """The latest that a plan fixed of each block. A replay redoes what the last plan began."""
        record, fixed = self._record, dict[str, Any]()
        plans = [entry for entry in record.entries if "plan" in entry]
        for entry in plans[:-1] if self._rederive else plans:
            if FIXED_FEATURES in record.ledger.files(entry):
                fixed |= record.json(entry, FIXED_FEATURES).get(part, {})
        return fixed

    def _needed_files(
        self, cohorts: LoadedCohorts, plan: dict[str, Any], done: dict[str, Entry]
    ) -> Iterator[str]:
        """Why each absent cohort that the plan would read cannot be read."""
        protocol = self._protocol
        adapts = any(protocol.adapters[n] and f"seal:{n}" not in done for n in protocol.external)
        for name in cohorts.absent:
            role = protocol.keys.cohorts[name].role
            pending = set(_stages_that_read(name, role, plan)) - done.keys()
            if pending or (adapts and role == "development"):
                yield f"This change needs the files of the cohort {name}. {self._failures[name]}"

    def _latest_plan(self, entry: Entry) -> Entry:
        """The last register or amend entry whose plan held this stage."""
        plans = reversed(self._history.plans)
        return next(p for p in plans if p["plan"]["stages"].get(entry["stage"]) == entry["key"])

    def _samples(self, entry: Entry) -> pl.DataFrame:
        return self._table(entry, "samples").rename({"cohort": "origin"})

    def _table(self, entry: Entry, name: str) -> pl.DataFrame:
        """Unlike `Record.table`, this also reads a stage that an amendment is about to revive."""
        file = self._record.ledger.checked(entry, f"tables/{name}.parquet")
        return pl.read_parquet(file.read_bytes())


def _stages_that_read(cohort: str, role: str, plan: Mapping[str, Any]) -> list[str]:
    """The stages that cannot do without a cohort's files."""
    own = ("", "development", "holdout") if role == "development" else (cohort,)
    return [s for s in plan["stages"] if s.partition(":")[2] in own and s != "synthesise"]

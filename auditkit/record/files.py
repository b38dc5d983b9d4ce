"""A study's sealed files. Each is checked against its manifest before it is read."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import polars as pl
from pydantic import ValidationError

from auditkit.errors import InputError
from auditkit.ledger import verifier
from auditkit.ledger.verifier import Entry
from auditkit.ledger.writer import Ledger
from auditkit.protocol.defaults import Precedent
from auditkit.protocol.document import Document
from auditkit.protocol.sealed import SealedProtocol
from auditkit.record.direction import leading_flips
from auditkit.record.parquet import AS_TEXT, scan_file
from auditkit.record.plan_types import CohortFacts, Plan
from auditkit.record.status import open_ledger

APART = "outcomes"
"""The folder of an entry that an export withholds."""
OUTCOMES = f"{APART}/values.parquet"
MODELS, ESTIMATORS = "tables/models.parquet", "estimators.parquet"
WIDE_MODELS, WIDE_ESTIMATORS = f"{APART}/{MODELS}", f"{APART}/{ESTIMATORS}"
JOINT, WIDE_JOINT = "joint_weights.parquet", f"{APART}/joint_weights.parquet"
TELLING_TABLES = ("predictions", "fold_ranks", "training_fits", "metrics", "features", "models")
"""The tables that hold no outcome, but lie in `APART`, whole or in part, as outcomes follow."""
T = TypeVar("T")


def is_telling_table(name: str) -> bool:
    """Whether this file of an entry is a part of one of the `TELLING_TABLES` that lies apart."""
    return name.startswith(tuple(f"{APART}/tables/{table}." for table in TELLING_TABLES))


class WithheldError(InputError):
    """An export leaves out outcomes that are needed."""


@dataclass(frozen=True)
class Checkpoint:
    """What an auditor notes down to recognise this history later."""

    ledger_id: str
    seq: int
    hash: str


class SealedFiles:
    """The entries in force now or, with `before`, just before the entry of that `seq`."""

    def __init__(self, study: str | Path | Ledger, before: int | None = None) -> None:
        self.ledger = study if isinstance(study, Ledger) else open_ledger(study)
        self.folder = self.ledger.folder
        self.entries: list[Entry] = list(self.ledger.entries[:before])
        self.current: list[Entry] = verifier.current_entries(self.entries)
        self.plan_entry: Entry = next(entry for entry in self.current if "plan" in entry)
        # The keys of single models follow from the rest, and only labels depend on them.
        plan = {key: part for key, part in self.plan_entry["plan"].items() if key != "models"}
        self.plan = cast(Plan, plan)
        head = self.ledger.head if before is None else self.ledger.entries[before]["prev"]
        self.checkpoint = Checkpoint(self.entries[0]["ledger_id"], len(self.entries) - 1, head)
        self._derived: dict[object, Any] = {}

    def derived(self, derive: Callable[[Self], T]) -> T:
        """What `derive` makes of this record, worked out once for all who ask."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return cast(T, self._derived[derive])

    def stage(self, name: str) -> Entry | None:
        """The entry that holds this stage of the plan, if it is done."""
        return next((entry for entry in self.current if entry.get("stage") == name), None)

    def following(self, event: str, seal: Entry) -> Entry | None:
        """The seal's "unlock" or "receipt", if it has one."""
        found = (e for e in self.entries if e["event"] == event and e["seal"] == seal["seq"])
        return next(found, None)

    def json(self, entry: Entry, name: str) -> Any:
        return json.loads(self.ledger.checked(entry, name).read_bytes())

    @cached_property
    def protocol_json(self) -> dict[str, Any]:
        """The file protocol.json, as the version that sealed it wrote it."""
        return self.json(self.plan_entry, "protocol.json")

    @cached_property
    def protocol(self) -> SealedProtocol:
        """The protocol in force, with a value for every key that this version knows."""
        try:
            return SealedProtocol.parse(self.protocol_json)
        except ValidationError as failure:
            error = failure.errors()[0]
            raise InputError(
                f"The sealed protocol of {self.folder} cannot be read at "
                f"{'.'.join(map(str, error['loc']))}: {error['msg']}. If a later version of "
                "auditkit wrote it, upgrade."
            ) from None

    @property
    def precedent(self) -> Precedent:
        """What `resolve` needs to give a protocol this study's defaults."""
        written = Document.parse(self.protocol_text, f"The protocol of {self.folder}", self.folder)
        return Precedent(written.values, self.protocol_json)

    @property
    def protocol_text(self) -> str:
        return self.ledger.checked(self.plan_entry, "protocol.toml").read_text(encoding="utf-8")

    @cached_property
    def inputs(self) -> list[dict[str, Any]]:
        return self.json(self.plan_entry, "inputs.json")

    @cached_property
    def environment(self) -> dict[str, Any]:
        return self.json(self.plan_entry, "environment.json")

    @cached_property
    def cohorts(self) -> dict[str, CohortFacts]:
        """Facts about each cohort; a seal settles an external cohort's counts."""
        cohorts = self.json(self.plan_entry, "cohorts.json")
        for name, facts in cohorts.items():
            # Version 0.1.0 sealed this claim for all tables, whoever had made them.
            if facts["provider"]["name"] == "The authors' own tables":
                facts["provider"]["name"] = "Supplied as tables"
            if seal := self.stage(f"seal:{name}"):
                facts |= self.json(seal, "cohort.json")
        return cohorts

    @property
    def flips(self) -> list[bool]:
        """For each cohort that sets the predictions' sign, whether its own was changed."""
        declared = {name: self.cohorts[name] for name in self.protocol.cohorts}
        return leading_flips(self.protocol.cohorts_of("development"), declared)

    @cached_property
    def choice(self) -> dict[str, Any]:
        """What development settled: the targets, the candidate and each model's settings."""
        entry = self.stage("develop") or self.plan_entry
        return self.json(entry, "choice.json")

    @property
    def targets(self) -> list[str]:
        return self.choice["targets"]

    @property
    def selected(self) -> str | None:
        return self.choice["selected"]

    @property
    def synthetic(self) -> bool:
        return any(facts["synthetic"] for facts in self.cohorts.values())

    @property
    def finished(self) -> bool:
        return all(self.stage(name) for name in self.plan["stages"])

    def holds(self, entry: Entry, name: str) -> bool:
        """False for a file of outcomes that an export left out."""
        return self.ledger.holds(entry, name)

    def outcomes_file(self, entry: Entry, name: str) -> Path:
        if not self.holds(entry, name):
            raise WithheldError(
                f"{self.folder} is an export that withholds its outcomes. Ask the author for one "
                "made with --with-outcomes, or give `replay` the raw inputs with --inputs FOLDER."
            )
        return self.ledger.checked(entry, name)

    def refuse_withheld(self, table: str) -> None:
        """For a table that is not there: if an export left it out, that is the cause to name."""
        stem = f"{APART}/tables/{table}."
        if any(name.startswith(stem) for one in self.current for name in self.ledger.files(one)):
            option = "--with-predictions" if table in TELLING_TABLES else "--with-outcomes"
            raise WithheldError(
                f'{self.folder} is an export that withholds the table "{table}", as it would give '
                f"outcomes away. Ask the author for one made with {option}."
            )

    @cached_property
    def _parts(self) -> dict[str, list[tuple[Entry, str]]]:
        parts: dict[str, list[tuple[Entry, str]]] = {}
        for entry in self.current:
            for name in sorted(self.ledger.files(entry), key=_part_order):
                *folders, file = name.split("/")
                if folders[-1:] == ["tables"] and self.holds(entry, name):
                    parts.setdefault(file.partition(".")[0], []).append((entry, name))
        return parts

    def parts(self, name: str, entry: Entry | None = None) -> list[pl.LazyFrame]:
        """The files of one table, from every entry in force or from `entry` alone."""
        return [part.with_columns(AS_TEXT) for part in self.coded_parts(name, entry)]

    def coded_parts(self, name: str, entry: Entry | None = None) -> list[pl.LazyFrame]:
        """As `parts`, with names left as the Enum codes in which a long table stores them."""
        return [
            scan_file(self.ledger.checked(owner, file))
            for owner, file in self._parts.get(name, [])
            if entry is None or owner["seq"] == entry["seq"]
        ]


def _part_order(name: str) -> tuple[int, str, int]:
    """By number, in whichever folder a part lies."""
    file = name.rpartition("/")[2]
    return len(file), file, len(name)

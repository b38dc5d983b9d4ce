"""Inputs that the protocol names itself, rather than through a source."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from auditkit.catalog import Catalog
from auditkit.contracts.block import Block
from auditkit.data.cohort import CohortReader
from auditkit.data.endpoints import Endpoint
from auditkit.data.folder import Folder
from auditkit.data.ids import target_candidates
from auditkit.data.readers.inputs import InputFile
from auditkit.data.readers.tables import read_table
from auditkit.data.readers.value_rules import ValueRules
from auditkit.errors import InputError, listing
from auditkit.modelling.features import positions
from auditkit.protocol.problems import Problems
from auditkit.protocol.schema import CohortKeys

_HOST_KEYS = ("missing_codes", "real_values", "censored_values", "synonyms")
"""The keys of any cohort that say how its files are read."""
_NAMES_A_KEY = re.compile(r"`\w+ = |cohort's keys|under annotations|outcome_columns")


def file_sha256(path: Path) -> str | None:
    """A file's digest, or None if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def plain_cohort(
    catalog: Catalog,
    name: str,
    measure: str = "value",
    endpoints: Sequence[Endpoint] = (),
    cohort: CohortKeys | None = None,
    **keys: Any,
) -> CohortReader:
    """Loose tables, read as the `table` source reads a cohort's. They may belong to `cohort`."""
    folder = Folder(Path(), "")
    try:
        folder.patient_column(keys["samples"])
    except InputError:  # nothing is split here, and no protocol could name the column
        group: str | bool = False
        with suppress(InputError):  # the source reports a table that cannot be read
            group = folder.ignored_patients(keys["samples"], None) or False
        keys["columns"] = {"group": group} | keys.get("columns", {})
    own, problems = reading_keys(name, keys), Problems(name, "")
    table = {key: value for key, value in keys.items() if key not in _HOST_KEYS}
    source = problems.validate(catalog.find("source", "table").value, table, siblings=_HOST_KEYS)
    if source is None:
        raise problems.error()
    exact_ids = cohort.exact_ids if cohort else False
    return CohortReader(
        name,
        source,
        base=Path(),
        measure=measure,
        endpoints=endpoints,
        synonyms=(cohort or own).synonyms,
        exact_ids=exact_ids,
        rules=ValueRules(
            own.missing_codes or {}, own.real_values or {}, own.censored_values, not exact_ids
        ),
    )


def reading_keys(name: str, keys: dict[str, Any]) -> CohortKeys:
    """Those of `keys` that any cohort takes, validated."""
    own, problems = {key: keys[key] for key in _HOST_KEYS if key in keys}, Problems(name, "")
    found = problems.validate(CohortKeys, own | {"role": "validation", "source": "table"})
    if found is None:
        raise problems.error()
    return found


@contextmanager
def keys_by_option() -> Iterator[None]:
    """Where a refusal advises a cohort's key, say how a command without a protocol takes it."""
    try:
        yield
    except InputError as error:
        if not _NAMES_A_KEY.search(str(error)):
            raise
        raise InputError(
            f"{error} Here, give such a key with --set 'KEY = VALUE', or from Python in `keys`."
        ) from None


@contextmanager
def _without_keys(rows: str, columns: str) -> Iterator[None]:
    """A side file takes no keys, so advice to add one gives way to the form that it must have."""
    try:
        yield
    except InputError as error:
        sentences = re.split(r"(?<=[.?]) (?=[A-Z])", str(error))
        cause, rest = sentences[0], [one for one in sentences[1:] if not _NAMES_A_KEY.search(one)]
        if len(rest) == len(sentences) - 1:
            raise
        form = (
            f"Save it with one row for each {rows}, one column for each {columns}, and a measured "
            "number or a blank in each cell."
        )
        raise InputError(" ".join([cause, *rest, form])) from None


@dataclass
class SideFiles:
    """Reads the files that a protocol names itself, and remembers each for the seal."""

    base: Path
    catalog: Catalog
    inputs: list[InputFile] = field(default_factory=list)

    def note(self, name: str) -> Path:
        path = self.base / Path(name).expanduser()
        if (digest := file_sha256(path)) is None:
            raise InputError(f"Cannot read {path}. Paths are relative to the protocol file.")
        self.add([InputFile(path.name, path, digest, path.stat().st_size)])
        return path

    def add(self, files: Sequence[InputFile]) -> None:
        known = {(file.name, file.sha256) for file in self.inputs}
        self.inputs += [file for file in files if (file.name, file.sha256) not in known]

    def target_features(self, name: str, targets: Sequence[str]) -> Block:
        rows_named, file = pl.DataFrame({"target": targets}), {name: self.note(name)}
        with _without_keys("target", "feature"):
            block = plain_cohort(self.catalog, name, samples=rows_named, features=file).block(name)
        rows = positions(targets, block.samples)
        _require(name, "features", targets, (rows >= 0).tolist())
        return Block(targets, block.features, block.values[rows])

    def classes(self, name: str, targets: Sequence[str]) -> list[str]:
        table = read_table(self.note(name)).filter(pl.first().is_not_null())
        if table.width != 2 or table[:, 0].is_duplicated().any():
            raise InputError(f"{name} must have two columns: each target, once, and its class.")
        found = target_candidates(targets, table[:, 0].to_list())
        classes = [table[rows[0], 1] if len(rows) == 1 else None for rows in found]
        _require(name, "class", targets, classes)
        return [str(kind) for kind in classes]

    def predictions(
        self,
        name: str,
        samples: pl.Series,
        targets: Sequence[str] | None,
        cohort: CohortKeys,
        part: pl.DataFrame | None = None,
    ) -> Block:
        """Samples by targets, from a table of that shape or of sample, target, predicted.

        With `part`, only those rows of the file are read.
        """
        keys = {
            "samples": samples.to_frame(),
            "outcomes": self.note(name) if part is None else part,
        }
        table = plain_cohort(self.catalog, name, "predicted", (), cohort, **keys)
        with _without_keys("sample", "target"):
            index = table.outcome_index(targets)
        if not index.measured.any():
            raise InputError(f"{name} predicts none of the cohort's samples and targets.")
        return Block(index.samples, index.targets, table.read_outcomes(index, index.samples))


def _require(name: str, what: str, targets: Sequence[str], found: Sequence[object]) -> None:
    if lacking := [target for target, one in zip(targets, found, strict=True) if not one]:
        raise InputError(f"{name} gives no {what} for {listing(lacking)}. Add a row for each.")

"""A source's folder: finds its files, reads them, and keeps the digest of each."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import cast

import numpy as np
import polars as pl

from auditkit.contracts.source import File, Location, Matrix, PerSample
from auditkit.data import layouts
from auditkit.data.cache import Cache, prune
from auditkit.data.layouts import Parsed
from auditkit.data.patient_column import (
    UnclearPatientError,
    ignored_patients,
    patient_column,
    usual_column,
)
from auditkit.data.readers import roles
from auditkit.data.readers.file_names import ids_in_paths
from auditkit.data.readers.frames import FrameSheet, as_frame, digest_by_value
from auditkit.data.readers.inputs import InputFile, Tally, blaming, fingerprint, open_hashed
from auditkit.data.readers.numbers import NotANumberError
from auditkit.data.readers.sheet import SAMPLES_PART, Expected, Sheet, as_text
from auditkit.data.readers.tables import open_sheet, select_text
from auditkit.data.readers.value_rules import ValueRules
from auditkit.errors import InputError, RefusedError, listing, suggest
from auditkit.threads import MOST_AT_ONCE, cores

_SHEET = re.compile(r"(.+?\.(?:xls[xmb]?|zip|h5ad|gct|txt|gz))#(.+)", re.IGNORECASE)
_LARGE_MEGABYTES, _MANY_FILES = 10, 100
"""From here on, reading shows its progress."""


@dataclass(frozen=True)
class Found:
    """A file that was found, or a frame that stands for one."""

    name: str
    data: Path | pl.DataFrame
    sheet: str | None = None

    @property
    def identity(self) -> object:
        """A key that is equal for two names of the same table."""
        return (self.data.resolve(), self.sheet) if isinstance(self.data, Path) else self.name

    def fingerprint(self) -> InputFile:
        if isinstance(self.data, pl.DataFrame):
            return digest_by_value(self.data)
        with blaming(self.name):
            return fingerprint(self.data, self.name)


class Folder:
    """The host's side of `sdk.Files`: a source reads its folder through this."""

    def __init__(self, path: Path, measure: str, *, exact_ids: bool = False) -> None:
        self.path, self.measure, self._exact_ids = path, measure, exact_ids
        self._patient_columns: dict[object, str | None] = {}
        self.rules = ValueRules()
        self.inputs: dict[object, InputFile] = {}
        self.notes: dict[str, pl.DataFrame] = {}
        self.columns_read: dict[object, set[str]] = {}
        """The columns of each table that the source has seen."""
        self._headers: dict[object, list[str]] = {}
        self._names: set[str] = set()
        self._in_memory: dict[int, tuple[object, Found]] = {}
        self.progress: Callable[[str, int, int], None] = lambda title, done, total: None
        self._parsed_ahead: dict[object, Future[tuple[Parsed, InputFile]]] = {}

    def find(self, file: Location) -> str | None:
        found = self.search(file)
        return found.name if found else None

    def glob(self, pattern: str) -> list[str]:
        if anchor := (whole := Path(pattern).expanduser()).anchor:
            matches = Path(anchor).glob(str(whole.relative_to(anchor)))
            return sorted(path.as_posix() for path in matches if path.is_file())
        paths = (path for path in self.path.glob(pattern) if path.is_file())
        return sorted(path.relative_to(self.path).as_posix() for path in paths)

    def header(self, file: Location) -> list[str]:
        found = self.require(file)
        if found.identity not in self._headers:  # a workbook or an archive is read whole for it
            with self._open(found, Expected(secret=True), sealed=False) as sheet:
                self._headers[found.identity] = sheet.header
        return list(self._headers[found.identity])

    def comments(self, file: Location) -> list[str]:
        with self._open(self.require(file), Expected(secret=True), sealed=False) as sheet:
            return sheet.comments

    def table(
        self, file: Location, /, *columns: str, optional: Sequence[str] = (), **renamed: str | int
    ) -> pl.DataFrame:
        found = self.require(file)
        required: dict[str, str | int] = {name: name for name in columns} | renamed
        names = [name for name in required.values() if isinstance(name, str)]
        with self._open(found, Expected(names)) as sheet:
            table = select_text(sheet, required, {name: name for name in optional})
            positions = [*map(sheet.require, required.values()), *map(sheet.locate, optional)]
        seen = (
            [sheet.header[at] for at in positions if at is not None] if positions else sheet.header
        )
        # A table of samples beside a matrix can be named with or without its `#samples`.
        sheets = {found.sheet, None, SAMPLES_PART} if sheet.of_samples else {found.sheet}
        for one in sheets:
            self.columns_read.setdefault(replace(found, sheet=one).identity, set()).update(seen)
        return table

    def patient_column(self, file: Location) -> str | None:
        found, header = self.require(file), self.header(file)
        if self._exact_ids:
            return usual_column(header)
        read = partial(self._peek, found)
        if found.identity not in self._patient_columns:
            try:
                self._patient_columns[found.identity] = patient_column(header, read)
            except UnclearPatientError as error:
                raise InputError(f"{found.name}: {error}") from None
        return self._patient_columns[found.identity]

    def ignored_patients(self, file: Location, group: str | None) -> str | None:
        if self._exact_ids:
            return None
        return ignored_patients(self.header(file), partial(self._peek, self.require(file)), group)

    def _peek(self, found: Found, names: list[str]) -> pl.DataFrame:
        with self._open(found, Expected(names, secret=True), sealed=False) as sheet:
            return select_text(sheet, {name: name for name in names}, {})

    def outcome_columns(
        self, file: Location, id_columns: Sequence[str], columns: Sequence[str]
    ) -> tuple[pl.Series, pl.DataFrame]:
        """A table's ids and these columns, as text. No source is lent this, and none is cached.

        The ids are the first of `id_columns` that the table has, or else those that it leads with.
        """
        with self._open(self.require(file), Expected(columns, secret=True)) as sheet:
            positions = [sheet.require(name) for name in columns]
            at = [*sheet.locate_any(id_columns), roles.id_column(sheet, positions)][0]
            ids, *cells = map(as_text, sheet.columns([at, *positions]))
        return ids.alias(sheet.header[at]), pl.DataFrame(dict(zip(columns, cells, strict=True)))

    def note(self, name: str, table: pl.DataFrame) -> None:
        self.notes[name] = table

    def search(self, file: Location) -> Found | None:
        if not isinstance(file, str | Path | File):
            if id(file) not in self._in_memory:
                frame = as_frame(file)
                self._in_memory[id(file)] = file, Found(digest_by_value(frame).name, frame)
            return self._in_memory[id(file)][1]
        file = _described(file)
        for name in file.names:
            for spelling in (name, f"{name}.gz"):
                matches = (
                    self.glob(spelling) if "*" in name and not Path(name).anchor else [spelling]
                )
                if len(matches) > 1:
                    raise InputError(
                        f"Several files in {self.path} match {name}: {listing(matches)}. Keep one."
                    )
                if matches and (path := self.path / Path(matches[0]).expanduser()).is_file():
                    outside = Path(matches[0]).anchor or matches[0].startswith(("..", "~"))
                    return Found(
                        path.name if outside else Path(matches[0]).as_posix(), path, file.sheet
                    )
        return None

    def require(self, file: Location) -> Found:
        if found := self.search(file):
            return found
        file = _described(file)
        first, *others = list(file.names)
        message = f"{self.path / first} was not found"
        message += f", nor {listing(others)}." if others else "."
        parent = (self.path / first).parent
        if not parent.is_dir():
            message += f" There is no folder {parent}."
        elif not file.hint and (names := [path.name for path in parent.iterdir()]):
            message += f" {suggest(Path(first).name, names)}"
        raise InputError(f"{message} {file.hint}".rstrip())

    def locate(self, matrix: Matrix) -> list[Found]:
        return [self.require(file) for file in _locations(matrix)]

    def present(self, matrix: Matrix) -> list[Found]:
        """Those of a matrix's files that exist."""
        return [found for file in _locations(matrix) if (found := self.search(file))]

    def parse(self, matrix: Matrix, *, outcomes: bool) -> Parsed:
        """Read a matrix's files: features through the cache, and outcomes never."""
        parsed = self._parse_files(matrix, outcomes)
        if not outcomes:
            prune()
        return parsed

    def parse_ahead(self, matrices: Sequence[Matrix]) -> None:
        """Parse features' files side by side. Each is recorded, or refused, only by `parse`."""
        interrupted = Event()

        def progress(title: str, done: int, total: int) -> None:
            if interrupted.is_set():
                raise CancelledError
            self.progress(title, done, total)

        def parse(found: Found, matrix: Matrix) -> tuple[Parsed, InputFile]:
            apart = Folder(self.path, self.measure)
            apart.rules, apart.progress = self.rules, progress
            return apart._parse_file(found, matrix, outcomes=False), apart.input_of(found)

        jobs = {
            _job(found, matrix): (found, matrix)
            for matrix in matrices
            if not isinstance(matrix.layout, PerSample)
            for found in self.present(matrix)
            if isinstance(found.data, Path)
        }
        with ThreadPoolExecutor(min(cores(), MOST_AT_ONCE)) as pool:
            self._parsed_ahead = {key: pool.submit(parse, *job) for key, job in jobs.items()}
            try:
                wait(self._parsed_ahead.values())
            finally:
                interrupted.set()

    def _parse_files(self, matrix: Matrix, outcomes: bool) -> Parsed:
        files = self.locate(matrix)
        parts = (self._parse_file(found, matrix, outcomes) for found in files)
        if not isinstance(matrix.layout, PerSample):
            return next(parts)
        if not files:
            raise InputError(f"No sample has a file in {self.path}.")
        first = next(parts)
        values = [first.values]
        for found, part in zip(files[1:], parts, strict=True):
            with blaming(found.name):
                values.append(_in_the_order_of(first, part, files[0].name))
            if len(files) >= _MANY_FILES:
                self.progress(f"Reading the files in {self.path.name}", len(values), len(files))
        samples = list(cast(Mapping[str, Location], matrix.file))
        are_paths = samples == [str(file) for file in _locations(matrix)]
        records = layouts.records_named(samples, ids_in_paths(samples) if are_paths else ())
        return Parsed(records, first.features, np.vstack(values))

    def _parse_file(self, found: Found, matrix: Matrix, outcomes: bool) -> Parsed:
        if not outcomes and (ahead := self._parsed_ahead.pop(_job(found, matrix), None)):
            parsed_ahead, file = ahead.result()
            self.record(found, file)
            return parsed_ahead
        cache = None
        if isinstance(found.data, Path) and not outcomes:
            cache = Cache(matrix.layout, found.sheet, self.rules.censored, self.rules.strict)
            if cache.may_hold(found.data.stat().st_size):
                file = found.fingerprint()
                if parsed := cache.load(file):
                    self.record(found, file)
                    return parsed
        expected = layouts.expectation(matrix.layout, found.sheet, outcomes)
        with self._open(found, expected, advice=matrix.advice) as sheet:
            parsed = layouts.parse(sheet, matrix.layout)
        if cache:
            cache.store(self.input_of(found), parsed)
        return parsed

    @contextmanager
    def _open(
        self, found: Found, expected: Expected, *, sealed: bool = True, advice: str = ""
    ) -> Iterator[Sheet]:
        expected = replace(expected, rules=self.rules)
        with blaming(found.name):
            if isinstance(found.data, pl.DataFrame):
                yield FrameSheet(found.data, expected)
                if sealed:
                    self.record(found, found.fingerprint())
                return
            # What is not sealed is only a header.
            tally = self._tally(found.name, found.data) if sealed else None
            with open_hashed(found.data, found.name, tally) as file:
                sheet = open_sheet(file, replace(expected, sheet=found.sheet))
                try:
                    yield sheet
                except NotANumberError as error:
                    raise error.advised(advice) from None
                if sealed:
                    self.record(found, file.finish())

    def _tally(self, name: str, path: Path) -> Tally | None:
        if (megabytes := path.stat().st_size // 10**6) < _LARGE_MEGABYTES:
            return None
        return lambda size: self.progress(f"Reading {name} (MB)", size // 10**6, megabytes)

    def input_of(self, found: Found) -> InputFile:
        return self.inputs[_key(found)]

    def record(self, found: Found, file: InputFile) -> None:
        if _key(found) not in self.inputs and file.name in self._names:
            file = replace(file, name=f"{file.name} ({file.sha256[:8]})")  # from another folder
        self._names.add(file.name)
        if self.inputs.setdefault(_key(found), file).sha256 != file.sha256:
            raise RefusedError(
                f"{file.name} changed while it was in use. Restore it and run again."
            )


def _job(found: Found, matrix: Matrix) -> object:
    return found.identity, found.name, repr(matrix.layout), matrix.advice


def _key(found: Found) -> object:
    return found.data.resolve() if isinstance(found.data, Path) else found.name


def _described(file: str | Path | File) -> File:
    if isinstance(file, File):
        return replace(file, names=[file.names]) if isinstance(file.names, str) else file
    if match := _SHEET.fullmatch(str(file)):
        return File([match[1]], sheet=match[2])
    return File([str(file)])


def _locations(matrix: Matrix) -> list[Location]:
    if isinstance(matrix.layout, PerSample) and isinstance(matrix.file, Mapping):
        return list(matrix.file.values())
    return [matrix.file]


def _in_the_order_of(first: Parsed, other: Parsed, first_name: str) -> np.ndarray:
    """One sample's values, for the features of the first sample's file."""
    if other.features.equals(first.features):
        return other.values
    wanted, given = (
        part.features.select(pl.arg_sort_by(part.features.columns, maintain_order=True))
        .to_series()
        .to_numpy()
        for part in (first, other)
    )
    if not other.features[given].equals(first.features[wanted]):
        odd = set(other.features.rows()) ^ set(first.features.rows())
        names = sorted(" ".join(filter(None, dict.fromkeys(row))) for row in odd)
        raise InputError(
            f"Its {len(given):,} features are not the {len(wanted):,} of {first_name} (in one "
            f"only: {listing(names, 3)}). One file is cut short, was edited or uses another "
            "annotation: download both again."
        )
    return other.values[:, given[np.argsort(wanted)]]

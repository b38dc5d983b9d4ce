"""Picks a study's measurements and endpoints out of a table that may hold much else."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from auditkit.contracts.source import Matrix, Wide
from auditkit.data import clinical_table
from auditkit.data.assemble import Assembled
from auditkit.data.endpoints import Endpoint, endpoint_with
from auditkit.data.folder import Folder
from auditkit.data.readers.inputs import blaming
from auditkit.data.readers.numbers import NotANumberError
from auditkit.data.readers.spelling import column_key
from auditkit.data.sample_ids import ListedIds
from auditkit.errors import InputError, suggest


@dataclass(frozen=True)
class OutcomeTable:
    """One cohort's outcomes."""

    folder: Folder
    matrix: Matrix
    endpoints: Mapping[str, Endpoint]
    samples: pl.DataFrame
    listed: ListedIds
    as_numbers: Callable[[Matrix], Assembled]
    """Reads a matrix whose every cell is a number."""
    find_targets: Callable[[Sequence[str], Sequence[str]], list[list[int]]]
    """For each target, the places of the labels that fit it."""

    @property
    def columns(self) -> list[str]:
        return clinical_table.columns_of(self.folder, self.matrix)

    def read(self, targets: Sequence[str] | None) -> Assembled:
        """At least those of `targets` that it holds. None asks for all but the endpoints."""
        if not self.endpoints:
            return self._measurements(targets)
        asked = [self.endpoints[name] for name in targets or () if name in self.endpoints]
        others = targets and [name for name in targets if name not in self.endpoints]
        file, read = self.folder.locate(self.matrix)[0].name, None
        with blaming(file):
            held = clinical_table.held_in(self.columns, asked)
        if held:
            rows, cells = clinical_table.read_clinical_table(
                self.folder, self.matrix, held, self.samples
            )
            if self._has_column_for(others):
                read = self._measurements(others)
        else:  # they may lie in another layout, such as a long table
            read = self._other_layout(others, asked, file)
            with blaming(file):
                held = clinical_table.held_in(read.block.features, asked)
            if not held:
                return self._without_endpoints(read)
            unmerged = self.as_numbers(replace(self.matrix, repeated_samples="refuse", flip=False))
            rows, cells = clinical_table.from_numbers(unmerged.block, held)
        with blaming(file):
            found = clinical_table.assemble_endpoints(rows, cells, held, self.listed)
        if read is None:
            return found
        return clinical_table.side_by_side(self._without_endpoints(read), found)

    def _has_column_for(self, targets: Sequence[str] | None) -> bool:
        return bool(targets and any(self.find_targets(targets, self.columns)))

    def _other_layout(
        self, targets: Sequence[str] | None, asked: Sequence[Endpoint], file: str
    ) -> Assembled:
        try:
            return self._measurements(targets)
        except NotANumberError:
            if not asked or not self.columns or self._has_column_for(targets):
                raise
        column = asked[0].columns[0]
        raise InputError(
            f'{file} has no column "{column}" for the endpoint "{asked[0].name}". '
            f"{suggest(column, self.columns)}"
        )

    def _measurements(self, targets: Sequence[str] | None) -> Assembled:
        """All columns as numbers or, if the table also holds other things, just the targets'."""
        try:
            return self.as_numbers(self.matrix)
        except InputError:
            layout = self.matrix.layout
            if not isinstance(layout, Wide) or not (targets or self.endpoints):
                raise
            columns = self.columns[1:]
            if targets:
                wanted = {at for found in self.find_targets(targets, columns) for at in found}
            else:
                wanted = {at for at, name in enumerate(columns) if not self._is_endpoint(name)}
            if len(wanted) in (0, len(columns)):
                raise
        unread = [name for at, name in enumerate(columns) if at not in wanted and name != "id"]
        layout = replace(layout, annotations=[*layout.annotations, *unread])
        return self.as_numbers(replace(self.matrix, layout=layout))

    def _is_endpoint(self, label: str) -> bool:
        named = column_key(label) in map(column_key, self.endpoints)
        return named or endpoint_with(label, self.endpoints.values()) is not None

    def _without_endpoints(self, read: Assembled) -> Assembled:
        block = read.block
        kept = [at for at, label in enumerate(block.features) if not self._is_endpoint(label)]
        features = [block.features[at] for at in kept]
        return replace(read, block=replace(block, features=features, values=block.values[:, kept]))

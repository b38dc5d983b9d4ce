"""Refuses a cohort that would read its outcomes as something else too, before any unlock."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from auditkit.contracts.source import Long, Matrix, PerSample, Wide
from auditkit.data.endpoints import Endpoint, endpoint_with
from auditkit.data.folder import Folder, Found
from auditkit.data.readers.spelling import column_key
from auditkit.errors import InputError, listing

_GENOME_WIDE = 500
"""In a block wider than this, a binary endpoint may share a gene's name, as TP53 status does."""


@dataclass(frozen=True)
class OutcomeUses:
    cohort: str
    folder: Folder
    endpoints: Collection[Endpoint]

    def refuse_files(self, block: str, matrices: list[Matrix], outcomes: list[Found]) -> None:
        locked = {found.identity for found in outcomes}
        for found in (found for matrix in matrices for found in self.folder.present(matrix)):
            if found.identity in locked:
                raise InputError(
                    f'{found.name} holds both the outcomes and the block "{block}", so a model '
                    "would be given its answers. Put them in separate files, or list the "
                    "columns to use under `covariates`."
                )
        for matrix in matrices if self.endpoints else ():  # before the file enters the cache
            if isinstance(matrix.layout, Wide) and self.folder.present(matrix):
                self.refuse_features(block, self.folder.header(matrix.file))

    def refuse_features(self, block: str, labels: Sequence[str]) -> None:
        for label in labels if self.endpoints else ():
            endpoint = endpoint_with(label.partition("=")[0], self.endpoints)
            if endpoint and (len(endpoint.columns) > 1 or len(labels) <= _GENOME_WIDE):
                raise InputError(
                    f'The block "{block}" of cohort {self.cohort} has the column "{label}", which '
                    f'belongs to the endpoint "{endpoint.name}", so a model would be given its '
                    "answers. Take it out of the features."
                )

    def refuse_metadata(self, matrix: Matrix, files: list[Found], labels: Sequence[str]) -> None:
        values = [matrix.layout.value] if isinstance(matrix.layout, Long | PerSample) else labels
        values = [*values, *(name for one in self.endpoints for name in one.columns)]
        for found in files:
            seen = set(map(column_key, self.folder.columns_read.get(found.identity, ())))
            if seen and (leaked := [name for name in values if column_key(name) in seen]):
                raise InputError(
                    f"{found.name}: The outcomes {listing(leaked)} were also read as facts about "
                    "the samples, before any unlock. Use those columns for one purpose."
                )

"""A reading in the form in which the log holds it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats
from auditkit.data.sample_ids import id_keys, only_numbered
from auditkit.engine.exposure import value_marks
from auditkit.engine.exposure.private import Array, PrivateFolder
from auditkit.engine.exposure.readings import Reading

MARKED_TARGETS, _SET_FEATURES = 512, 64


@dataclass(frozen=True)
class Hashed:
    """A reading's names, as the log holds them."""

    reading: Reading
    private: PrivateFolder

    @cached_property
    def samples(self) -> Array:
        """Two development cohorts may hold one sample. Its second row pairs with a second row."""
        ids = pl.DataFrame({"id": self.private.ids("sample", id_keys(self.reading.samples))})
        numbered = pl.col("id") ^ pl.int_range(pl.len(), dtype=pl.UInt64).over("id")
        return ids.select(numbered).to_series().to_numpy()

    @cached_property
    def unread(self) -> Array:
        return self.private.ids("sample", id_keys(self.reading.unread))

    @cached_property
    def aliases(self) -> Array:
        """Two rows: each of `Reading.aliases`, and the row of its sample."""
        names, rows = self.reading.aliases
        ids = self.private.ids("sample", id_keys(names) if names else ())
        return np.array([ids, np.array(rows, np.uint64)])

    @cached_property
    def has_telling_ids(self) -> bool:
        return _are_telling(self.reading.samples)

    @cached_property
    def has_telling_aliases(self) -> bool:
        return _are_telling(self.reading.aliases[0] or self.reading.samples)

    @cached_property
    def value_sets(self) -> Array:
        """For some targets, a digest of all their values, or 0 if other cohorts could have them."""
        found = np.zeros(len(self.reading.targets), np.uint64)
        some = slice(None, None, len(found) // MARKED_TARGETS + 1)
        found[some] = self._sets_of(self.reading.values.T[some])
        return found

    @cached_property
    def feature_sets(self) -> Array:
        """The same for the foremost features, which another study may have had as its outcomes."""
        if not (features := self.reading.features):
            return np.zeros(0, np.uint64)
        return self._sets_of(features.values(features.kept[:_SET_FEATURES]))

    def _sets_of(self, columns: Floats) -> Array:
        each = map(value_marks.irregular_set, columns)
        digests = [int.from_bytes(self.private.hash(one, 8)) if one else 0 for one in each]
        return np.array(digests, np.uint64)

    def is_held_back(self, ids: Array) -> Array:
        """The lowest bits of an id only number its rows."""
        return np.isin(ids >> 8, self._held_back >> 8)

    @cached_property
    def _held_back(self) -> Array:
        return self.private.ids("sample", id_keys(self.reading.held_back))

    @cached_property
    def blocks(self) -> Array:
        return self.private.ids("block", self.reading.profiles)

    @cached_property
    def marks(self) -> Callable[[int], bytes]:
        return cache(lambda target: value_marks.marks_of(self.reading.values[:, target]))

    @cached_property
    def targets(self) -> tuple[Array, Array]:
        return self.private.target_ids(self.reading.targets)


def _are_telling(names: Sequence[str]) -> bool:
    """False for ids such as S1, S2, S3, which name other samples in another study."""
    return not only_numbered(pl.Series(names, dtype=pl.String)).all()


def cipher_rows(private: PrivateFolder, rows: Array, name: str, numbers: Sequence[int]) -> Array:
    """Each row is enciphered by itself, so that a few can be read alone."""
    pairs = zip(rows, numbers, strict=True)
    return np.array([private.cipher(row, f"{name} {number}") for row, number in pairs])

"""Lays cohorts' blocks out on one list of features, matched by id."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.block import Block
from auditkit.contracts.names import COVARIATE_BLOCK, STRATUM_BLOCK
from auditkit.data.covariates import as_in_training
from auditkit.data.ids import match_features


@dataclass(frozen=True)
class FeatureSpace:
    """Feature labels by block. A feature's number is its place when the blocks are joined."""

    blocks: Mapping[str, Sequence[str]]

    @cached_property
    def spans(self) -> dict[str, range]:
        ends = accumulate(map(len, self.blocks.values()))
        return {
            name: range(end - len(labels), end)
            for (name, labels), end in zip(self.blocks.items(), ends, strict=True)
        }

    def __len__(self) -> int:
        return sum(map(len, self.blocks.values()))

    def numbers_of(self, blocks: Iterable[str]) -> Ints:
        """The features of those blocks that the space has."""
        return np.array([at for one in blocks for at in self.spans.get(one, ())], dtype=np.intp)

    def matrix(
        self,
        blocks: Mapping[str, Block],
        samples: Sequence[str],
        lineages: Sequence[str],
        aliases: Path | None = None,
    ) -> Floats:
        """The blocks' values, features by samples, so that a model's features are quick to read."""
        values = np.empty((len(self), len(samples)))
        for name, span in self.spans.items():
            out, labels = values[span.start : span.stop], self.blocks[name]
            if name == STRATUM_BLOCK:
                out[:] = np.array(labels, dtype=str)[:, None] == np.array(lineages, dtype=str)
            elif block := blocks.get(name):
                if name == COVARIATE_BLOCK:
                    block = as_in_training(block, labels)
                _copy_matching(block, labels, samples, aliases, out)
            else:
                out[:] = np.nan
        return values


def joined_labels(blocks: Iterable[Block], aliases: Path | None) -> list[str]:
    """The first block's features, then those of later blocks that match none before them."""
    labels: list[str] = []
    for block in blocks:
        known = _match(block.features, labels, aliases)
        labels += [label for label, place in zip(block.features, known, strict=True) if place < 0]
    return labels


def positions(wanted: Iterable[str], available: Iterable[str]) -> Ints:
    """Where each wanted name stands among the available ones, or -1."""
    # A series is slow to step through.
    wanted, available = (
        x.to_list() if isinstance(x, pl.Series) else x for x in (wanted, available)
    )
    place = {name: index for index, name in enumerate(available)}
    return np.array([place.get(name, -1) for name in wanted], dtype=np.intp)


def _match(wanted: Sequence[str], available: Sequence[str], aliases: Path | None) -> Ints:
    if not available or list(wanted) == list(available):
        return positions(wanted, available)
    return match_features(wanted, available, aliases)


def _copy_matching(
    block: Block, labels: Sequence[str], samples: Sequence[str], aliases: Path | None, out: Floats
) -> None:
    rows, columns = positions(samples, block.samples), _match(labels, block.features, aliases)
    # In tiles, so that the transposition stays within the processor's cache.
    for start in range(0, len(labels), 256):
        tile = slice(start, start + 256)
        if (np.diff(own := columns[tile]) == 1).all() and own[0] >= 0:  # a slice is far quicker
            out[tile] = block.values[rows, own[0] : own[-1] + 1].T
        else:
            out[tile] = block.values[:, own][rows].T
    out[columns < 0] = np.nan
    out[:, rows < 0] = np.nan

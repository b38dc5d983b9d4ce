"""Blocks that are worked out within each sample: ranks, gene-set scores and signatures.

No other sample plays a part, so nothing can leak, and one new patient can be scored alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from auditkit.contracts.base import Floats
from auditkit.contracts.block import Block
from auditkit.errors import InputError, listing
from auditkit.modelling.alignment import mid_ranks
from auditkit.modelling.features import FeatureSpace


@dataclass(frozen=True)
class Score:
    """One derived feature: the mean of some inputs or, with `weights`, their weighted sum."""

    inputs: list[int]
    weights: list[float] | None = None
    intercept: float = 0.0

    def of(self, values: Floats, min_coverage: float) -> Floats:
        """From inputs by samples. A weighted sum with a gap is a gap."""
        own = values[self.inputs]
        if self.weights is not None:
            return (own * np.array(self.weights)[:, None]).sum(axis=0) + self.intercept
        count = (~np.isnan(own)).sum(axis=0)
        return np.nansum(own, axis=0) / np.where(count >= min_coverage * len(own), count, np.nan)


@dataclass(frozen=True)
class Derivation:
    """How a block is made. It is sealed as it stands, so `predict` needs no other file."""

    inputs: dict[str, list[str]]
    """The features that it reads, by block. They are numbered in the order of the blocks' names."""
    ranked: bool
    """True if the inputs are first ranked within each sample, from 0 to 1."""
    scores: dict[str, Score] = field(default_factory=dict)
    """Without any, the block holds the ranks themselves."""

    @classmethod
    def parse(cls, sealed: Mapping[str, Any]) -> "Derivation":
        scores = {name: Score(**score) for name, score in sealed["scores"].items()}
        return cls(sealed["inputs"], bool(sealed["ranked"]), scores)

    @property
    def space(self) -> FeatureSpace:
        return FeatureSpace(dict(sorted(self.inputs.items())))

    @property
    def labels(self) -> list[str]:
        return [label for labels in self.space.blocks.values() for label in labels]

    def block(
        self, name: str, blocks: Mapping[str, Block], aliases: Path | None, min_coverage: float
    ) -> Block:
        """The block `name`, for the samples that have one of the `blocks` that it reads."""
        samples = list(dict.fromkeys(one for read in self.inputs for one in blocks[read].samples))
        values = self.space.matrix(blocks, samples, (), aliases)
        if self.ranked:
            values = self._ranks(name, values, min_coverage)
        features = sorted(self.scores) or self.labels
        if self.scores:
            values = np.array([self.scores[one].of(values, min_coverage) for one in features])
        return Block(samples, features, np.ascontiguousarray(values.T))

    def lacking(self, blocks: Mapping[str, Block], aliases: Path | None) -> list[str]:
        """The inputs that no sample has."""
        samples = list(dict.fromkeys(one for read in self.inputs for one in blocks[read].samples))
        return self._unmeasured(self.space.matrix(blocks, samples, (), aliases))

    def _unmeasured(self, values: Floats) -> list[str]:
        return list(compress(self.labels, np.isnan(np.fmax.reduce(values, axis=1))))

    def _ranks(self, name: str, values: Floats, min_coverage: float) -> Floats:
        """A sample that measures too little of the list has no ranks: they would mean another."""
        measured, ranks = ~np.isnan(values.T), np.full(values.T.shape, np.nan)
        shares = measured.mean(axis=1)
        if shares.max() < min_coverage:
            raise InputError(
                f'The block "{name}" ranks a fixed list of {len(values):,} features, and no sample '
                f"has {min_coverage:.0%} of them (the most is {shares.max():.0%}). Lacking: "
                f"{listing(self._unmeasured(values), 3)}. Name features as in development."
            )
        for at in np.flatnonzero(shares >= min_coverage):
            ranks[at, measured[at]] = mid_ranks(values[measured[at], at])
        return ranks.T


def blocks_read(names: Sequence[str], reads: Mapping[str, Sequence[str]]) -> list[str]:
    """The blocks of `names`, each derived one after all those that it `reads`."""
    ordered = (one for name in names for one in (*blocks_read(reads.get(name, ()), reads), name))
    return list(dict.fromkeys(ordered))

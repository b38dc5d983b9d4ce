"""Seeded resamples of a layer's rows, and work in chunks of targets."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from auditkit.contracts.base import Ints, derive_seed
from auditkit.contracts.layer import Layer
from auditkit.contracts.metrics import Lanes
from auditkit.memo import remembered
from auditkit.stats.subsets import group_codes

T = TypeVar("T")

threads: ContextVar[int] = ContextVar("threads", default=1)
"""How many threads resampling may use. No result depends on it."""

MIN_FREE_GROUPS = 4
"""The fewest groups, beyond one for each stratum that is kept, that a bootstrap needs."""
CHUNK = 32
LANES = 256
SCRATCH = 2**25
"""The most cells times lanes that a kernel holds at once."""


def over_chunks(
    work: Callable[[Ints], T], columns: Ints, size: int = CHUNK
) -> Iterator[tuple[Ints, T]]:
    """Splits `columns` into chunks, and yields each with the result of `work` on it, in order."""
    chunks = [columns[start : start + size] for start in range(0, len(columns), size)]
    if min(threads.get(), len(chunks)) <= 1:
        yield from zip(chunks, map(work, chunks), strict=True)
        return
    with ThreadPoolExecutor(threads.get()) as pool:
        yield from zip(chunks, pool.map(work, chunks), strict=True)


def in_lanes(resamples: NDArray[Any], cells: int) -> Lanes:
    """Resamples by rows, laid out for the kernels. The last block is filled up with zeros."""
    count, rows = resamples.shape
    lanes = max(1, min(LANES, count, SCRATCH // max(cells, 1)))
    blocks = np.zeros((-(-count // lanes), rows, lanes), resamples.dtype)
    for block, start in zip(blocks, range(0, count, lanes), strict=True):
        block[:, : min(lanes, count - start)] = resamples[start : start + lanes].T
    return blocks


def members(labels: NDArray[Any]) -> list[Ints]:
    """The positions of each distinct label."""
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def strata_codes(layer: Layer) -> Ints:
    """A number for each row's stratum."""
    return layer.samples["stratum"].fill_null("").rank("dense").to_numpy().astype(np.intp)


def generator(layer: Layer, purpose: str) -> np.random.Generator:
    """Random numbers that are the same for every model, and independent between cohorts."""
    return np.random.default_rng(derive_seed(layer.resampling.seed, layer.cohort, purpose))


def bootstrap_counts(layer: Layer, resamples: int | None = None) -> Ints:
    """How often each resample draws each row. Whole groups are drawn, within strata if asked."""
    return compact_counts(layer, resamples or layer.resampling.resamples).astype(np.intp)


def pools(layer: Layer) -> list[Ints]:
    """The groups of each stratum if resampling keeps strata, and otherwise all groups."""
    first, _ = group_codes(layer)
    stratified = layer.resampling.bootstrap == "within-strata"
    return members(strata_codes(layer)[first] if stratified else np.zeros(len(first)))


@remembered
def can_resample(layer: Layer) -> bool:
    """Whether there are enough groups for a bootstrap. With fewer, resamples hardly differ."""
    return sum(len(groups) - 1 for groups in pools(layer)) >= MIN_FREE_GROUPS


@remembered
def compact_counts(layer: Layer, resamples: int) -> NDArray[np.uint8]:
    """`bootstrap_counts` in one byte each: a count is about Poisson with a mean of 1."""
    first, codes = group_codes(layer)
    random = generator(layer, "bootstrap")
    counts = np.empty((resamples, len(first)), np.uint8)
    for groups in pools(layer):
        size = len(groups)
        for start in range(0, resamples, LANES):
            height = min(LANES, resamples - start)
            drawn = random.integers(size, size=(height, size), dtype=np.int32)
            drawn += size * np.arange(height, dtype=np.int32)[:, None]
            tally = np.bincount(drawn.ravel(), minlength=height * size)
            counts[start : start + height, groups] = tally.reshape(height, size)
    return counts[:, codes]

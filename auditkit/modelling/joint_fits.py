"""Linear fits of many targets that are held together, as their coefficients would fill the memory.

18,000 targets by 19,000 features take 2.7 GB. So coefficients are worked out a few at a time.
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from zipfile import BadZipFile

import numpy as np

from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.joint import BlockWeights, LinearFits
from auditkit.contracts.learner import Features, Fit
from auditkit.errors import InputError
from auditkit.stats.resampling import over_chunks

MOST_CELLS = 5_000_000
"""How many coefficients are worked out at a time."""


@dataclass
class JointFit(Fit):
    """One target's place among `fits`."""

    fits: LinearFits
    place: int

    @property
    def intercept(self) -> float:
        return float(self.fits.intercepts[self.place])

    def predict(self, features: Features) -> Floats:
        own = self.fits.coefficients(slice(self.place, self.place + 1))[0]
        return features.x @ own + self.intercept


def _slab_size(width: int) -> int:
    return max(1, MOST_CELLS // max(width, 1))


def coefficient_slabs(fits: LinearFits) -> Iterator[tuple[slice, Floats]]:
    """Runs of targets, each with its coefficients."""
    count, width = fits.sparse.shape
    step = _slab_size(width)
    for start in range(0, count, step):
        yield (run := slice(start, min(start + step, count))), fits.coefficients(run)


def leading_coefficients(fits: LinearFits, most: int) -> Iterator[tuple[Ints, Floats]]:
    """For each target, some columns and their coefficients, among which are the `most` largest."""
    count, width = fits.sparse.shape
    if width <= most or all(block.basis is None for block in fits.blocks):
        columns = np.arange(width)
        yield from ((columns, row) for _, slab in coefficient_slabs(fits) for row in slab)
        return
    # Single precision is twice as quick. It only rules features out, and by a wide margin.
    rough = LinearFits(
        fits.intercepts, [_in_single(one) for one in fits.blocks], fits.sparse.astype(np.float32)
    )
    by_feature = [None if one.basis is None else one.basis.T.copy() for one in fits.blocks]

    def leading(run: slice) -> Iterator[tuple[Ints, Floats]]:
        slab = rough.coefficients(run)
        sizes, sparse = np.abs(slab, out=slab), fits.sparse[run].toarray()
        kept = sizes > 0.99 * np.partition(sizes, -most)[:, -most, None]
        for target, own, weights in zip(range(count)[run], kept, sparse, strict=True):
            columns = own.nonzero()[0]
            weights = weights[columns]
            for block, basis in zip(fits.blocks, by_feature, strict=True):
                at = slice(*columns.searchsorted([block.columns.start, block.columns.stop]))
                within, loadings = columns[at] - block.columns.start, block.loadings[target]
                weights[at] += loadings[within] if basis is None else basis[within] @ loadings
            yield columns, weights

    for _, found in over_chunks(
        lambda at: list(leading(slice(at[0], at[-1] + 1))), np.arange(count), _slab_size(width)
    ):
        yield from found


def _in_single(block: BlockWeights) -> BlockWeights:
    basis: Any = None if block.basis is None else block.basis.astype(np.float32)
    return BlockWeights(block.columns, block.loadings.astype(np.float32), basis)


def squared_sizes(fits: LinearFits) -> Floats:
    """Each target's sum of squared coefficients, without working them out."""
    sizes = np.asarray(fits.sparse.power(2).sum(axis=1))
    for block in fits.blocks:
        sparse, basis = fits.sparse[:, block.columns], block.basis
        if basis is None:
            partner = block.loadings + 2 * sparse.toarray()
        else:
            partner = block.loadings @ (basis @ basis.T) + 2 * (sparse @ basis.T)
        sizes += np.einsum("ij,ij->i", block.loadings, partner)
    return sizes


def stacked(parts: Sequence[LinearFits]) -> LinearFits:
    """The targets of several fits to the same training rows."""
    from scipy.sparse import vstack

    blocks = []
    for own in zip(*(part.blocks for part in parts), strict=True):
        if all(one.basis is not None for one in own):
            loadings, basis = [one.loadings for one in own], own[0].basis
        else:
            basis = None
            loadings = [b.loadings if b.basis is None else b.loadings @ b.basis for b in own]
        blocks.append(BlockWeights(own[0].columns, np.concatenate(loadings), basis))
    intercepts = np.concatenate([part.intercepts for part in parts])
    return LinearFits(intercepts, blocks, vstack([part.sparse for part in parts], format="csr"))


def to_bytes(fits: LinearFits) -> bytes:
    """As `.npz`, which any later NumPy can read. The intercepts are in the table `fits`."""
    sparse, buffer = fits.sparse, io.BytesIO()
    arrays = {"data": sparse.data, "indices": sparse.indices, "indptr": sparse.indptr}
    arrays["runs"] = np.array([[one.columns.start, one.columns.stop] for one in fits.blocks])
    for place, block in enumerate(fits.blocks):
        arrays[f"loadings{place}"] = block.loadings
        if block.basis is not None:
            arrays[f"basis{place}"] = block.basis
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def from_bytes(frozen: bytes, intercepts: Floats, width: int) -> LinearFits:
    from scipy.sparse import csr_array

    try:
        with np.load(io.BytesIO(frozen), allow_pickle=False) as stored:
            blocks = [
                BlockWeights(slice(*run), stored[f"loadings{place}"], stored.get(f"basis{place}"))
                for place, run in enumerate(stored["runs"].tolist())
            ]
            parts = stored["data"], stored["indices"], stored["indptr"]
            sparse = csr_array(parts, (len(intercepts), width))
            sparse.check_format()
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError("A frozen model is damaged. Run `auditkit verify`.") from error
    return LinearFits(intercepts, blocks, sparse)

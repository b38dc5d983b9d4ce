"""A block of features."""

from collections.abc import Sequence
from dataclasses import dataclass

from auditkit.contracts.base import Floats


@dataclass(frozen=True)
class Block:
    """One contiguous matrix with two indexes. NaN marks a gap."""

    samples: Sequence[str]
    features: Sequence[str]
    """Unique labels. A gene is `SYMBOL (entrez)`, `SYMBOL (ensembl)` or either part alone."""
    values: Floats
    unit: str | None = None
    """The unit after the host's conversion, if the source declared one."""

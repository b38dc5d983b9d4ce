"""What a format says of its own columns, so that no protocol has to say it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from auditkit.contracts.source import labelled

_ENSEMBL_GENE = r"^ENS[A-Z]*G\d+(\.\d+)?$"
_NO_SYMBOL = r"(?i)\s|^(na|n/a|nan|null|none|-+|-666|\?|\d+)$"


def symbol_and_ensembl_id(names: pl.Series, others: pl.Series) -> pl.Series:
    """`SYMBOL (ensembl)` where one column holds each, and otherwise the first column's name."""

    def pair(symbol: pl.Expr, gene: pl.Expr) -> pl.Expr:
        usable = ~symbol.str.contains(_NO_SYMBOL) & ~symbol.str.contains(_ENSEMBL_GENE)
        return pl.when(usable & gene.str.contains(_ENSEMBL_GENE)).then(labelled(symbol, gene))

    name, other = pl.col("name"), pl.col("other")
    label = pl.coalesce(pair(other, name), pair(name, other), name)
    return pl.DataFrame({"name": names, "other": others}).select(label).to_series()


@dataclass(frozen=True)
class Convention:
    """A format that has a row for each feature and a column for each sample."""

    names: int
    """The position of the column that names the features."""
    annotations: Sequence[int] = ()
    """The positions of the other columns that hold no measurements."""
    second_names: int | None = None
    """The position of a column that completes the names, such as symbols beside ids."""
    label: Callable[[pl.Series, pl.Series], pl.Series] = symbol_and_ensembl_id
    """Makes the features' labels from those two columns."""
    other_ids: Callable[[list[str]], Sequence[Sequence[str | None]]] = lambda ids: ()
    """Given the samples' headers, other ways in which a table of samples may name them all."""
    unit: str | None = None
    """The unit that the format's maker writes."""
    one_sample: bool = False
    """True if a file holds one sample, which only the file's path names."""

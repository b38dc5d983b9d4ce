"""Words what the folds hold against a leading feature. They can say nothing in its favour.

Folds share most of their samples, so the leading features of pure noise recur in all of them.
"""

import polars as pl

from auditkit.contracts.text import say

SHARES = ("fold_share", "sign_agreement")


def _caution(chosen: float | None, agreeing: float | None) -> str:
    """Empty unless at most half of the folds chose the feature, or some reversed its sign."""
    rare = chosen is not None and chosen <= 0.5
    opposed = 1 - agreeing if agreeing is not None and agreeing < 1 else 0
    return str(say("drivers-caution", rare=rare, chosen=chosen, opposed=opposed))


def cautions(features: pl.DataFrame) -> pl.Series:
    """One for each row. A whole genome's rows share a few wordings."""
    shares = features.select(SHARES).rows()
    worded = {pair: _caution(*pair) for pair in set(shares)}
    return pl.Series("caution", [worded[pair] for pair in shares], pl.String)


def with_cautions(features: pl.DataFrame) -> pl.DataFrame:
    """The table with a column of cautions, if there are any, in place of its shares."""
    bare, column = features.drop(SHARES), cautions(features)
    return bare.with_columns(column) if any(column) else bare

"""Words what the folds hold against a leading feature. They can say nothing in its favour.

Folds share most of their samples, so the leading features of pure noise recur in all of them.
"""

from collections.abc import Mapping
from typing import Any

import polars as pl

from auditkit.contracts.text import say

SHARES = ("fold_share", "sign_agreement")


def caution(row: Mapping[str, Any]) -> str:
    """Empty unless at most half of the folds chose the feature, or some reversed its sign."""
    chosen, agreeing = (row[name] for name in SHARES)
    rare = chosen is not None and chosen <= 0.5
    opposed = 1 - agreeing if agreeing is not None and agreeing < 1 else 0
    return str(say("drivers-caution", rare=rare, chosen=chosen, opposed=opposed))


def with_cautions(features: pl.DataFrame) -> pl.DataFrame:
    """The table with a column of cautions, if there are any, in place of its shares."""
    cautions = [caution(row) for row in features.iter_rows(named=True)]
    bare = features.drop(SHARES)
    return bare.with_columns(caution=pl.Series(cautions)) if any(cautions) else bare

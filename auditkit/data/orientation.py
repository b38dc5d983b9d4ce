"""Tells whether a matrix has its samples in its rows or in its columns."""

from dataclasses import replace

from auditkit.contracts.source import Matrix, Wide
from auditkit.data.layouts import Parsed
from auditkit.data.sample_ids import ListedIds
from auditkit.errors import InputError


def lies_transposed(
    parsed: Parsed, matrix: Matrix, listed: ListedIds, name: str, *, strict: bool
) -> bool:
    """Whether the samples head the columns of the block `name`, which was read as wide."""
    plain = all(isinstance(naming, str) for naming in (matrix.samples, matrix.features))
    if not isinstance(matrix.layout, Wide) or not plain or (strict and parsed.oriented):
        return False
    if matrix.samples_in:
        return matrix.samples_in == "columns"
    axes = parsed.records["id"], parsed.features["id"]
    if not strict and listed.count(axes[0]) > len(listed.names) / 2:
        return False
    # Exact spellings decide if there are any: features X1 and X2 are not the samples 1 and 2.
    down, across = map(replace(listed, loosely=False).count, axes)
    if not down and not across:
        down, across = map(listed.count, axes)
    if not down or not across:
        return across > down
    rivals = 2 * across >= min(down, parsed.features.height)
    if across > down or (strict and rivals):
        raise InputError(
            f"The cohort's ids occur both down its first column ({down:,} of "
            f"{parsed.records.height:,} rows) and across its header ({across:,} of "
            f"{parsed.features.height:,} columns), so it is unclear which are the samples. If each "
            f'column is a sample, add `samples_in = {{ {name} = "columns" }}` to the cohort\'s '
            'keys; if each row is, write "rows". Or give samples ids that no feature has.'
        )
    return False

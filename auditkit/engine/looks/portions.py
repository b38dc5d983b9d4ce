"""Lets two cohorts that are cut from one file of outcomes each keep their own label.

Unlocking one seal spends the blindness of every seal on the same file, so that a new name does not
lock outcomes again. A seal whose patients no earlier seal of that file holds is a *portion* of its
own. A seal that shares even one patient with an earlier seal takes all of that seal's portions.
"""

import polars as pl

from auditkit.cohorts.members import StudyCohort, included
from auditkit.data.readers.spelling import fold
from auditkit.ledger.writer import Draft
from auditkit.record.study import Record


def name_portions(record: Record, draft: Draft, member: StudyCohort) -> None:
    """Gives a format 2 external seal its `portions`, unless it has just the first, which is 0."""
    files = set(draft.fields["outcomes"])
    seals = record.history.seals.values()
    earlier = [s for s in seals if s["cohort"] != "holdout" and files.intersection(s["outcomes"])]
    if record.ledger.format == 1 or not earlier or member.index is None:
        return  # a custodian releases a table whole
    own = _ids(_sealed_samples(draft.folder.joinpath("tables/samples.parquet").read_bytes()))
    in_file = set(map(fold, [*member.index.samples, *member.cohort.unlisted["outcomes"]]))
    portions: set[int] = set()
    for seal in earlier:
        theirs = _sealed_samples(record.ledger.checked(seal, "tables/samples.parquet").read_bytes())
        # Under another column of ids, the same patients would seem to be others.
        known = all(fold(one) in in_file or fold(group) in in_file for one, group in theirs.rows())
        if not known or own & _ids(theirs):
            portions.update(seal.get("portions", [0]))
    if portions != {0}:
        draft.fields["portions"] = sorted(portions or [len(record.entries)])


def _sealed_samples(table: bytes) -> pl.DataFrame:
    return included(pl.read_parquet(table)).select("sample", "group")


def _ids(samples: pl.DataFrame) -> set[str]:
    return set(map(fold, [*samples["sample"], *samples["group"]]))

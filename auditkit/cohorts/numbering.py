"""Asks whether sample 1 of one table is sample 1 of another, when nothing else tells."""

import polars as pl

from auditkit.cohorts.members import included
from auditkit.cohorts.overlap import CohortSamples, pairs_by_profile
from auditkit.data.sample_ids import counted
from auditkit.errors import listing

_MOST = 0.8


def numbering_question(later: CohortSamples, other: CohortSamples) -> str | None:
    """What to ask if both cohorts count their samples or patients from 1, or else None."""
    answered = later.keys.numbering or other.keys.numbering == "own" or later.keys.exact_ids
    if answered or later.tables & other.tables:
        return None
    for noun, column in (("samples", "sample"), ("patients", "group")):
        ids = [cohort.samples[column].unique().sort() for cohort in (later, other)]
        words = [counted(ids[0])]
        if not words[0].count():
            continue
        words.append(counted(ids[1]))
        in_both = list(set(words[0].drop_nulls()) & set(words[1].drop_nulls()))
        if all(one.is_in(in_both).sum() >= _MOST * len(one) for one in words):
            if _profiles_confirm(later, other, "ids" if column == "sample" else "patients"):
                continue
            first = sorted(ids[0].filter(words[0].is_not_null()), key=lambda id: (len(id), id))[:3]
            return (
                f"{later.name} and {other.name} both number their {noun} from the start "
                f"({listing(first)}), so it is unclear whether they are the same {noun}. If each "
                f'has its own, give {later.name} `numbering = "own"`. If one number means the '
                'same in both, give it `numbering = "shared"`.'
            )
    return None


def _profiles_confirm(later: CohortSamples, other: CohortSamples, ids: str) -> bool:
    """Whether most of the ids that both cohorts use have one profile in both."""
    ours, theirs = (getattr(cohort, ids).select("sample", "key") for cohort in (later, other))
    ours = ours.join(included(later.samples), on="sample", how="semi")
    shared = ours.join(theirs, on="key", how="semi")["key"].unique().sort()
    if shared.is_empty():
        return True
    some = pl.col("key").is_in(shared.gather_every(len(shared) // 500 + 1).implode())
    parts = [
        CohortSamples(one.name, one.keys, keyed.filter(some), one.blocks, one.aliases)
        for one, keyed in ((later, ours), (other, theirs))
    ]
    for twins in pairs_by_profile(*parts):
        keyed = twins.join(ours, on="sample").join(
            theirs, left_on="other_sample", right_on="sample"
        )
        confirmed = keyed.filter(pl.col("key") == pl.col("key_right"))["key"].n_unique()
        if confirmed > parts[0].samples["key"].n_unique() / 2:
            return True
    return False

"""Makes one group of the samples that are one patient's, before any split or seal."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from auditkit.cohorts.members import StudyCohort, included
from auditkit.cohorts.overlap import (
    CohortSamples,
    as_pairs,
    in_each_block,
    pairs_by_id,
    pairs_by_profile,
    rows_of_block,
)
from auditkit.contracts.findings import Guardrail
from auditkit.data.identity import repeated_profiles, same_block, thinned
from auditkit.data.likeness import FEWEST_FEATURES, most_telling
from auditkit.data.patients import with_linked_groups
from auditkit.data.readers.spelling import one_spelling
from auditkit.data.replicates import replicates
from auditkit.modelling.features import positions
from auditkit.threads import one_native_thread

GROUPED_BY = "grouped_by"
"""The column of the samples' table that says why a sample joined another's group."""
_CLUSTERED = "one of a cluster of like samples"


def linked_samples(cohorts: Sequence[CohortSamples]) -> pl.DataFrame:
    """The cohorts' samples in one table, with one group for all that the identity audit links.

    Two cohorts may name their patients apart, or spell an id otherwise, or one may not know them.
    """
    samples = pl.concat([cohort.samples for cohort in cohorts], how="diagonal")
    rows = samples.with_row_index("row")
    if len(cohorts) > 1:
        spelled = [pl.format(f"{of}:{{}}", one_spelling(rows[of])) for of in ("sample", "group")]
        links = pl.concat(rows.select("row", link=link) for link in spelled)
        samples = with_linked_groups(samples, links)
    if all(cohort.keys.exact_ids for cohort in cohorts):
        return samples
    places = samples.with_row_index("row").select("origin", "sample", "row", "group")
    pairs = (
        pl.concat(_pairs(cohorts))
        .join(places, on=["origin", "sample"], maintain_order="left")
        .join(
            places,
            left_on=["other_cohort", "other_sample"],
            right_on=["origin", "sample"],
            maintain_order="left",
        )
        .filter(pl.col("group") != pl.col("group_right"))
        .with_row_index("pair")
    )
    if pairs.is_empty():
        return samples
    ends = pl.concat(
        pairs.select("basis", row=end, link=pl.col("pair").cast(pl.String))
        for end in ("row", "row_right")
    )
    why = ends.unique("row", keep="first", maintain_order=True).sort("row")
    reasons = pl.Series(GROUPED_BY, [None] * len(samples), pl.String)
    samples = samples.with_columns(reasons.scatter(why["row"], why["basis"]))
    return with_linked_groups(samples, ends.drop("basis"))


def with_replicates_linked(
    samples: pl.DataFrame, members: Iterable[StudyCohort], derived: Collection[str]
) -> pl.DataFrame:
    """`samples`, with one group for each cluster of like samples that name no patient."""
    for member in members:
        unnamed = included(samples.with_row_index("row")).filter(
            ~pl.col("group_known"), origin=member.name
        )
        if member.keys.exact_ids or (found := _clustered(unnamed, member, derived)) is None:
            continue
        if GROUPED_BY not in samples.columns:
            samples = samples.with_columns(pl.lit(None, pl.String).alias(GROUPED_BY))
        reasons = samples[GROUPED_BY].clone().scatter(found["row"], _CLUSTERED)
        samples = with_linked_groups(samples.with_columns(reasons), found.select("row", "link"))
    return samples


def _clustered(
    rows: pl.DataFrame, member: StudyCohort, derived: Collection[str]
) -> pl.DataFrame | None:
    """The rows whose cluster, named by `link`, joins several groups in any one block."""
    found: list[pl.DataFrame] = []
    measured = [block for name, block in member.blocks.items() if name not in derived]
    rows = rows.sort("sample")
    for block in [*measured, *member.imported.values()] if len(rows) else ():
        own = rows.with_columns(at=positions(rows["sample"], block.samples)).filter(
            pl.col("at") >= 0
        )
        columns = positions(most_telling(block), block.features)
        values = block.values[np.ix_(own["at"].to_numpy(), columns)]
        predicted = not any(block is one for one in measured)
        if predicted:  # a points score, or a mean by lineage, gives strangers one prediction
            distinct = np.sort(np.unique(values, axis=0, return_index=True)[1])
            own, values = own[distinct], values[distinct]
        lineage = own["lineage"].replace("", None).rank("dense").fill_null(0).to_numpy()
        with one_native_thread():
            first = replicates(values, lineage, 1 if predicted else FEWEST_FEATURES)
        if first is not None:
            link = pl.format(f"{len(found)}:{{}}", pl.Series(first))
            own = own.select("row", "group", link=link)
            found.append(own.filter(pl.col("group").n_unique().over("link") > 1))
    return pl.concat(found) if sum(map(len, found)) else None


def regrouped(samples: pl.DataFrame) -> pl.DataFrame:
    """Those of the used samples that the audit put in one group with another patient's."""
    if GROUPED_BY not in samples.columns:
        return samples.clear()
    return included(samples).filter(pl.col(GROUPED_BY) != _CLUSTERED)


def replicate_guardrails(name: str, rows: pl.DataFrame) -> list[Guardrail]:
    """Tells of the clusters among `rows` that were taken for patients."""
    if GROUPED_BY not in rows.columns or not len(own := rows.filter(grouped_by=_CLUSTERED)):
        return []
    largest = own.sort(-pl.len().over("group").cast(pl.Int64), "group", "sample")["sample"]
    return [
        Guardrail.from_rule(
            "replicates-grouped",
            name=name,
            count=len(own),
            groups=own["group"].n_unique(),
            samples=largest[:2].to_list(),
        )
    ]


def replicates_advice(name: str, rows: pl.DataFrame) -> str:
    """How to settle who is who, if clusters were taken for patients; otherwise ""."""
    return "".join(
        f"{grouped.observed} Name the patients in `columns.group` or, if the clusters are "
        "subtypes, name those in `columns.stratum`."
        for grouped in replicate_guardrails(name, rows)
    )


def _pairs(cohorts: Sequence[CohortSamples]) -> Iterator[pl.DataFrame]:
    for at, cohort in enumerate(cohorts):
        yield _between(cohort, cohort, _by_cross_reference(cohort))
        for other in cohorts[:at]:
            yield from (_between(cohort, other, pairs) for pairs in pairs_by_id(cohort, other))
    compared: list[CohortSamples] = []
    for cohort in _one_for_each_set_of_files(cohorts):
        new = _with_new_profiles(cohort, compared)
        for pairs in in_each_block(partial(_repeats_within, new), new.blocks):
            yield _between(new, new, pairs)
        for other in compared:
            blocks = {
                name: thinned(block) if block.features == other.blocks[name].features else block
                for name, block in new.blocks.items()
            }
            found = pairs_by_profile(replace(new, blocks=blocks), other)
            yield from (_between(new, other, pairs) for pairs in found)
        compared.append(new)


def _repeats_within(cohort: CohortSamples, name: str) -> pl.DataFrame:
    block = cohort.blocks[name]
    # The block is kept with the answer, so that no other can take its id.
    key = id(block), frozenset(cohort.samples["sample"]).intersection(block.samples)
    if key not in cohort.searched:
        cohort.searched[key] = block, repeated_profiles(rows_of_block(block, cohort.samples))
    return as_pairs(cohort.searched[key][1], name)


def _between(one: CohortSamples, other: CohortSamples, pairs: pl.DataFrame) -> pl.DataFrame:
    """The pairs, with the cohort that each end comes from."""
    ours = one.samples.select("sample", "origin")
    theirs = other.samples.select(other_sample="sample", other_cohort="origin")
    pairs = pairs.join(ours, on="sample", maintain_order="left")
    return pairs.join(theirs, on="other_sample", maintain_order="left")


def _one_for_each_set_of_files(cohorts: Sequence[CohortSamples]) -> list[CohortSamples]:
    """Cohorts with the same blocks as one, so that their profiles are searched once."""
    merged: list[CohortSamples] = []
    for cohort in cohorts:
        at = next((at for at, other in enumerate(merged) if _same_blocks(cohort, other)), None)
        if at is None:
            merged.append(cohort)
            continue
        both = pl.concat([included(one.samples) for one in (merged[at], cohort)], how="diagonal")
        samples = both.unique("sample", keep="first", maintain_order=True)
        merged[at] = replace(merged[at], samples=samples)
    return merged


def _same_blocks(one: CohortSamples, other: CohortSamples) -> bool:
    return one.blocks.keys() == other.blocks.keys() and all(
        same_block(block, other.blocks[name]) for name, block in one.blocks.items()
    )


def _by_cross_reference(cohort: CohortSamples) -> pl.DataFrame:
    """Samples of one cohort that another provider knows by one id."""
    first = pl.col("sample").min().over("folded")
    return cohort.xrefs.select("sample", other_sample=first, basis=pl.lit("cross-reference"))


def _with_new_profiles(cohort: CohortSamples, earlier: Sequence[CohortSamples]) -> CohortSamples:
    """The used samples, less those that an earlier cohort has under one id with the same values."""
    samples = included(cohort.samples)
    for other in earlier:
        both = samples.join(other.samples, on="sample", how="semi")
        if len(both) and all(_same_rows(cohort, other, name, both) for name in cohort.blocks):
            samples = samples.join(both, on="sample", how="anti")
    return replace(cohort, samples=samples)


def _same_rows(one: CohortSamples, other: CohortSamples, block: str, samples: pl.DataFrame) -> bool:
    a, b = (rows_of_block(cohort.blocks[block], samples).values for cohort in (one, other))
    return np.array_equal(a, b, equal_nan=True)

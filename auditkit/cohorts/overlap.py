"""The identity audit: which of a cohort's samples an earlier cohort already holds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from auditkit.contracts.block import Block
from auditkit.data.identity import near_identical
from auditkit.data.readers.spelling import fold, one_spelling
from auditkit.modelling.features import positions

SCHEMA = dict.fromkeys(("sample", "other_cohort", "other_sample", "basis"), pl.String)


@dataclass(frozen=True)
class CohortSamples:
    """The samples that a cohort puts to use."""

    name: str
    source: str
    samples: pl.DataFrame
    blocks: Mapping[str, Block]
    aliases: Path | None


def find_overlap(later: CohortSamples, earlier: Sequence[CohortSamples]) -> pl.DataFrame:
    """One row for each overlapping sample, with the most direct evidence found."""
    samples = later.samples
    found = [pairs for other in earlier for pairs in _pairs(later, other)]
    found.append(samples.drop_nulls("overlap").select("sample", basis="overlap"))
    direct = pl.concat([pl.DataFrame(schema=SCHEMA), *found], how="diagonal")
    direct = direct.unique("sample", keep="first", maintain_order=True)
    patients = samples.select("sample", "group")
    siblings = (
        direct.join(patients, on="sample", maintain_order="left")
        .drop("sample")
        .join(patients, on="group", maintain_order="left_right")
        .with_columns(basis=pl.lit("same patient as an overlapping sample"))
    )
    everyone = pl.concat([direct, siblings.select(*SCHEMA)])
    return everyone.unique("sample", keep="first", maintain_order=True).sort("sample")


def with_linked_patients(samples: pl.DataFrame) -> pl.DataFrame:
    """Development cohorts' samples, with one name for patients that a shared sample links.

    Two cohorts may number their patients apart, or spell an id otherwise, or one may not know them.
    """
    if samples["origin"].n_unique() == 1:
        return samples
    ranked = samples.with_row_index("_row").sort(~pl.col("group_known"), "origin", "group")
    links = ranked.select(one_spelling(ranked["sample"]), one_spelling(ranked["group"]))
    first = pl.int_range(len(links), eager=True).alias("first")
    spread = pl.col("first").min().over("sample")
    while True:
        known = links.with_columns(first).with_columns(spread)
        reached = known.select(pl.col("first").min().over("group")).to_series()
        if reached.equals(first):
            named = ranked.with_columns(pl.col("group", "group_known").gather(first))
            return named.sort("_row").drop("_row")
        first = reached


def _pairs(later: CohortSamples, other: CohortSamples) -> Iterator[pl.DataFrame]:
    ids = pl.concat_list("sample", pl.col("xrefs").str.split(";"))
    keys = {"same id": pl.concat_list("sample"), "same patient": pl.concat_list("group")}
    # A bare number is local to its provider, so across two sources it shows nothing.
    meaningless = r"^\d*$" if later.source != other.source else "^$"
    label = pl.lit(other.name).alias("other_cohort")
    for basis, key in (keys | {"cross-reference": ids}).items():
        ours, theirs = (
            party.samples.select("sample", key=key)
            .explode("key")
            .with_columns(pl.col("key").map_elements(fold, return_dtype=pl.String))
            .filter(~pl.col("key").str.contains(meaningless))
            for party in (later, other)
        )
        shared = ours.join(theirs.rename({"sample": "other_sample"}), on="key")
        yield shared.sort("sample", "other_sample").select(
            "sample", label, "other_sample", basis=pl.lit(basis)
        )
    for name in (name for name in later.blocks if name in other.blocks):
        new, known = (rows_of_block(one.blocks[name], one.samples) for one in (later, other))
        twins = near_identical(new, known, later.aliases)
        yield twins.sort("sample", "other").select(
            "sample", label, other_sample="other", basis=pl.lit(f"near-identical {name} profile")
        )


def rows_of_block(block: Block, samples: pl.DataFrame) -> Block:
    """The rows that a block has for these samples, by id."""
    rows = positions(samples["sample"].unique().sort(), block.samples)
    rows = rows[rows >= 0]
    return Block([block.samples[row] for row in rows], block.features, block.values[rows])

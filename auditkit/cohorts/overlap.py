"""The identity audit: which of a cohort's samples an earlier cohort already holds."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import polars as pl

from auditkit.contracts.block import Block
from auditkit.data.identity import near_identical
from auditkit.data.sample_ids import DIFFERENCES, counted, id_forms, told_apart
from auditkit.modelling.features import positions
from auditkit.protocol.schema import CohortKeys
from auditkit.threads import one_native_thread, side_by_side

SCHEMA = dict.fromkeys(("sample", "other_cohort", "other_sample", "basis"), pl.String)
LOOKALIKE = "a similar id, perhaps by coincidence"
"""The basis for KM-H2 and KMH-2. It still counts as overlap, which is the safer error."""


@dataclass(frozen=True)
class CohortSamples:
    """The samples that a cohort puts to use."""

    name: str
    keys: CohortKeys
    samples: pl.DataFrame
    blocks: Mapping[str, Block]
    aliases: Path | None = None
    tables: frozenset[object] = field(default_factory=frozenset)
    """The files that it was read from. Cohorts that share one have the same ids."""
    searched: dict[object, tuple[Block, pl.DataFrame]] = field(default_factory=dict)
    """The twins found so far within a block's rows. Several steps ask for the same rows."""

    @cached_property
    def ids(self) -> pl.DataFrame:
        """Each sample, with the forms of its id."""
        return self._forms(self.samples["sample"], self.samples["sample"])

    @cached_property
    def patients(self) -> pl.DataFrame:
        """Each sample, with the forms of its patient's id and of the patient in its barcode."""
        groups = self._forms(self.samples["sample"], self.samples["group"])
        if self.keys.exact_ids:
            return groups
        barcodes = pl.concat([self.ids, groups]).drop_nulls("patient")
        return pl.concat([groups, self._forms(barcodes["sample"], barcodes["patient"])])

    @cached_property
    def xrefs(self) -> pl.DataFrame:
        """Each sample, with the forms of each id that it has at another provider."""
        given = self.samples.filter(pl.col("xrefs") != "").with_columns(
            pl.col("xrefs").str.split(";")
        )
        each = given.select("sample", "xrefs").explode("xrefs").filter(pl.col("xrefs") != "")
        return self._forms(each["sample"], each["xrefs"])

    @staticmethod
    def _forms(samples: pl.Series, ids: pl.Series) -> pl.DataFrame:
        return id_forms(ids).with_columns(sample=samples)


def find_overlap(later: CohortSamples, earlier: Sequence[CohortSamples]) -> pl.DataFrame:
    """One row for each overlapping sample, with the most direct evidence found."""
    samples = later.samples
    found = [
        pairs.with_columns(other_cohort=pl.lit(other.name))
        for other in earlier
        for pairs in (*pairs_by_id(later, other), *pairs_by_profile(later, other))
    ]
    found.append(samples.drop_nulls("overlap").select("sample", basis="overlap"))
    direct = pl.concat([pl.DataFrame(schema=SCHEMA), *found], how="diagonal")
    direct = direct.sort(pl.col("basis") == LOOKALIKE, maintain_order=True)
    direct = direct.unique("sample", keep="first", maintain_order=True)
    patients = samples.select("sample", "group")
    siblings = (
        direct.join(patients, on="sample", maintain_order="left")
        .drop("sample")
        .unique("group", keep="first", maintain_order=True)
        .join(patients, on="group", maintain_order="left_right")
        .with_columns(
            basis=pl.when(basis=LOOKALIKE)
            .then("basis")
            .otherwise(pl.lit("same patient as an overlapping sample"))
        )
    )
    everyone = pl.concat([direct, siblings.select(*SCHEMA)])
    return everyone.unique("sample", keep="first", maintain_order=True).sort("sample")


def pairs_by_id(later: CohortSamples, other: CohortSamples) -> Iterator[pl.DataFrame]:
    """Each `sample` of `later` with an `other_sample` and the `basis`, the strongest first."""
    forms = ["folded"] if later.keys.exact_ids else list(DIFFERENCES)
    own_numbers = "own" in (later.keys.numbering, other.keys.numbering)
    # A bare number is local to its provider, so across two sources it is no cross-reference.
    apart = later.keys.source != other.keys.source
    no_number = ~pl.col("folded").str.contains(r"^\d*$") | pl.lit(not apart)
    for basis, ours, theirs in (
        ("same id", later.ids, other.ids),
        ("same patient", later.patients, other.patients),
    ):
        if own_numbers:
            ours = ours.filter(counted(ours["id"], after_any_word=True).is_null())
        if later.keys.exact_ids:
            ours = ours.filter(no_number)
        for form in forms:
            but_for = "" if form == "folded" else f" but for {DIFFERENCES[form]}"
            yield _shared(ours, theirs, form, f"{basis}{but_for}")
    for form in forms if len(later.xrefs) or len(other.xrefs) else ():
        sides = ((later.xrefs, pl.concat([other.ids, other.xrefs])), (later.ids, other.xrefs))
        found = [_shared(a.filter(no_number), b, form, "cross-reference") for a, b in sides]
        yield pl.concat(found).sort("sample", "other_sample")


def _shared(ours: pl.DataFrame, theirs: pl.DataFrame, form: str, basis: str) -> pl.DataFrame:
    theirs = theirs.filter(pl.col(form).is_in(ours[form].implode()))
    first = theirs.sort("sample", "id").unique(form, keep="first")
    pairs = ours.join(first.select(form, other_sample="sample", other_id="id"), on=form)
    bases = [
        LOOKALIKE if form != "folded" and told_apart(*ids) else basis
        for ids in pairs.select("id", "other_id").rows()
    ]
    pairs = pairs.select("sample", "other_sample").with_columns(
        basis=pl.Series(bases, dtype=pl.String)
    )
    return pairs.sort("sample", "other_sample", pl.col("basis") == LOOKALIKE)


def pairs_by_profile(later: CohortSamples, other: CohortSamples) -> Iterator[pl.DataFrame]:
    def search(name: str) -> pl.DataFrame:
        twins = near_identical(
            rows_of_block(later.blocks[name], later.samples),
            rows_of_block(other.blocks[name], other.samples),
            later.aliases,
            spare_lookalikes=not later.keys.exact_ids,
        )
        return as_pairs(twins, name)

    yield from in_each_block(search, [name for name in later.blocks if name in other.blocks])


def in_each_block(
    search: Callable[[str], pl.DataFrame], names: Iterable[str]
) -> list[pl.DataFrame]:
    # Between a search's short products, further BLAS threads would only spin.
    with one_native_thread():
        return side_by_side(search, names)


def as_pairs(twins: pl.DataFrame, block: str) -> pl.DataFrame:
    basis = pl.lit(f"near-identical {block} profile")
    return twins.select("sample", other_sample="other", basis=basis)


def rows_of_block(block: Block, samples: pl.DataFrame) -> Block:
    """The rows that a block has for these samples, by id."""
    rows = positions(samples["sample"].unique().sort(), block.samples)
    rows = rows[rows >= 0]
    return Block([block.samples[row] for row in rows], block.features, block.values[rows])

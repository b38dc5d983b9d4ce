"""Gives each patient one name, however the ids that lead to the patient are written."""

from itertools import combinations

import numpy as np
import polars as pl

from auditkit.data.sample_ids import id_forms, told_apart
from auditkit.data.unknowns import says_unknown
from auditkit.resources import registry

_MOST_SPELLINGS = 20


def known_patients(ids: pl.Series) -> pl.Series:
    """The ids, with null for "not reported", `'--`, -999 and the like."""
    nobody = says_unknown(ids, ["", *registry("identifiers")["unknown_patient"]])
    return ids.set((nobody | ids.str.contains(r"^-(1|9+)(\.0+)?$")).fill_null(False), None)


def with_one_name_a_patient(samples: pl.DataFrame) -> pl.DataFrame:
    """One table's samples, with P-01 and P1 as one patient, and a barcode's patient filled in."""
    forms = id_forms(samples["sample"])
    named = forms["patient"].is_not_null() & ~samples["group_known"]
    if named.any():
        start = r"^(?i)(tcga.?\w{2}.?\w{4}|target.\d\d.\w{6}|gtex.[a-z\d]{4,5})"
        patient = pl.when(named).then(pl.col("sample").str.extract(start))
        samples = samples.with_columns(
            group=pl.coalesce(patient, "group"), group_known=named | pl.col("group_known")
        )
    groups = forms if samples["group"].equals(samples["sample"]) else id_forms(samples["group"])
    links = [pl.coalesce(forms["patient"], groups["patient"]), *map(pl.lit, _spellings(groups))]
    keyed = samples.with_row_index("row")
    return with_linked_groups(
        samples,
        pl.concat(
            keyed.select("row", link=pl.format(f"{kind}:{{}}", link))
            for kind, link in enumerate(links)
        ),
    )


def _spellings(forms: pl.DataFrame) -> list[pl.Series]:
    """For each form, a key for the ids that one table spells in several ways, else null."""
    keys = []
    for form in ("number", "bare", "key"):
        several = forms.unique("id").filter(pl.col(form).is_duplicated()).group_by(form).agg("id")
        same = [
            key
            for key, ids in several.rows()
            if not any(told_apart(a, b) for a, b in combinations(sorted(ids)[:_MOST_SPELLINGS], 2))
        ]
        keys.append(forms.select(pl.when(pl.col(form).is_in(same)).then(form)).to_series())
    return keys


def with_linked_groups(samples: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """`samples`, where rows that share a link, directly or through others, share a group.

    `links` has a `row` of `samples` and a `link`. A known patient gives the group its name.
    """
    links = links.drop_nulls().filter(pl.col("link").is_duplicated())
    if links.is_empty():
        return samples
    order = [~pl.col("group_known"), *samples.select(pl.col("^origin$")).columns, "group"]
    ranked = samples.with_row_index("row").sort(order, maintain_order=True)
    own = ranked.select("row", link=pl.format("group {}", "group"))
    links = pl.concat([links.cast({"row": own["row"].dtype}), own])
    place = np.argsort(ranked["row"].to_numpy())
    rows, codes = place[links["row"].to_numpy()], links["link"].rank("dense").to_numpy()
    first = np.arange(len(samples))
    while True:
        least = np.full(codes.max() + 1, len(samples))
        np.minimum.at(least, codes, first[rows])
        reached = first.copy()
        np.minimum.at(reached, rows, least[codes])
        np.minimum.at(reached, first, reached.copy())  # with the next line, halves a long chain
        reached = reached[reached]
        if np.array_equal(reached, first):
            return samples.with_columns(ranked["group", "group_known"][first[place]])
        first = reached

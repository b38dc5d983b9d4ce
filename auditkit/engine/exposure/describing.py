"""Describes outcomes that were just read, in the form in which readings are compared."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from auditkit.cohorts.assembly import Assembly
from auditkit.contracts.base import Floats, Ints
from auditkit.contracts.block import Block
from auditkit.contracts.outcomes import Survival
from auditkit.data.ids import match_features
from auditkit.engine.exposure import Reading
from auditkit.engine.exposure.profile_marks import profile_marks
from auditkit.engine.exposure.sketches import Features
from auditkit.engine.same_order import ranks_of
from auditkit.modelling.features import positions
from auditkit.record.matrices import cells_at


def reading_of(
    assembly: Assembly, rows: pl.DataFrame, targets: Sequence[str], values: Floats
) -> Reading:
    members = [assembly.members[origin] for origin in rows["origin"].unique(maintain_order=True)]
    names, columns = ordered_columns(assembly, targets, values)
    cohort = _whole_cohort(assembly, rows)
    return Reading(
        rows["sample"].to_list(),
        names,
        columns,
        files=sorted({digest for member in members for digest in member.outcome_digests}),
        features=_features(assembly, cohort, _as_scores(assembly, targets, columns)),
        unread=cohort["sample"][len(rows) :].to_list(),
        files_beside=[
            one for member in assembly.members.values() for one in member.outcome_digests
        ],
        profiles=profile_marks(assembly, rows),
        aliases=_aliases(rows),
    )


def _aliases(rows: pl.DataFrame) -> tuple[list[str], list[int]]:
    numbered = rows.with_row_index("row")
    patients = numbered.filter("group_known").select("row", alias=pl.col("group").cast(pl.String))
    xrefs = numbered.select("row", alias=pl.col("xrefs").str.split(";")).explode("alias")
    both = pl.concat([patients, xrefs.filter(pl.col("alias") != "")])
    both = both.unique("alias", keep="first", maintain_order=True)
    return both["alias"].to_list(), both["row"].to_list()


def ordered_columns(
    assembly: Assembly, targets: Sequence[str], values: Floats
) -> tuple[list[str], Floats]:
    """The outcomes, with survival as a time and a status, whose order no horizon changes."""
    if not (timed := _timed(assembly, targets)):
        return list(targets), values
    times, events = Survival.unpack(values[:, timed])
    columns = np.hstack([values, np.where(np.isnan(times), np.nan, events)])
    columns[:, timed] = times
    return [*targets, *(f"the status of {targets[at]}" for at in timed)], columns


def _timed(assembly: Assembly, targets: Sequence[str]) -> list[int]:
    return [at for at, t in enumerate(targets) if isinstance(assembly.keys.type_of(t), Survival)]


def _as_scores(assembly: Assembly, targets: Sequence[str], columns: Floats) -> Floats:
    """Targets by samples. Survival is the events less those expected, as in the log-rank test."""
    if not (timed := _timed(assembly, targets)):
        return columns.T
    scores = columns[:, : len(targets)].T.copy()
    for at, events in zip(timed, columns[:, len(targets) :].T, strict=True):
        [times] = ranks_of(scores[[at]])
        at_risk = np.bincount(times)[::-1].cumsum()[::-1]
        scores[at] = events - (np.bincount(times, np.nan_to_num(events)) / at_risk).cumsum()[times]
    return scores


def _whole_cohort(assembly: Assembly, rows: pl.DataFrame) -> pl.DataFrame:
    """A holdout and its development rows go together, since another study may split them anew."""
    cohort = rows.select(pl.col("origin", "sample").cast(pl.String))
    if not len(rows) or rows["origin"][0] not in assembly.protocol.development:
        return cohort
    internal = assembly.rows("development", "holdout").select("origin", "sample")
    internal = internal.filter(~pl.col("origin").is_in(list(assembly.absent)))
    rest = internal.join(cohort, on=cohort.columns, how="anti", maintain_order="left")
    return pl.concat([cohort, rest])


def _features(assembly: Assembly, cohort: pl.DataFrame, scores: Floats) -> Features | None:
    """A cohort without features is known by its imported predictions."""
    # A sample that two cohorts hold would be its own nearest neighbour.
    first = cohort["sample"].is_first_distinct().to_numpy()
    names: dict[str, Sequence[str]] = {}
    parts: list[tuple[Block, Ints, Ints, Ints, int]] = []
    for origin in cohort["origin"].unique(maintain_order=True):
        member = assembly.members[origin]
        own = np.flatnonzero((cohort["origin"] == origin).to_numpy() & first)
        for name, block in (member.blocks or member.imported).items():
            features = match_features(names.setdefault(name, block.features), block.features)
            start = sum(map(len, list(names.values())[: list(names).index(name)]))
            parts.append(
                (block, own, positions(cohort["sample"][own], block.samples), features, start)
            )

    def values(wanted: Ints) -> Floats:
        found = np.full((len(wanted), len(cohort)), np.nan)
        for block, own, samples, features, start in parts:
            if len(at := np.flatnonzero((wanted >= start) & (wanted < start + len(features)))):
                cells = cells_at(block.values, samples, features[wanted[at] - start], np.nan)
                found[np.ix_(at, own)] = cells.T
        return found

    return Features(names, len(cohort), values, scores) if any(map(len, names.values())) else None

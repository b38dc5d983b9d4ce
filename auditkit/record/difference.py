"""How two studies differ: in protocol, inputs, labels and results."""

import difflib
from dataclasses import dataclass

import polars as pl

from auditkit.record.study import Record

_KEYS = ("cohort", "split", "model", "metric")


@dataclass(frozen=True)
class Difference:
    shared_entries: int
    """How many leading ledger entries are the same: more than 0 means a copy or a fork."""
    protocol: str
    """A unified diff of the protocols in force, with their inputs' digests."""
    results: pl.DataFrame
    """Overall metrics whose estimate or label differs, or that only one study has."""

    @property
    def same(self) -> bool:
        return not self.protocol and self.results.is_empty()


def protocol_diff(
    before: tuple[str, list[dict]], after: tuple[str, list[dict]], names: tuple[str, str]
) -> str:
    """Each side is a protocol's text with its inputs."""
    old, new = (
        [*text.splitlines(), *(f"# {i['cohort']}: {i['name']} {i['sha256']}" for i in inputs)]
        for text, inputs in (before, after)
    )
    return "".join(f"{line}\n" for line in difflib.unified_diff(old, new, *names, lineterm=""))


def difference(first: Record, second: Record) -> Difference:
    sides = [(record.protocol_text, record.inputs) for record in (first, second)]
    results = _overall(first).join(
        _overall(second),
        on=_KEYS,
        how="full",
        coalesce=True,
        nulls_equal=True,
        suffix="_second",
        maintain_order="left_right",
    )
    same = pl.col("estimate").is_close(pl.col("estimate_second"), rel_tol=1e-7, abs_tol=1e-14)
    same = same.fill_null(False)
    same &= pl.col("evidence") == pl.col("evidence_second")
    return Difference(
        sum(a == b for a, b in zip(first.entries, second.entries, strict=False)),
        protocol_diff(sides[0], sides[1], (str(first.folder), str(second.folder))),
        results.filter(~same),
    )


def _overall(record: Record) -> pl.DataFrame:
    schema = dict.fromkeys(_KEYS, pl.String) | {"estimate": pl.Float64, "evidence": pl.String}
    if "metrics" not in record.table_names:
        return pl.DataFrame(schema=schema)
    return record.overall_metrics().drop_nulls("estimate").select(*schema)

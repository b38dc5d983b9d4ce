"""Refuses to merge rows that are no replicates, such as a curve's AUC, R² and slope."""

import json
import re
from collections.abc import Sequence

import polars as pl

from auditkit.contracts.source import Long, Matrix, Wide
from auditkit.data.assemble import names_of
from auditkit.data.folder import Folder
from auditkit.data.layouts import Parsed
from auditkit.data.readers.sheet import as_text
from auditkit.data.readers.spelling import column_key
from auditkit.errors import InputError, listing

_CONDITION = re.compile(
    r"\b(doses?|dosage|conc|concentration|time|timepoint|hours?|days?|weeks?|duration|visit|"
    r"metric|measure|parameter|statistic|variable|readout|units?|treatment|condition|"
    r"drug|compound|target)\b"
)
_DESCRIBES_A_RUN = re.compile(r"\b(min|max|minimum|maximum|date|doubling)\b")
_REPLICATE = re.compile(
    r"\b(\w*replicates?|(bio|tech)?reps?|repeat|plate|batch|run|well|experiment|exp|screen|date|"
    r"library|lane|barcode|aliquot|guide|sgrna|shrna|sirna|passage|operator)\b"
)
_FEW_COLUMNS = 20
_KEY = "key "


def refuse_unlike_repeats(
    folder: Folder, parsed: Parsed, matrix: Matrix, *, outcomes: bool
) -> None:
    """Raise an InputError if a column says that a sample's repeated rows measure other things."""
    if matrix.replicate_columns is None or not parsed.records["id"].is_duplicated().any():
        return
    if (table := _rows_described(folder, parsed, matrix)) is None:
        return
    table = table.drop_nulls(_KEY).filter(pl.len().over(_KEY) > 1)
    exempt = {_KEY, *map(column_key, matrix.replicate_columns)}
    for name in table.columns if len(table) else ():
        if name == _KEY or column_key(name) in exempt or not _tells_apart(table, name):
            continue
        levels = table[name].drop_nulls().unique(maintain_order=True).to_list()
        column = json.dumps(name, ensure_ascii=False)
        keep = f'Choose one with `outcome_where = {{ {column} = "..." }}` in the cohort\'s keys'
        if outcomes and isinstance(matrix.layout, Wide):
            keep += ", or if the column names the targets, give it in `outcome_columns`"
        # Numbers in a table of outcomes could be outcomes.
        shown = (
            f" ({listing(levels)})"
            if all(re.search("[a-df-z]", one.lower()) for one in levels)
            else ""
        )
        raise InputError(
            f'A sample\'s repeated rows differ in the column "{name}"{shown}, so they are no '
            f"replicates, and their average would mean nothing. "
            f"{keep if outcomes else 'Keep the rows of one kind'}. If that column only labels "
            f"replicates, add `replicate_columns = [{column}]`."
        )


def _rows_described(folder: Folder, parsed: Parsed, matrix: Matrix) -> pl.DataFrame | None:
    """For each row of the file, what it would be merged under, and its other cells as text."""
    layout = matrix.layout
    if isinstance(layout, Wide):
        labels = parsed.features["id"].to_list()
        numbers = {
            label: as_text(pl.Series(parsed.values[:, at]))
            for at, label in enumerate(labels)
            if label and (len(labels) <= _FEW_COLUMNS or _CONDITION.search(_words(label)))
        }
        key = pl.Series(_KEY, names_of(parsed.records, matrix.samples), pl.String)
        return parsed.records.with_columns(key, **numbers).drop("id")
    if not isinstance(layout, Long):
        return None
    records, features = _as_list(layout.record), _as_list(layout.feature)
    header = folder.header(matrix.file)
    used = set(map(column_key, [*records, *features, layout.value]))
    others = [n for n in header if n and column_key(n) not in used and header.count(n) == 1]
    if not others:
        return None
    wanted = list(dict.fromkeys([*records, *features, *others]))
    ids, table = folder.outcome_columns(matrix.file, records[:1], wanted)
    samples = pl.Series(names_of(table.with_columns(id=ids), matrix.samples), dtype=pl.String)
    joined = pl.concat_str(samples, *map(table.get_column, features), separator="\t")
    return table.select(*map(table.get_column, others), joined.str.to_lowercase().alias(_KEY))


def _tells_apart(table: pl.DataFrame, name: str) -> bool:
    words, column = _words(name), table[name].alias("level")
    groups = pl.DataFrame([table[_KEY], column]).group_by(_KEY)
    counts = groups.agg(levels=pl.col("level").drop_nulls().n_unique(), rows=pl.len())
    if not (varies := (counts["levels"] > 1).sum()):
        return False
    levels = column.n_unique()
    if _REPLICATE.search(words):
        return False
    # A measurement has about as many values as rows; a dose or a metric recurs.
    if _CONDITION.search(words) and not _DESCRIBES_A_RUN.search(words):
        return 2 * levels <= len(table)
    few = levels <= 2 * counts["levels"].to_numpy().max() and 2 * levels <= len(table)
    return bool(few and varies >= 0.9 * len(counts))


def _words(name: str) -> str:
    return re.sub(r"[\W_\d]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower()


def _as_list(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)

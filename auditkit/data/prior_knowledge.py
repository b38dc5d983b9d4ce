"""Reads files of prior knowledge: lists of features, a signature's weights, and gene sets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.data.readers import spreadsheets
from auditkit.data.readers.inputs import blaming
from auditkit.data.readers.numbers import NumberReader
from auditkit.data.readers.spelling import column_key
from auditkit.data.readers.tables import read_table
from auditkit.errors import InputError, listing

MAX_GMT_BYTES = 200_000_000
_HEADINGS = {
    "feature": ("feature", "gene", "symbol", "marker", "term", "predictor"),
    "target": ("target", "drug", "compound"),
    "weight": ("weight", "coefficient", "coef", "beta", "estimate"),
}
_INTERCEPT = {"intercept", "(intercept)"}


@dataclass(frozen=True)
class Weights:
    """A signature's numbers by target. None stands for every target."""

    weights: dict[str | None, dict[str, float]]
    intercepts: dict[str | None, float]


def read_feature_table(path: Path, required: Sequence[str] = ("feature",)) -> pl.DataFrame:
    """The `required` columns, and `target`, which is null if the rows serve every target."""
    table, columns = read_table(path), {}
    with blaming(path.name):
        for role in (*required, "target"):
            found = [name for name in table.columns if column_key(name) in _HEADINGS[role]]
            found = [name for name in found if column_key(name) == role] or found
            if len(found) > 1 or (not found and role in required):
                raise InputError(
                    f'It must have one column headed "{role}". Its header reads: '
                    f"{listing(table.columns)}."
                )
            if found:
                columns[role] = table[found[0]]
        if "target" not in columns and "weight" not in columns and table.width > 1:
            raise InputError(
                'It has several columns, and none is headed "target". Head the targets\' column '
                "so, or keep the features' column alone."
            )
        own = pl.DataFrame(columns).remove(pl.all_horizontal(pl.all().is_null()))
        if own.is_empty():
            raise InputError("It lists no feature.")
        if len(partial := own.filter(pl.any_horizontal(pl.all().is_null()))):
            raise InputError(
                f'The row of "{next(filter(None, partial.row(0)))}" has an empty cell. Fill it, '
                "or remove the row."
            )
        spreadsheets.refuse_dates(own["feature"].to_list())
    return own if "target" in columns else own.with_columns(target=pl.lit(None, pl.String))


def read_weights(path: Path) -> Weights:
    table, reader = read_feature_table(path, ("feature", "weight")), NumberReader(secret=False)
    weights: dict[str | None, dict[str, float]] = defaultdict(dict)
    intercepts: dict[str | None, float] = {}
    with blaming(path.name):
        numbers = reader.read(table["weight"], lambda at: f'The weight of "{table[at, "feature"]}"')
        reader.finish()
        if len(twice := table.filter(table.select("target", "feature").is_duplicated())):
            raise InputError(f'"{twice[0, "feature"]}" has two weights. Keep one.')
        for target, name, number in zip(table["target"], table["feature"], numbers, strict=True):
            if np.isnan(number):
                raise InputError(f'"{name}" has no weight. Give it one, or remove the row.')
            if column_key(name) in _INTERCEPT:
                intercepts[target] = float(number)
            elif number:
                weights[target][name] = float(number)
        if not weights:
            raise InputError("It gives no feature a weight other than 0.")
    return Weights(dict(weights), intercepts)


def read_gene_sets(path: Path) -> dict[str, list[str]]:
    """A GMT file has a line for each set: its name, a description and its genes, between tabs."""
    sets: dict[str, list[str]] = {}
    with blaming(path.name):
        if path.stat().st_size > MAX_GMT_BYTES:
            raise InputError("It is larger than 200 MB, which is the limit. Use one collection.")
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise InputError("It is not UTF-8 text. Unpack it, or save it as UTF-8.") from None
        for number, line in enumerate(lines, 1):
            name, *cells = (cell.strip().strip('"') for cell in line.split("\t"))
            if not name and not any(cells):
                continue
            if not name or len(cells) < 2:
                raise InputError(
                    f"Line {number} is no gene set. A GMT file has a name, a description and "
                    "then the genes on each line, separated by tabs."
                )
            if name in sets:
                raise InputError(f'Line {number} repeats the set "{name}". Keep one.')
            sets[name] = list(filter(None, cells[1:]))
    return sets

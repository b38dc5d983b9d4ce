"""Covariates as a block: numbers stay as they are, and text becomes indicators such as `sex=F`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats
from auditkit.contracts.block import Block
from auditkit.contracts.names import COVARIATE_BLOCK
from auditkit.data.readers.numbers import BEYOND, MISSING, NUMBER, NotANumberError, NumberReader
from auditkit.data.readers.sheet import as_text
from auditkit.data.readers.spelling import column_key, fold, one_spelling, without_stray_stops
from auditkit.data.readers.value_rules import ValueRules
from auditkit.data.suspect_values import Inspection
from auditkit.errors import InputError, listing

MOST_LEVELS = 100
_MOST_NUMBERED_LEVELS = 10
_GAPS = {word.lower() for word in MISSING} - {"none"}  # "None" is a level, as of a treatment


def for_listed(table: pl.DataFrame, listed: pl.Series) -> pl.DataFrame:
    """A source's covariates as text, with one row for each listed sample."""
    text = pl.DataFrame([as_text(column) for column in table])
    own = listed.to_frame().join(text.unique(), on="sample", how="left", maintain_order="left")
    if len(twice := own["sample"].filter(own["sample"].is_duplicated()).unique().sort()):
        raise InputError(
            f"The samples {listing(twice, 3)} have several rows of covariates, which differ. "
            "Give each sample an id of its own."
        )
    return own


def under_rules(table: pl.DataFrame, rules: ValueRules) -> pl.DataFrame:
    """The covariates with bounds as numbers and declared codes as blanks. Others are refused."""
    for column in table.drop("sample"):
        numbers = column.cast(pl.Float64, strict=False)
        # In a column of classes, "<50" and ">=50" are levels.
        if rules.censored == "bound" and numbers.drop_nulls().n_unique() > _MOST_NUMBERED_LEVELS:
            column = column.str.replace(BEYOND, "")
            numbers = column.cast(pl.Float64, strict=False)
        codes = pl.Series(rules.missing_codes.get(COVARIATE_BLOCK, ()), dtype=pl.Float64)
        coded = numbers.is_in(codes.implode()).fill_null(False)
        table = table.with_columns(column.set(coded, None))
        if rules.strict:
            inspection = Inspection(COVARIATE_BLOCK, rules.real_values.get(COVARIATE_BLOCK, ()))
            values = numbers.set(coded, None).to_numpy()[:, None]
            inspection.mended(values, table["sample"].to_list(), [column.name])
            inspection.refuse()
    return table


def covariate_block(table: pl.DataFrame) -> Block:
    """From a table of text with the column `sample`. A blank is a gap in each of its indicators."""
    samples, columns = table["sample"].to_list(), dict[str, Floats]()
    for column in table.drop("sample"):
        columns |= _encoded(column, samples)
    return Block(samples, list(columns), np.column_stack(list(columns.values())))


def covariate_of(label: str) -> str:
    """The column that a feature of the block comes from."""
    return label.partition("=")[0]


def levels_by_covariate(labels: Iterable[str]) -> dict[str, dict[str, int]]:
    """For each covariate, its levels' positions. One that holds numbers has the single level ""."""
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for at, label in enumerate(labels):
        name, _, level = label.partition("=")
        found[column_key(name)][fold(level)] = at
    return dict(found)


def as_in_training(block: Block, labels: Sequence[str]) -> Block:
    """The block with exactly the training's features. A level that no sample has is 0."""
    held = levels_by_covariate(block.features)
    values = np.full((len(block.samples), len(labels)), np.nan)
    for at, label in enumerate(labels):
        name, _, level = label.partition("=")
        if (levels := held.get(column_key(name))) is None:
            continue
        first = block.values[:, next(iter(levels.values()))]
        if fold(level) in levels:
            values[:, at] = block.values[:, levels[fold(level)]]
        elif not level:
            words = [one for one in levels if not NUMBER.fullmatch(one)]
            raise InputError(
                f'The covariate "{name}" held numbers in training, and here holds '
                f"{listing(words, 3)}. Write numbers, or leave those cells empty."
            )
        else:  # where all of a cohort's levels are numbers, as grades may be, it holds numbers
            number = float(level) if "" in levels and _is_number(level) else np.nan
            values[:, at] = np.where(np.isnan(first), np.nan, first == number)
    return Block(block.samples, labels, values)


def _is_number(text: str) -> bool:
    return bool(NUMBER.fullmatch(text)) and "," not in text


def _encoded(column: pl.Series, samples: Sequence[str]) -> dict[str, Floats]:
    name, reader = column.name, NumberReader(secret=False)
    if "=" in name:
        raise InputError(f'The covariate "{name}" has "=" in its name. Rename the column.')
    column = column.set(column.str.to_lowercase().is_in(_GAPS).fill_null(False), None)
    try:
        numbers = reader.read(column, lambda at: f'The covariate "{name}" of "{samples[at]}"')
    except NotANumberError as error:
        return _indicators(one_spelling(without_stray_stops(column)), error)
    reader.finish()
    return {name: numbers}


def _indicators(column: pl.Series, not_a_number: InputError) -> dict[str, Floats]:
    levels = column.drop_nulls().unique().sort().to_list()
    if sum(bool(NUMBER.fullmatch(level)) for level in levels) > _MOST_NUMBERED_LEVELS:
        raise InputError(str(not_a_number))  # such as ages, of which one reads ">89"
    if len(levels) > MOST_LEVELS:
        raise InputError(
            f'The covariate "{column.name}" has {len(levels):,} different texts, and the limit is '
            f"{MOST_LEVELS}. If it holds ids or dates, take it out of `covariates`."
        )
    return {
        f"{column.name}={level}": (column == level).cast(pl.Float64).to_numpy() for level in levels
    }

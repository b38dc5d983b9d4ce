"""GCT 1.2 and 1.3: a version line, a line of sizes, and a matrix with features in its rows."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import TextIO

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats
from auditkit.data.readers import heading
from auditkit.data.readers.conventions import Convention
from auditkit.data.readers.frames import FrameSheet
from auditkit.data.readers.sheet import Expected, Sheet
from auditkit.data.readers.text import Preamble, TextSheet
from auditkit.errors import InputError

_VERSION = re.compile(r"\W*#1[.,][23]\W*")
_SIZES = re.compile(r"\W*\d+\W+\d+(\W+\d+\W+\d+)?\W*")
_SYMBOLS = ("gene_symbol", "symbol", "gene_name", "pr_gene_symbol", "Description")
_NOT_KNOWN = {"-666", "na"}


def is_gct(lines: Sequence[str]) -> bool:
    return any(_VERSION.fullmatch(one) and _SIZES.fullmatch(two) for one, two in pairwise(lines))


def open_gct(stream: TextIO, expected: Expected) -> Sheet:
    """The matrix, or the rows of version 1.3 that describe the samples."""
    preamble = Preamble(stream)
    while not _VERSION.fullmatch(preamble.line()):
        pass
    # Version 1.2 always has one column of descriptions, and no rows on the samples.
    rows, columns, *more = map(int, re.findall(r"\d+", preamble.line()))
    on_features, on_samples = more or (1, 0)
    line = preamble.line()
    separator = heading.choose_separator([line], Expected())
    header = heading.cells_of(line, separator)
    samples = list(filter(None, header[1 + on_features :]))
    if expected.rules.strict:
        _require(columns, len(samples), "samples")
    if moved := {"id", "Name"}.intersection(samples):
        raise InputError(f'It is a GCT file, so its column "{moved.pop()}" must come first.')
    facts = {"sample": samples}
    for _ in range(on_samples):
        name, *cells = heading.cells_of(preamble.line(), separator) + [""] * len(header)
        known = ["" if cell in _NOT_KNOWN else cell for cell in cells[on_features:][:columns]]
        facts[f"{name} (2)" if name in facts else name] = known
    if on_samples and expected.wants_samples:
        return FrameSheet(pl.DataFrame(facts), expected, of_samples=True)
    sheet = _GctSheet(stream, expected, separator, header=header, lines_above=preamble.count)
    symbols = [at for at in sheet.locate_any(_SYMBOLS) if 0 < at <= on_features]
    sheet.convention = Convention(0, range(1 + on_features), symbols[0] if symbols else None)
    sheet.rows = rows if expected.rules.strict else None
    sheet.has_samples = bool(on_samples)
    return sheet


class _GctSheet(TextSheet):
    rows: int | None

    def matrix(self, text_positions: Sequence[int]) -> tuple[list[pl.Series], Floats]:
        texts, values = super().matrix(text_positions)
        named = texts[0].is_not_null().to_numpy()
        empty = int(np.isnan(values[~named]).all(axis=1).sum())
        if self.rows is not None:
            _require(self.rows, len(values) - empty, "rows of values")
        return texts, values


def _require(stated: int, found: int, what: str) -> None:
    if stated != found:
        raise InputError(
            f"It is a GCT file whose line of sizes gives {stated:,} {what}, but it has {found:,}. "
            "If you edited it, correct that line; otherwise get the file again."
        )

"""A GEO series matrix: lines that describe the samples, then a matrix between two markers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TextIO

import polars as pl

from auditkit.data.readers import heading
from auditkit.data.readers.conventions import Convention
from auditkit.data.readers.frames import FrameSheet
from auditkit.data.readers.sheet import Expected, Sheet
from auditkit.data.readers.text import Preamble, TextSheet
from auditkit.errors import InputError

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"
_SIGNATURE = re.compile(r"\W*!(series|sample)_\w+\W*?([\t,;|]|$)", re.IGNORECASE)
_FACT = re.compile(
    r"\W*!Sample_(geo_accession|title|description|platform_id|(?:source_name|characteristics)_ch\d)"
    r'"? *([\t,;|])',
    re.IGNORECASE,
)


def is_series_matrix(lines: Sequence[str]) -> bool:
    return any(map(_SIGNATURE.match, lines))


def open_series_matrix(stream: TextIO, expected: Expected) -> Sheet:
    """The matrix, or the samples with their characteristics."""
    preamble, facts = Preamble(stream), []
    while _BEGIN not in (line := preamble.line()).lower():
        if fact := _FACT.match(line):
            facts.append((fact[1].lower(), heading.cells_of(line, fact[2])[1:]))
    line = preamble.line()
    separator = heading.choose_separator([line], Expected())
    header = heading.cells_of(line, separator)
    samples = _samples(dict(facts).get("geo_accession", header[1:]), facts)
    if expected.wants_samples:
        return FrameSheet(samples, expected, of_samples=True)
    sheet = _SeriesSheet(stream, expected, separator, header=header, lines_above=preamble.count)
    titles = dict(samples.select("geo_accession", "title").rows())
    sheet.convention = Convention(0, other_ids=lambda ids: [[titles.get(one) for one in ids]])
    sheet.has_samples = True
    return sheet


def _samples(accessions: list[str], facts: list[tuple[str, list[str]]]) -> pl.DataFrame:
    """A characteristic is `name: value`, and one line may hold different names for two samples."""
    count = len(list(filter(None, accessions)))
    columns: dict[str, list[list[str]]] = defaultdict(lambda: [[] for _ in range(count)])
    others = [fact for fact in facts if fact[0] != "geo_accession"]
    for field, cells in [("geo_accession", accessions), ("title", [""] * count), *others]:
        if len(cells) < count or any(cells[count:]):
            raise InputError(
                f"Its line !Sample_{field} does not have one cell for each of its {count:,} "
                "samples. Get the file again."
            )
        for at, cell in enumerate(cells[:count]):
            name, colon, value = (part.strip() for part in cell.partition(":"))
            if not (colon and field.startswith("characteristics")):
                name, value = field, cell
            elif not field.endswith("_ch1") or name in ("geo_accession", "title"):
                name = f"{name}:{field[-3:]}"
            if value or name == "title":
                columns[name][at].append(value)
    joined = {name: ["; ".join(filter(None, cell)) for cell in columns[name]] for name in columns}
    return pl.DataFrame({"geo_accession": [], "title": []} | joined)


class _SeriesSheet(TextSheet):
    def _chunks(self) -> Iterator[str]:
        chunks, has_rows = super()._chunks(), False
        for chunk in chunks:
            rows, marker, after = chunk.partition(_END)
            if rows := rows[: rows.rfind("\n") + 1]:
                has_rows = has_rows or not rows.isspace()
                yield rows
            if not marker:
                continue
            if re.search(r"\w", after + next(chunks, "")):
                raise InputError(f"It goes on after the line {_END}. Keep one series in a file.")
            if not has_rows:
                raise InputError(
                    "It is a GEO series matrix without values, as is usual for sequencing. Take "
                    "them from the series' supplementary files; this one can serve as `samples`."
                )
            return
        raise InputError(f"It lacks its last line, {_END}, so it is cut short. Get it again.")

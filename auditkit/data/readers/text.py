"""Delimited text, read a few megabytes at a time."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TextIO

import numpy as np
import polars as pl

from auditkit.contracts.base import Floats
from auditkit.data.readers import heading, limits
from auditkit.data.readers.sheet import Expected, Sheet, as_text, trimmed, without_empty_rows
from auditkit.errors import InputError

CHUNK_CHARACTERS = 2**22
_HEAD_ROWS = 60
_HEAD_LINES = 5000
_HEAD_CHARACTERS = 2**18
_LINES_IN_A_CELL = 200


class Preamble:
    """Reads the lines above a table's body, for a format that keeps facts there."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.count = 0

    def line(self) -> str:
        """The next line that is not empty."""
        while line := _read_line(self._stream):
            self.count += 1
            if re.search(r"\w", line):
                return line
        raise InputError("It ends before its table begins, so it is cut short. Get it again.")


def _read_line(stream: TextIO) -> str:
    line = stream.readline(limits.LINE_CHARACTERS + 1)
    limits.refuse_past(len(line), limits.LINE_CHARACTERS, "characters in one line")
    return line


class TextSheet(Sheet):
    """A table of delimited text. Its header is searched for, unless a format has read it."""

    def __init__(
        self,
        stream: TextIO,
        expected: Expected,
        separator: str | None = None,
        *,
        header: heading.Row | None = None,
        lines_above: int = 0,
    ) -> None:
        super().__init__(expected)
        self._stream = stream
        lines = self._read_head()
        self._separator = separator or heading.choose_separator(lines, expected)
        numbered = heading.split_rows(lines, self._separator)
        if header is None:
            self._find_header(lines, numbered, expected)
        else:
            self._first_rows = [row for row, _ in numbered]
            self.header = heading.align(header, self._first_rows)
            self._header_lines, self._unread = lines_above, "".join(lines)

    def _find_header(
        self, lines: list[str], numbered: list[tuple[heading.Row, int]], expected: Expected
    ) -> None:
        if not numbered:
            raise InputError("It is empty. Download or save it again.")
        rows = [row for row, _ in numbered]
        found = heading.find_header(rows, expected)
        self._first_rows = rows[found.stop :]
        self.header = heading.align(rows[found[0]], self._first_rows)
        if len(found) > 1:
            width = len(self.header)
            *self.stacked, self.header = ((rows[at] + [""] * width)[:width] for at in found)
        above = lines[: numbered[found[0]][1] - 1]
        self.comments = [line.strip() for line in above if line.startswith("#")]
        self._header_lines = numbered[found[-1]][1]
        self._unread = "".join(lines[self._header_lines :])

    def first_cells(self, position: int) -> list[str]:
        return [row[position] for row in self._first_rows if len(row) >= len(self.header)]

    def _read_head(self) -> list[str]:
        lines: list[str] = []
        size = rows = long_lines = 0
        while (
            rows < _HEAD_ROWS
            and len(lines) < _HEAD_LINES
            and (size < _HEAD_CHARACTERS or long_lines < 8)
        ):
            if not (line := _read_line(self._stream)):
                break
            lines.append(line)
            size += len(line)
            rows += not line.startswith(("#", "\n"))
            long_lines += len(line) > 1000
        if any("\0" in line for line in lines):
            raise InputError(
                'It is not UTF-8 text, Parquet, Arrow or a workbook. Save it as "CSV UTF-8".'
            )
        return lines

    def _chunks(self) -> Iterator[str]:
        """The body in whole rows, each chunk ending with a line break."""
        chunk, self._unread = self._unread, ""
        while chunk := chunk + self._stream.read(CHUNK_CHARACTERS) + _read_line(self._stream):
            quotes = chunk.count('"') if '"' in chunk else 0
            for _ in range(_LINES_IN_A_CELL):
                if quotes % 2 == 0:
                    break
                line = _read_line(self._stream)
                chunk, quotes = chunk + line, quotes + line.count('"')
            yield chunk if chunk.endswith("\n") else chunk + "\n"
            chunk = ""

    def _split(self, chunk: str, lines_before: int) -> list[list[str]]:
        """Rows of the header's width, by the slow reader that can say what is wrong where."""
        width = len(self.header)
        reader = csv.reader(
            io.StringIO(chunk),
            delimiter=self._separator,
            skipinitialspace=self._separator != " ",
            strict=True,
        )
        rows = []
        try:
            for row in reader:
                if not any(map(str.strip, row)) or (row[0].startswith("#") and len(row) != width):
                    continue
                if len(row) < width or any(map(str.strip, row[width:])):
                    cause = (
                        "The file may be cut short, or the line may be a note"
                        if len(row) < width
                        else "A cell may hold the separator without quotes"
                    )
                    if self._separator == " " and "" in row:
                        cause = "Every space starts a cell, so columns cannot be aligned with them"
                    raise InputError(
                        f"Line {lines_before + reader.line_num:,} has {len(row):,} "
                        f"cell{'s' * (len(row) != 1)} where the header has {width:,}. "
                        f"{cause}: mend the line, or get the file again."
                    )
                rows.append(row[:width])
        except csv.Error as error:
            raise InputError(
                f"Line {lines_before + reader.line_num:,} has a stray or unclosed quotation mark "
                f"({error}). Mend the line, or get the file again if it was cut short."
            ) from None
        return rows

    def columns(self, positions: Sequence[int]) -> list[pl.Series]:
        names = [str(at) for at in dict.fromkeys(positions)]
        schema = dict.fromkeys(names, pl.String)
        parts = [pl.DataFrame(schema=schema)]
        lines_before = self._header_lines
        for chunk in self._chunks():
            part = self._plain_columns(chunk, names)
            if part is None:
                rows = self._split(chunk, lines_before)
                part = pl.DataFrame({at: [row[int(at)] for row in rows] for at in names}, schema)
            parts.append(without_empty_rows(part.select(trimmed(pl.all()))))
            lines_before += chunk.count("\n")
        frame = pl.concat(parts)
        return [frame[str(at)] for at in positions]

    def _plain_columns(self, chunk: str, names: list[str]) -> pl.DataFrame | None:
        """The columns if every line is one full row, else None. Polars would pad a short one."""
        lines = pl.Series([chunk[:-1]]).str.split("\n").explode()
        if '"' in chunk:
            gap = re.escape(self._separator)
            cell = rf'(?:"(?:[^"]|"")*"|[^"{gap}]*)'
            if not lines.str.contains(rf"^{cell}(?:{gap}{cell})*$").all():
                return None
            lines = lines.str.replace_all(r'"[^"]*"', "")
        if (lines.str.count_matches(self._separator, literal=True) != len(self.header) - 1).any():
            return None
        schema = {str(at): pl.String for at in range(len(self.header))}
        return (
            pl.scan_csv(
                b"header\n" + chunk.encode(),
                has_header=False,
                skip_lines=1,
                separator=self._separator,
                schema=schema,
            )
            .select(names)
            .collect()
        )

    def matrix(self, text_positions: Sequence[int]) -> tuple[list[pl.Series], Floats]:
        numeric = sorted(set(range(len(self.header))) - set(text_positions))
        leading = max(text_positions) + 1 == len(text_positions)
        texts: list[list[str]] = []
        values = bytearray()  # grows in place, where joining arrays would need twice the room
        lines_before = self._header_lines
        for chunk in _read_ahead(self._chunks()):
            plain = self._plain_matrix(chunk, len(text_positions)) if leading else None
            if plain:
                rows, numbers = plain
            else:
                rows = self._split(chunk, lines_before)
                numbers = self._careful_numbers(rows, text_positions[0], numeric)
            texts += [[row[at] for at in text_positions] for row in rows]
            values += numbers.data.cast("B")
            limits.refuse_past(len(values) // 8, limits.MATRIX_CELLS, "values")
            lines_before += len(rows) if plain else chunk.count("\n")
        self.number_reader.finish()
        columns = [
            as_text(pl.Series([row[at] for row in texts], dtype=pl.String))
            for at in range(len(text_positions))
        ]
        return columns, np.frombuffer(values).reshape(len(texts), len(numeric))

    def _careful_numbers(self, rows: list[list[str]], id_column: int, numeric: list[int]) -> Floats:
        def place(position: int) -> str:
            row, column = divmod(position, len(numeric))
            return self.place(rows[row][id_column], numeric[column])

        cells = pl.Series([row[at] for row in rows for at in numeric], dtype=pl.String)
        return self.number_reader.read(cells, place)

    def _plain_matrix(self, chunk: str, leading: int) -> tuple[list[list[str]], Floats] | None:
        """Each line's leading cells and all the numbers, or None if anything is unusual.

        Polars is slow on thousands of columns, so it gets the numbers as one long column, with
        the separator for a line end. An infinity before each row shows that none is ragged.
        """
        gap = re.escape(self._separator)
        start = re.compile(rf'(?:(?:"[^"\n]*"|[^"\n{gap}]*){gap}){{{leading}}}')
        starts, cells, position = [], [], 0
        while position < len(chunk):
            if not (match := start.match(chunk, position)):
                return None
            position = chunk.index("\n", match.end()) + 1
            starts.append(match.group())
            cells += ["inf", chunk[match.end() : position - 1]]
        try:
            column = pl.read_csv(
                self._separator.join([*cells, ""]).encode(),
                has_header=False,
                separator="\n",
                eol_char=self._separator,
                quote_char=None,
                schema={"value": pl.Float64},
                null_values="NA",
            )
            numbers = (
                column["value"].to_numpy().reshape(len(starts), len(self.header) - leading + 1)
            )
        except (pl.exceptions.PolarsError, ValueError):
            return None
        infinite = np.isinf(numbers)
        if not infinite[:, 0].all() or infinite[:, 1:].any():
            return None
        self.number_reader.saw_point |= any("." in row for row in cells)
        rows = list(csv.reader(starts, delimiter=self._separator))
        return rows, np.ascontiguousarray(numbers[:, 1:])


def _read_ahead(chunks: Iterator[str]) -> Iterator[str]:
    """Hash, unpack and decode the next chunk while this one is parsed."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, chunks, "")
        while chunk := coming.result():
            coming = pool.submit(next, chunks, "")
            yield chunk

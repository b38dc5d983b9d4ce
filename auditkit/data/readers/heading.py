"""Finds the separator and the header in the first lines of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

from auditkit.data.readers.numbers import DECIMAL, MISSING, NUMBER
from auditkit.data.readers.roles import counts_rows
from auditkit.data.readers.sheet import Expected
from auditkit.data.readers.spelling import column_key
from auditkit.errors import InputError

Row = list[str]
ADD_A_HEADER = "Put the names of the columns above the values."


def choose_separator(lines: Sequence[str], expected: Expected) -> str:
    """The separator that gives the expected columns, or else cuts most lines to one width.

    csv.Sniffer fails under a title, and takes decimal commas for separators.
    """
    lines = [line for line in lines if line.strip() and not line.startswith("#")]

    def agreeing(separator: str) -> int:
        widths = Counter(
            re.sub(r'"[^"]*"', "", line).count(separator) for line in lines if separator in line
        )
        return max((count for width, count in widths.items() if width), default=0)

    for separator in "\t;,| " if expected.columns else "":
        rows = (line.replace('"', "").split(separator) for line in lines if separator in line)
        if agreeing(separator) > len(lines) / 2 and any(_names_all(row, expected) for row in rows):
            return separator
    best = max("\t;,|", key=agreeing)
    # Names hold spaces too, so a space must cut every line alike, or most if it sets off numbers.
    if agreeing(best) < len(lines) / 2:
        spaced = agreeing(" ")
        numbers = (DECIMAL.fullmatch(cell) for line in lines for cell in line.split()[1:])
        if spaced == len(lines) or (spaced > len(lines) / 2 and any(numbers)):
            return " "
    return best if agreeing(best) else ","


def split_rows(lines: Sequence[str], separator: str) -> list[tuple[Row, int]]:
    """The rows that are not empty, each with the number of lines read by its end."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    rows = ((list(map(str.strip, row)), reader.line_num) for row in reader)
    return [(row, end) for row, end in rows if any(row)]


def cells_of(line: str, separator: str) -> Row:
    return split_rows([line], separator)[0][0]


def find_header(rows: Sequence[Row], expected: Expected) -> range:
    """Which rows make the header. Those before them are comments or a title."""
    labels = {column_key(label) for label in expected.stacked}
    if stack := [at for at, row in enumerate(rows[:-1]) if column_key(row[0]) in labels]:
        return range(stack[0], stack[-1] + 2)
    for at in range(2, len(rows)):
        if _types_and_priorities(rows[at - 2], rows[at - 1]):
            return range(at, at + 1)
    if expected.columns:
        for at, row in enumerate(rows):
            if _names_all(row, expected):
                return range(at, at + 1)
    extents = [_extent(row) for row in rows]
    usual = max(median_high(extents[len(rows) // 2 :]), min(2, max(extents)))
    for at, (row, below) in enumerate(zip(rows, [*rows[1:], []], strict=True)):
        numbers_follow = any(map(NUMBER.fullmatch, below))
        if row[0].startswith("#") and not (numbers_follow and extents[at] >= usual):
            continue
        if row[0].startswith("#") and below[0].startswith("#") and not rows[-1][0].startswith("#"):
            continue  # comments may be as wide as the table, and hold numbers
        if "" in row[1 : extents[at]] and not numbers_follow and _filled(below) > _filled(row):
            continue  # names for groups of columns
        if not numbers_follow and _overhangs_a_matrix(row, rows[at + 1 : at + 4]):
            continue
        if extents[at] >= usual or (numbers_follow and extents[at] > usual / 2):
            if sum(bool(DECIMAL.fullmatch(cell)) for cell in row) >= len(row) / 2:
                break
            return range(at, at + 1)
    raise InputError(f"It has no header row. {ADD_A_HEADER}")


def align(header: Row, body: Sequence[Row]) -> Row:
    """The header with one name for each cell of the body's rows."""
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(header)
    if width == len(header) + 1 and header[0]:
        if any(_extent(row) == width for row in body):
            return ["", *header]  # R writes no name above its row names
        if counts_rows([row[0] for row in body]):
            raise InputError(
                "Its rows have one cell more than its header: a row number before them, or a "
                "separator after them. Save it without."
            )
    if width < _extent(header) or any(_extent(row) > len(header) for row in body):
        return header  # the rows that do not fit it are refused when they are read
    return (header + [""] * width)[:width]


def _types_and_priorities(first: Row, second: Row) -> bool:
    """Whether these end the comments of a cBioPortal file, which lose their `#` if columns move."""
    return all(cell.lstrip("#") in ("STRING", "NUMBER", "BOOLEAN", "") for cell in first) and all(
        cell.lstrip("#").isdecimal() for cell in second if cell
    )


def _names_all(row: Row, expected: Expected) -> bool:
    return set(map(column_key, expected.columns)) <= set(map(column_key, row))


def _overhangs_a_matrix(row: Row, below: Sequence[Row]) -> bool:
    """Whether the row is a title with more separators than the header and values under it."""
    return (
        len(below) > 1
        and _extent(row) > len(below[-1])
        and any(map(DECIMAL.fullmatch, below[-1]))
        and set(below[0][1:]).isdisjoint(MISSING)
    )


def _extent(row: Row) -> int:
    return next(at + 1 for at in reversed(range(len(row))) if row[at])


def _filled(row: Row) -> int:
    return len(row) - row.count("")

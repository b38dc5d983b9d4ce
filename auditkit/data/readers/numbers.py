"""Text to numbers, refusing whatever could be read in two ways."""

import re
from collections.abc import Callable

import polars as pl

from auditkit.contracts.base import Floats
from auditkit.errors import InputError

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>"]
MISSING += ["[Not Available]", "[Not Applicable]"]  # in TCGA's and cBioPortal's clinical files
NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")
DECIMAL = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")
_WORDS = {word.lower(): "nan" for word in MISSING} | {"true": "1", "false": "0"}
_COULD_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?")
_CORRECT = "Correct the cell, or leave it empty if it was not measured."
_PLAIN_NUMBERS = "Save the numbers with a decimal point and no thousands separator."


class NotANumberError(InputError):
    """A cell is text, which may mean that the file has another layout."""

    def advised(self, advice: str) -> InputError:
        """The error with the source's advice, which is likelier to help, before its own."""
        instead = f"{advice} Otherwise c{_CORRECT[1:]}" if advice else _CORRECT
        return InputError(str(self).removesuffix(_CORRECT) + instead)


class NumberReader:
    """Reads the cells of one file, whose decimal mark must be the same throughout."""

    def __init__(self, secret: bool, spoilt: str | None = None) -> None:
        self._secret, self._spoilt = secret, spoilt
        self.spoilt_cells = 0
        self.saw_point = False
        self._first_comma: str | None = None
        self._comma_is_decimal = False

    def read(self, cells: pl.Series, place: Callable[[int], str]) -> Floats:
        """The cells as numbers. For a message, `place` names the cell at a position."""
        if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            numbers = cells.cast(pl.Float64).fill_null(float("nan"))
        else:
            cells = cells.cast(pl.String).fill_null("nan")
            self.saw_point |= cells.str.contains(".", literal=True).any()
            numbers = cells.cast(pl.Float64, strict=False)
            if len(odd := numbers.is_null().arg_true()):
                numbers.scatter(odd, self._read_odd(cells[odd], lambda at: place(odd[at])))
        if len(bad := (numbers.is_null() | numbers.is_infinite()).arg_true()):
            cited = self._cite(place(bad[0]), cells[bad[0]])
            if _GROUPED.fullmatch(str(cells[bad[0]]).strip()):
                raise InputError(f"{cited}, whose digits are grouped. {_PLAIN_NUMBERS}")
            raise NotANumberError(f"{cited}, which is not a finite number. {_CORRECT}")
        return numbers.to_numpy()

    def _read_odd(self, cells: pl.Series, place: Callable[[int], str]) -> pl.Series:
        text = cells.str.strip_chars().str.to_lowercase().replace(_WORDS).str.replace_all("−", "-")
        numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        commas = (text.str.contains(",", literal=True) & numbers.is_not_null()).arg_true()
        if self._spoilt:
            unread = numbers.is_null().arg_true()
            spoilt = [at for at in unread if re.fullmatch(self._spoilt, text[at])]
            self.spoilt_cells += len(spoilt)
            numbers.scatter(pl.Series(spoilt, dtype=pl.UInt32), float("nan"))
        if len(commas):
            self._first_comma = self._first_comma or self._cite(place(commas[0]), cells[commas[0]])
            self._comma_is_decimal |= not text[commas].str.contains(_COULD_BE_THOUSANDS).all()
        return numbers

    def finish(self) -> None:
        """Refuse commas that could mark thousands. Call it after the last cell."""
        if self._first_comma and (self.saw_point or not self._comma_is_decimal):
            raise InputError(
                f"{self._first_comma}, where the comma could mark decimals or thousands. "
                + _PLAIN_NUMBERS
            )

    def _cite(self, place: str, cell: object) -> str:
        text = str(cell)[:40]
        if self._secret:
            text = re.sub(r"\d", "#", text)
        return f'{place} holds "{text}"'

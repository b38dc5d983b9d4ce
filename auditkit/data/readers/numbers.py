"""Text to numbers, refusing whatever could be read in two ways."""

import re
from collections.abc import Callable

import polars as pl

from auditkit.contracts.base import Floats
from auditkit.data.readers.value_rules import Censored
from auditkit.errors import InputError

MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>"]
MISSING += ["[Not Available]", "[Not Applicable]"]  # in TCGA's and cBioPortal's clinical files
NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")
DECIMAL = re.compile(r"[+-]?\d*[.,]\d+([eE][+-]?\d+)?")
_WORDS = {word.lower(): "nan" for word in MISSING} | {"true": "1", "false": "0"}
_COULD_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?")
BEYOND = r"^(?:[<>]=?|[≤≥])\s*"
_CORRECT = "Correct the cell, or leave it empty if it was not measured."
_PLAIN_NUMBERS = "Save the numbers with a decimal point and no thousands separator."


class NotANumberError(InputError):
    """A cell is text, which may mean that the file has another layout."""

    def advised(self, advice: str) -> InputError:
        """The error with the source's advice, which is likelier to help, before its own."""
        if not str(self).endswith(_CORRECT):  # the cause is known
            return InputError(str(self))
        instead = f"{advice} Otherwise c{_CORRECT[1:]}" if advice else _CORRECT
        return InputError(str(self).removesuffix(_CORRECT) + instead)


class NumberReader:
    """Reads the cells of one file, whose decimal mark must be the same throughout."""

    def __init__(
        self, secret: bool, spoilt: str | None = None, censored: Censored = "refuse"
    ) -> None:
        self._secret, self._spoilt, self._censored = secret, spoilt, censored
        self._spoilt_cells = self._bounds = 0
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
            raise self._refusal(place(bad[0]), str(cells[bad[0]]), numbers[bad[0]] is not None)
        return numbers.to_numpy()

    def _refusal(self, place: str, cell: str, infinite: bool) -> InputError:
        cited = self._cite(place, cell)
        if _GROUPED.fullmatch(cell.strip()):
            return InputError(f"{cited}, whose digits are grouped. {_PLAIN_NUMBERS}")
        if not infinite and not re.match(BEYOND, cell.strip()):
            return NotANumberError(f"{cited}, which is not a finite number. {_CORRECT}")
        if self._secret:  # which sample lies beyond the assay's range is an outcome
            cited = self._cite(f"The column {place.rpartition(', column ')[2]}", cell)
        remedy = 'add `censored_values = "bound"` to the cohort\'s keys'
        cause = "a censored value, known only to lie beyond a bound"
        if infinite:
            cause = "which is not a finite number: an overflow, or the logarithm of 0"
        if infinite or not NUMBER.fullmatch(re.sub(BEYOND, "", cell.strip())):
            remedy = f'write the limit of the assay there, as in ">10" or "<0.01", and {remedy}'
        return NotANumberError(
            f"{cited}, {cause}. To read such cells as their bound, {remedy}. Do not empty them: "
            "that would drop the most extreme samples, such as the resistant ones."
        )

    def note(self) -> str:
        """Sentences for the report on the cells that held no plain number."""
        notes = []
        if self._spoilt_cells:
            notes.append(f"Cells that held no single number ({self._spoilt_cells:,}) are gaps.")
        if self._bounds and not self._secret:
            notes.append(f"Censored values ({self._bounds:,}) are read as their bound.")
        return " ".join(notes)

    def _read_odd(self, cells: pl.Series, place: Callable[[int], str]) -> pl.Series:
        text = cells.str.strip_chars().str.to_lowercase().replace(_WORDS).str.replace_all("−", "-")
        beyond = text.str.contains(rf"{BEYOND}[+-]?[\d.,]") & (self._censored != "refuse")
        text = text.str.replace(BEYOND, "").zip_with(beyond, text)
        numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        self._bounds += int(beyond.sum())
        if self._censored == "gap":
            numbers.scatter(beyond.arg_true(), float("nan"))
        commas = (text.str.contains(",", literal=True) & numbers.is_not_null()).arg_true()
        if self._spoilt:
            unread = numbers.is_null().arg_true()
            spoilt = [at for at in unread if re.fullmatch(self._spoilt, text[at])]
            self._spoilt_cells += len(spoilt)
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

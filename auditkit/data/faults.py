"""Says when the fault lies in a source's code or options, and not in its files."""

import inspect
import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import polars as pl

from auditkit.contracts import source as contract
from auditkit.contracts.source import Layout, Matrix, Repeats, Source, Wide
from auditkit.errors import AuditkitError, PluginError

_LONG = 'layout=sdk.Long(record="SAMPLE_COLUMN", feature="TARGET_COLUMN", value="VALUE_COLUMN")'
_IF_LONG = "If the table has one row for each sample and target"


@dataclass(frozen=True)
class Faults:
    """Words the errors and advice that concern one source's code."""

    source: Source
    name: str = ""
    """The source's registered name, where a protocol chose it."""

    @property
    def who(self) -> str:
        kind = type(self.source)
        code = f"{kind.__module__}.{kind.__name__}"
        return f'the source "{self.name}" ({code})' if self.name else f"the source {code}"

    def for_text(self, matrix: Matrix) -> str:
        """What to try when a column of values holds text."""
        if matrix.advice or not self.source.advises_author:
            return matrix.advice
        if not hasattr(matrix.layout, "annotations"):
            return ""
        return (
            f"{_IF_LONG}, give its sdk.Matrix in {self.who} {_LONG}; if the column holds no "
            f"measurements, list it in sdk.{type(matrix.layout).__name__}(annotations=[...])."
        )

    def for_repeats(self, matrix: Matrix, *, outcomes: bool) -> Mapping[str, str]:
        """How to merge a "sample" or a "label" that occurs twice, where an option does that."""
        if matrix.merge_advice or not self.source.advises_author:
            return matrix.merge_advice
        place = f"on its sdk.Matrix in {self.who}"
        how = {
            "sample": f'with repeated_samples="mean" or "median" {place}',
            "label": f'with repeated_features="mean" or "sum" {place}',
        }
        # With numbers for targets, a long table parses as a wide one whose samples repeat.
        if outcomes and isinstance(matrix.layout, Wide):
            how["sample"] += f". {_IF_LONG}, give {_LONG}"
        return how

    @contextmanager
    def calling(self, what: str, *, among_ours: bool = False) -> Iterator[None]:
        """Report a failure as the plugin's, with its line.

        With `among_ours`, the host's code runs too, and its own failures pass unchanged.
        """
        try:
            yield
        except AuditkitError:
            raise
        except Exception as error:
            modules = {kind.__module__ for kind in type(self.source).__mro__}
            lines = [
                f" ({Path(frame.f_code.co_filename).name}, line {line})"
                for frame, line in traceback.walk_tb(error.__traceback__)
                if frame.f_globals.get("__name__") in modules
            ]
            if among_ours and not lines and not isinstance(error, pl.exceptions.PolarsError):
                raise
            cause = str(error).partition("\n")[0].rstrip(".")
            raise PluginError(
                f"In {self.who}, {what} failed{''.join(lines[-1:])}: {type(error).__name__}: "
                f"{cause}.{_arguments(cause)} Correct the plugin; AUDITKIT_TRACEBACK=1 shows the "
                "traceback."
            ) from error

    def require(self, fine: bool, method: str, wanted: str) -> None:
        if not fine:
            raise PluginError(f"In {self.who}, {method} must return {wanted}.")

    def require_matrix(self, matrix: Matrix, method: str, wanted: str) -> None:
        self.require(isinstance(matrix, Matrix), method, wanted)
        layout = (
            "a Matrix whose layout is sdk.Wide(), FeaturesInRows(), Long(...) or PerSample(...)"
        )
        self.require(isinstance(matrix.layout, get_args(Layout)), method, layout)
        known = get_args(Repeats)
        for option in ("repeated_samples", "repeated_features"):
            wanted = f"a Matrix whose {option} is one of: {', '.join(known)}"
            self.require(getattr(matrix, option) in known, method, wanted)


def _arguments(cause: str) -> str:
    """A sentence that lists the arguments of the sdk class that a plugin called wrongly."""
    called = re.match(r"(\w+)\.__init__\(\)", cause)
    if not called or not (kind := getattr(contract, called[1], None)):
        return ""
    return f" sdk.{called[1]} takes: {', '.join(inspect.signature(kind).parameters)}."

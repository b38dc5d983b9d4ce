"""Tells which of the labels that `event` leaves over can safely mean "no event"."""

import re
from collections.abc import Iterable
from itertools import pairwise

_CLASSES = (
    r"[im]?cr|complete(response|remission)+",
    r"[im]?pr|partial(response|remission)+",
    r"[im]?sd|stable(disease)?|noncrnonpd",
    r"[im]?pd|(clinical|radiographic)?progressive(disease)?|(disease)?progression",
    r"pcr|rcb0",
    r"rcb(i|1)",
    r"rcb(ii|2)",
    r"rcb(iii|3)",
    r"rd|residualdisease|no[nt]?pcr",
    r"nr|no[nt]?respon(se|der)",
    r"alive|living|censored",
    r"ned|noevidenceofdisease|(alive)?(disease|tumou?r)free|alivewithoutdisease",
    r"awd|alivewith(disease|tumou?r)",
    r"no|n|false|f",
    r"yes|y|true|t",
)
"""Results of an assessment, each with its spellings: RECIST, residual disease and vital status."""
_NUMERALS = ("0", "i", "ii", "iii", "iv", "v")
_WIDEST_STEP = 2
"""Between grades, of which one may not occur. A code such as 9 for "unknown" lies further off."""


def unexplained(leftover: Iterable[str], events: Iterable[str]) -> set[str]:
    """Those of the `leftover` labels that might be no result, or the event under another name.

    One label alone is the event's opposite. Beside known classes or grades, any other is a stray.
    All labels are in lower case.
    """
    classes, events = {label: _class_of(label) for label in leftover}, list(events)
    of_events = set(map(_class_of, events))
    if twins := {label for label, one in classes.items() if one in of_events}:
        return twins
    if len(set(classes.values())) < 2:
        return set()
    grades = _run_of_grades([*classes, *events])
    strays = {
        label
        for label, one in classes.items()
        if one not in _CLASSES and _grade(label) not in grades
    }
    return strays if len(strays) < len(classes) else set()


def _class_of(label: str) -> str:
    bare = re.sub(r"(?<=[a-z])[\s_/-]+(?=\w)", "", label)  # a sign or a decimal point stays
    return next((one for one in _CLASSES if re.fullmatch(one, bare)), bare)


def _grade(label: str) -> int | None:
    """The number in a label such as "2", "III" or "TRG 1"."""
    bare = re.sub(r"^(grade|trg|g)[\s_-]*", "", label)
    return int(bare) if bare.isdecimal() else _NUMERALS.index(bare) if bare in _NUMERALS else None


def _run_of_grades(labels: Iterable[str]) -> list[int]:
    """The labels' grades, from the lowest to the first wide step."""
    grades = sorted({grade for grade in map(_grade, labels) if grade is not None})
    steps = (at for at, (low, high) in enumerate(pairwise(grades), 1) if high - low > _WIDEST_STEP)
    return grades[: next(steps, None)]

"""Tells which column of a samples' table names the patient. A wrong guess would leak."""

import re
from collections.abc import Callable, Sequence

import polars as pl

from auditkit.data.patients import known_patients
from auditkit.data.readers.spelling import as_typed, column_key, one_spelling
from auditkit.errors import InputError, listing

_PERSON = "patient|donor|subject|participant|individual|person|case|pat|pt|subj|indiv|volunteer"
_ID = "id|identifier|no|nr|num|number|code|name|barcode|uuid|key|ref|accession|label"
_NAMES_A_PATIENT = re.compile(
    rf"(bcr|submitted|unique|study|source)?({_PERSON})s?(submitter)?({_ID})?s?(ch1)?"
    rf"|({_ID})(of)?({_PERSON})|usubjid|mrn|pid"
)
_MAY_NAME_ONE = re.compile(
    rf"\b({_PERSON}|mouse|animal|family|twin|pair|proband|host|parent|parental)s?({_ID})?\b"
    rf"|patient|donor|^(study|record|submitter|hospital)? ?id$"
)
_DESCRIBES_ONE = re.compile(
    r"\b(age|sex|gender|race|ethnicity|ancestry|weight|height|bmi|status|stage|grade|type|subtype"
    r"|history|treatment|response|survival|score|date|days?|months?|years?|count|details|features)\b"
)
_YES_OR_NO = {"0", "1", "yes", "no", "y", "n", "true", "false", "case", "control", "healthy"}
_MOST_ARMS, _SMALLEST_ARM, _MOST_SAMPLES_EACH = 12, 5, 10
_USUAL_IN_0_1 = ["group", "patient", "patientid", "donor", "donorid"]


class UnclearPatientError(InputError):
    """The table has several columns that might name the patient, or one that might not."""


def usual_column(header: Sequence[str]) -> str | None:
    """The column that 0.1.0 took, which its studies keep."""
    spelled = {column_key(name): name for name in header}
    return next((spelled[key] for key in _USUAL_IN_0_1 if key in spelled), None)


def patient_column(header: Sequence[str], read: Callable[[list[str]], pl.DataFrame]) -> str | None:
    """The patients' column, or None if there is none. `read` gives the named columns as text."""
    words = {name: _words(name) for name in header if name}
    sure = [n for n, text in words.items() if _NAMES_A_PATIENT.fullmatch(text.replace(" ", ""))]
    groups = [name for name, text in words.items() if text == "group"]
    possible = [
        name
        for name, text in words.items()
        if name not in sure and _MAY_NAME_ONE.search(text) and not _DESCRIBES_ONE.search(text)
    ]
    if not (names := [*sure, *groups, *possible]):
        return None
    ids = {column.name: one_spelling(known_patients(column)) for column in read(names)}
    filled = [name for name in sure if ids[name].count()]
    if named := [name for name in filled if not _is_no_id(ids[name], words[name])]:
        best = max(named, key=lambda name: ids[name].count())
        rivals = [name for name in named if not _agree(ids[name], ids[best])]
        rivals += [name for name in groups if _gathers(ids[name], ids[best])]
        if not rivals and not _repeats(ids[best]):
            rivals = [name for name in possible if _could_be_patients(ids[name])]
        if rivals:
            raise _unclear([best, *rivals], "they group the samples differently")
        return best
    if doubtful := [*filled, *(name for name in groups if _is_arm(ids[name]))]:
        cause = "it has so few values that it may be a treatment arm or a diagnosis"
        others = [name for name in possible if _could_be_patients(ids[name])]
        raise _unclear([*others, *doubtful], "their values repeat" if others else cause)
    if rivals := [name for name in possible if _could_be_patients(ids[name])]:
        rivals = [name for name in rivals if not any(_agree(ids[name], ids[g]) for g in groups)]
    if rivals:
        raise _unclear([*rivals, *groups], "its values repeat as patients' ids would")
    return next(iter([*groups, *sure]), None)


def ignored_patients(
    header: Sequence[str], read: Callable[[list[str]], pl.DataFrame], group: str | None
) -> str | None:
    """A column that plainly names patients with several samples, while the column `group`, or the
    lack of one, puts some patient's samples apart."""
    sure = [n for n in header if n and _NAMES_A_PATIENT.fullmatch(_words(n).replace(" ", ""))]
    if not sure or (group and column_key(group) in map(column_key, sure)):
        return None
    columns = read([*sure, group] if group else sure)
    ids = {column.name: one_spelling(known_patients(column)) for column in columns}
    named = (name for name in sure if not _is_no_id(ids[name], _words(name)))
    return next((name for name in named if _divides(ids.get(group or ""), ids[name])), None)


def _divides(groups: pl.Series | None, patients: pl.Series) -> bool:
    if groups is None or not _repeats(groups):
        return _repeats(patients)
    both = pl.DataFrame({"a": groups, "b": patients}).drop_nulls()
    return both.n_unique() > both["b"].n_unique()


def _words(name: str) -> str:
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", as_typed(name))
    return " ".join(re.findall(r"[^\W_]+", apart.lower()))


def _levels(ids: pl.Series) -> int:
    return ids.drop_nulls().n_unique()


def _repeats(ids: pl.Series) -> bool:
    return _levels(ids) < ids.count()


def _is_arm(ids: pl.Series) -> bool:
    """Whether the values are too few to be patients."""
    each = ids.count() / max(_levels(ids), 1)
    return each >= (_SMALLEST_ARM if _levels(ids) <= _MOST_ARMS else _MOST_SAMPLES_EACH)


def _is_no_id(ids: pl.Series, words: str) -> bool:
    """Whether a column such as `case` says what each sample is, and not whose it is."""
    is_flag = _repeats(ids) and set(ids.drop_nulls().str.to_lowercase().unique()) <= _YES_OR_NO
    return is_flag or (words in ("case", "subject", "pt") and _is_arm(ids))


def _could_be_patients(ids: pl.Series) -> bool:
    return _repeats(ids) and not _is_arm(ids)


def _agree(a: pl.Series, b: pl.Series) -> bool:
    """Whether two columns put the same samples together, and `b` is filled wherever `a` is."""
    both = pl.DataFrame({"a": a, "b": b}).drop_nulls("a")
    return both.n_unique() == both["a"].n_unique() == _levels(both["b"]) if len(both) else True


def _gathers(groups: pl.Series, patients: pl.Series) -> bool:
    """Whether `groups` holds whole patients, a few at a time, as families would."""
    both = pl.DataFrame({"a": groups, "b": patients}).drop_nulls()
    nested = len(both) > 0 and both.n_unique() == both["b"].n_unique() > both["a"].n_unique()
    return nested and not _is_arm(groups)


def _unclear(names: list[str], cause: str) -> UnclearPatientError:
    quoted = listing(f'"{name}"' for name in names)
    which = f"which of {quoted} names" if len(names) > 1 else f"whether {quoted} names"
    return UnclearPatientError(
        f"It is unclear {which} the patient: {cause}. One patient's samples must stay together, "
        f'so give the cohort `columns = {{ group = "{names[0]}" }}`, or another column\'s name. If '
        "no column names the patient, write `columns = { group = false }`."
    )

"""Overall survival from clinical.tsv, which has a row for each diagnosis and treatment of a case.

As in the GDC's own survival plots, the time is the days to death for a case that died, and
otherwise the days to its last follow-up. Both count from the case's index date.
"""

import polars as pl

from auditkit import sdk

HINT = 'In the GDC portal, download "Clinical: TSV" for the cases, and unpack clinical.tsv.'
# Each column as it is named today, and then as it was.
_CASE = ("cases.submitter_id", "case_submitter_id", "submitter_id")
_STATUS = ("demographic.vital_status", "vital_status")
_DEATH = ("demographic.days_to_death", "days_to_death")
_FOLLOW_UP = ("diagnoses.days_to_last_follow_up", "days_to_last_follow_up")
_BLANK = ["'--", "--", "", "unknown", "not reported"]


def survival(files: sdk.Files, name: str) -> sdk.Matrix:
    """The table with two more columns: `os_days`, and `os_event`, which is 1 for a death."""
    file = sdk.File(name, hint=HINT)
    header = {sdk.column_key(column): column for column in files.header(file)}

    def column(spellings: tuple[str, ...]) -> str:
        for key in filter(header.__contains__, map(sdk.column_key, spellings)):
            return header[key]
        raise sdk.InputError(f'{name} has no column "{spellings[0]}". {HINT}')

    case, status = column(_CASE), _filled(column(_STATUS))
    event = status.str.to_lowercase().replace({"dead": "1", "alive": "0"})
    days = (
        pl.when(event == "1")
        .then(_latest(column(_DEATH), case))
        .when(event.is_not_null())
        .then(_latest(column(_FOLLOW_UP), case))
    )
    return sdk.Matrix(
        file,
        layout=sdk.Wide(id=case),
        patients=case,
        derived={"os_days": days, "os_event": event},
    )


def _filled(column: str) -> pl.Expr:
    return pl.when(~pl.col(column).str.to_lowercase().is_in(_BLANK)).then(pl.col(column))


def _latest(column: str, case: str) -> pl.Expr:
    """The most days among a case's rows. Text that is no number stays, so that it is refused."""
    text = _filled(column)
    days = text.cast(pl.Float64, strict=False)
    unread = pl.when(days.is_null()).then(text)
    return pl.coalesce(unread, days.max().over(case).cast(pl.String))

"""The paper sizes that a report, a manuscript or an analysis plan can be set on."""

from auditkit.errors import InputError, suggest

PAPERS = {"A4": (210.0, 297.0), "Letter": (215.9, 279.4)}
"""Width and height in millimetres, by the name that CSS gives the size."""
DEFAULT_PAPER = "A4"


def paper_named(asked: str) -> str:
    """The size's name in `PAPERS`, whatever the letter case."""
    for name in PAPERS:
        if name.casefold() == asked.casefold():
            return name
    raise InputError(f'There is no paper size "{asked}". {suggest(asked, PAPERS)}')

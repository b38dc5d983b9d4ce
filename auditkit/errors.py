"""Errors meant for users' eyes. Each message names the file, the place and the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

COST_OF_A_CHANGE = (
    "Locked cohorts keep their labels. A change to the models, their features or the development "
    "samples makes the cross-validated result exploratory, since the first one has been seen."
)
"""Ends any advice to change a study that has been cross-validated."""


class AuditkitError(Exception):
    """The command line prints the message, without a traceback, and exits with `exit_code`."""

    exit_code = 2


class InputError(AuditkitError):
    """Bad usage, or input that is unreadable or ambiguous."""


class PluginError(AuditkitError):
    """A plugin is broken, clashes with another, or breaks its contract."""


class RefusedError(AuditkitError):
    """A check or the gate said no."""

    exit_code = 1


@contextmanager
def plugin_at_work(culprit: str) -> Iterator[None]:
    """Turns an exception in a plugin's code into an error that names it, as in 'The metric "x"'."""
    try:
        yield
    except (AuditkitError, MemoryError):
        raise
    except Exception as error:
        raise PluginError(f"{culprit} failed: {type(error).__name__}: {error}") from error


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the valid name nearest to `name`, or else lists the choices."""
    by_folded = {choice.casefold(): choice for choice in valid}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f'Did you mean "{by_folded[nearest[0]]}"?'
    return f"Choose from: {listing(sorted(by_folded.values()), 20)}."


def listing(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more if names else "none"

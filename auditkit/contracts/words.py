"""How numbers, counts and names are written, in findings, reports and the terminal."""

import math
import re
from collections.abc import Collection, Iterable
from typing import TypeGuard

from auditkit.contracts.names import MEAN

UNDEFINED = "–"
_ROUNDING_NOISE = 1e-12
_COMMON_WORDS = ("A", "An", "The", "Ridge", "Penalised", "Unpenalised")


def defined(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def number(value: float | None, *, signed: bool = False, places: int | None = None) -> str:
    """Three decimals, or more where fewer would hide a small value's first two digits.

    `places` fixes the decimals, unless that would round the value onto zero.
    """
    if not defined(value):
        return "undefined"
    if abs(value) < _ROUNDING_NOISE:
        return f"{0:.{places or 0}f}"
    if places is None:
        places = places_for(abs(value))
    elif round(value, places) == 0:
        places = -math.floor(math.log10(abs(value)))
    return digits(value, f"{'+' if signed else ''},.{places}f")


def digits(value: float, form: str) -> str:
    """A number in one of Python's formats, with a true minus sign."""
    return format(value, form).replace("-", "−")


def places_for(size: float) -> int:
    """The decimals with which a number of this size is written."""
    if not size >= _ROUNDING_NOISE:
        return 3
    return 1 if size >= 100 else max(3, 1 - math.floor(math.log10(size)))


def decimal(value: float | None, places: int = 3) -> str:
    """A number as a table's cell, where a dash stands for one that is undefined."""
    return number(value, places=places) if defined(value) else UNDEFINED


def brief(value: float) -> str:
    """Three significant digits, or a whole number, where room is short."""
    return digits(value, "z,.0f" if abs(value) >= 100 else "z.3g")


def for_programs(text: str) -> str:
    """A written number as a shell or a spreadsheet can read it."""
    return text.replace("−", "-").replace(",", "")


def interval(low: float | None, high: float | None, places: int = 3) -> str:
    if not (defined(low) and defined(high)) or low == high:
        return ""
    return f"{decimal(low, places)} to {decimal(high, places)}"


def percent(share: float) -> str:
    """A share to at most one decimal, and never 100% for less than all."""
    return f"{round(100 * (share if share >= 1 else min(share, 0.999)), 1):g}%"


def chance(probability: float) -> str:
    """A forecast's probability, which is never written as a certainty."""
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def p_value(value: float) -> str:
    return "<0.0001" if value < 0.0001 else f"{value:.{4 if value < 0.01 else 3}f}"


def p_statement(value: float, letter: str = "p") -> str:
    """Such as "p = 0.027", rounded as the tables round it."""
    return f"{letter} = {p_value(value)}".replace("= <", "< ")


def is_p_value(column: str) -> bool:
    return column == "p_adjusted" or column.rpartition("_")[2] in ("p", "q")


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def series(items: Iterable[object], most: int = 30) -> str:
    """The items as "a, b and c", ending in "and 3 more" past `most` of them."""
    names = [str(item) for item in items]
    for noun in (" cohort", " model"):
        if 1 < len(names) <= most and all(n.startswith("the ") and n.endswith(noun) for n in names):
            return f"the {series(name[4 : -len(noun)] for name in names)}{noun}s"
    if len(names) > most:
        names[most:] = [f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def shorten(text: str, most: int) -> str:
    """At most `most` characters, cut between words unless that loses too much."""
    if len(text) <= most:
        return text
    end = text.rfind(" ", most * 3 // 4, most)
    return text[: most - 1 if end < 0 else end].rstrip() + "…"


def spaced(name: str) -> str:
    return name.replace("_", " ")


def with_article(noun: str) -> str:
    """Such as "a sample" or "an organoid", going by how the noun's first letters are said."""
    spelt_out = re.match(r"[FHLMNRSX](?![a-z])", noun)  # an RMSE, an R²
    vowel = re.match(r"(?i)(?!uni|uno|us[aeu]|eu)[aeiou]", noun)
    return f"{'an' if spelt_out or vowel else 'a'} {noun}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def opening(text: str) -> str:
    """Text that opens a sentence or a heading. A name such as "p53" keeps its case."""
    return capital(text) if text.startswith("the ") else text


def phrase(text: str) -> str:
    """A description as it runs on in a sentence. A proper name keeps its capital."""
    first = text.partition(" ")[0]
    return (text[0].lower() + text[1:] if first in _COMMON_WORDS else text).rstrip(".")


def sentence(text: str) -> str:
    text = text.strip()
    return text if not text or text[-1] in ".?!…" else text + "."


def run_on(sentences: Iterable[str], names: Collection[str] = ()) -> list[str]:
    """The sentences, less an opening such as "In the holdout," where it was just said.

    It stays before a number. One of the models' `names` keeps its case, which is the user's.
    """
    said, opening = [], ""
    for text in map(sentence, sentences):
        lead, _, rest = text.partition(", ")
        repeated = lead == opening and lead.startswith(("In ", "With "))
        if not repeated or rest[:1].isdigit():
            said.append(text)
        elif name := next((name for name in names if rest.startswith(f"{name} ")), ""):
            said.append(f"The model “{name}”{rest.removeprefix(name)}")
        else:
            said.append(capital(rest))
        opening = lead
    return said


def model(name: str) -> str:
    return "the training mean" if name == MEAN else name


def model_label(name: str) -> str:
    """A model's name in a heading or a figure, where "mean" would read as an average."""
    return "Training mean" if name == MEAN else name


def metric(name: str) -> str:
    """A metric's title where no study is at hand. A study's own are in `Record.metrics`."""
    from auditkit.contracts.metrics import FORMAT_1_METRICS  # `status` must not load numpy

    return FORMAT_1_METRICS[name].title if name in FORMAT_1_METRICS else spaced(name)


def measure(name: str) -> str:
    return name.upper() if name.lower() in ("auc", "ic50", "ec50", "lfc") else spaced(name)


def heading(column: str) -> str:
    return column if column in ("n", "p", "q") else capital(metric(column))

"""Turns a paragraph's HTML into runs of text, each with its formats and its link."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from auditkit.report.html_parts import FORMATS, Inline, content

Run: TypeAlias = str | dict[str, Any]
"""Plain text, or its `pieces`, `formats` and `link`. A long word may break between its pieces."""
_STYLED = {"run-in", "label", "evidence", "missing", "aside", "index"}
_SPACES = re.compile(r"[ \t\r\n]+")
_SPACES_IN_LINES = re.compile(r"[ \t\r]+")
_KEPT_TOGETHER = re.compile(r"95% CI|\b[npq] [=<>≤≥] ")
_ADDRESSES = ("#", "https://", "http://", "mailto:")
# Lines break at spaces, hyphens and slashes, and anywhere in the scripts that have no spaces.
_WORD_LETTER = r"[!-,.0-~\u00a1-\u052f]"


def runs_of(parts: Iterable[Inline], *, lines: bool = False, longest: int = 24) -> list[Run]:
    """Spaces collapse as in a browser, but `lines` keeps the ends of lines.

    A word of `longest` letters or more may be broken, if it does not fit on a line of its own.
    """
    spans, after_space = [], True
    spaces = _SPACES_IN_LINES if lines else _SPACES
    for text, formats, link in _spans(parts, (), ""):
        text = "\n" if text is None else spaces.sub(" ", text)
        text = _KEPT_TOGETHER.sub(lambda phrase: phrase[0].replace(" ", "\u00a0"), text)
        if text := text.lstrip(" ") if after_space else text:
            after_space = text[-1] in " \n"
            spans.append((text, formats, link))
    runs: list[Run] = []
    for place, (text, formats, link) in enumerate(spans, 1):
        if place == len(spans) or "aside" in spans[place][1]:  # an aside starts a line
            text = text.rstrip(" \n")
        for at, stretch in enumerate(re.split(f"({_WORD_LETTER}{{{longest},}})", text)):
            if stretch and (at % 2 or formats or link):
                pieces = re.findall(".{1,4}", stretch) if at % 2 else [stretch]
                runs.append({"pieces": pieces, "formats": formats, "link": link})
            elif stretch:
                runs.append(stretch)
    return runs


def _spans(
    parts: Iterable[Inline], formats: tuple[str, ...], link: str
) -> Iterator[tuple[str | None, tuple[str, ...], str]]:
    """None stands for a line break."""
    for part in parts:
        if isinstance(part, str):
            yield part, formats, link
        elif part.tag == "br":
            yield None, (), ""
        else:
            classes = sorted(_STYLED.intersection(part.get("class", "").split()))
            own = (*classes, FORMATS[part.tag]) if part.tag in FORMATS else classes
            address = part.get("href", "")
            inner_link = address if address.lower().startswith(_ADDRESSES) else link
            yield from _spans(content(part), (*own, *formats), inner_link)
            if part.tag in ("p", "li", "div"):  # a block in a table's cell
                yield None, (), ""

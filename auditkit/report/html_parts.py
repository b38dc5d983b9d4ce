"""Reads the printed report's HTML, for the writers that set it as a PDF and for Word."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import TypeAlias

import lxml.html
from lxml.html import HtmlElement

Inline: TypeAlias = str | HtmlElement
FORMATS = {
    **dict.fromkeys(("b", "strong", "th", "dt"), "bold"),
    **dict.fromkeys(("i", "em", "cite"), "italic"),
    "sup": "superscript",
    "sub": "subscript",
    "code": "code",
}
_INLINE_TAGS = {"a", "span", "br", "small", "abbr", "u", "mark", "time", *FORMATS} - {"th", "dt"}
# XML cannot hold these, and a user's file may.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def writable(text: str) -> str:
    return _UNWRITABLE.sub(" ", text)


def parse(html: str) -> HtmlElement:
    """The page, without what is never printed."""
    parser = lxml.html.HTMLParser(remove_comments=True, huge_tree=True)  # pictures are attributes
    page = lxml.html.document_fromstring(writable(html), parser)
    for unwanted in list(page.iter("script", "style", "button", "svg")):
        unwanted.drop_tree()
    return page


def content(node: HtmlElement) -> list[Inline]:
    """An element's text and children, in order."""
    return [node.text or "", *(part for child in node for part in (child, child.tail or ""))]


def paragraphs_and_blocks(node: HtmlElement) -> Iterator[list[Inline] | HtmlElement]:
    """What an element holds: each stretch of text as a list, and each block by itself."""
    for inline, run in groupby(content(node), _is_inline):
        parts = list(run)
        if not inline:
            yield from parts
        elif any(
            (part if isinstance(part, str) else part.text_content()).strip() for part in parts
        ):
            yield parts


def column_share(cell: HtmlElement) -> float | None:
    """The percentage of its table's width that a heading cell asks for."""
    share = re.search(r"width: ?(\d+\.?\d*)%", cell.get("style", ""))
    return float(share[1]) if share else None


def _is_inline(part: Inline) -> bool:
    if isinstance(part, str):
        return True
    return part.tag in _INLINE_TAGS and part.find(".//img") is None

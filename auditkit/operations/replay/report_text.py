"""Reads the text of a report's web page, and says where two pages differ."""

import base64
import zlib
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from html.parser import HTMLParser

_BLOCKS = {"p", "li", "tr", "div", "section", "figcaption", "h1", "h2", "h3", "h4"}


class PageText(HTMLParser):
    """A page's text, less its figures' labels, which the drawing library chooses."""

    def __init__(self, page: bytes) -> None:
        super().__init__()
        self.runs: list[str] = []
        """The stretches of text between tags."""
        self.passages: list[str] = [""]
        """The paragraphs, list items and table rows."""
        self.summary: list[str] = [""]
        """The passages of the summary."""
        self.summary_cells: list[tuple[str, str]] = []
        """For each number in the summary's tables, its exact value and its text."""
        self.packed: list[str] = []
        """The data of the page's scripts, gzipped and in base 64."""
        self._in_packed = False
        self.generator: str | None = None
        self._open: Counter[str] = Counter()
        self._summary_depth: int | None = None
        self._cell_value: str | None = None
        self.feed(page.decode(errors="replace"))
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if ("name", "generator") in attrs:
            self.generator = dict(attrs).get("content")
        if tag == "section" and ("id", "summary") in attrs:
            self._summary_depth = self._open[tag]
        self._in_packed = ("type", "application/gzip") in attrs
        if tag == "td":
            self._cell_value = dict(attrs).get("data-value")
        self._open[tag] += 1
        self._end_passage(tag)

    def handle_endtag(self, tag: str) -> None:
        self._open[tag] -= 1
        self._in_packed = False
        if tag == "section" and self._open[tag] == self._summary_depth:
            self._summary_depth = None
        if tag == "td":
            self._cell_value = None
        self._end_passage(tag)

    def handle_data(self, data: str) -> None:
        if self._in_packed:
            self.packed.append(data)
        if not data.strip() or any(self._open[tag] > 0 for tag in ("script", "style", "svg")):
            return
        run = " ".join(data.split())
        self.runs.append(run)
        self.passages[-1] += f" {run}"
        if self._summary_depth is not None:
            self.summary[-1] += f" {run}"
            if self._cell_value:
                self.summary_cells.append((self._cell_value, run))
        self._cell_value = None

    def _end_passage(self, tag: str) -> None:
        for passages in (self.passages, self.summary):
            if tag in _BLOCKS and passages[-1]:
                passages.append("")


def same_data(sealed: PageText, fresh: PageText) -> bool:
    """Whether two pages carry the same data, which versions of zlib pack into other bytes."""

    def unpacked(text: str, most: int = 0) -> bytes:
        return zlib.decompressobj(wbits=31).decompress(base64.b64decode(text), most)

    try:
        return all(
            unpacked(old, len(content) + 1) == content
            for old, content in zip(sealed.packed, map(unpacked, fresh.packed), strict=True)
        )
    except (ValueError, zlib.error):
        return False


def changed_passages(old: list[str], new: list[str]) -> Iterator[str]:
    for change, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
        if change != "equal":
            sides = (" ".join(runs).split() for runs in (old[i:j], new[k:m]))
            yield 'has "{}" where a fresh one has "{}"'.format(*_from_first_change(*sides))


def _from_first_change(old: list[str], new: list[str]) -> Iterator[str]:
    same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    start = max(0, (min(len(old), len(new)) if same is None else same) - 6)
    return (" ".join(words[start:])[:160] for words in (old, new))

"""Turns a printed page's HTML into plain data, which templates/pdf/layout.typ sets."""

import base64
import binascii
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias
from urllib.parse import unquote_to_bytes

from lxml.html import HtmlElement

from auditkit.errors import InputError
from auditkit.report.html_parts import column_share, content, paragraphs_and_blocks, parse
from auditkit.report.typeset.runs import Run, runs_of

Block: TypeAlias = dict[str, Any]
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_GROUP_TAGS = {"header", "figure", "blockquote"}
_GROUP_CLASSES = {"table", "alerts", "together"}
_DEEPEST = 6
"""Lists and boxes within more than this many others are set as paragraphs. Typst has a limit."""
_PICTURE = re.compile(r"data:image/(svg|png|jpeg|gif|webp)[^,]*?(;base64)?,(.*)", re.DOTALL)
_INLINE_SVG = re.compile(r"<svg\b.*?</svg>", re.DOTALL)
# How many letters fill the width of a table: in running text, and if all are wide.
_LETTERS_ACROSS, _WIDE_LETTERS_ACROSS = 110, 80


def describe(html: str) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The page as data, and its pictures by the file names that the data gives them."""
    page = parse(_INLINE_SVG.sub(_as_picture, html))
    walk = _Walk()
    blocks = walk.blocks(page.body, 0)
    described = {
        "title": " ".join(page.findtext("head/title", "").split()),
        "authors": [str(name) for name in page.xpath("head/meta[@name='author']/@content")],
        "language": next(iter(re.findall("^[a-z]{2,3}", page.get("lang", "").lower())), "en"),
        "classes": list(page.body.classes),
        "short_title": page.xpath("string(//@data-short-title)"),
        "stamp": page.xpath("string(//@data-stamp)"),
        "footer": page.xpath("string(//@data-footer)"),
        "blocks": blocks,
        "anchors": walk.anchors,
        "headings": walk.headings,
    }
    return described, walk.pictures


def _as_picture(svg: re.Match[str]) -> str:
    """A lab's template may draw its logo inline, which an HTML parser would garble."""
    source = svg[0]
    if "xmlns=" not in source:
        source = source.replace("<svg", '<svg xmlns="http://www.w3.org/2000/svg"', 1)
    return f'<img src="data:image/svg+xml;base64,{base64.b64encode(source.encode()).decode()}">'


class _Walk:
    """An element that it does not know still gives its text."""

    def __init__(self) -> None:
        self.pictures: dict[str, bytes] = {}
        self.anchors: dict[str, str] = {}
        """For each link within the page, such as "#methods", the label of the block it leads to."""
        self.headings: list[str] = []
        self._waiting: list[str] = []
        """The ids that the next block answers to."""

    def blocks(self, node: HtmlElement, depth: int) -> list[Block]:
        found: list[Block] = []
        for part in paragraphs_and_blocks(node):
            if isinstance(part, list):
                self._waiting += _ids_in(one for one in part if not isinstance(one, str))
                paragraph = self._new("paragraph", node)
                paragraph["runs"] = runs_of(part, lines=node.tag == "pre")
                paragraph["justified"] = "text" in node.getparent().classes and node.tag == "p"
                found.append(paragraph)
            else:
                found += self._of_element(part, depth)
        return found

    def _of_element(self, node: HtmlElement, depth: int) -> list[Block]:
        if name := node.get("id"):
            self._waiting.append(name)
        if node.tag in _HEADINGS:
            return [self._heading(node)]
        if node.tag == "table":
            return self._table(node)
        if node.tag == "img":
            return self._picture(node)
        if node.tag == "hr":
            return [self._new("rule", node)]
        if node.tag == "nav":
            return self._contents(node)
        if depth > _DEEPEST:
            return self.blocks(node, depth)
        if node.tag in ("ul", "ol"):
            return [self._list(node, depth)]
        if name == "summary":
            waiting, self._waiting = self._waiting, []
            summary = self._new("summary", node)
            self._waiting = waiting
            return [summary | {"blocks": self.blocks(node, depth + 1)}]
        if node.tag in _GROUP_TAGS or _GROUP_CLASSES.intersection(node.classes):
            group = self._new("figure" if node.tag == "figure" else "group", node)
            return [group | {"blocks": self.blocks(node, depth + 1)}]
        return self.blocks(node, depth)

    def _new(self, kind: str, node: HtmlElement) -> Block:
        block: Block = {"kind": kind, "classes": [node.tag, *node.classes]}
        if names := [f"#{name}" for name in self._waiting if f"#{name}" not in self.anchors]:
            block["label"] = label = f"place-{len(self.anchors)}"
            self.anchors |= dict.fromkeys(names, label)
        self._waiting = []
        return block

    def _heading(self, node: HtmlElement) -> Block:
        """Level 0 is the title."""
        level = _HEADINGS.index(node.tag)
        self._waiting += _ids_in(node)
        heading: Block = self._new("heading", node) | {
            "level": level,
            "runs": runs_of(content(node)),
        }
        if level and "label" in heading:
            self.headings.append(heading["label"])
        return heading

    def _list(self, node: HtmlElement, depth: int) -> Block:
        listed = self._new("list", node)
        listed["start"] = _whole_number(node.get("start"), 1_000_000)
        listed["items"] = [self._of_element(item, depth + 1) for item in node]
        return listed

    def _contents(self, node: HtmlElement) -> list[Block]:
        """Each list of links becomes a column of headings with their page numbers."""
        headings = [self._heading(heading) for heading in node.iter(*_HEADINGS)]
        columns = [list(map(str, one.xpath(".//a/@href"))) for one in node.xpath("ol | ul")]
        return [*headings, self._new("contents", node) | {"columns": columns}]

    def _picture(self, node: HtmlElement) -> list[Block]:
        """Only a picture that the page itself holds is printed; another gives its description."""
        alt = node.get("alt", "")
        if not (held := _PICTURE.fullmatch(node.get("src", ""))):
            return [self._new("paragraph", node) | {"runs": [alt], "justified": False}]
        name = f"picture-{len(self.pictures)}.{held[1]}"
        encoded = unquote_to_bytes(held[3])
        try:
            self.pictures[name] = base64.b64decode(encoded) if held[2] else encoded
        except binascii.Error as error:
            raise InputError(
                f'The picture "{alt}" is cut short ({error}). Check the pictures in your templates.'
            ) from None
        pixels = node.get("width", "")
        width = int(pixels) if pixels.isdecimal() else None
        return [self._new("picture", node) | {"file": name, "alt": alt, "pixels": width}]

    def _table(self, node: HtmlElement) -> list[Block]:
        captions = [
            block for one in node.findall("caption") for block in self.blocks(one, _DEEPEST)
        ]
        rows = list(_grid(node))
        if not rows:
            return captions
        self._waiting += _ids_in(node)
        count = max(sum(span for _, span in row) for row in rows)
        shares = _shares(rows, count)
        size = re.search(r"font-size: ?(\d+\.?\d*)em", node.get("style", ""))
        is_heading = [all(cell is None or cell.tag == "th" for cell, _ in row) for row in rows]
        table = self._new("table", node) | {
            "name": node.xpath("string(ancestor::div[@id][1]//*[@class='label'])").rstrip("."),
            "start": self.anchors.get(node.xpath("concat('#', ancestor::div[@id][1]/@id)")),
            "shares": shares,
            "size": float(size[1]) if size else None,
            "numeric": _numeric_columns(rows[0], count),
            "heading_rows": is_heading.index(False) if False in is_heading else 0,
            "rows": [_cells(row, shares) for row in rows],
            "lines": [_lines(row, shares) for row in rows],
        }
        return [*captions, table]


_Row: TypeAlias = list[tuple[HtmlElement | None, int]]
"""Cells, each with the number of columns that it spans. None is a place that stays empty."""


def _grid(table: HtmlElement) -> Iterator[_Row]:
    """A cell that spans rows is printed in the first of them."""
    spanned_until: dict[int, int] = {}
    for down, tr in enumerate(table.xpath("tr[th or td] | */tr[th or td]")):
        row: _Row = []
        across = 0
        for cell in tr.iterchildren("th", "td"):
            while spanned_until.get(across, 0) > down:
                row.append((None, 1))
                across += 1
            span = _whole_number(cell.get("colspan"), 100) or 1
            if rows := cell.get("rowspan"):
                until = down + _whole_number(rows, 1000)
                spanned_until |= dict.fromkeys(range(across, across + span), until)
            row.append((cell, span))
            across += span
        yield row


def _shares(rows: list[_Row], count: int) -> list[float]:
    """Each column's share of the width: as the headings ask, or else by the length of its text."""
    asked = [column_share(cell) for cell, span in rows[0] if cell is not None and span == 1]
    widths = [share for share in asked if share]
    if len(widths) < count:
        widths = [1.0] * count
        for row in (row for row in rows if len(row) == count):
            for across, (cell, _) in enumerate(row):
                letters = 0 if cell is None else len(cell.text_content())
                widths[across] = max(widths[across], (letters + 2) ** 0.75)
    return [width / sum(widths) for width in widths]


def _lines(row: _Row, shares: list[float]) -> int:
    """About how many lines the row's longest cell takes."""
    texts = ("" if cell is None else cell.text_content() for cell, _ in row)
    return max(
        1 + text.count("\n") + int(len(text) / (_LETTERS_ACROSS * share))
        for text, share in zip(texts, shares, strict=False)
    )


def _numeric_columns(first: _Row, count: int) -> list[bool]:
    numeric = [
        cell is not None and "number" in cell.classes for cell, span in first for _ in range(span)
    ]
    return numeric + [False] * (count - len(numeric))


def _cells(row: _Row, shares: list[float]) -> list[Run]:
    """Most cells are one string, which is the quickest for Typst to set."""
    cells: list[Run] = []
    across = 0
    for cell, span in row:
        runs: list[Run] = []
        if cell is not None:
            longest = max(int(_WIDE_LETTERS_ACROSS * sum(shares[across : across + span])), 10)
            runs = runs_of(content(cell), lines="lines" in cell.get("class", ""), longest=longest)
        bold = cell is not None and cell.tag == "th"
        if len(runs) == 1 and isinstance(runs[0], str) and span == 1 and not bold:
            cells.append(runs[0])
        else:
            cells.append({"runs": runs, "span": span, "bold": bold})
        across += span
    return cells + [""] * (len(shares) - across)


def _ids_in(elements: Iterable[HtmlElement]) -> list[str]:
    return [name for one in elements for within in one.iter() if (name := within.get("id"))]


def _whole_number(text: str | None, most: int) -> int:
    return min(int(text), most) if text and text.isdecimal() else 1

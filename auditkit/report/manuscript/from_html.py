"""Turns the article's sealed HTML into manuscript.docx, so that the two cannot differ."""

import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import lxml.html
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.shared import Emu, Mm, Pt
from docx.text.paragraph import Paragraph
from lxml.html import HtmlElement

from auditkit.contracts import words
from auditkit.report.authors import Authors
from auditkit.report.html_parts import column_share, content, paragraphs_and_blocks, parse, writable
from auditkit.report.manuscript.inline import TextSetter
from auditkit.report.manuscript.layout import TABLE_TYPE, blank_manuscript, element, new_list
from auditkit.report.widths import longest_word

_SYNTHETIC = "SYNTHETIC DATA: these results describe no real sample."
_TALLEST_FIGURE = Mm(185)
_MOST_ROWS_ON_ONE_PAGE = 14
_CELL_MARGINS = 9  # points
_HEADINGS = {"h2": 1, "h3": 2, "h4": 3, "h5": 3, "h6": 3}
_STYLE_OF_CLASS = {"caption": "Caption", "note": "Table Note"}


@dataclass(frozen=True)
class Manuscript:
    title: str
    authors: Authors
    synthetic: bool
    paper: str
    time: datetime
    pictures: Mapping[str, Path]
    """Each figure's PNG file, by its anchor. No other file is read."""

    def write(self, html: str, path: Path) -> None:
        body = parse(html).body
        for contents in body.findall(".//nav"):
            contents.drop_tree()
        for summary in body.xpath(".//*[@id='summary']"):
            # A journal's abstract is text alone, so its exhibits follow it.
            for exhibit in reversed(summary.xpath(".//figure | .//div[.//table][@id]")):
                summary.addnext(exhibit)
        writer = _Writer(self, body.xpath(".//@id"))
        writer.add_content(body)
        properties = writer.document.core_properties
        properties.title = writable(self.title)[:255]
        properties.author = writable("; ".join(self.authors.names))[:255]
        properties.comments = _SYNTHETIC if self.synthetic else ""
        properties.created = properties.modified = self.time
        saved = io.BytesIO()
        writer.document.save(saved)
        # The library dates each part by the clock, and one study should give one file.
        with zipfile.ZipFile(saved) as made, zipfile.ZipFile(path, "w") as dated:
            for part in made.infolist():
                packed = made.read(part)
                part.date_time = self.time.timetuple()[:6]
                dated.writestr(part, packed)


class _Writer:
    """Walks the HTML. An element that it does not know still gives its text."""

    def __init__(self, manuscript: Manuscript, ids: list[str]) -> None:
        self.manuscript, self.text = manuscript, TextSetter(ids)
        head = words.shorten(writable(manuscript.title), 70)
        head = f"SYNTHETIC DATA · {head}" if manuscript.synthetic else head
        self.document = blank_manuscript(manuscript.paper, head)
        page = self.document.sections[0]
        assert page.page_width and page.left_margin
        self.width = page.page_width - 2 * page.left_margin
        self._style = "Body Text"
        self._depth, self._new_page = 0, False
        self._levels: dict[int, int] = {}
        self._next_item: tuple[str, int] | None = None
        self._targets: list[str] = []
        """The ids that the next paragraph answers to."""

    def add_content(self, node: HtmlElement) -> None:
        for part in paragraphs_and_blocks(node):
            if not isinstance(part, list):
                self._add_block(part)
            else:
                own = (_STYLE_OF_CLASS[name] for name in node.classes if name in _STYLE_OF_CLASS)
                style = "Caption" if node.tag == "figcaption" else next(own, self._style)
                paragraph = self._paragraph(style)
                leads_list = node.xpath("self::p/following-sibling::*[1][self::ul or self::ol]")
                if leads_list or "caption" in node.classes or node.tag == "dt":
                    paragraph.paragraph_format.keep_with_next = True
                self.text.write(paragraph, part, node.tag)

    def _add_block(self, node: HtmlElement) -> None:
        self._targets += node.xpath("@id")
        if node.tag == "header" and node.find(".//h1") is not None:
            self._add_title()
        elif node.tag in _HEADINGS:
            self._add_heading(node)
        elif node.tag in ("ul", "ol"):
            self._add_list(node)
        elif node.tag == "table":
            self._add_table(node)
        elif node.tag == "figure":
            self._add_picture(node)
            self.add_content(node)
        else:
            self.add_content(node)
        self._new_page |= node.get("id") == "summary"

    def _paragraph(self, style: str, text: str = "") -> Paragraph:
        item, self._next_item = self._next_item, None
        paragraph = self.document.add_paragraph(writable(text), item[0] if item else style)
        if item:
            numbering = paragraph._p.get_or_add_pPr().get_or_add_numPr()
            numbering.get_or_add_ilvl().val, numbering.get_or_add_numId().val = 0, item[1]
        if self._new_page:
            paragraph.paragraph_format.page_break_before, self._new_page = True, False
        while self._targets:
            self.text.bookmark(paragraph, self._targets.pop())
        return paragraph

    def _add_title(self) -> None:
        """With every author and affiliation, which the article may cut short."""
        authors = self.manuscript.authors
        self._paragraph("Title", self.manuscript.title)
        for line in filter(None, [", ".join(authors.names), *authors.affiliations]):
            self._paragraph("Author", line)
        if self.manuscript.synthetic:
            self._paragraph("Author").add_run(_SYNTHETIC).bold = True

    def _add_heading(self, node: HtmlElement) -> None:
        """A heading is one level below the last larger one, so that no level is skipped."""
        rank = _HEADINGS[node.tag]
        self._levels = {above: level for above, level in self._levels.items() if above < rank}
        level = self._levels[rank] = len(self._levels) + 1
        self.text.write(self._paragraph(f"Heading {level}"), content(node))

    def _add_list(self, node: HtmlElement) -> None:
        numbered, outer = node.tag == "ol", self._style
        style = "List Number" if numbered else "List Bullet"
        if "references" in node.classes:
            style = "Bibliography"
        start = int(first) if (first := node.get("start", "")).isdecimal() else 1
        own = new_list(self.document, numbered=numbered, depth=self._depth, start=start)
        self._style, self._depth = "List Continue", self._depth + 1
        for item in node.iterchildren("li"):
            self._next_item = style, own
            self._add_block(item)
        self._style, self._depth, self._next_item = outer, self._depth - 1, None

    def _add_picture(self, figure: HtmlElement) -> None:
        if not (file := self.manuscript.pictures.get(figure.get("id"))):
            return
        with file.open("rb") as png:
            picture = self._paragraph("Figure").add_run().add_picture(png, Emu(self.width))
        if (shrink := _TALLEST_FIGURE / picture.height) < 1:
            picture.width, picture.height = Emu(int(picture.width * shrink)), _TALLEST_FIGURE
        picture._inline.docPr.set("descr", " ".join(figure.xpath(".//img/@alt")))

    def _add_table(self, node: HtmlElement) -> None:
        if not (rows := [cells for row in node.iter("tr") if (cells := row.xpath("th | td"))]):
            return
        count = max(map(len, rows))
        table = self.document.add_table(len(rows), count, "Journal")
        table.autofit = False
        for interval in node.xpath(".//td/span[@class='aside']"):
            interval.addprevious(lxml.html.Element("br"))
        type_name, lengths = _fit_table(rows, count, Emu(self.width).pt)
        for column, length in zip(table.columns, lengths, strict=True):
            column.width = length
        short = len(rows) <= _MOST_ROWS_ON_ONE_PAGE and "prose" not in node.classes
        style = self.document.styles[type_name].style_id
        for row, cells in zip(table.rows, rows, strict=True):
            heading = all(cell.tag == "th" for cell in cells)
            row._tr.get_or_add_trPr().append(element("cantSplit"))
            if heading:
                row._tr.get_or_add_trPr().append(element("tblHeader"))
            for place, cell, length in zip(row.cells, cells, lengths, strict=False):
                place.width, paragraph = length, place.paragraphs[0]
                paragraph._p.style = style  # by name, each cell would search all the styles
                paragraph.paragraph_format.keep_with_next = heading or short or None
                if "number" in cell.classes:
                    paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
                self.text.write(paragraph, content(cell), cell.tag if heading else "")


def _fit_table(rows: list[list[HtmlElement]], count: int, points: float) -> tuple[str, list[Pt]]:
    """The largest type in which no word breaks, and the columns' widths.

    The page is narrower than the PDF's, so its shares serve only for the room that is left over.
    """
    words_in_em = [
        max(1.1 * longest_word(" ".join(row[at].itertext())) for row in rows if at < len(row))
        for at in range(count)
    ]
    needs = {
        name: [size * word + _CELL_MARGINS for word in words_in_em]
        for name, size in TABLE_TYPE.items()
    }
    name = next((name for name, least in needs.items() if sum(least) <= points), [*needs][-1])
    shares = [column_share(cell) or 100 / count for cell in rows[0]]
    shares += [100 / count] * (count - len(shares))
    spare = (points - sum(needs[name])) / sum(shares)
    pairs = zip(needs[name], shares, strict=True)
    return name, [Pt(max(least + spare * share, _CELL_MARGINS)) for least, share in pairs]

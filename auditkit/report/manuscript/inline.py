"""Sets the text of an HTML element into a Word paragraph, with its emphasis and links."""

import re
from collections.abc import Iterable

from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml.ns import qn
from docx.oxml.xmlchemy import BaseOxmlElement
from docx.text.paragraph import Paragraph

from auditkit.report.html_parts import FORMATS, Inline, content, writable
from auditkit.report.manuscript.layout import add_field, element

_NUMBERED = re.compile(r"(Figure|Table)\s(\d+)\.")


class TextSetter:
    """Knows the page's ids, so that a link within the page becomes one within the manuscript."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._numbers = {name: number for number, name in enumerate(ids)}

    def bookmark(self, paragraph: Paragraph, target: str) -> None:
        number = self._numbers[target]
        paragraph._p.append(element("bookmarkStart", id=number, name=f"_Place{number}"))
        paragraph._p.append(element("bookmarkEnd", id=number))

    def write(self, paragraph: Paragraph, parts: Iterable[Inline], tag: str = "") -> None:
        self._after_space = True
        self._add(paragraph, parts, {FORMATS.get(tag, "")}, None)
        for last in paragraph._p.xpath("(.//w:t)[last()]"):
            last.text = last.text.rstrip(" ")

    def _add(
        self,
        paragraph: Paragraph,
        parts: Iterable[Inline],
        formats: set[str],
        link: BaseOxmlElement | None,
    ) -> None:
        for part in parts:
            if isinstance(part, str):
                self._add_run(paragraph, part, formats, link)
            elif part.tag == "br":
                paragraph.add_run().add_break()
                self._after_space = True
            elif "label" in part.classes and (label := _NUMBERED.fullmatch(part.text_content())):
                self._add_run(paragraph, f"{label[1]} ", {"bold"}, None)
                add_field(paragraph, f"SEQ {label[1]} \\* ARABIC", label[2], bold=True)
                self._add_run(paragraph, ".", {"bold"}, None)
            else:
                own = self._link(paragraph, part.get("href", "")) if link is None else link
                self._add(paragraph, content(part), formats | {FORMATS.get(part.tag, "")}, own)

    def _add_run(
        self, paragraph: Paragraph, text: str, formats: set[str], link: BaseOxmlElement | None
    ) -> None:
        text = re.sub(r"[ \t\r\n]+", " ", writable(text))
        if not (text := text.lstrip(" ") if self._after_space else text):
            return
        self._after_space = text.endswith(" ")
        run = paragraph.add_run(text)
        for name in ("bold", "italic", "superscript", "subscript"):
            if name in formats:
                setattr(run.font, name, True)
        if "code" in formats:
            run.font.name = "Courier New"
        if link is not None:
            link.append(run._r)

    def _link(self, paragraph: Paragraph, address: str) -> BaseOxmlElement | None:
        if address.startswith("#") and address[1:] in self._numbers:
            link = element("hyperlink", anchor=f"_Place{self._numbers[address[1:]]}")
        elif address.startswith(("https://", "http://", "mailto:")):
            link = element("hyperlink")
            kind = RELATIONSHIP_TYPE.HYPERLINK
            link.set(qn("r:id"), paragraph.part.relate_to(address, kind, is_external=True))
        else:
            return None
        paragraph._p.append(link)
        return link

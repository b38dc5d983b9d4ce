"""The manuscript's page and styles: what journals ask of a submitted file."""

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.oxml.xmlchemy import BaseOxmlElement
from docx.shared import Mm, Pt, RGBColor
from docx.text.paragraph import Paragraph

from auditkit.report.paper import DEFAULT_PAPER, PAPERS

_MARGIN = 25  # mm
_FONT = "Times New Roman"
TABLE_TYPE = {"Table Text": 9, "Small Table Text": 7.5}
# Size in points, line spacing, points before and after, and whether it is bold.
_STYLES = {
    "Normal": (12, 1, 0, 0, False),
    "Body Text": (12, 2, 0, 6, False),
    "List Bullet": (12, 2, 0, 0, False),
    "List Number": (12, 2, 0, 0, False),
    "List Continue": (12, 2, 0, 0, False),
    "Bibliography": (12, 1.5, 0, 4, False),
    "Title": (17, 1.15, 0, 12, True),
    "Author": (12, 1.5, 0, 4, False),
    "Heading 1": (14, 1, 18, 8, True),
    "Heading 2": (12, 1, 12, 6, True),
    "Heading 3": (12, 1, 8, 6, True),
    "Figure": (12, 1, 12, 0, False),
    "Caption": (11, 1.15, 10, 8, False),
    **{name: (size, 1, 2, 2, False) for name, size in TABLE_TYPE.items()},
    "Table Note": (9, 1.15, 4, 14, False),
    "Header": (9, 1, 0, 0, False),
    "Footer": (9, 1, 0, 0, False),
}
_TABLE_RULES = f"""
<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="Journal">
  <w:name w:val="Journal"/>
  <w:basedOn w:val="TableNormal"/>
  <w:tblPr>
    <w:tblBorders>
      <w:top w:val="single" w:sz="8"/>
      <w:bottom w:val="single" w:sz="8"/>
      <w:insideH w:val="single" w:sz="2" w:color="BBBBBB"/>
    </w:tblBorders>
    <w:tblCellMar><w:left w:w="80" w:type="dxa"/><w:right w:w="80" w:type="dxa"/></w:tblCellMar>
  </w:tblPr>
</w:style>"""


def element(tag: str, **attributes: object) -> BaseOxmlElement:
    """An element of Word's own, for what python-docx has no call."""
    return OxmlElement(f"w:{tag}", {qn(f"w:{k}"): str(v) for k, v in attributes.items()})


def add_field(paragraph: Paragraph, instruction: str, shown: str, *, bold: bool = False) -> None:
    """A number that Word keeps up to date, such as the page's or a figure's."""
    run = paragraph.add_run(shown)
    run.bold = bold or None
    field = element("fldSimple", instr=instruction)
    paragraph._p.append(field)
    field.append(run._r)


def blank_manuscript(paper: str, running_head: str) -> Document:
    """Double spaced, with numbered lines and pages."""
    document = docx.Document()
    _set_styles(document)
    section = document.sections[0]
    section.page_width, section.page_height = map(Mm, PAPERS.get(paper, PAPERS[DEFAULT_PAPER]))
    section.left_margin = section.right_margin = Mm(_MARGIN)
    section.top_margin = section.bottom_margin = Mm(_MARGIN)
    line_numbers = element("lnNumType", countBy=1, restart="continuous")
    section._sectPr.find(qn("w:pgMar")).addnext(line_numbers)
    section.header.paragraphs[0].text = running_head
    footer = section.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    add_field(footer, "PAGE", "1")
    # The library's blank file would open in Word's mode for old documents, and show its preview.
    for mode in document.settings.element.xpath("//*[@w:name='compatibilityMode']"):
        mode.set(qn("w:val"), "15")
    parts = document.part.package.rels
    for key in [key for key, part in parts.items() if part.reltype.endswith("/thumbnail")]:
        del parts[key]
    return document


def new_list(document: Document, *, numbered: bool, depth: int, start: int) -> int:
    """Defines a list, which counts apart from all others, and returns its id."""
    numbering = document.part.numbering_part.element
    own = 1 + max(map(int, numbering.xpath("w:abstractNum/@w:abstractNumId")))
    kind, marker = ("decimal", "%1.") if numbered else ("bullet", "•")
    definition = f"""
    <w:abstractNum {nsdecls("w")} w:abstractNumId="{own}">
      <w:lvl w:ilvl="0">
        <w:start w:val="{start}"/><w:numFmt w:val="{kind}"/><w:lvlText w:val="{marker}"/>
        <w:pPr><w:ind w:left="{480 * min(depth + 1, 6)}" w:hanging="480"/></w:pPr>
      </w:lvl>
    </w:abstractNum>"""
    numbering.find(qn("w:num")).addprevious(parse_xml(definition))
    return int(numbering.add_num(own).numId)


def _set_styles(document: Document) -> None:
    styles = document.styles
    for language in styles.element.xpath("w:docDefaults//w:lang"):
        language.set(qn("w:val"), "en-GB")
    for name, (size, spacing, before, after, bold) in _STYLES.items():
        if name not in styles:
            styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
        style = styles[name]
        for inherited in style.element.xpath("w:rPr | w:pPr/w:pBdr | w:pPr/w:contextualSpacing"):
            inherited.getparent().remove(inherited)
        font, layout = style.font, style.paragraph_format
        font.name, font.size, font.bold, font.color.rgb = _FONT, Pt(size), bold, RGBColor(0, 0, 0)
        layout.space_before, layout.space_after = Pt(before), Pt(after)
        layout.line_spacing, layout.widow_control = float(spacing), True
    line_numbers = styles.add_style("line number", WD_STYLE_TYPE.CHARACTER, builtin=True).font
    line_numbers.name, line_numbers.size = _FONT, Pt(9)
    styles["Heading 3"].font.italic = True
    styles["Figure"].paragraph_format.keep_with_next = True
    styles["Caption"].paragraph_format.keep_together = True
    styles.element.append(parse_xml(_TABLE_RULES))

"""Typst sets the printed HTML as a PDF that can be read, searched and navigated."""

import base64
import io
import re
from concurrent.futures import ThreadPoolExecutor

import pypdf
import pytest
from PIL import Image

from auditkit.errors import InputError
from auditkit.report import pdf
from auditkit.report.paper import PAPERS
from auditkit.report.typeset import Typesetter

SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="480pt" height="{0}pt" viewBox="0 0 480 {0}">'
    '<text x="9" y="20" font-family="DejaVu Sans">Axis label</text></svg>'
)
PROSE = f"<p>{'Some running text. ' * 40}</p>"
ROWS = "".join(f"<tr><td>row{n}</td><td class='number'>{n}</td></tr>" for n in range(80))


def picture(content, kind="svg+xml"):
    return f'<img src="data:image/{kind};base64,{base64.b64encode(content).decode()}" alt="A plot">'


def figure(height):
    drawn = picture(SVG.format(height).encode())
    return f'<figure id="plot">{drawn}<figcaption>Its caption</figcaption></figure>'


def page(body):
    return f'<html lang="en"><head><title>A title</title></head><body>{body}</body></html>'


def printed(body, paper="A4"):
    return pypdf.PdfReader(io.BytesIO(Typesetter(paper).print(page(body))))


def texts(reader):
    return [" ".join(one.extract_text().split()) for one in reader.pages]


def tags(node):
    node = node.get_object()
    if isinstance(node, list):
        return [tag for child in node for tag in tags(child)]
    if not isinstance(node, dict):
        return []
    return [node, *(tags(node["/K"]) if "/K" in node else [])]


WHOLE = f"""
<header data-short-title="Short title" data-stamp="Stamp"><h1>A title</h1></header>
<nav><h2>Contents</h2><ol><li><a href="#one">One</a></li><li><a href="#two">Two</a></li></ol></nav>
<h2 id="one">One</h2>
<p>See <a href="#two">Two</a>,
<a href="#gone">nothing</a> and <a href="https://example.org/">a site</a>.</p>
{figure(100)}
<div class="table" id="scores"><p class="caption"><span class="label">Table 1.</span></p>
<table><thead><tr><th>Drug</th><th class="number">Score</th></tr></thead>
<tbody>{ROWS}</tbody></table></div>
<h2 id="two">Two</h2><h3>Within two</h3>{PROSE}
"""


@pytest.fixture(scope="module")
def whole():
    return printed(WHOLE)


def test_it_is_tagged_with_its_language_title_headings_table_and_figure(whole):
    assert whole.root_object["/Lang"] == "en" and whole.metadata.title == "A title"
    found = tags(whole.root_object["/StructTreeRoot"])
    kinds = [tag.get("/S") for tag in found]
    assert [kinds.count(kind) for kind in ("/H1", "/H2", "/TH", "/TD", "/TOCI")] == [
        3,
        1,
        2,
        160,
        2,
    ]
    assert [tag["/Alt"] for tag in found if tag.get("/S") == "/Figure"] == ["A plot"]


def test_it_meets_the_standard_for_accessible_pdfs_as_far_as_typst_checks():
    with Typesetter("A4")._compiler(page(WHOLE)) as compiler:
        assert compiler.compile(format="pdf", pdf_standards="ua-1")


def test_contents_bookmarks_and_links_lead_to_the_headings_page(whole):
    last = len(whole.pages) - 1
    assert last and "Two Within two" in texts(whole)[last]
    assert re.search(rf"One[ .]+1 Two[ .]+{last + 1} ", texts(whole)[0])
    marks = {one.title: one for one in whole.outline if not isinstance(one, list)}
    assert whole.get_destination_page_number(marks["Two"]) == last
    links = [link.get_object() for link in whole.pages[0]["/Annots"]]
    named = whole.named_destinations
    within = [named[link["/Dest"]] for link in links if "/Dest" in link]
    assert list(map(whole.get_destination_page_number, within)) == [0, last, last]
    assert [link["/A"]["/URI"] for link in links if "/A" in link] == ["https://example.org/"]


def test_every_page_has_its_running_head_its_number_and_the_tables_headings(whole):
    for number, text in enumerate(texts(whole), 1):
        assert "Stamp" in text and text.endswith(f"{number} of {len(whole.pages)}")
        assert ("Short title" in text) == (number > 1)
        assert ("Drug Score" in text) == ("row" in text)
        assert ("Table 1, continued" in text) == ("row" in text and number > 1)


def test_a_long_tables_note_never_starts_a_page_without_a_row():
    def table(count):
        rows = "".join(f"<tr><td>row{n}</td></tr>" for n in range(count))
        noted = f'<table>{rows}</table><p class="note">Its note</p>'
        return f'<h2>Part</h2><div class="table">{noted}</div>'

    pages = [texts(printed(table(count))) for count in range(44, 54)]
    assert {len(one) for one in pages} == {1, 2}
    assert all("Its note" in one[-1] and "row" in one[-1] for one in pages)


def test_a_figure_is_drawn_with_real_text_in_embedded_fonts(whole):
    assert "Axis label" in texts(whole)[0] and not whole.pages[0].images
    for font in whole.pages[0]["/Resources"]["/Font"].values():
        assert "/FontFile2" in font.get_object()["/DescendantFonts"][0]["/FontDescriptor"]


def test_the_same_page_gives_the_same_bytes_and_no_date(whole):
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(Typesetter("A4").print, [page(WHOLE)] * 2)) == {whole.stream.getvalue()}
    assert not re.search(rb"CreationDate|ModDate|CreateDate", whole.stream.getvalue())


@pytest.mark.parametrize("paper", PAPERS)
def test_the_page_has_the_papers_size(paper):
    size = {"A4": (595, 842), "Letter": (612, 792)}[paper]
    assert tuple(map(round, printed("<p>x</p>", paper).pages[0].mediabox[2:])) == size


def test_text_fills_the_page_that_a_figure_does_not_fit_on():
    body = f"{PROSE * 4}{figure(2000)}<p><a href='#plot'>What follows.</a></p>"
    reader = printed(body)
    first, second = texts(reader)
    assert "What follows." in first and "Its caption" in second
    [link] = reader.pages[0]["/Annots"]
    assert link.get_object()["/Dest"][0] == reader.pages[1].indirect_reference
    assert Typesetter("A4").count_pages(page(body)) == 2


def test_typsts_own_markup_stays_text():
    text = '#read("page.json") #import "@preview/x:1.0.0" $x^2$ *b* _i_ `c` @r ] \\ // "q" -- ~ = +'
    body = f"<h2>{text}</h2><p>{text}</p><table><tr><td>{text}</td></tr></table>"
    assert texts(printed(body))[0].count(text) == 3


def test_what_a_labs_template_may_hold_keeps_its_text():
    logo = io.BytesIO()
    Image.new("RGB", (4, 4)).save(logo, "png")
    nested = "<ul><li>" * 40 + "w1" + "</li></ul>" * 40
    reader = printed(f"""{nested}w2<blockquote>w3<br>w4</blockquote><dl><dt>w5<dd>w6</dl><hr>
        <ol start="7"><li id="a">w7<li id="a"></ol><ul></ul><table></table><nav></nav><pre>w8</pre>
        <table><caption>w9</caption><tr><th rowspan="2">w10<th colspan="2">w11<tr><th>w12
        <tr><td><p>w13</p><p>w14</p><td><ul><li>w15</ul><tr><td colspan="9">w16</table>
        <table><tr><th>w17</table><h5>w18</h5><unknown>w19</unknown><figure>w20</figure>
        <p><a href="#a">{picture(logo.getvalue(), "png")}</a><img src="logo.png" alt="w21"></p>
        {SVG.format(30).replace("Axis label", "w22")}<h2></h2><script>w0</script>""")
    assert re.findall(r"w(\d+)", " ".join(texts(reader))) == [str(n) for n in range(1, 23)]
    assert sum(len(one.images) for one in reader.pages) == 1


@pytest.mark.parametrize("data", ["abcd", "abcde"])
def test_a_broken_picture_is_an_input_error(data):
    with pytest.raises(InputError, match="pictures"):
        printed(f'<img src="data:image/png;base64,{data}">')


def test_long_words_and_rows_stay_on_the_page():
    reader = printed(
        f"<p>{'W' * 300}</p><table><tr>{f'<td>{chr(77) * 60}</td>' * 10}</tr></table>"
        f"<table><tr><td>{'long cell ' * 900}end</td><td>x</td></tr></table>"
    )
    lines = "\n".join(one.extract_text() for one in reader.pages).splitlines()
    assert sum(line.count("W") for line in lines) == 300
    assert max(line.count("W") for line in lines) < 60
    assert not any("M" * 12 in line.replace(" ", "") for line in lines if "M M" not in line)
    assert "end" in texts(reader)[-1] and "end" not in texts(reader)[0]


@pytest.mark.parametrize("letters", ["αβγ Жж", "⚕", "細胞株"])
def test_a_letter_that_the_font_lacks_comes_from_one_that_has_it(letters):
    from matplotlib import font_manager, ft2font

    if letters == "細胞株" and not any(
        ft2font.FT2Font(path).get_char_index(ord("細")) for path in font_manager.findSystemFonts()
    ):
        pytest.skip("No installed font has these letters.")
    html = page(f"<h2>{letters}</h2><p><i>{letters}</i></p>")
    with Typesetter("A4")._compiler(html) as compiler:
        # This standard forbids the box that stands for a missing letter.
        assert compiler.compile(format="pdf", pdf_standards="ua-1")


@pytest.mark.parametrize(
    ("name", "text", "by_typst"),
    [
        ("limitations.html", "<p>Our house style.</p>", True),
        ("custom.css", "", False),
        ("limitations.html", "<STYLE>p { color: red }</STYLE>", False),
        ("limitations.html", '<p style="color: red">x</p>', False),
    ],
)
def test_typst_prints_unless_the_templates_hold_css(tmp_path, name, text, by_typst):
    (tmp_path / name).write_text(text)
    assert pdf._holds_css(tmp_path) != by_typst

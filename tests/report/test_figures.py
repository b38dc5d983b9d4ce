import io
import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pypdfium2
import pytest
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator
from PIL import Image
from pypdf import PdfReader
from support_figures import MODELS, figure, gallery, points, rows

from auditkit.contracts.findings import Panel
from auditkit.errors import PluginError
from auditkit.report.figures import alt_text, render_figure
from auditkit.report.figures.canvas import MOST_VECTORS
from auditkit.report.figures.files import png_of
from auditkit.report.figures.layout import compose
from auditkit.report.figures.looks import DIVERGING, SEQUENTIAL, shades
from auditkit.report.figures.scales import Scale, _round_ticks

SMALL = figure(rows("bars", 2, MODELS))


def svg(drawn, **options):
    return ElementTree.fromstring(render_figure(drawn, "svg", **options))


def svg_texts(drawn, **options):
    return [element.text for element in svg(drawn, **options).iterfind(".//{*}text")]


def markers(drawn):
    """For each set of markers: its paint, its shape and where its markers stand."""
    found = []
    for group in svg(drawn).iterfind("{*}g"):
        paths = [re.fullmatch(r"M(\S+) ([\d.]+)(m.*)", path.get("d")) for path in group]
        if all(paths):
            places = [(float(path[1]), float(path[2])) for path in paths]
            found.append(((group.get("fill"), group.get("stroke")), paths[0][3], places))
    return found


@pytest.mark.parametrize("name", gallery())
def test_no_text_is_clipped_or_overlaps(name):
    """PDFium's measure of the printed text is the oracle for our quicker one."""
    page = pypdfium2.PdfDocument(render_figure(gallery()[name], "pdf", synthetic=True))[0]
    text, (width, height) = page.get_textpage(), page.get_size()
    boxes = [text.get_rect(at) for at in range(text.count_rects())]
    assert len(boxes) > 20
    outside = [b for b in boxes if min(b[:2]) < 0 or b[2] > width or b[3] > height]
    overlapping = [
        one
        for one, two in combinations(boxes, 2)
        if all(min(one[2 + i], two[2 + i]) - max(one[i], two[i]) > 0.5 for i in (0, 1))
    ]
    assert [text.get_text_bounded(*box) for box in outside + overlapping] == []


def test_sixty_rows_are_all_named_on_one_page():
    drawn = gallery()["sixty"]
    assert {f"GENE{i}" for i in range(60)} <= set(svg_texts(drawn))
    assert compose(drawn, synthetic=True).height / 72 * 25.4 <= 200


def test_points_and_intervals_stand_beside_their_labels():
    data = pl.DataFrame(
        {"label": ["b", "a"], "estimate": [2.0, -1.0], "low": [1.0, None], "high": [5.0, None]}
    )
    drawn = figure(Panel("forest", data, ""))
    at = {
        one.text: (float(one.get("x")), float(one.get("y")))
        for one in svg(drawn).iterfind("{*}text")
    }
    zero, unit = at["0"][0], (at["2"][0] - at["0"][0]) / 2
    ((_, _, (b, a)),) = markers(drawn)
    assert [b[0], a[0]] == pytest.approx([zero + 2 * unit, zero - unit], abs=0.03)
    assert [b[1], a[1]] == pytest.approx([at["b"][1] - 2, at["a"][1] - 2], abs=0.2)  # baselines
    interval = svg(drawn).findall("{*}g")[-2][0].get("d")
    ends = [float(number) for number in re.findall(r"[\d.]+", interval)]
    assert ends == pytest.approx([zero + unit, b[1], zero + 5 * unit, b[1]], abs=0.05)


def test_a_series_keeps_its_style_across_panels_and_differs_in_grey():
    panels = points("lines", 9, MODELS), points("lines", 9, MODELS[::-1])
    styles = [(paint, shape) for paint, shape, at in markers(figure(*panels)) if len(at) > 1]
    assert styles[:3] == styles[3:][::-1]
    assert len({shape for _, shape in styles}) == 3


def test_classes_of_rows_look_alike_whichever_comes_first():
    def colours(series):
        data = pl.DataFrame({"label": ["a", "b"], "estimate": [1.0, 2.0], "series": series})
        return [paint for paint, *_ in markers(figure(Panel("forest", data, "")))[-2:]]

    assert colours(["near", "far"]) == colours(["far", "near"])[::-1] != colours(["far", "near"])


@pytest.mark.parametrize("whole", [False, True])
def test_ticks_are_those_of_matplotlib(whole):
    random = np.random.default_rng(0)
    for _ in range(200):
        size = 10.0 ** random.integers(1 if whole else -6, 7)
        low = random.normal() * size
        high, bins = low + random.uniform(0.3, 3) * size, int(random.integers(3, 9))
        found = MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10], integer=whole).tick_values(low, high)
        ticks, _ = _round_ticks(low, high, bins, whole)
        assert ticks == pytest.approx(found[(found >= low) & (found <= high)], abs=size * 1e-9)


@pytest.mark.parametrize(("colours", "name"), [(DIVERGING, "RdBu_r"), (SEQUENTIAL, "cividis")])
def test_shades_follow_their_colour_map(colours, name):
    shares = np.linspace(0, 1, 50)
    assert np.abs(shades(shares, colours) - 255 * colormaps[name](shares)[:, :3]).max() < 12


def test_many_points_are_embedded_as_a_picture_in_their_place():
    def printed(count):
        x = np.linspace(0, 1, count)
        return render_figure(figure(Panel("scatter", pl.DataFrame({"x": x, "y": x**2}), "")), "pdf")

    halves = figure(points("scatter", MOST_VECTORS + 2, MODELS[:2]))
    assert len(svg(halves).findall("{*}image")) == 2
    few, many = printed(MOST_VECTORS), printed(MOST_VECTORS + 1)
    assert [len(PdfReader(io.BytesIO(one)).pages[0].images) for one in (few, many)] == [0, 1]
    vectors, picture = (
        pypdfium2.PdfDocument(one)[0].render().to_numpy().mean(axis=2) < 150 for one in (few, many)
    )
    assert (vectors & picture).sum() > 0.9 * picture.sum() > 0.4 * vectors.sum()


@pytest.mark.parametrize("values", [[0, 1], [1.1, 1.13], [-3e-9, 4e-9], [5, 5], [0, 0], [0, 7e9]])
def test_tick_labels_say_where_the_ticks_are(values):
    scale = Scale.over(values, length=150)
    read = [float(label.replace("−", "-").replace(",", "")) for label in scale.labels]
    assert len(read) >= 2
    assert np.allclose(read, scale.ticks, rtol=0, atol=(scale.high - scale.low) * 1e-6)


@pytest.mark.parametrize("format", ["svg", "pdf", "png"])
def test_bytes_do_not_depend_on_the_time(format, monkeypatch):
    first = render_figure(SMALL, format)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    assert render_figure(SMALL, format) == first


def test_print_formats_are_170_mm_wide():
    (page,) = PdfReader(io.BytesIO(render_figure(SMALL, "pdf"))).pages
    assert float(page.mediabox.width) / 72 * 25.4 == pytest.approx(170, abs=0.01)
    assert not page.images
    assert {font.get_object()["/Subtype"] for font in page["/Resources"]["/Font"].values()} == {
        "/Type0"
    }
    picture = Image.open(io.BytesIO(render_figure(SMALL, "png")))
    assert picture.info["dpi"] == pytest.approx((600, 600), abs=0.01)
    assert picture.width == pytest.approx(170 / 25.4 * 600, abs=1)


def test_the_png_holds_the_pixels_of_the_pdf():
    printed = render_figure(SMALL, "pdf")
    expected = pypdfium2.PdfDocument(printed)[0].render(scale=600 / 72).to_pil()
    assert Image.open(io.BytesIO(png_of(printed))).tobytes() == expected.tobytes()


def test_figures_on_one_page_share_no_id():
    after = ElementTree.fromstring(compose(SMALL, synthetic=False).svg("one", "a\0<b>"))
    ids = {one.get("id") for one in after.iter()}
    named = re.findall(r'(?:href="|url\()#([\w-]+)', ElementTree.tostring(after, "unicode"))
    assert named and all(name.startswith("one-") and name in ids for name in named)
    assert after.get("aria-label") == "a <b>"


def test_markup_stays_text():
    names = [r"$\frac{1$", "<script>&amp;", "_hidden", "--> ]]>"]
    data = pl.DataFrame({"label": names, "series": names[::-1], "value": [1.0, 2.0, 3.0, 4.0]})
    drawn = figure(Panel("bars", data, "$x^2$\x00日本", "$y$"))
    texts = svg_texts(drawn)
    assert [texts.count(name) for name in names] == [2] * 4
    assert {"$x^2$ 日本", "$y$"} <= set(texts)
    assert "<script>" in PdfReader(io.BytesIO(render_figure(drawn, "pdf"))).pages[0].extract_text()


def test_synthetic_data_is_marked_only_when_asked():
    assert "SYNTHETIC DATA" in svg_texts(SMALL, synthetic=True)
    assert "SYNTHETIC DATA" not in svg_texts(SMALL)


def test_undefined_values_are_named_and_never_printed_as_nan():
    texts = svg_texts(gallery()["odd"])
    assert texts.count("not defined") == 2
    assert "No value is defined" in texts
    assert not {"nan", "inf", "None"} & {*texts, *alt_text(gallery()["odd"]).split()}


def test_alt_text_gives_the_extremes():
    data = pl.DataFrame({"label": ["a", "b", "c"], "estimate": [0.5, -0.25, None]})
    assert alt_text(figure(Panel("forest", data, "Gain", "RMSE"))) == (
        "A title. Forest plot (Gain) of RMSE, 2 values from −0.25 (b) to 0.5 (a)."
    )


def test_a_panel_without_its_columns_is_refused():
    with pytest.raises(PluginError, match='"Gain" lacks the columns estimate'):
        render_figure(figure(Panel("forest", pl.DataFrame({"label": ["a"]}), "Gain")), "svg")

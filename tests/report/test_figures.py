import io
import re
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import matplotlib.style
import numpy as np
import polars as pl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image
from pypdf import PdfReader
from support_figures import MODELS, figure, gallery, points, rows

from auditkit.contracts.findings import Panel
from auditkit.errors import PluginError
from auditkit.report.figures import alt_text, render_figure
from auditkit.report.figures.axes import Scale
from auditkit.report.figures.layout import compose
from auditkit.report.figures.style import SETTINGS
from auditkit.report.svg import lean_svg

SMALL = figure(rows("bars", 2, MODELS))


def svg_texts(drawn, **options):
    root = ElementTree.fromstring(render_figure(drawn, "svg", live_text=True, **options))
    return [element.text for element in root.iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("name", gallery())
def test_no_text_is_clipped_or_overlaps(name, monkeypatch):
    """matplotlib's own measure of what it drew is the oracle for our quicker one."""
    boxes, draw = [], Text.draw

    def noting(text, renderer):
        if text.get_visible() and text.get_text():
            boxes.append((text.get_text(), text.get_window_extent(renderer).padded(-1)))
        draw(text, renderer)

    monkeypatch.setattr(Text, "draw", noting)
    with matplotlib.style.context(["default", SETTINGS]):
        canvas = compose(gallery()[name], synthetic=True)
        canvas.set_dpi(144)
        FigureCanvasAgg(canvas).draw()
    assert len(boxes) > 20
    assert [text for text, box in boxes if canvas.bbox.count_contains(box.corners()) < 4] == []
    assert [(a, b) for (a, one), (b, two) in combinations(boxes, 2) if one.overlaps(two)] == []


def test_sixty_rows_are_all_named_on_one_page():
    drawn = gallery()["sixty"]
    assert {f"GENE{i}" for i in range(60)} <= set(svg_texts(drawn))
    assert compose(drawn, synthetic=True).get_figheight() * 25.4 <= 200


def test_points_and_intervals_stand_beside_their_labels():
    data = pl.DataFrame(
        {"label": ["b", "a"], "estimate": [2.0, -1.0], "low": [1.0, None], "high": [5.0, None]}
    )
    canvas = compose(figure(Panel("forest", data, "")), synthetic=False)
    (axes,) = canvas.axes
    interval, estimates = axes.lines
    assert interval.get_xydata()[:2].tolist() == [[1, 0], [5, 0]]
    assert estimates.get_xdata().tolist() == [2, -1]
    heights = {t.get_text(): t.get_position()[1] * canvas.bbox.height for t in canvas.texts}
    drawn = axes.transData.transform(estimates.get_xydata())[:, 1]
    assert drawn == pytest.approx([heights["b"], heights["a"]])


def test_a_series_keeps_its_style_across_panels_and_differs_in_grey():
    panels = points("lines", 9, MODELS), points("lines", 9, MODELS[::-1])
    first, second = (
        [(line.get_color(), line.get_marker()) for line in axes.lines]
        for axes in compose(figure(*panels), synthetic=False).axes
    )
    assert first == second[::-1]
    assert len({marker for _, marker in first}) == 3


def test_classes_of_rows_look_alike_whichever_comes_first():
    def colours(series):
        data = pl.DataFrame({"label": ["a", "b"], "estimate": [1.0, 2.0], "series": series})
        (axes,) = compose(figure(Panel("forest", data, "")), synthetic=False).axes
        return [line.get_markerfacecolor() for line in axes.lines if line.get_marker() != "None"]

    assert colours(["q < 0.05", "q ≥ 0.05"]) == colours(["q ≥ 0.05", "q < 0.05"])[::-1]


@pytest.mark.parametrize("values", [[0, 1], [1.1, 1.13], [-3e-9, 4e-9], [5, 5], [0, 0], [0, 7e9]])
def test_tick_labels_say_where_the_ticks_are(values):
    scale = Scale.over(values, length=150)
    read = [float(label.replace("−", "-").replace(",", "")) for label in scale.labels]
    assert len(read) >= 2
    assert np.allclose(read, scale.ticks, rtol=0, atol=(scale.high - scale.low) * 1e-6)


@pytest.mark.parametrize("format", ["svg", "pdf", "png"])
def test_bytes_depend_on_neither_the_time_nor_the_users_settings(format, monkeypatch):
    first = render_figure(SMALL, format)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "red"}):
        assert render_figure(SMALL, format) == first


def test_print_formats_are_170_mm_wide():
    (page,) = PdfReader(io.BytesIO(render_figure(SMALL, "pdf"))).pages
    assert float(page.mediabox.width) / 72 * 25.4 == pytest.approx(170)
    assert not page.images
    assert {font.get_object()["/Subtype"] for font in page["/Resources"]["/Font"].values()} == {
        "/Type0"
    }
    picture = Image.open(io.BytesIO(render_figure(SMALL, "png")))
    assert picture.info["dpi"] == pytest.approx((600, 600), abs=0.01)
    assert picture.width == pytest.approx(170 / 25.4 * 600, abs=1)


def test_a_lean_svg_keeps_its_text_marks_and_references():
    drawn = figure(rows("bars", 2, MODELS), points("scatter", 9, MODELS))
    full = render_figure(drawn, "svg", live_text=True)
    before, after = map(ElementTree.fromstring, (full, lean_svg(full, "one", "a\0<b>")))
    for tag in ("text", "use", "pattern"):
        kept = [(one.text or "").strip() for one in after.findall(f".//{{*}}{tag}")]
        assert kept == [(one.text or "").strip() for one in before.findall(f".//{{*}}{tag}")] != []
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
    ElementTree.fromstring(render_figure(drawn, "svg"))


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

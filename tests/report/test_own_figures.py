"""The report's own figures, the look of its models, and the data that its page carries."""

import base64
import gzip
import json
import re

import polars as pl
import pytest
from support_study import Lab

from auditkit.contracts.findings import Figure, Panel
from auditkit.contracts.interval import Interval
from auditkit.operations.replay.report_text import PageText, same_data
from auditkit.record.study import Record
from auditkit.report import own_figures
from auditkit.report.evidence import list_layers
from auditkit.report.figures import Drawing, drawing_of
from auditkit.report.figures.layout import compose
from auditkit.report.page_data import PageData, packed
from auditkit.report.sample_figure import sample_figure
from auditkit.sdk import forest


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("figures"), genes=6)
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": 1}
    lab.run(workers=1)
    return Record(lab.out)


def by_target(record):
    rows = record.table("metrics").filter(pl.col("fold").is_null(), metric="spearman")
    return rows.drop_nulls("target")


def test_the_result_figure_has_every_sealed_score_and_marks_chance(record):
    [panel] = own_figures.result_figure(record, list_layers(record)).panels
    assert sorted(panel.data["estimate"]) == sorted(record.primary_scores()["estimate"])
    assert panel.data["label"].n_unique() == 3
    assert list(panel.marks.values()) == [0]


def test_the_heat_map_has_each_target_in_each_cohort(record):
    layers = list_layers(record)
    cohorts = {layer.title: layer.cohort for layer in layers}
    [panel] = own_figures.heat_map(record, layers).panels
    sealed = by_target(record).filter(model="expression").select("target", "cohort", "estimate")
    assert {(row, cohorts[column], value) for row, column, value in panel.data.rows()} == set(
        sealed.rows()
    )


def test_the_binned_figure_has_a_panel_for_each_cohort(record):
    panels = own_figures.binned_figure(record, list_layers(record)).panels
    assert [panel.data.height for panel in panels] == [10, 4, 8]


def test_the_target_view_holds_the_sealed_scores(record):
    view = json.loads(
        gzip.decompress(base64.b64decode(PageData(record, list_layers(record)).targets))
    )
    sealed = sorted(by_target(record)["estimate"])
    assert sorted(view["scores"]["estimate"]) == pytest.approx(sealed, rel=1e-3)


def test_a_model_looks_the_same_whatever_its_role_or_company():
    def looks(labels, roles):
        data = pl.DataFrame({"label": labels, "series": roles, "estimate": [1.0, 2.0]})
        figure = Figure("f", [Panel("forest", data, "")], "", "")
        drawn = compose(figure, synthetic=False, models={"a": 0, "b": 1, "c": 2}).svg()
        marks = re.findall(r'<g ([^>]*)><path d="M(\S+) [\d.]+(m[^"]*)', drawn)[-2:]
        marks.sort(key=lambda mark: float(mark[1]))
        return {value: (paint, shape) for value, (paint, _, shape) in enumerate(marks, 1)}

    first = looks(["a", "c"], ["Selected", "Reference"])
    second = looks(["minus c", "a, holdout"], ["Paired", "Model"])
    assert (first[1], first[2]) == (second[2], second[1])
    assert first[1] != first[2]
    assert not set(looks(["x", "y"], ["Tier A", "Tier B"]).values()) & set(first.values())


def test_a_forest_marks_the_chance_level_that_it_is_given():
    rows = [("a", Interval(0.7, 0.6, 0.8), "")]
    assert forest(rows, "", "AUROC", chance=0.5).marks == {"": 0.5}
    assert forest(rows, "", "RMSE", chance=None).marks == {}


def titled(title):
    return Figure("f", [Panel("bars", pl.DataFrame({"label": "a", "value": 1.0}), title)], "", "")


def test_a_letter_that_the_font_lacks_is_set_in_another():
    """DejaVu Sans has no script capitals, and matplotlib's own STIX has them."""
    assert b"STIXGeneral" in drawing_of(titled("\U0001d49c")).save("pdf")
    assert b"STIXGeneral" not in drawing_of(titled("A")).save("pdf")


def test_one_layout_serves_every_format_with_the_same_bytes():
    layouts = []

    def draw():
        layouts.append(1)
        return compose(titled("A"), synthetic=False)

    once = Drawing(draw)
    for format in ("svg", "pdf", "svg"):
        assert once.save(format) == drawing_of(titled("A")).save(format)
    assert len(layouts) == 1


def test_every_sample_is_drawn_only_where_the_record_holds_the_outcomes(record, monkeypatch):
    layers = list_layers(record)
    external = sample_figure(record, layers).panels[-1].data
    outcomes = pl.read_csv(record.folder.parent / "external_lab" / "outcomes.csv")
    assert external.filter(target="T1")["measured"].to_list() == pytest.approx(outcomes["T1"])
    monkeypatch.setattr(record, "holds", lambda _, name: not name.startswith("outcomes/"))
    assert sample_figure(record, layers) is None


def test_replay_compares_the_pages_data_however_it_is_packed():
    def page(text):
        return PageText(f'<script type="application/gzip">{text}</script>'.encode())

    fresh = page(packed(b"a,0.25"))
    assert same_data(page(base64.b64encode(gzip.compress(b"a,0.25", 0)).decode()), fresh)
    for other in (packed(b"a,0.95"), packed(b"a,0.255"), "not packed", ""):
        assert not same_data(page(other), fresh)

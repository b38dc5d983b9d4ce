"""report.html in real browsers, opened as a local file."""

import csv

import polars as pl
import pytest

from .conftest import GROUPED, LONG, ODD_TARGET

PHONE = 390
TAB, ENTER = "\ue004", "\ue007"
TOP = "e.getBoundingClientRect().top"


def numbers(browser, selector):
    return browser.each(selector, "Number(e.dataset.value)")


def test_a_search_shows_the_targets_sealed_scores_and_features(browser, page, record):
    browser.open(page)
    browser.find("#target-search").send_keys("t-2")
    assert browser.each("#target-list option") == ["T2"]
    sealed = record.table("metrics").filter(
        pl.col("fold").is_null(), target="T2", metric="spearman"
    )
    main = sealed.filter(model="expression")["estimate"].to_list()
    assert len(main) == 3
    assert numbers(browser, "#target-scores tr:not(.sub) td.number") == pytest.approx(main, 1e-3)
    assert len(numbers(browser, "#target-scores td.number")) == sealed.height
    features = record.table("features").filter(model="expression", target="T2").sort("rank")
    assert browser.each("#target-features td:first-child") == features["feature"].to_list()
    weights = numbers(browser, "#target-features td:nth-child(2)")
    assert weights == pytest.approx(features["weight"].to_list(), 1e-3)


def test_only_an_unsteady_feature_has_a_caution(browser, page, record):
    browser.open(page)
    browser.find("#target-search").send_keys("t-2")
    features = record.table("features").filter(model="expression", target="T2").sort("rank")
    unsteady = (features["fold_share"] <= 0.5) | (features["sign_agreement"] < 1)
    assert set(unsteady) == {True, False}
    shown = browser.each("#target-features td:last-child")
    assert ["of the folds" in text for text in shown] == unsteady.to_list()


def test_a_target_can_be_picked_and_a_search_can_fail(browser, page):
    browser.open(page)
    browser.click("#target-list option:last-child")
    assert all(title.startswith("T3") for title in browser.each("#target-view .caption"))
    browser.find("#target-search").send_keys("absent")
    assert browser.each("#target-view *") == []
    assert "0 of 4" in browser.each("#target-count")[0]


def test_a_targets_name_stays_text_in_the_view_and_in_its_file(browser, page):
    browser.open(page)
    assert browser.each("#target-scores .caption")[0].startswith(ODD_TARGET)
    assert browser.each("img") == []
    saved = pl.read_csv(browser.saved_by("#target-scores .save"))
    assert set(saved["target"]) == {f"'{ODD_TARGET}"}
    assert saved["estimate"].to_list() == numbers(browser, "#target-scores td.number")
    assert saved["synthetic_data"].all()


def test_eighteen_thousand_targets_fit_and_can_be_searched(browser, genome_page):
    assert genome_page.stat().st_size < 25_000_000
    browser.open(genome_page)
    browser.find("#target-search").send_keys("gene1799")
    assert browser.each("#target-list option") == ["GENE1799"] + [f"GENE1799{n}" for n in range(10)]
    assert len(browser.each("#target-features tbody tr")) == 20
    assert pl.read_csv(browser.saved_by("[data-name=by_target_0] .save")).height == 18_000


def test_a_cut_table_is_saved_whole_and_without_formulas(browser, page):
    browser.open(page)
    assert len(browser.each("[data-name=long] tbody tr")) < 100
    saved = pl.read_csv(browser.saved_by("[data-name=long] .save")).drop("synthetic_data")
    assert saved.to_dict(as_series=False) == LONG | {"name": [f"'{ODD_TARGET}", *LONG["name"][1:]]}


def test_every_table_can_be_saved(browser, page):
    browser.open(page)
    assert len(browser.each(".save")) == len(browser.each("table")) > 10
    shown = browser.value("document.querySelector('.checklist').rows.length")
    path = browser.saved_by(".scroll:has(.checklist) + .save")
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert len(list(csv.reader(file))) == shown


def test_sorting_shows_itself_and_keeps_groups_whole(browser, page):
    browser.open(page)
    button, orders, signs = "[data-name=grouped] th.number button", [], set()
    for _ in range(3):
        signs.update(browser.each(button, "getComputedStyle(e, '::after').content"))
        browser.click(button)
        orders.append(browser.each("[data-name=grouped] td:first-child"))
    assert orders == [
        ["D", "B", "– b1", "– b2", "A", "– a1", "C"],
        ["A", "– a1", "B", "– b1", "– b2", "D", "C"],
        GROUPED["row"],
    ]
    assert len(signs - {"none"}) == 3


def test_each_decimal_of_the_summary_links_to_a_cell_that_holds_it(browser, page, record):
    browser.open(page)
    unlinked = "[...e.childNodes].filter(n => n.nodeName != 'A').map(n => n.textContent).join(' ')"
    prose = browser.each("#summary > p, #summary li", f"/\\d\\.\\d/.test({unlinked})")
    assert prose and not any(prose)
    score = record.primary_scores().filter(cohort="other", model="expression")["estimate"].item()
    texts = browser.each(".to-table")
    place = next(at for at, text in enumerate(texts) if text in (f"{score:.2f}", f"{score:.3f}"))
    browser.value(f"document.querySelectorAll('.to-table')[{place}].id = 'pressed'")
    browser.click("#pressed")
    assert numbers(browser, ".table:target .found") == [pytest.approx(score)]
    assert 0 <= browser.each(".found", TOP)[0] < 800


def test_no_link_is_broken_and_nothing_is_fetched(browser, page):
    browser.open(page)
    lost = "document.getElementById(e.getAttribute('href').slice(1)) ? '' : e.href"
    assert not any(browser.each("a[href^='#']", lost))
    ids = browser.each("[id]", "e.id")
    assert len(ids) == len(set(ids))
    loaded = browser.value("performance.getEntriesByType('resource').map(e => e.name)")
    assert [name for name in loaded if not name.startswith("data:")] == []


def test_the_first_link_skips_the_contents(browser, page):
    browser.open(page)
    assert browser.each("a, button, summary, input", "e.className")[0] == "skip"
    browser.find("body").send_keys(TAB)  # until then it lies off the screen
    browser.find(".skip:focus").send_keys(ENTER)
    browser.wait_for("document.activeElement.tagName == 'MAIN'")


def test_the_verify_command_is_copied(browser, page, record):
    browser.open(page)
    browser.value("navigator.clipboard.writeText = async (text) => { window.copied = text }")
    browser.click(".command .copy")
    assert (
        browser.value("window.copied") == f"auditkit verify STUDY --head {record.checkpoint.hash}"
    )


def test_a_phone_has_readable_figures_and_no_sideways_page(browser, page):
    browser.open(page, PHONE)
    assert browser.value("document.documentElement.scrollWidth") <= PHONE
    zoom = "Math.hypot(e.getScreenCTM().a, e.getScreenCTM().b)"
    size = f"parseFloat(getComputedStyle(e).fontSize) * {zoom}"
    sizes = browser.each("figure text", f"e.closest('div').offsetWidth ? {size} : null")
    assert min(filter(None, sizes)) >= 9
    assert browser.each("#summary figure .on-phone", "e.offsetWidth")[0] > 300


def test_on_a_phone_the_contents_and_row_names_stay_in_view(browser, page):
    browser.open(page, PHONE)
    browser.value("document.querySelector('[data-name=long]').scrollIntoView()")
    moved = browser.each("[data-name=long] .scroll", "(e.scrollLeft = 300, e.scrollLeft)")
    assert moved[0] > 200
    lefts = browser.each("[data-name=long] td:first-child", "e.getBoundingClientRect().left")
    assert all(0 <= left < 30 for left in lefts)
    assert browser.each("nav summary", TOP) == [pytest.approx(0, abs=1)]
    browser.find("nav summary").click()
    browser.find("nav a[href='#targets']").click()
    assert browser.each("nav details", "e.open") == [False]
    assert 30 < browser.each("#targets h2", TOP)[0] < 200

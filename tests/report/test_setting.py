from types import SimpleNamespace

import polars as pl
import pytest

from auditkit.contracts import words
from auditkit.contracts.findings import Guardrail, rule_flags
from auditkit.record.findings import SealedFinding
from auditkit.report.evidence import ACROSS, labelled_findings, scheme
from auditkit.report.first_page import first_pages
from auditkit.report.statements import Statement, merged
from auditkit.report.tables import MOST_CHARACTERS, MOST_ROWS, set_table
from auditkit.report.widths import fit_columns


def printed(**columns):
    grid = set_table(pl.DataFrame(columns), {})
    return [[(cell.text, cell.aside) for cell in row] for row in grid.rows]


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.12345, "0.123"), (-0.0002, "−0.0002"), (-1e-17, "0.000"), (float("nan"), "–"), (None, "–")],
)
def test_rounding_keeps_the_side_of_zero(value, text):
    assert words.decimal(value) == text


def test_bounds_join_their_estimate_and_gaps_print_as_dashes():
    rows = printed(
        estimate=[0.5, float("inf")], low=[0.25, None], high=[0.75, None], p=[1e-7, None]
    )
    assert rows == [[("0.500", "0.250 to 0.750"), ("<0.0001", "")], [("–", ""), ("–", "")]]


def test_close_numbers_are_told_apart():
    assert printed(rmse=[0.3043, 0.3041]) == [[("0.3043", "")], [("0.3041", "")]]


def test_counts_have_separators_and_seeds_have_none():
    assert printed(seed=[20260821], rows=[9321]) == [[("20260821", ""), ("9,321", "")]]


def test_a_long_table_is_cut_and_says_by_how_much():
    grid = set_table(pl.DataFrame({"n": range(18_000)}), {})
    assert (len(grid.rows), grid.rows_left_out) == (MOST_ROWS, 18_000 - MOST_ROWS)


def test_a_column_of_prose_takes_the_spare_width():
    fit = fit_columns(set_table(pl.DataFrame({"n": [1], "why": ["some words " * 30]}), {}).columns)
    assert sum(fit.shares) == pytest.approx(100, abs=0.1)
    assert fit.shares[1] > 90


def test_the_shortest_first_page_keeps_every_kind_of_alert():
    rules = ["gate"] * 20 + ["baseline", "amended"]
    alerts = [
        Statement(Guardrail(f"seen {at}", "", "claim", rule, "alert"), ACROSS, "")
        for at, rule in enumerate(rules)
    ]
    *_, shortest = first_pages(alerts, [])
    assert [alert.rule.rule for alert in shortest.alerts] == ["gate", "baseline", "amended"]
    assert shortest.alerts_left_out == 19


def test_a_repeated_opening_is_dropped_but_a_name_keeps_its_case():
    sentences = ["In A, x won", "In A, the gap grew", "In A, x held", "In B, the gap fell"]
    said = words.run_on(sentences, ["x"])
    assert said == ["In A, x won.", "The gap grew.", "The model “x” held.", "In B, the gap fell."]


@pytest.mark.parametrize(("difference", "text"), [(0.0009, "0.2345"), (0.001, "0.234")])
def test_a_fourth_decimal_shows_small_differences(difference, text):
    assert printed(rmse=[0.23449], difference=[difference])[0][0][0] == text


def test_a_split_names_what_it_holds_out():
    split = {"by": "target", "description": "5 splits of 20% of groups, each group grouped"}
    assert scheme(split) == "5 splits of 20% of targets, each target grouped"


@pytest.mark.parametrize(
    ("sealed", "now", "shown"),
    [
        ("blinded validation", "exploratory", "exploratory"),
        ("cross-validated", "blinded validation", "cross-validated"),
    ],
)
def test_a_forecast_shows_the_weaker_of_its_sealed_and_its_present_label(sealed, now, shown):
    forecast = SealedFinding(Guardrail("", "", ""), "power", "other", evidence=sealed)
    record = SimpleNamespace(findings=[forecast], flattered=[], label=lambda *_: now)
    assert labelled_findings(record)[0].evidence == shown


@pytest.mark.parametrize(("length", "rows"), [(MOST_CHARACTERS // 2 - 1, 2), (MOST_CHARACTERS, 3)])
def test_like_observations_share_a_row_unless_it_would_be_cut(length, rows):
    rules = [Guardrail("a" * length, "p", "n"), Guardrail("b", "p", "other")]
    rules.append(Guardrail("c" * length, "p", "n"))
    told = merged([Statement(rule, ACROSS, "") for rule in rules])
    assert len(told) == rows
    assert all(any(rule.observed in row.observed for row in told) for rule in rules)


def test_caveats_are_ranked_by_how_much_they_change_the_conclusion():
    def limit(rule, **values):
        row = Guardrail(rule, "", "", rule, "limit", **rule_flags(rule), values=values)
        return Statement(row, ACROSS, "")

    def shown(unknown):
        rules = ["declared-targets", "intervals-corrected", "attenuated", "rank-only"]
        limits = [*map(limit, rules), limit("lineages-unmatched", count=unknown, total=450)]
        return [one.rule.rule for one in next(first_pages(limits, [])).not_shown]

    # A fall is a result, and one sample of unknown lineage is no headline.
    assert shown(1) == ["rank-only", "declared-targets"]
    assert shown(200) == ["lineages-unmatched", "rank-only", "declared-targets"]


@pytest.mark.parametrize(
    "phrase", ["an RMSE", "an R²", "an AUROC", "a C-index", "a Spearman", "a unit"]
)
def test_an_article_follows_the_sound(phrase):
    assert words.with_article(phrase.partition(" ")[2]) == phrase


def test_text_is_cut_between_words_where_it_has_any():
    assert words.shorten("improve drug response prediction", 26) == "improve drug response…"
    assert words.shorten("a " + "b" * 30, 8) == "a bbbbb…"

import polars as pl
import pytest

from auditkit.contracts.findings import Guardrail
from auditkit.report import words
from auditkit.report.layers import ACROSS
from auditkit.report.statements import Statement, first_pages
from auditkit.report.tables import MOST_ROWS, set_table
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
    said = words.run_on(["In A, x won", "In A, the gap grew", "In A, x held", "In B, the gap fell"])
    assert said == ["In A, x won.", "The gap grew.", "In A, x held.", "In B, the gap fell."]

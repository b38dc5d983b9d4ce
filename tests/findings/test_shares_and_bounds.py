"""Rounding never turns a share into all, a forecast into a certainty or a bound into a value."""

import pytest

from auditkit.contracts.formats import Vocabulary, fill
from auditkit.sdk import permutation_p


@pytest.mark.parametrize(
    ("form", "value", "expected"),
    [
        ("percent", 1.0, "100%"),
        ("percent", 8999 / 9000, "99.9%"),
        ("percent", 0.8, "80%"),
        ("percent", 0.4567, "45.7%"),
        ("chance", 1.0, "over 99%"),
        ("chance", 0.99, "99%"),
    ],
)
def test_shares(form, value, expected):
    assert fill(f"{{x:{form}}}", {"x": value}) == expected


def test_the_article_suits_the_studys_own_noun():
    organoids = Vocabulary(nouns={"sample": ("organoid", "organoids")})
    assert fill("{@sample:a}", {}) == "a sample"
    assert fill("{@sample:a|capital}", {}, organoids) == "An organoid"


@pytest.mark.parametrize("permutations", [48, 199, 50_000])
def test_only_the_smallest_possible_p_value_is_a_bound(permutations):
    floor, above = (permutation_p(n / (permutations + 1), permutations) for n in (1, 2))
    assert (floor.values["at_floor"], above.values["at_floor"]) == (True, False)

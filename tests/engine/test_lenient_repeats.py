"""Running a study again must not judge it more leniently than the first time."""

import pytest
from support_series import BLINDED, EXPLORATORY, RIDGE, SCORED, claim_of, cohort, run

pytestmark = pytest.mark.usefixtures("in_a_new_folder")


@pytest.mark.parametrize(
    ("folder", "order", "label"),
    [("second", "acb", BLINDED), ("second", "cab", EXPLORATORY), ("first", "cab", "retrospective")],
)
def test_another_endpoint_cannot_be_made_the_primary_one(normal, folder, order, label):
    responses = {name: normal(40) > 0 for name in "abc"}
    cohorts = {
        "lines": cohort("y", "development", {"D0": normal(30)}, expression=normal(30, 4)),
        "site": cohort("v", "validation", responses, "b", expression=normal(40, 4)),
    }
    run("first", cohorts, endpoints=dict.fromkeys("abc", SCORED), **RIDGE)
    reason = "It matters most." if folder == "first" else None
    study = run(folder, cohorts, reason=reason, endpoints=dict.fromkeys(order, SCORED), **RIDGE)
    assert study.verify().labels["site"] == label
    assert study.replay(inputs=".").ok


@pytest.mark.parametrize(("tried", "label"), [("c", BLINDED), ("bc", EXPLORATORY)])
def test_a_new_folder_does_not_shed_the_hypotheses_that_were_dropped(normal, tried, label):
    for at, site in enumerate(tried):
        y = normal(40)
        cohorts = {site: cohort(f"v{site}", "validation", {"D": y}, site, predicted=y + normal(40))}
        stated = {"hypotheses": {"wins": {"cohort": site, "versus": 0}}}
        first = run("first", cohorts, reason="Another site." if at else None, **stated)
    assert first.table("hypotheses").filter(cohort="c")["evidence"].item() == BLINDED
    assert claim_of(run("second", cohorts, **stated)) == ("supported", label)


@pytest.mark.parametrize("signal", [0, 1])
def test_non_inferiority_in_an_error_says_when_it_took_no_skill(normal, signal):
    def made(name, role, site):
        x = normal(120, 4)
        y = {"D": signal * x[:, 0] + normal(120)}
        return cohort(name, role, y, site, expression=x) | {"scale": "auc"}

    stated = {"cohort": "site", "versus": "marker", "metric": "rmse", "margin": -0.3}
    study = run(
        "study",
        {"lines": made("y", "development", "a"), "site": made("v", "validation", "b")},
        references={"marker": {"blocks": ["expression"], "features": ["G0"]}},
        hypotheses={"as_good": stated},
        **RIDGE,
    )
    assert claim_of(study) == ("supported", BLINDED)
    assert ("without skill could clear that bar" in study.verdicts()[0]) == (not signal)


@pytest.mark.parametrize("kept", ["b", "bc"])
def test_some_of_the_unlocked_cohorts_are_not_cross_validated_afresh(normal, kept):
    y, x = normal(3, 30), normal(3, 30, 4)
    cohorts = {
        site: cohort(f"y{site}", "validation", {"D": y[at]}, site, expression=x[at])
        for at, site in enumerate("abc")
    }
    cohorts["a"]["role"] = "development"
    run("first", cohorts, **RIDGE)
    pooled = {site: cohorts[site] | {"role": "development", "scale": "auc"} for site in kept}
    study = run("second", pooled, **RIDGE)
    assert ("leaving out others" in " ".join(study.alerts())) == (kept == "b")
    assert kept == "bc" or study.verify().labels["development"] == EXPLORATORY


@pytest.mark.parametrize(("order", "label"), [("ABC", BLINDED), ("CAB", EXPLORATORY)])
def test_a_second_readout_cannot_put_the_best_target_in_the_hypothesis(normal, order, label):
    x, y = normal(60, 4), normal(3, 60)
    lines = cohort(
        "y", "development", dict(zip("ABC", normal(3, 30), strict=True)), expression=normal(30, 4)
    )

    def tested(out, values, targets):
        outcomes = dict(zip("ABC", values, strict=True))
        site = cohort(out, "validation", outcomes, "b", expression=x)
        return run(
            out,
            {"lines": lines, "site": site},
            outcome={"measure": "response", "targets": list(targets)},
            hypotheses={"wins": {"cohort": "site", "target": targets[0], "versus": 0}},
            **RIDGE,
        )

    tested("auc", y, "ABC")
    assert claim_of(tested("ic50", y + 0.4 * normal(3, 60), order))[1] == label


@pytest.mark.parametrize(("listed", "label"), [("BA", BLINDED), ("B", EXPLORATORY)])
def test_listing_all_the_targets_by_name_is_still_a_repeat(normal, listed, label):
    cohorts = {
        site: cohort(f"y{site}", role, {"A": normal(30), "B": normal(30)}, site, expression=x)
        for site, role, x in zip("ab", ("development", "validation"), normal(2, 30, 4), strict=True)
    }
    run("first", cohorts, **RIDGE)
    study = run("second", cohorts, outcome={"measure": "response", "targets": [*listed]}, **RIDGE)
    assert study.verify().labels["b"] == label

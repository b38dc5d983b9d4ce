"""A sealed study keeps the defaults of its day, and a key at its default changes no protocol."""

import copy
import json
from types import SimpleNamespace
from typing import Annotated

import pytest
from pydantic import model_validator
from support_stored import AMENDED, STORED, WAITING, WITHOUT_INPUTS

import auditkit
from auditkit import sdk
from auditkit.catalog import Catalog
from auditkit.contracts.outcomes import CONTINUOUS
from auditkit.protocol.defaults import Precedent, without_defaults
from auditkit.protocol.document import Document, plain
from auditkit.protocol.essentials import comparable
from auditkit.protocol.resolve import resolve
from auditkit.protocol.sealed import SealedProtocol
from auditkit.record.study import Record

CATALOG = Catalog()
COHORT = {"role": "development", "source": "table", "samples": "samples.csv"}
MODEL = {"blocks": ["expression"]}
WRITTEN = {
    "title": "Synthetic",
    "seed": 1,
    "outcome": {"measure": "response"},
    "cohorts": {"own": COHORT, "other": COHORT | {"role": "validation", "adapt": ["standardise"]}},
    "candidates": {"first": MODEL},
}
ABSENT = object()


def edited(tree, changes):
    """A copy with each dotted key set, or removed if its value is ABSENT."""
    tree = json.loads(json.dumps(tree))
    for place, value in changes.items():
        *parents, key = place.split(".")
        table = tree
        for name in parents:
            table = table.setdefault(name, {})
        if value is ABSENT:
            del table[key]
        else:
            table[key] = copy.deepcopy(value)
    return tree


def value_at(tree, place):
    for name in place.split("."):
        tree = tree.get(name, ABSENT)
    return tree


def sealing(written, precedent=None, catalog=CATALOG):
    return resolve(Document.of_values(written), catalog, precedent).as_json()


def sealed_when(defaults, written=WRITTEN):
    """The precedent of a study from a release that had these other defaults."""
    return Precedent(written, edited(sealing(written), defaults))


@pytest.mark.parametrize(
    ("place", "old"),
    [
        ("require_blocks", "any"),
        ("outcome.min_outcomes", 4),
        ("outcome.scales", "rank"),
        ("cohorts.own.resamples", 999),
        ("cohorts.other.min_coverage", 0.5),
        ("cohorts.own.replicates", "mean"),
        ("cohorts.own.columns.group", "donor"),
        ("splits.nested.inner_folds", 3),
        ("splits.nested.folds", 10),
        ("candidates.first.screen.top", 77),
        ("candidates.first.learner.alpha", [0.5]),
        ("analyses.distributions.bins", 11),
    ],
)
def test_an_unwritten_key_keeps_its_sealed_value(place, old):
    written = WRITTEN | {"model": {"screen": "correlation"}}
    then = sealed_when({place: old}, written)
    assert value_at(sealing(written), place) != old
    assert comparable(sealing(written), CATALOG) != comparable(then.sealed, CATALOG)
    assert comparable(sealing(written, then), CATALOG) == comparable(then.sealed, CATALOG)
    # It survives an amendment of something else, and the one after that.
    amended = edited(written, {"seed": 2})
    again = Precedent(amended, sealing(amended, then))
    assert value_at(sealing(edited(amended, {"seed": 3}), again), place) == old


def test_an_amendment_that_writes_a_key_takes_the_written_value():
    written = WRITTEN | {"model": {"screen": "correlation"}}
    then = sealed_when({"outcome.min_outcomes": 4, "candidates.first.screen.top": 77}, written)
    screen = {"name": "correlation", "top": 5}
    now = sealing(edited(WRITTEN, {"outcome.min_outcomes": 6, "model.screen": screen}), then)
    assert now["outcome"]["min_outcomes"] == 6
    assert now["candidates"]["first"]["screen"]["top"] == 5


@pytest.mark.parametrize(
    "written",
    [
        {"outcome.min_outcomes": 4},
        {"cohorts.own.columns.group": "donor"},
        {"model.screen": {"name": "correlation", "top": 5}},
        {"model.learner": "ridge"},
        {"candidates.first.learner": "ridge"},
        {"splits.mine": {"name": "group-kfold", "folds": 3}},
        {"analyses.distributions": False},
        {"analyses.distributions": {"bins": 11}},
    ],
)
def test_an_amendment_that_removes_a_key_takes_the_default(written):
    then = sealed_when({}, edited(WRITTEN, written))
    assert then.sealed != sealing(WRITTEN)
    assert sealing(WRITTEN, then) == sealing(WRITTEN)


def test_the_default_model_splits_and_analyses_stay_those_of_the_day():
    parts = {"model": {"screen": "none", "learner": {"name": "ridge", "alpha": [3]}}}
    others = {"splits": {"each": {"name": "leave-one-out"}}, "analyses": {"distributions": False}}
    then = Precedent(WRITTEN, sealing(WRITTEN | parts | others))
    assert sealing(WRITTEN, then) == then.sealed
    grown = sealing(edited(WRITTEN, {"candidates.second": MODEL}), then)
    assert grown["candidates"]["second"] == then.sealed["candidates"]["first"]
    named = edited(WRITTEN, {"model.learner": "elastic-net"})
    assert sealing(named, then)["candidates"] == sealing(named)["candidates"]


@pytest.mark.parametrize(
    ("written", "parts"),
    [
        ({}, ("none", "ridge-blend")),
        ({"model.features": ["A"]}, ("none", "ridge-blend")),
        ({"model.screen": "variance"}, ("variance", "elastic-net")),
        ({"candidates.first.screen": "none"}, ("none", "elastic-net")),
        ({"model.learner": "ridge-blend"}, ("correlation", "ridge-blend")),
        ({"model.learner": "ridge-blend", "model.screen": "variance"}, ("variance", "ridge-blend")),
        ({"model.learner": "ridge"}, ("correlation", "ridge")),
        ({"candidates.first.learner": "ridge"}, ("correlation", "ridge")),
    ],
)
def test_an_unnamed_part_is_the_usual_partner_of_the_named_one(written, parts):
    model = sealing(edited(WRITTEN, written))["candidates"]["first"]
    assert (model["screen"]["name"], model["learner"]["name"]) == parts


def test_an_elastic_net_that_was_sealed_without_rescaling_stays_so():
    written = edited(WRITTEN, {"model.learner": "elastic-net"})
    now = sealing(written)
    then = Precedent(written, edited(now, {"candidates.first.learner.rescale": ABSENT}))
    assert now["candidates"]["first"]["learner"]["rescale"]
    assert not sealing(written, then)["candidates"]["first"]["learner"]["rescale"]


def test_the_papers_recipe_stays_the_default_of_a_study_that_sealed_it_so():
    recipe = {"model": {"screen": "correlation", "learner": "elastic-net"}}
    then = Precedent(WRITTEN, sealing(WRITTEN | recipe))
    grown = sealing(edited(WRITTEN, {"candidates.second": MODEL}), then)["candidates"]
    assert grown["first"] == grown["second"] == then.sealed["candidates"]["first"]


def test_the_default_metrics_stay_those_of_the_day(monkeypatch):
    usual = list(sealing(WRITTEN)["metrics"])
    fewer = sealed_when({f"metrics.{usual[-1]}": ABSENT})
    assert list(sealing(WRITTEN, fewer)["metrics"]) == usual[:-1]
    then = sealed_when({})
    monkeypatch.setattr(type(CONTINUOUS), "metrics", usual[:2])
    assert list(sealing(WRITTEN)["metrics"]) == usual[:2]
    assert list(sealing(WRITTEN, then)["metrics"]) == usual


def test_a_new_cohort_takes_todays_defaults_and_a_new_role_its_own():
    then = sealed_when({"cohorts.other.min_coverage": 0.5, "cohorts.own.min_coverage": 0.5})
    added = {"cohorts.third": COHORT | {"role": "validation"}, "cohorts.other": COHORT}
    cohorts = sealing(edited(WRITTEN, added), then)["cohorts"]
    assert cohorts["third"]["min_coverage"] == 0.8
    assert (cohorts["other"]["resamples"], cohorts["other"]["alternative"]) == (2000, "greater")


class FirstVersion(sdk.Analysis):
    """An outside plugin, as it was when a study was sealed."""

    size: int = 1
    limit: int | None = None
    twice: int = 0

    @model_validator(mode="before")
    @classmethod
    def _derive(cls, values):
        return {"twice": 2 * values.get("size", 1)} | values


class SecondVersion(FirstVersion):
    """The same plugin, with a changed default and two new options."""

    limit: int | None = 9
    method: str = "better"
    clip: Annotated[bool, sdk.Earlier(False)] = True


def offering(analysis):
    @sdk.hookimpl
    def register_analyses(register):
        register("outside", analysis)

    return Catalog([SimpleNamespace(register_analyses=register_analyses)])


def test_an_outside_plugins_new_options_strand_nothing():
    written, later = edited(WRITTEN, {"analyses.outside": True}), offering(SecondVersion)
    then = Precedent(written, sealing(written, None, offering(FirstVersion)))

    def options(written, precedent):
        found = sealing(written, precedent, later)["analyses"]["outside"]
        return [found[key] for key in ("limit", "method", "clip", "twice")]

    assert options(written, None) == [9, "better", True, 2]
    assert options(written, then) == [None, "better", False, 2]
    assert comparable(sealing(written, then, later), later) == comparable(then.sealed, later)
    amended = edited(WRITTEN, {"analyses.outside": {"clip": True, "size": 5}})
    assert options(amended, then) == [None, "better", True, 10]
    clipped = sealing(edited(WRITTEN, {"analyses.outside": {"clip": True}}), then, later)
    assert comparable(clipped, later) != comparable(then.sealed, later)


def test_a_key_is_left_out_when_it_holds_what_its_absence_means():
    assert without_defaults(SecondVersion(twice=0, clip=False)) == {}
    assert without_defaults(SecondVersion(twice=0, limit=None)) == {"limit": None, "clip": True}


@pytest.mark.parametrize("name", [WITHOUT_INPUTS, WAITING, AMENDED])
def test_a_stored_protocol_is_typed_and_still_reads_as_a_mapping(name):
    record = Record(STORED / name / "study")
    protocol, sealed = record.protocol, record.protocol_json
    assert comparable(protocol.as_dict(), CATALOG) == comparable(sealed, CATALOG)
    assert (
        protocol.outcome.measure == protocol["outcome"]["measure"] == sealed["outcome"]["measure"]
    )
    assert protocol.outcome.get("choose") is None and protocol["outcome"]["scales"] is None
    assert protocol.models["mean"].learner.name == "mean"
    for cohort, keys in protocol.cohorts.items():
        assert keys.options["samples"] == sealed["cohorts"][cohort]["samples"]


def test_a_new_study_reads_back_whole():
    sealed = sealing(WRITTEN) | {"stages": []}
    expected = edited(plain(sealed), {"outcome.scales": None})  # 0.1.0 showed no other None
    assert SealedProtocol.parse(sealed).as_dict() == expected


def test_a_sealed_protocol_that_cannot_be_read_is_a_clear_error():
    record = Record(STORED / WAITING / "study")
    record.protocol_json = edited(record.protocol_json, {"outcome.task": "from the future"})
    with pytest.raises(auditkit.InputError, match=r"outcome\.task"):
        _ = record.protocol

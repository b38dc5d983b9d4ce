"""What `[endpoints.NAME]` implies, and what it may not say."""

import pytest

from auditkit.catalog import Catalog
from auditkit.errors import InputError
from auditkit.protocol.document import Document
from auditkit.protocol.resolve import resolve

BINARY = {"type": "binary"}
SURVIVAL = {"type": "survival", "time": "t", "status": "s", "horizon": 5}


def protocol(endpoint, targets=("end",), **more):
    cohort = {"source": "table", "samples": "s.csv", "outcomes": "o.csv"}
    keys = {
        "title": "Synthetic",
        "seed": 1,
        "outcome": {"measure": "outcome", "targets": list(targets)},
        "endpoints": {"end": endpoint},
        "cohorts": {"a": cohort | {"role": "development"}, "b": cohort | {"role": "validation"}},
        "candidates": {"one": {"blocks": ["expression"]}},
    }
    return resolve(Document.of_values(keys | more), Catalog())


@pytest.mark.parametrize(
    ("endpoint", "defaults"),
    [
        (BINARY, ("auroc", "ridge-blend", "prevalence")),
        (SURVIVAL, ("c_index", "ridge-blend", "kaplan-meier")),
    ],
)
def test_the_type_gives_the_defaults(endpoint, defaults):
    resolved = protocol(endpoint)
    learners = (model.learner.offer.name for model in resolved.models.values())
    assert (resolved.primary_metric.name, *learners) == defaults


@pytest.mark.parametrize(
    ("endpoint", "targets", "cause"),
    [
        (SURVIVAL | {"horizon": None}, ["end"], "give `horizon`"),
        ({"type": "survival", "time": "t"}, ["end"], "`time` and `status`"),
        (BINARY | {"horizon": 5}, ["end"], "end.horizon"),
        (BINARY | {"expect": "lower"}, ["end"], "needs `score`"),
        (BINARY, ["drug"], 'add "end" to `targets`'),
        (BINARY, ["end", "drug"], "either measurements or endpoints"),
        (BINARY | {"score": "drug"}, ["drug"], "expect"),
        (BINARY | {"score": "drugs", "expect": "lower"}, ["drug"], "not a target"),
        (BINARY | {"event": "CR", "no_event": ["cr"]}, ["end"], "Keep one"),
    ],
)
def test_contradictions_are_refused(endpoint, targets, cause):
    with pytest.raises(InputError, match=cause):
        protocol(endpoint, targets)


def test_a_learner_of_another_type_is_refused():
    with pytest.raises(InputError, match='such as "cox"'):
        protocol(SURVIVAL, model={"learner": "logistic"})

"""The host asks the outcome type what is valid, evaluable and suitable."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from support_layers import simulate
from support_study import Lab

from auditkit.catalog import Catalog
from auditkit.contracts.outcomes import Continuous
from auditkit.errors import InputError, PluginError
from auditkit.protocol import schema
from auditkit.protocol.document import Document
from auditkit.protocol.resolve import resolve
from auditkit.sdk import stats


@dataclass(frozen=True)
class Picky(Continuous):
    """Forbids large values and averaging, and counts only positive values as information."""

    valid_values = "below 100"
    can_average = False

    def valid(self, values):
        return ~(values >= 100)

    def information(self, values):
        return (values > 0).sum(axis=0)


@dataclass(frozen=True)
class Ordinal(Continuous):
    name = "ordinal"


def test_the_type_decides_what_is_evaluable_and_whether_groups_are_averaged():
    layer = simulate(40, 2, repeats=2, outcome_type=Picky())
    layer = replace(layer, observed=np.abs(layer.observed) * [1, -1])
    assert stats.evaluable(layer).tolist() == [True, False]
    assert np.isnan(stats.estimate(layer, "model", "rmse").targets).tolist() == [False, True]
    assert np.array_equal(stats.group_means(layer).observed, layer.observed[::2])


def test_a_metric_scores_only_the_types_that_it_suits():
    with pytest.raises(PluginError, match="cannot score ordinal outcomes"):
        stats.estimate(simulate(20, 1, outcome_type=Ordinal()), "model", "rmse")


def test_a_value_that_the_type_forbids_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(schema, "CONTINUOUS", Picky())
    lab = Lab(tmp_path)
    lab.discovery.y[::2, 1] = 150
    lab.discovery.write()
    with pytest.raises(InputError, match=r"discovery-\d+ has 150 for T1.*below 100"):
        lab.run()


def test_named_plugins_that_do_not_suit_are_refused_and_default_analyses_stay_out(
    tmp_path, monkeypatch
):
    lab, catalog = Lab(tmp_path, n=20), Catalog()
    lab.keys["analyses"] = {}

    def resolved():
        return resolve(Document.parse(lab.protocol.read_text(), "protocol", tmp_path), catalog)

    monkeypatch.setattr(schema, "CONTINUOUS", Ordinal())
    with pytest.raises(InputError) as refusal:
        resolved()
    for named in ('learner "elastic-net"', 'screen "correlation"', 'metric "spearman"'):
        assert named in str(refusal.value)

    for offer in catalog.offers:
        if offer.kind in ("learner", "screen", "metric") or offer.name == "metrics":
            monkeypatch.setattr(offer.value, "outcome_types", frozenset({"ordinal"}))
    assert "targets" not in resolved().analyses
    lab.keys["analyses"] = {"targets": True}
    with pytest.raises(InputError, match=r'analysis "targets" is for .*these are ordinal'):
        resolved()

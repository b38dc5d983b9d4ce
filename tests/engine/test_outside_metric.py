"""A metric that one outside class adds, checked against scikit-learn through a whole study."""

import numpy as np
import polars as pl
import pytest
import support_metrics
from sklearn.metrics import median_absolute_error
from support_stored import WAITING, copy_stored
from support_study import Lab, overall

import auditkit
from auditkit import sdk, stats
from auditkit.contracts.outcomes import Continuous
from auditkit.engine.sealed_layers import layers_of
from auditkit.errors import InputError, RefusedError
from auditkit.record.study import Record

PLUGINS = [support_metrics]


def oracle(observed, predicted):
    return median_absolute_error(observed, predicted)  # the mean over columns


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("medae"), signal=0.25, targets=2)
    lab.keys["outcome"]["primary_metric"] = "medae"
    lab.keys["analyses"] |= {"references": True, "targets": True, "permutation": True}
    lab.keys["cohorts"]["discovery"] |= {"resamples": 40, "permutations": 40}
    lab.keys["cohorts"]["discovery"]["intervals"] = "percentile"
    lab.keys["cohorts"]["other"] |= {"resamples": 40, "permutations": 40}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDITKIT_HOME", str(lab.folder / "home"))
        return lab.run(plugins=PLUGINS)


def test_it_gets_an_interval_a_paired_difference_and_a_permutation_test(study):
    [layer] = layers_of(Record(study.folder), "holdout")
    y, model, lineage = layer.observed, layer.predicted["expression"], layer.predicted["lineage"]
    drawn = [np.repeat(np.arange(len(y)), counts) for counts in stats.bootstrap_counts(layer)]
    own, other = (np.array([oracle(y[r], x[r]) for r in drawn]) for x in (model, lineage))
    table = study.table("added_metrics").filter(cohort="holdout", metric="medae")
    rows = {row["model"]: row for row in table.to_dicts()}

    expected = [oracle(y, model), *np.percentile(own, [2.5, 97.5])]
    for row in (rows["expression"], overall(study, "holdout", metric="medae")):
        assert [row["estimate"], row["low"], row["high"]] == pytest.approx(expected)
    expected = [oracle(y, model) - oracle(y, lineage), *np.percentile(own - other, [2.5, 97.5])]
    paired = [rows["lineage"][f"difference{end}"] for end in ("", "_low", "_high")]
    assert paired == pytest.approx(expected)

    means = stats.group_means(layer)
    y, x = means.observed, means.predicted["expression"]
    null = np.array([oracle(y[moved], x) for moved in stats.permutation_sources(means, 40)])
    as_low = np.sum(null <= oracle(y, x) + 1e-12)
    assert 0 < as_low < 40
    assert rows["expression"]["p"] == pytest.approx((1 + as_low) / 41)


def test_a_cohort_on_another_scale_is_judged_by_ranks_in_the_engine_and_the_report(study):
    record = Record(study.folder)
    assert record.cohorts["other"]["rank_only"]
    assert layers_of(record, "other")[0].metric == record.metric_of("other").name == "spearman"
    judges = dict(study.summary().select("cohort", "metric").rows())
    assert judges == {"development": "medae", "holdout": "medae", "other": "spearman"}


def test_the_report_needs_no_plugin(study):
    html = auditkit.Study(study.folder).report().html.read_text("utf-8")
    assert "Median absolute error: lower is better" in html
    after_titles = (part.partition("</table>")[0] for part in html.split("Added metrics of")[1:])
    table = next(part for part in after_titles if "<thead" in part and "<tbody" in part)
    assert "Median absolute error" in table
    assert sdk.words.decimal(overall(study, "development", metric="medae")["estimate"]) in table


def test_a_replay_runs_it_only_if_allowed(study):
    opened = auditkit.Study(study.folder, plugins=PLUGINS)
    with pytest.raises(RefusedError, match="--allow medae"):
        opened.replay()
    assert opened.replay(allow=["medae"]).differences == []


def test_it_tunes_the_settings_in_its_own_direction(tmp_path):
    class Reversed(support_metrics.MedianError):
        """The same number, declared better when higher."""

        better = 1

    class Plugin:
        @sdk.hookimpl
        def register_metrics(self, register):
            register("reversed", Reversed)

    lab = Lab(tmp_path, signal=3, targets=1)
    lab.keys["model"]["learner"] = {"name": "ridge", "alpha": [0.1, 1e6]}
    plugins = [*PLUGINS, Plugin()]
    for name, alpha in (("medae", 0.1), ("reversed", 1e6)):
        lab.keys["outcome"]["primary_metric"] = name
        settings = lab.run(name, unlock=False, plugins=plugins).table("settings")
        chosen = settings.filter(model="expression", parameter="alpha")["value"]
        assert set(chosen.cast(pl.Float64)) == {alpha}


def test_a_metric_added_after_the_unlock_refits_nothing_and_is_retrospective(tmp_path):
    lab = Lab(tmp_path, targets=1)
    developed = Record(lab.run().folder).stage("develop")["seq"]
    lab.keys["metrics"] = {"medae": True}
    study = lab.run(plugins=PLUGINS, reason="A referee asked for it")
    assert Record(study.folder).stage("develop")["seq"] == developed
    assert overall(study, "holdout", metric="medae")["evidence"] == "retrospective"


def test_a_new_default_metric_changes_no_stored_study(tmp_path, monkeypatch):
    before = Continuous.metrics
    monkeypatch.setattr(Continuous, "metrics", (*before, "medae"))
    stored = copy_stored(WAITING, tmp_path)
    study = stored.run(unlock=True, plugins=PLUGINS)
    assert set(study.table("metrics")["metric"]) == set(before)
    fresh = Lab(tmp_path / "new", targets=1).run(plugins=PLUGINS, unlock=False)
    assert "medae" in fresh.table("metrics")["metric"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": {"primary_metric": "kappa"}}, 'No metric is named "kappa"'),
        ({"metrics": {"rsme": True}}, 'No metric is named "rsme".*rmse'),
        ({"metrics": {"rmse": {"power": 3}}}, 'unknown key "power"'),
        ({"outcome": {"primary_metric": "calibration_slope"}}, "cannot rank models"),
    ],
)
def test_a_metric_that_cannot_serve_is_refused(tmp_path, change, message):
    lab = Lab(tmp_path, n=20)
    for table, keys in change.items():
        lab.keys[table] = lab.keys.get(table, {}) | keys
    with pytest.raises(InputError, match=message):
        lab.run()

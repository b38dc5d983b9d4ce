"""The controls in a whole study, through the engine."""

from dataclasses import dataclass

import numpy as np
from support_study import Lab, events

from auditkit.sdk import Fit, Learner, hookimpl

SEEN = {}


def fingerprints(x, training):
    return [tuple(row) for row in (x * training.scales + training.centres).round(6)]


@dataclass
class Recalled(Fit):
    training: object

    def predict(self, features):
        return np.array([SEEN.get(key, 0.0) for key in fingerprints(features.x, self.training)])


class Hoarder(Learner):
    """Leaks: it remembers the outcomes of every fold that it has been trained on."""

    def fit(self, training, settings):
        SEEN.update(zip(fingerprints(training.x, training), training.y, strict=True))
        return [Recalled(training) for _ in settings]

    def dump(self, fit):
        return b""


class HoarderPlugin:
    @hookimpl
    def register_learners(self, register):
        register("hoarder", Hoarder)


def rules(study, **where):
    return set(study.table("guardrails").filter(**where)["rule"])


def test_an_honest_study_passes_and_is_forecast_before_each_unlock(tmp_path):
    lab = Lab(tmp_path, gaps=0.05)
    lab.keys["candidates"] = {"expression": {"blocks": ["expression", "stratum"]}}
    lab.keys["analyses"] |= {"negative-controls": {"repeats": 1}, "power": {"attenuation": 0}}
    lab.keys["analyses"] |= {"residual-performance": {}}
    study = lab.run()
    assert study.table("negative_controls")["passed"].to_list() == [True] * 4
    assert {"controls-pass", "residual-signal"} <= rules(study, cohort="development")
    order = events(study)
    assert order.index("forecast other") < order.index("unlock other")
    assert set(study.table("power")["evidence"]) == {"cross-validated"}
    compared = study.table("power_realised")
    assert set(compared["cohort"]) == {"holdout", "other"}
    assert (compared["forecast_width"] / compared["realised_width"]).is_between(0.5, 2).all()


def test_a_learner_that_remembers_other_folds_raises_an_alert(tmp_path):
    lab = Lab(tmp_path, targets=1, n=150)
    del lab.keys["cohorts"]["other"], lab.keys["cohorts"]["discovery"]["holdout"]
    lab.keys["model"] = {"screen": "none", "learner": "hoarder"}
    lab.keys["analyses"]["negative-controls"] = {"repeats": 1}
    study = lab.run(plugins=[HoarderPlugin()], workers=1)
    assert {"shuffle-beats-mark", "scramble-beats-mark"} <= rules(study, kind="alert")

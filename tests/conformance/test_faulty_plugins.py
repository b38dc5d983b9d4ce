"""Each check of the kit catches a plugin with that fault, and passes it once mended."""

import gzip
import itertools
import json
import pickle
from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from auditkit import sdk
from auditkit.testing import (
    TRIALS,
    ConformanceError,
    check_plugin,
    checks_for,
    parametrize_with_checks,
    write_example,
)

CALLS = itertools.count()


class Faulty(sdk.Plugin):
    fault: str = ""
    """The one thing that it does wrong."""

    def describe(self):
        return "" if self.fault == "no description" else super().describe()

    def drift(self):
        return next(CALLS) + 1 if self.fault == "keeps state" else 0

    def spoil(self, given):
        if self.fault == "writes to its input":
            given[0] = given[-1]


class Biobank(Faulty, sdk.Source):
    """A source."""

    def credit(self, files):
        return sdk.Provider(" " if self.fault == "anonymous" else "Biobank", str(self.drift()))

    def list_samples(self, files):
        table = files.table("models.csv", sample="model_id")
        match self.fault:
            case "writes to its input":
                (self.path / "notes.txt").write_text("Read.")
            case "one id in two spellings":
                return pl.concat([table, table[:1].select(pl.all().str.to_uppercase())])
            case "asks for outcomes as a table":
                return files.table("lfc.csv", "GENE1", sample="model_id")
            case "opens the outcomes":
                return table.filter(pl.read_csv(self.path / "lfc.csv")["GENE1"] < 0)
            case "opens the outcomes if they are there" if (self.path / "lfc.csv").exists():
                return table.with_columns(pl.read_csv(self.path / "lfc.csv")["GENE1"])
        return table

    def describe_features(self, files):
        file = {"wrong file": "rna.csv", "outcomes as features": "lfc.csv"}.get(
            self.fault, "tpm.csv"
        )
        unit = {"no unit": None, "misspelt unit": "TPM", "false unit": "log2_tpm"}
        genes = pl.lit("GENE") if self.fault == "one label for all" else "id"
        return {"expression": sdk.Matrix(file, unit=unit.get(self.fault, "tpm"), features=genes)}

    def describe_outcomes(self, files):
        peeks = self.fault == "tells the unit from outcomes"
        return sdk.Matrix("lfc.csv", unit=(lambda values: "lfc") if peeks else "lfc")


class Slope(sdk.Fit):
    def __init__(self, slope, level, centres):
        self.slope, self.level, self.centres = slope, level, centres

    def predict(self, features):
        score = features.x.sum(axis=1)
        return self.slope * (score - self.centres * score.mean()) + self.level


class Shrunk(Faulty, sdk.Learner):
    """A learner."""

    collapses: ClassVar[bool] = True

    def settings(self):
        odd = {"grid": {1}} if self.fault == "settings are objects" else {}
        return [{"share": share} | odd for share in (0.1, 1.0)]

    def fit(self, training, settings):
        self.spoil(training.y)
        weights = None if self.fault == "ignores weights" else training.weights
        level = np.average(training.y, weights=weights) + self.drift()
        slope = np.average(training.x.sum(axis=1) * training.y, weights=weights)
        if self.fault == "fails on a constant" and np.ptp(training.y) == 0:
            slope = np.nan
        settings = self.settings() if self.fault == "fits its whole grid" else settings
        centres = self.fault == "centres the test rows"
        return [Slope(one["share"] * slope, level, centres) for one in settings]

    def dump(self, fit):
        numbers = [float(fit.slope), float(fit.level), fit.centres]
        match self.fault:
            case "pickles":
                return pickle.dumps(numbers)
            case "hides a pickle":
                return gzip.compress(pickle.dumps(fit.slope))
            case "rounds when frozen":
                numbers[0] = round(numbers[0], 2)
        return json.dumps(numbers).encode()

    def load(self, frozen):
        match self.fault:
            case "pickles":
                return Slope(*pickle.loads(frozen))
            case "hides a pickle":
                return Slope(pickle.loads(gzip.decompress(frozen)), 0, False)
        return Slope(*json.loads(frozen))


class Levels(Faulty, sdk.JointLearner, sdk.StrataLearner):
    """A learner with both ways to fit many targets."""

    def fit(self, training, settings):
        level = training.y.mean() + (self.fault == "fits one target otherwise")
        return [sdk.LinearFit(np.zeros(training.x.shape[1]), level)]

    def fit_all(self, training):
        means = (np.mean if self.fault == "trips over gaps" else np.nanmean)(training.y, axis=0)
        if self.fault == "borrows from other targets":
            means = (means + means.mean()) / 2
        return sdk.LinearFits(means, [], csr_array((len(means), training.x.shape[1])))

    def fit_strata(self, counts, totals, setting):
        known = slice(-1 if self.fault == "forgets rows in no stratum" else None)
        return np.full_like(totals, totals[known].sum(axis=0) / counts[known].sum(axis=0))


class Halves(Faulty, sdk.SplitScheme):
    """A split scheme."""

    def split(self, units, seed):
        self.spoil(units.strata)
        names = units.ids if self.fault == "deals samples" else units.groups
        first = np.isin(names, sorted(set(names))[::2])
        if self.fault == "tests everything":
            return {"all": np.ones_like(first)}
        return {f"a{self.drift()}": first, "b": first if self.fault == "one half twice" else ~first}


class Leading(Faulty, sdk.Screen):
    """A screen."""

    def select(self, blocks):
        self.spoil(blocks[0].correlation)
        kept = [np.arange(len(block.variance))[self.drift() :] for block in blocks]
        return [one[::-1] for one in kept] if self.fault == "ranks" else kept


class FirstTargets(Faulty, sdk.PanelRule):
    """A panel rule."""

    def choose(self, observed, predicted):
        self.spoil(observed)
        return np.array([0, 0] if self.fault == "repeats" else [self.drift()])


class Shifted(Faulty, sdk.Adapter):
    """An adapter."""

    def adapt(self, external, training):
        self.spoil(training)
        return (np.nan_to_num(external) if self.fault == "fills gaps" else external) + self.drift()


class Sizes(Faulty, sdk.Analysis):
    """An analysis."""

    def on_layer(self, layer, study):
        self.spoil(layer.observed)
        name, frame = "sizes", pl.DataFrame({"n": [len(layer.samples) + self.drift()]})
        match self.fault:
            case "silent":
                return
            case "changes the protocol":
                study.protocol["seed"] = 0
            case "bad name":
                name = "Sizes by layer"
            case "reads features":
                study.features(layer, "expression")
            case "prints outcomes":
                frame = pl.DataFrame({"observed": layer.observed[:, 0]})
            case "bad plot":
                yield sdk.Figure(name, [sdk.Panel("forest", frame, "Sizes")], "Sizes", "")
        yield sdk.Table(name, frame, "Sizes")


KINDS = (Biobank, Shrunk, Halves, Leading, FirstTargets, Shifted, Sizes)
FAULTS = [
    *((kind, "no description", "documented", "docstring") for kind in KINDS),
    *((kind, "keeps state", "deterministic", "another result") for kind in KINDS),
    *((kind, "writes to its input", "inputs_unchanged", "Work on a copy") for kind in KINDS),
    (Biobank, "anonymous", "credits_provider", "Name the provider"),
    (Biobank, "one id in two spellings", "unique_ids", "lists samples twice"),
    (Biobank, "one label for all", "unique_ids", '"GENE"'),
    (Biobank, "wrong file", "offers_features", "None of the files"),
    (Biobank, "no unit", "declared_units", "Give the block"),
    (Biobank, "misspelt unit", "declared_units", 'Write "tpm"'),
    (Biobank, "false unit", "declared_units", "log2"),
    (Biobank, "opens the outcomes", "outcomes_stay_locked", "past the gate"),
    (Biobank, "opens the outcomes if they are there", "outcomes_stay_locked", "past the gate"),
    (Biobank, "asks for outcomes as a table", "outcomes_stay_locked", "before any unlock"),
    (Biobank, "outcomes as features", "outcomes_stay_locked", "given its answers"),
    (Biobank, "tells the unit from outcomes", "outcomes_stay_locked", "would see outcome"),
    (Shrunk, "settings are objects", "settings_are_data", "JSON"),
    (Shrunk, "fits its whole grid", "one_fit_for_each_setting", "one fit for each"),
    (Shrunk, "fails on a constant", "finite_predictions", "outcome is constant"),
    (Shrunk, "centres the test rows", "rows_predicted_independently", "test data leak"),
    (Shrunk, "pickles", "frozen_without_pickle", "with pickle"),
    (Shrunk, "hides a pickle", "frozen_without_pickle", "with pickle"),
    (Shrunk, "rounds when frozen", "frozen_without_pickle", "predicts differently"),
    (Shrunk, "ignores weights", "collapsed_rows_fit_alike", "training.weights"),
    (Levels, "trips over gaps", "targets_fit_independently", "NaN"),
    (Levels, "borrows from other targets", "targets_fit_independently", "other targets"),
    (Levels, "fits one target otherwise", "targets_fit_independently", "different fits"),
    (Levels, "forgets rows in no stratum", "strata_fit_alike", "each stratum"),
    (Halves, "tests everything", "folds_train_and_test", "some true and some false"),
    (Halves, "deals samples", "no_group_across_a_split", "trains and tests on P"),
    (Halves, "one half twice", "each_unit_tested_once", "exactly once"),
    (Leading, "ranks", "ascending_positions", "ascending"),
    (FirstTargets, "repeats", "distinct_targets", "each once"),
    (Shifted, "fills gaps", "measurements_kept", "stay a gap"),
    (Sizes, "changes the protocol", "inputs_unchanged", "Work on a copy"),
    (Sizes, "silent", "reports_something", "nothing to report"),
    (Sizes, "bad name", "findings_can_be_sealed", "lower-case"),
    (Sizes, "bad plot", "findings_can_be_sealed", "label"),
    (Sizes, "reads features", "inputs_declared", "reads_inputs = True"),
    (Sizes, "prints outcomes", "outcomes_can_be_withheld", "discloses_outcomes"),
]


@pytest.fixture
def make(tmp_path):
    def make(kind, fault=""):
        keys = {"path": write_example(tmp_path / "biobank", 12)} if kind is Biobank else {}
        return kind(fault=fault, **keys)

    return make


@pytest.mark.parametrize("kind", [*KINDS, Levels])
def test_without_a_fault_it_passes_and_leaves_no_trace(kind, make, home):
    check_plugin(make(kind))
    assert not list(home.iterdir())


@pytest.mark.parametrize(("kind", "fault", "name", "advice"), FAULTS)
def test_the_fault_is_caught(kind, fault, name, advice, make):
    [check] = [check for check in checks_for(make(kind, fault)) if check.name == name]
    with pytest.raises(ConformanceError, match=f"^{kind.__name__}-{name}: .*{advice}"):
        check()


@pytest.mark.parametrize("base", [base for base in TRIALS if base is not sdk.Metric])
def test_every_check_has_a_fault(base):
    """The faulty metrics have a file of their own."""
    caught = {name for kind, _, name, _ in FAULTS if issubclass(kind, base)}
    assert caught == set(TRIALS[base].promises())


def test_all_failures_are_listed_at_once():
    class Bare(Halves):
        other: int = 0

    with pytest.raises(ConformanceError, match=r"(?s)Bare-documented.*Bare-no_group_across"):
        check_plugin(Bare(fault="deals samples"))


@parametrize_with_checks(
    [Halves(fault="deals samples")], expected_failures={"no_group_across_a_split": "By design."}
)
def test_a_failure_can_be_expected(check):
    check()


def test_misuse_is_explained():
    with pytest.raises(sdk.PluginError, match="Give an instance"):
        check_plugin(Halves)
    with pytest.raises(sdk.PluginError, match='Did you mean "deterministic"'):
        parametrize_with_checks([Halves()], expected_failures={"determinism": "Typo."})

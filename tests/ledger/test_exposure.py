import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm, rankdata

from auditkit.engine.exposure import ExposureLog, Look, Reading
from auditkit.engine.exposure.value_marks import are_telling, marks_of
from auditkit.engine.looks.earlier_looks import exposure_in_log
from auditkit.errors import InputError

SAMPLES = [f"ACH-{number:06d}" for number in range(120)]
TARGETS = [f"GENE{number} ({1000 + number})" for number in range(12)]


@pytest.fixture(autouse=True)
def seeded_key(home):
    (home / "exposure.key").write_bytes(bytes(range(32)))


def effects(seed=0):
    random = np.random.default_rng(seed)
    values = np.linspace(-1.5, 0, 12) + random.normal(size=(120, 12)) * np.linspace(0.5, 0.15, 12)
    values[np.random.default_rng(99).random(values.shape) < 0.1] = np.nan
    return values


def note(values, samples=SAMPLES, targets=TARGETS, study="first", plan="plan A", **more):
    look = Look(study, locked=plan is not None, fingerprint=plan)
    ExposureLog().note(Reading(samples, targets, values, **more), look)


def check(values, samples=SAMPLES, targets=TARGETS, study="second", plan="plan B", **more):
    look = Look(study, locked=True, fingerprint=plan, measure="gene effect")
    return exposure_in_log(ExposureLog(), Reading(samples, targets, values, **more), look)


def digits(values, count):
    return np.vectorize(lambda value: float(f"{value:.{count}g}"))(values)


SAVED_AGAIN = {
    "unchanged": lambda values: values,
    "float32": lambda values: values.astype(np.float32).astype(float),
    "3 decimals": lambda values: values.round(3),
    "2 decimals": lambda values: values.round(2),
    "1 decimal": lambda values: values.round(1),
    "3 digits": lambda values: digits(values, 3),
    "2 digits": lambda values: digits(values, 2),
    "flipped": lambda values: -values,
    "percent": lambda values: 100 * (1 - values),
    "logs": lambda values: np.log(values + 5),
    "ranks": lambda values: rankdata(values, axis=0, nan_policy="omit"),
    "z-scores": lambda values: (values - np.nanmean(values, 0)) / np.nanstd(values, 0),
    "two classes": lambda values: np.sign(values - np.nanmedian(values, 0) - 1e-9),
    "corrected": lambda values: np.where(np.eye(120, 12), 0.0, values),
    "reprocessed": lambda values: values + np.random.default_rng(5).normal(0, 0.01, values.shape),
}


@pytest.mark.parametrize("save", SAVED_AGAIN.values(), ids=SAVED_AGAIN)
@pytest.mark.parametrize("rounded_first", [False, True])
def test_another_scale_or_rounding_does_not_hide_a_reading(save, rounded_first):
    first, second = (save(effects()), effects())[:: 1 if rounded_first else -1]
    note(first)
    assert check(second).verdict == "seen"


@pytest.mark.parametrize("spell", ["GENE{0}", "gene{0}", "{1}", "{1}|GENE{0}", "ENSG0000{0}"])
def test_other_order_and_spelling_do_not_hide_a_reading(spell):
    note(effects())
    targets = [spell.format(number, 1000 + number) for number in range(12)]
    samples = [sample.lower().replace("-", "_") for sample in SAMPLES]
    assert check(effects()[::-1, ::-1], samples[::-1], targets[::-1]).verdict == "seen"


def test_a_new_holdout_drawn_from_development_rows_is_seen(home):
    note(effects()[:90], SAMPLES[:90], plan=None)
    assert check(effects()[90:], SAMPLES[90:]).verdict == "none"
    exposure = check(effects()[80:110], SAMPLES[80:110], study="first")
    assert exposure.verdict == "seen"
    assert "this study developed models on these outcomes (10 of 30 samples" in exposure.reason
    assert str(home) not in exposure.reason


def test_one_seen_target_among_new_values_is_found():
    note(effects())
    values = effects(1)
    values[:, 3] = effects()[:, 3]
    assert "1 of 12 targets" in check(values).reason


def test_other_targets_of_the_same_samples_are_not_seen():
    note(effects()[:, :6], targets=TARGETS[:6])
    assert check(effects()[:, 6:], targets=TARGETS[6:]).verdict == "none"


def test_unrelated_values_do_not_trip_and_a_second_measurement_does():
    note(effects())
    for seed in range(1, 30):
        noise = effects(seed) - np.linspace(-1.5, 0, 12)
        for values in (effects(seed), effects(seed).round(1)):
            assert check(values).verdict == "none"
        assert check(effects() + noise).verdict == "seen"


@pytest.mark.parametrize("rate", [0.5, 0.1, 0.02])
@pytest.mark.parametrize("levels", [(0.0, 1.0), (-1.0, 1.0)])
def test_binary_outcomes_are_seen_only_when_they_are_the_same(rate, levels):
    def calls(seed):
        return np.where(np.random.default_rng(seed).random((120, 12)) < rate, *levels[::-1])

    note(calls(0))
    assert check(calls(0)[::-1], SAMPLES[::-1]).verdict == "seen"
    assert {check(calls(seed)).verdict for seed in range(1, 30)} == {"none"}


def test_constant_and_empty_outcomes_prove_nothing():
    for values in (np.zeros((120, 12)), np.full((120, 12), np.nan)):
        note(values)
        assert check(values).verdict == "none"


def test_resuming_is_no_exposure_and_the_same_plan_is_a_replay():
    note(effects())
    note(effects())
    assert check(effects(), study="first", plan="plan A").verdict == "none"
    assert check(effects(), study="first", plan="plan B").verdict == "seen"
    assert check(effects(), study="second", plan="plan A").verdict == "replay"


def test_replaying_a_study_that_had_looked_does_not_clear_it():
    note(effects())
    note(effects(), study="second", plan="plan B")
    assert check(effects(), study="second", plan="plan B").verdict == "seen"
    assert check(effects(), study="third", plan="plan B").verdict == "seen"
    assert check(effects(), study="third", plan="plan A").verdict == "replay"


@pytest.mark.parametrize("save", ["flipped", "logs", "two classes"])
@pytest.mark.parametrize("name", [TARGETS[3], "response"])
def test_a_rescaled_subset_is_seen_under_any_name(save, name):
    note(effects())
    part = SAVED_AGAIN[save](effects())[40:80, [3]]
    assert check(part, SAMPLES[40:80], [name]).verdict == "seen"
    assert (
        check(SAVED_AGAIN[save](effects(1))[40:80, [3]], SAMPLES[40:80], [name]).verdict == "none"
    )


def test_three_events_among_sixty_are_seen_and_three_others_are_not():
    def events(*at):
        return np.isin(np.arange(60), at)[:, None].astype(float)

    note(events(4, 30, 41), SAMPLES[:60], ["relapse"], files=["digest"])
    for name in ("relapse", "event"):
        assert check(1 - events(4, 30, 41), SAMPLES[:60], [name]).verdict == "seen"
        assert check(events(4, 30, 50), SAMPLES[:60], [name]).verdict == "none"
    one_event = events(4)[:20], SAMPLES[:20], ["relapse"]
    assert check(*one_event).verdict == "none"
    assert check(*one_event, files=["digest"]).verdict == "seen"


@pytest.mark.parametrize("locked", [True, False])
def test_outcomes_that_correlate_weakly_keep_their_label_and_are_told(locked):
    first, other = np.random.default_rng(0).normal(size=(2, 400, 1))
    samples = [f"ACH-{number:06d}" for number in range(400)]
    ExposureLog().note(Reading(samples, ["A"], first), Look("first", locked, measure="auc"))
    weak, unrelated = (check(values, samples, ["B"]) for values in (first + 2.5 * other, other))
    assert (weak.verdict, weak.tried_others) == ("none", ["first"])
    assert (unrelated.verdict, bool(unrelated.tried_others)) == ("none", locked)


STRANGERS = [f"PT-{number}x" for number in range(120)]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("kept", [120, 30])
@pytest.mark.parametrize("decimals", [15, 5])
def test_values_are_known_without_ids_features_names_or_order(sign, kept, decimals):
    note(effects().round(decimals))
    rows = np.random.default_rng(1).permutation(120)[:kept]
    for seed, verdict in [(0, "seen"), (1, "none")]:
        values = sign * effects(seed).round(decimals)[rows][:, [3]]
        assert check(values, STRANGERS[:kept], ["response"]).verdict == verdict


LOOK_ALIKE = {
    "binary": lambda values: 1.0 * (values > 0),
    "two decimals": lambda values: values.round(2),
    "months from days": lambda values: np.ceil(100 * np.exp(values)) / 30.4375,
    "logs of counts": lambda values: np.log(np.ceil(30 * np.exp(values))),
    "percentiles": lambda values: rankdata(values, axis=0) / 121,
    "normal scores": lambda values: norm.ppf(rankdata(values, axis=0) / 121),
}


@pytest.mark.parametrize("record", LOOK_ALIKE.values(), ids=LOOK_ALIKE)
def test_values_that_any_cohort_could_have_leave_no_marks(home, record):
    first, second = map(record, np.random.default_rng(0).normal(size=(2, 120, 12)))
    note(first)
    assert check(second, STRANGERS).verdict == "none"
    with np.load(next((home / "exposure").rglob("*.npz"))) as stored:
        assert not stored["marks"].size


@pytest.mark.parametrize("seed", range(3))
def test_marks_fit_an_unrelated_cohort_as_well_as_their_own(seed):
    """At the coarsest rounding that leaves marks, a decoy with the same marks lies beside any
    other cohort's values, so the marks cannot tell their own from those."""
    own, other = np.sort(np.random.default_rng(seed).normal(size=(2, 100)))
    decimals = next(d for d in range(9) if are_telling(own.round(d)))
    own, decoy = np.unique(own.round(decimals)), [-np.inf]
    for mark, near in zip(marks_of(own), other, strict=False):
        above = (max(near, decoy[-1]) + np.arange(1, 2000) / 10**decimals).round(decimals)
        decoy.append(above[marks_of(above).index(mark)])
    decoy = np.array(decoy[1:])
    assert marks_of(decoy) == marks_of(own)
    assert np.mean(decoy == own) < 0.1
    assert np.median(np.abs(decoy - other[: len(own)])) < 0.1


def test_responders_who_are_numbered_first_are_seen_except_in_a_hospital_of_the_same_study():
    numbers, responders = list(map(str, range(60))), (np.arange(60.0)[:, None] < 20) * 1.0
    note(responders, numbers, ["response"], files=["north"])
    south = {"files": ["south"], "files_beside": ["north", "south"]}
    assert check(responders, numbers, ["response"], **south).verdict == "none"
    assert check(responders, numbers, ["response"], files=["edited"]).verdict == "seen"
    note(effects()[:60], numbers)
    assert check(effects()[:60], numbers).verdict == "seen"


@pytest.mark.parametrize("save", ["unchanged", "2 decimals", "flipped"])
def test_a_note_of_version_0_1_0_still_counts(home, save):
    shutil.copytree(Path(__file__).with_name("exposure-0.1.0"), home / "exposure")
    assert check(SAVED_AGAIN[save](effects())).verdict == "seen"
    assert check(SAVED_AGAIN[save](effects(1))).verdict == "none"


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")
def test_only_its_user_can_read_the_log(home):
    (home / "exposure").mkdir(0o755)
    note(effects())
    paths = [*home.glob("exposure*"), *(home / "exposure").rglob("*")]
    assert len(paths) > 5 and not [path for path in paths if path.stat().st_mode & 0o077]


def test_the_log_holds_no_ids_and_only_enciphered_ranks(home):
    note((np.random.default_rng(0).random((120, 12)) < 0.05).astype(float))
    stored = b"".join(path.read_bytes() for path in (home / "exposure").rglob("*.*"))
    assert b"ACH-" not in stored and b"GENE" not in stored
    # Unenciphered, outcomes of two values would have two ranks.
    assert len(np.unique(np.load(next((home / "exposure").rglob("*.npy"))))) > 200


def test_concurrent_runs_agree_on_a_key_and_lose_no_note(home):
    (home / "exposure.key").unlink()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda seed: note(effects(seed), study=f"study {seed}"), range(6)))
    assert all(f"study {seed}" in check(effects(seed)).reason for seed in range(6))


@pytest.mark.parametrize("pattern", ["*.npz", "*.npy", "*.json"])
def test_a_damaged_note_is_named_rather_than_ignored(home, pattern):
    note(effects())
    path = next((home / "exposure").rglob(pattern))
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match=path.name):
        check(effects())

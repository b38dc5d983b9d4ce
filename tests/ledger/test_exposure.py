from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from auditkit.engine.exposure import ExposureLog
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


def note(values, samples=SAMPLES, targets=TARGETS, study="first", plan="plan A"):
    log = ExposureLog()
    log.note(samples, targets, values, ledger_id=study, fingerprint=plan, locked=plan is not None)


def check(values, samples=SAMPLES, targets=TARGETS, study="second", plan="plan B"):
    return ExposureLog().check(samples, targets, values, ledger_id=study, fingerprint=plan)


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
}


@pytest.mark.parametrize("save", SAVED_AGAIN.values(), ids=SAVED_AGAIN)
@pytest.mark.parametrize("rounded_first", [False, True])
def test_other_rounding_does_not_hide_a_reading(save, rounded_first):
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


def test_unrelated_values_and_independent_replicates_do_not_trip():
    note(effects())
    for seed in range(1, 30):
        noise = effects(seed) - np.linspace(-1.5, 0, 12)
        for values in (effects(seed), effects(seed).round(1), effects() + 0.4 * noise):
            assert check(values).verdict == "none"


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


def test_the_log_holds_no_ids_and_one_enciphered_bit_a_cell(home):
    values = (np.random.default_rng(0).random((120, 12)) < 0.05).astype(float)
    note(values)
    stored = b"".join(path.read_bytes() for path in (home / "exposure").iterdir())
    assert b"ACH" not in stored and b"GENE" not in stored
    with np.load(next((home / "exposure").glob("*.npz"))) as arrays:
        assert arrays["bits"].nbytes * 8 == values.size
        bits = np.unpackbits(arrays["bits"], axis=1)
    # Unenciphered, two targets that are nearly all zeros would have nearly the same bits.
    assert 0.4 < (bits[1:] == bits[:-1]).mean() < 0.6


def test_concurrent_runs_agree_on_a_key_and_lose_no_note(home):
    (home / "exposure.key").unlink()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda seed: note(effects(seed), study=f"study {seed}"), range(6)))
    assert all(f"study {seed}" in check(effects(seed)).reason for seed in range(6))


@pytest.mark.parametrize("pattern", ["*.npz", "*.json"])
def test_a_damaged_note_is_named_rather_than_ignored(home, pattern):
    note(effects())
    path = next((home / "exposure").glob(pattern))
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InputError, match=path.name):
        check(effects())

"""Endpoints as users' tables spell them."""

import numpy as np
import polars as pl
import pytest

from auditkit.catalog import Catalog
from auditkit.cohorts.side_files import plain_cohort
from auditkit.data.endpoints import Endpoint, read_endpoint
from auditkit.data.survival_names import survival_pairs
from auditkit.errors import InputError
from auditkit.sdk import Survival

IDS = ["A", "B", "C", "D"]
NAN = np.nan


def read(folder, text, columns=("status",), **labels):
    (folder / "clinic.csv").write_text(text, encoding="utf-8")
    keys = {"samples": pl.DataFrame({"sample": IDS}), "outcomes": folder / "clinic.csv"}
    endpoints = [Endpoint("end", columns, **labels)]
    cohort = plain_cohort(Catalog(), "clinic", "value", endpoints, **keys)
    return cohort.read_outcomes(cohort.outcome_index(["end"]), IDS)[:, 0]


def table(statuses, times=(1, 2, 3, 4)):
    rows = (f"{one},free text,{t},{s}\n" for one, t, s in zip(IDS, times, statuses, strict=True))
    return "sample,drug,Time,Status\n" + "".join(rows) + "unlisted,x,-1,what\n"


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1", "0", "", "1.0"], {}),
        (["Yes", " no", "NA", "YES"], {}),
        (["TRUE", "FALSE", "", "true"], {}),
        (["1:DECEASED", "0:LIVING", "[Not Available]", "1:DECEASED"], {}),
        (["1:DECEASED", "0:LIVING", "", "1:DECEASED"], {"event": ["deceased"]}),
        (["CR", "PD", "NE", "pr"], {"event": ["CR", "PR"], "missing": ["NE"]}),
        (["2", "1", "", "2"], {"event": ["2"]}),
        (["0", "1", "", "0"], {"event": ["0"]}),
    ],
)
def test_labels(tmp_path, cells, labels):
    np.testing.assert_array_equal(read(tmp_path, table(cells), **labels), [1, 0, NAN, 1])


@pytest.mark.parametrize(
    ("cells", "labels", "cause"),
    [
        (["yes", "no", "maybe", "no"], {}, '"maybe"'),
        (["yes", "no", "partly", "no"], {"event": ["yes"]}, '"partly"'),
        (["CR", "PD", "Not evaluable", "SD"], {"event": ["CR"]}, '"Not evaluable"'),
        (["Responder", "Non-responder", "Respnder", ""], {"event": ["Responder"]}, '"Respnder"'),
        (["CR", "PD", "SD", "PD"], {"event": ["CR"], "no_event": ["PD"]}, '"SD"'),
        (["R", "NR", "R", "NR"], {"event": ["pCR"]}, "none of the labels"),
        (["1", "2", "2", "1"], {}, "coded 1 and 2"),
        (["CR", "PD", "Withdrew", "SD"], {"event": ["CR", "PR"]}, 'holds "Withdrew", whose'),
        (["CR", "PR", "Consent withdrawn", "CR"], {"event": ["CR", "PR"]}, '"Consent withdrawn"'),
        (["CR", "PD", "Toxicity", "SD"], {"event": ["CR", "PR"]}, 'holds "Toxicity", whose'),
        (["CR", "PD", "VGPR", "SD"], {"event": ["CR", "PR"]}, 'holds "VGPR", whose'),
        (["CR", "PD", "Partial response", "SD"], {"event": ["CR", "PR"]}, '"Partial response"'),
        (["Dead", "Alive", "Moved", "Dead"], {"event": ["Dead"]}, 'holds "Moved", whose'),
        (["2", "1", "9", "0"], {"event": ["2"]}, 'holds "9", whose'),
        (["2", "1", "-1", "0"], {"event": ["2"]}, 'holds "-1", whose'),
    ],
)
def test_an_unclear_label_is_refused_and_no_patient_is_named(tmp_path, cells, labels, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, table(cells), **labels)
    assert not set(IDS) & set(str(refusal.value).replace('"', " ").split())


@pytest.mark.parametrize(
    "cells",
    [
        ["CR", "PR", "SD", "PD"],
        ["Complete Response", "Partial response", "Stable disease", "Progressive Disease"],
        ["pCR", "RCB-I", "RCB-II", "RCB III"],
        ["RCB-0", "RCB-I", "RCB-II", "RD"],
        ["DOD", "NED", "AWD", "Alive"],
        ["Sensitive", "Not-sensitive", "not sensitive", "NOT_SENSITIVE"],
        ["high", "low", "medium", "low"],
        ["ER+", "ER-", "ER-", "ER-"],
        ["5", "1", "2", "4.0"],
        ["TRG 0", "TRG 1", "TRG 2", "TRG 3"],
    ],
)
def test_one_leftover_label_or_known_classes_mean_no_event(tmp_path, cells):
    assert read(tmp_path, table(cells), event=cells[:1]).tolist() == [1, 0, 0, 0]


def test_a_doubtful_label_means_what_it_is_listed_as(tmp_path):
    text = table(["CR", "PD", "Withdrew", "SD"])
    as_gap = read(tmp_path, text, event=["CR"], missing=["Withdrew"])
    np.testing.assert_array_equal(as_gap, [1, 0, NAN, 0])
    as_failure = read(tmp_path, text, event=["CR"], no_event=["SD", "PD", "Withdrew"])
    assert as_failure.tolist() == [1, 0, 0, 0]


def test_survival_keeps_a_time_of_zero_and_drops_a_status_without_a_time(tmp_path):
    values = read(tmp_path, table([1, 0, 1, 0], [0, 2.5, "", 7]), ("time", "status"))
    times, events = Survival.unpack(values)
    np.testing.assert_array_equal(times, [0, 2.5, NAN, 7])
    assert events.tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("statuses", "times", "cause"),
    [
        ([1, 0, 1, 0], [1, -73, 3, 4], "negative time for B"),
        ([1, "", 1, 0], [1, 73, 3, 4], "no status.* for B"),
        ([1, 0, 0, 0], [73, "", "", ""], "one status .* have no time"),
        ([1, 0, 1, 0], [1, "73 months", 3, 4], "not a finite number"),
    ],
)
def test_bad_survival_is_refused_and_no_time_is_shown(tmp_path, statuses, times, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, table(statuses, times), ("time", "status"))
    assert "73" not in str(refusal.value)


@pytest.mark.parametrize(
    ("dead", "alive", "refused"),
    [  # how many have a time, and how many lack it
        ((700, 0), (440, 360), True),
        ((700, 0), (720, 80), True),
        ((45, 15), (1440, 0), True),
        ((40, 0), (48, 12), True),
        ((490, 210), (560, 240), False),
        ((26, 14), (45, 15), False),
        ((700, 0), (790, 10), False),
        ((3, 2), (500, 0), False),
        ((0, 0), (50, 5), False),
    ],
)
@pytest.mark.parametrize("rows_each", [1, 9])
def test_times_that_one_status_lacks_are_refused_unless_harmless(dead, alive, refused, rows_each):
    counts = np.array([*dead, *alive]) * rows_each
    cells = {
        "time": pl.Series(np.repeat(["7", "NA", "7", "NA"], counts)),
        "status": pl.Series(np.repeat(["1", "1", "0", "0"], counts)),
    }
    ids = pl.Series(np.arange(counts.sum()) // rows_each).cast(pl.String)
    endpoint = Endpoint("end", ("time", "status"))
    if refused:
        with pytest.raises(InputError, match="share of events") as refusal:
            read_endpoint(endpoint, cells, ids)
        assert not any(map(str.isdigit, str(refusal.value)))  # no status, count or patient
    else:
        assert np.isnan(read_endpoint(endpoint, cells, ids)).sum() == counts[1::2].sum()


def test_repeated_rows_must_agree(tmp_path):
    text = table([1, 0, 1, 0])
    assert read(tmp_path, text + "A,another drug,1,yes\n").tolist() == [1, 0, 1, 0]
    with pytest.raises(InputError, match="never averaged"):
        read(tmp_path, text + "A,another drug,1,no\n")


@pytest.mark.parametrize(
    "text",
    [
        "sample,target,value\nA,status,1\nB,status,0\nC,status,1\nD,status,0\n",
        "name,A,B,C,D\nstatus,1,0,1,0\n",
        "A trial\n\nsample;status\na;1\nb;0\n;\nc;1\nd;0\n",
    ],
)
def test_other_layouts(tmp_path, text):
    assert read(tmp_path, text).tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("columns", "pair"),
    [
        (["OS_time", "OS_event"], ("OS_time", "OS_event")),
        (["OS", "OS.time"], ("OS.time", "OS")),
        (["days_to_death", "vital_status"], ("days_to_death", "vital_status")),
        (["futime", "fustat"], ("futime", "fustat")),
        (["doubling_time", "msi_status", "day 7"], None),
        (["TIMELESS", "MOS", "STAT1"], None),
    ],
)
def test_names_of_survival_columns(columns, pair):
    assert [(one.time, one.status) for one in survival_pairs(columns)] == ([pair] if pair else [])

"""A report's words follow what the study's record shows, and claim no more."""

import re

import polars as pl
import pytest
from support_clinic import RESPONSE, SURVIVAL, Clinic, clinical_table

from auditkit.contracts import words
from auditkit.contracts.formats import Vocabulary, fill
from auditkit.contracts.text import in_words, say
from auditkit.record.study import Record
from auditkit.report.authors import Authors
from auditkit.report.exhibits import list_exhibits
from auditkit.report.figures.style import Palette
from auditkit.report.methods import MethodFacts
from auditkit.report.nouns import sample_noun
from auditkit.report.vocabulary import worded

TYPES = {"lab": "Cell Line", "patients": None, "south": "organoids"}


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    table = clinical_table().with_columns(pl.col("site").replace("north", "patients"))
    table = table.with_columns(model_type=pl.col("site").replace_strict(TYPES))
    folder = tmp_path_factory.mktemp("clinic")
    clinic = Clinic(folder, {"os": SURVIVAL}, sites=("patients", "south"), table=table)
    clinic.run()
    return clinic


@pytest.fixture(scope="module")
def record(clinic):
    return worded(Record(clinic.out), Authors())


def test_nouns_come_from_a_type_column_or_a_name_and_are_never_doubled(record):
    nouns = {name: record.vocabulary(name).noun("sample")[0] for name in (*TYPES, None)}
    assert nouns == {"lab": "cell line", "patients": "patient", "south": "organoid", None: "sample"}
    assert record.vocabulary(None).name("cohort", "patients") == "the patient cohort"
    assert MethodFacts(record).aside(["patients"]) == ""
    assert not re.search(r"In samples|patients of patients", " ".join(MethodFacts(record).analyses))


@pytest.mark.parametrize(
    ("ids", "groups", "path", "noun"),
    [
        (["ACH-000001"], ["PT-1"], "samples.csv", "cell line"),
        (["SIDM00001"], ["SIDP00001"], "samples.csv", "culture"),
        (["S1"], ["P1"], "colon-organoids/samples.csv", "organoid"),
        (["S1"], ["P1"], "organoids_and_xenografts/samples.csv", ""),
        (["P1"], ["P1"], "samples.csv", "patient"),
        (["S1"], ["P1"], "samples.csv", ""),
    ],
)
def test_a_noun_needs_a_sign_in_the_data(clinic, ids, groups, path, noun):
    record = Record(clinic.out)
    del record.cohorts["south"]["provider"]["sample"]
    record.protocol.cohorts["south"].samples = path
    assert sample_noun(record, "south", pl.DataFrame({"sample": ids, "group": groups})) == noun


def test_the_results_table_counts_events_up_to_the_horizon_in_its_unit(clinic, record):
    early = clinic.table.filter(pl.col("OS_MONTHS") <= 24, OS_STATUS="1:DECEASED")
    table = list_exhibits(record).find("headline")
    assert table.frame["events"].to_list() == [early.filter(site=site).height for site in TYPES]
    assert "24 months" in table.note
    assert fill("{horizon:duration}", {"horizon": 24}) == "24"


def test_methods_describe_only_what_the_study_has(record, tmp_path):
    binary = Clinic(tmp_path, {"response": RESPONSE})
    binary.run()
    method = say("replication-method", top=10)
    assert "log-rank" in in_words(method, record.vocabulary(None))
    without = " ".join(MethodFacts(worded(Record(binary.out), Authors())).analyses)
    assert not re.search("log-rank|C-index|Greenwood|lineage", without)


def test_groups_are_counted_only_where_they_are_fewer():
    vocabulary = Vocabulary({"sample": ("mouse", "mice")})
    said = [in_words(say("size", samples=9, groups=groups), vocabulary) for groups in (9, 8)]
    assert said == ["n = 9 mice", "n = 9 mice from 8 groups"]


def test_names_of_one_kind_share_their_noun():
    assert words.series(["the a cohort", "the b cohort"]) == "the a and b cohorts"
    assert words.series(["the a cohort", "CTD2"]) == "the a cohort and CTD2"


def test_a_significant_target_looks_the_same_whatever_stands_beside_it():
    passed, failed = "q < 0.05", "q ≥ 0.05"
    both, one, other = (Palette([s], [], {}).series for s in ([passed, failed], [passed], [failed]))
    assert both[passed] == one[passed] != other[failed] == both[failed]

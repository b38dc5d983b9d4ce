"""Overall survival from a synthetic clinical.tsv, in the GDC's layouts."""

import numpy as np
import pytest

from auditkit.catalog import Catalog
from auditkit.data.cohort import CohortReader
from auditkit.data.endpoints import Endpoint
from auditkit.errors import InputError
from auditkit.sdk import Survival

TODAY = (
    "cases.case_id\tcases.submitter_id\tdemographic.vital_status\tdemographic.days_to_death\t"
    "diagnoses.days_to_last_follow_up\ttreatments.treatment_type"
)
EARLIER = "case_id\tcase_submitter_id\tvital_status\tdays_to_death\tdays_to_last_follow_up\ttherapy"
ROWS = [
    "u1\tC1\tDead\t308\t120.0\tRadiation",
    "u1\tC1\tDead\t308\t120.0\tPharmaceutical",
    "u2\tC2\tAlive\t'--\t'--\tRadiation",
    "u2\tC2\tAlive\t'--\t900.0\tPharmaceutical",
    "u2\tC2\tAlive\t'--\t85.0\tPharmaceutical",
    "u3\tC3\tNot Reported\t'--\t55\t'--",
    "u4\tC4\tDead\t'--\t40\t'--",
]


def read(folder, header, rows):
    sheet = ["File ID\tFile Name\tCase ID\tSample ID\tTissue Type"]
    for sample in ("C1-T", "C1-N", "C2-T", "C3-T", "C4-T"):
        kind = "Normal" if sample.endswith("N") else "Tumor"
        sheet.append(f"{sample}\t{sample}.star_gene_counts.tsv\t{sample[:2]}\t{sample}\t{kind}")
    (folder / "gdc_sample_sheet.tsv").write_text("\n".join(sheet))
    (folder / "clinical.tsv").write_text("\n".join([header, *rows]))
    source = Catalog().find("source", "gdc").value(clinical="clinical.tsv")
    endpoints = [Endpoint("os", ["os_days", "os_event"])]
    cohort = CohortReader("gdc", source, base=folder, measure="survival", endpoints=endpoints)
    kept = cohort.samples.filter(cohort.samples["excluded"].is_null())["sample"].to_list()
    return kept, cohort.read_outcomes(cohort.outcome_index(["os"]), kept)[:, 0]


@pytest.mark.parametrize("header", [TODAY, EARLIER])
def test_death_or_else_the_latest_follow_up(tmp_path, header):
    samples, values = read(tmp_path, header, ROWS)
    times, events = Survival.unpack(values)
    assert samples == ["C1-T", "C2-T", "C3-T", "C4-T"]
    np.testing.assert_array_equal(times, [308, 900, np.nan, np.nan])
    assert events.tolist() == [True, False, False, False]


def test_days_that_are_no_number_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a finite number"):
        read(tmp_path, TODAY, [row.replace("900.0", "soon") for row in ROWS])

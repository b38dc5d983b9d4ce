"""Outside files on which 0.1.0 went wrong: each is read as its clean twin is, or refused."""

import re

import numpy as np
import pytest

from auditkit.catalog import Catalog
from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.members import included
from auditkit.cohorts.refusals import refusals
from auditkit.engine.gate import Gate
from auditkit.errors import AuditkitError, RefusedError
from auditkit.protocol.document import Document
from auditkit.protocol.resolve import resolve

AS_THEIR_TWINS = [
    "cbioportal-blank-symbol",
    "cbioportal-clinical-header",
    "drug-name-hyphen",
    "group-column-beats-patient",
    "gct13-column-metadata",
    "geo-series-matrix",
    "id-mismatch-shows-genes",
    "line-names-punctuation",
    "r-rewritten-ids",
    "symbol-bar-entrez",
]
REFUSED = {
    "censored-ic50": "censored_values",
    "counts-declared-tpm": '"counts"',
    "entrez-rows-read-as-samples": "samples_in",
    "h5ad-called-encoding": "HDF5",
    "huge-ic50": r"1e\+200",
    "log-counts-against-log-tpm": "scale",
    "metrics-averaged-as-replicates": "dose_response_metric",
    "sentinel-999": r"outcomes = \[-999\]",
}


def what_models_get(folder):
    assembly = Assembly(resolve(Document.read(folder / "protocol.toml"), Catalog()))
    if found := refusals(assembly):
        raise RefusedError(found[0])
    arrays = [Gate(assembly).development()]
    external = (assembly.external_samples(name, ()) for name in assembly.protocol.external)
    for rows in map(included, (assembly.internal, *external)):
        arrays.append(rows["group"].rank("dense").to_numpy())
        arrays.append(assembly.profiles(assembly.space, rows).values)
        arrays.append(assembly.measured_cells(rows, assembly.targets))
    return arrays


@pytest.mark.parametrize("case", AS_THEIR_TWINS)
def test_a_case_is_read_as_its_twin(shared, case):
    folder = shared / "faults/files" / case
    for got, clean in zip(what_models_get(folder), what_models_get(folder / "clean"), strict=True):
        np.testing.assert_array_equal(got, clean)


@pytest.mark.parametrize("case", REFUSED)
def test_a_case_is_refused_with_its_cause(shared, case):
    with pytest.raises(AuditkitError) as refusal:
        what_models_get(shared / "faults/files" / case)
    assert re.search(REFUSED[case], str(refusal.value).replace(case, ""))

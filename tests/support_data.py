"""Small cohorts, written by the tests."""

import numpy as np

from auditkit.data.cohort import CohortReader
from auditkit_plugins.sources.depmap import DepMap
from auditkit_plugins.sources.table import Tables

NAN = np.nan
SAMPLES = "id,patient,tissue\nS1,P1,Lung\nS2,P1,Lung\nS3,P2,Skin\n"
MATRIX = "id,EGFR,KRAS\nS1,1.5,-2\nS2,,0.25\nS3,3,4\n"
VALUES = {"S1": [1.5, -2], "S2": [NAN, 0.25], "S3": [3, 4]}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def table_cohort(folder, matrix=MATRIX, samples=SAMPLES, outcomes=None, **options):
    """Text or bytes are written to a file; anything else is handed over as it is."""

    def place(name, content):
        if not isinstance(content, str | bytes):
            return content
        write(folder, {name: content})
        return name

    source = Tables(
        samples=place("samples.csv", samples),
        features={"x": place("x.csv", matrix)},
        outcomes=place("y.csv", outcomes),
        **options,
    )
    return CohortReader("lab", source, base=folder, measure="response")


def depmap_cohort(folder, measure="gene_effect", **options):
    return CohortReader("depmap", DepMap(**options), base=folder, measure=measure)


def assert_block(block, features, rows):
    assert list(block.features) == features
    assert sorted(block.samples) == sorted(rows)
    np.testing.assert_allclose(block.values, [rows[name] for name in block.samples], rtol=1e-7)


def assert_outcomes(cohort, targets, rows):
    index = cohort.outcome_index(targets)
    assert index.targets == targets
    np.testing.assert_allclose(cohort.read_outcomes(index, list(rows)), list(rows.values()))
    return index

import shutil
import tomllib

import numpy as np
import pandas as pd
import pytest
from support_data import NAN, assert_block, assert_outcomes, depmap_cohort

from auditkit.data.cohort import CohortReader
from auditkit_plugins.sources.depmap import DepMap
from auditkit_plugins.sources.table import Tables

GENES = ["EGFR (1956)", "KRAS (3845)", "H3-3A (3020)"]
MODELS = ["ACH-900001", "ACH-900002", "ACH-900003"]
BLOCKS = {
    "expression": [[5.21, 4.02, 8.4], [0, 3.77, 7.95], [7.63, 5.1, 8.12]],
    "copy_number": [[1, 3, 0], [0.5, 1, 1], [31, 1, NAN]],
    "damaging_mutation": [[0, 0, 1], [0, 1, 0], [0, 0, 0]],
}


def gathered(shared, folder, *patterns):
    """Sample files in one folder, with a table of models."""
    for pattern in ("depmap/26Q1/Model.csv", *patterns):
        for path in (shared / "formats/samples").glob(pattern):
            shutil.copyfile(path, folder / path.name)
    return folder


@pytest.mark.parametrize(
    ("pattern", "release", "blocks"),
    [
        ("22Q4-23Q4/*", "23Q4", list(BLOCKS)),
        ("24Q2-24Q4/*", None, list(BLOCKS)),
        ("25Q2/*", None, ["expression"]),
        ("25Q3/*", None, ["expression"]),
        ("26Q1/*", None, list(BLOCKS)),
        ("26Q1/Portal*", None, ["copy_number"]),
    ],
)
def test_every_release_gives_the_same_values(shared, tmp_path, pattern, release, blocks):
    cohort = depmap_cohort(gathered(shared, tmp_path, f"depmap/{pattern}"), release=release)
    assert sorted(cohort.block_names) == sorted(blocks)
    for name in blocks:
        assert_block(cohort.block(name), GENES, dict(zip(MODELS, BLOCKS[name], strict=True)))
    if len(blocks) > 1:
        assert_outcomes(cohort, ["KRAS", "H3-3A"], {MODELS[1]: [-0.31, NAN]})


@pytest.mark.parametrize(
    ("pattern", "dataset", "target", "values"),
    [
        ("depmap_drug/harmonized/*", "CTD2", "Demotinib", [0.9, 1, 0.43]),
        ("depmap_drug/harmonized/*", "GDSC1", "(+)-FAKEPLATIN", [0.85, 0.5, 0.9]),
        ("depmap_drug/harmonized/*", "GDSC2", "DPC-990001", [0.88, NAN, 0.55]),
        ("depmap_drug/portal_export/*", "CTD2", "DEMOTINIB", [13.8, 14.6, NAN]),
        (
            "depmap_drug/portal_export/*",
            "CTD2",
            "demotinib:fakeplatin (2:1 mol/mol)",
            [9.41, NAN, NAN],
        ),
        ("depmap_drug/portal_export/*", "GDSC1", "DEMOTINIB (GDSC1:9002)", [0.62, NAN, 0.7]),
        ("depmap_drug/portal_export/*", "GDSC2", "DEMOTINIB", [0.89, NAN, 0.52]),
        ("gdsc/*.csv", "GDSC2", "GDSC2:9001", [0.89, NAN, 0.52]),
        ("gdsc/*.xlsx", "GDSC2", "GDSC2:9002", [0.97, NAN, NAN]),
    ],
)
def test_every_form_of_drug_response(shared, tmp_path, pattern, dataset, target, values):
    cohort = depmap_cohort(gathered(shared, tmp_path, pattern), "auc", dataset=dataset)
    assert_outcomes(cohort, [target], {m: [v] for m, v in zip(MODELS, values, strict=True)})


@pytest.mark.parametrize(
    "name", ["provider-files/depmap-Model-with-organoids.csv", "dependency/Model.csv"]
)
def test_real_tables_of_models(shared, tmp_path, name):
    shutil.copyfile(shared / "data" / name, tmp_path / "Model.csv")
    samples = depmap_cohort(tmp_path).samples
    expected = pd.read_csv(tmp_path / "Model.csv").sort_values("ModelID")
    assert samples["group"].to_list() == expected.PatientID.fillna(expected.ModelID).tolist()
    assert samples["excluded"].count() == 24


def test_real_matrices_equal_pandas(shared):
    folder = shared / "data/dependency"
    cohort = depmap_cohort(folder)
    index = cohort.outcome_index(None)
    for values, name in (
        (cohort.block("expression").values, "OmicsExpressionProteinCodingGenesTPMLogp1.csv"),
        (cohort.read_outcomes(index, index.samples), "CRISPRGeneEffect.csv"),
    ):
        expected = pd.read_csv(folder / name, index_col=0)
        np.testing.assert_allclose(values, expected, rtol=1e-14)


def test_the_real_protocols_find_every_target(shared):
    paths = sorted(shared.glob("data/*/*.toml"))
    paths = [path for path in paths if path.parent.name not in ("clinical", "translation")]
    assert len(paths) >= 3
    for path in paths:
        protocol = tomllib.loads(path.read_text())
        for name, keys in protocol["cohorts"].items():
            kind = {"table": Tables, "depmap": DepMap}[keys.pop("source")]
            targets = keys.pop("targets", None) or protocol["outcome"]["targets"]
            source = kind(
                **{k: v for k, v in keys.items() if k not in {"role", "holdout", "scale"}}
            )
            cohort = CohortReader(
                name, source, base=path.parent, measure=protocol["outcome"]["measure"]
            )
            assert cohort.outcome_index(targets).targets == targets

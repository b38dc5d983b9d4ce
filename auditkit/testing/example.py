"""Small synthetic cohorts, for the kit's studies and for a new plugin's tests."""

from pathlib import Path

import numpy as np
import polars as pl

from auditkit.contracts.base import derive_seed

_GENES, _TARGETS = 40, 6
_NOTICE = "These files are synthetic, drawn from a seeded simulation. Nothing was measured.\n"


def write_example(folder: str | Path, samples: int = 60) -> Path:
    """Write a synthetic cohort into a new folder, whose name seeds it and begins its ids.

    The files are models.csv (model_id, donor, tissue), tpm.csv, copy_number.csv and lfc.csv.
    """
    folder = Path(folder)
    rng = np.random.default_rng(derive_seed(folder.name))
    donors = np.arange(samples) * 5 // 6
    ids = pl.Series("model_id", [f"{folder.name}-{at:03}" for at in range(samples)])
    logged = rng.normal(5, 1, (samples, _GENES))
    effect = 0.4 * (logged[:, 1 : _TARGETS + 1] - logged[:, :_TARGETS])
    effect += rng.normal(-0.5, 0.3, effect.shape) + 0.1 * (donors % 3)[:, None]
    effect[rng.random(effect.shape) < 0.03] = np.nan
    matrices = {
        "tpm": 2**logged - 1,
        "copy_number": rng.lognormal(0, 0.2, logged.shape),
        "lfc": effect,
    }
    folder.mkdir(parents=True)
    (folder / "SYNTHETIC.txt").write_text(_NOTICE, encoding="utf-8")
    ids.to_frame().with_columns(
        donor=pl.Series([f"{folder.name}-donor{donor:03}" for donor in donors]),
        tissue=pl.Series([("Bowel", "Lung", "Pancreas")[donor % 3] for donor in donors]),
    ).write_csv(folder / "models.csv")
    for name, values in matrices.items():
        genes = [f"GENE{at + 1}" for at in range(values.shape[1])]
        frame = pl.DataFrame(values, schema=genes, orient="row").fill_nan(None)
        frame.insert_column(0, ids).write_csv(folder / f"{name}.csv", float_precision=5)
    return folder

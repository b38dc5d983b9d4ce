"""Copies of the studies that earlier releases wrote, with their synthetic inputs.

format-1-waiting  waits at its holdout's seal, under the default model of its day.
format-1-amended  is finished, with all default analyses, an amendment and a signature.
format-1          is finished, with a custodian and a timestamp. Its inputs are not stored.
format-2          is finished, with every kind of entry, a hypothesis and the default model.
format-2-waiting  waits at its holdout's seal, with a binary and a survival endpoint.

The first two have the cohorts `lines` (development) and `organoids`, and the files of a spare
cohort, `later`. They hold a duplicated development profile, a near-constant gene and a constant
external target on purpose.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import auditkit

STORED = Path(__file__).parent / "stored"
WAITING, AMENDED, WITHOUT_INPUTS = "format-1-waiting", "format-1-amended", "format-1"
LATER_COHORT = """
[cohorts.later]
role = "validation"
source = "table"
samples = "data/synthetic-later-samples.csv"
features = { expression = "data/synthetic-later-expression.csv" }
outcomes = "data/synthetic-later-outcomes.csv"
scale = "response"
resamples = 200
permutations = 200
"""


@dataclass
class Stored:
    """A copy of a project's folder, which holds protocol.toml, data/ and study/."""

    folder: Path

    @property
    def protocol(self):
        return self.folder / "protocol.toml"

    @property
    def out(self):
        return self.folder / "study"

    @property
    def study(self):
        return auditkit.Study(self.out)

    def run(self, **options):
        return auditkit.run(self.protocol, self.out, **{"report": False} | options)

    def add_to_protocol(self, text=LATER_COHORT):
        self.protocol.write_text(self.protocol.read_text("utf-8") + text, "utf-8")

    def remove_files_of(self, *cohorts):
        for cohort in cohorts:
            for path in self.folder.glob(f"data/synthetic-{cohort}-*"):
                path.unlink()


def copy_stored(name, parent, *, located=True):
    """Copy a stored project into `parent`. Unless `located`, it is as a stranger receives it."""
    stored = Stored(Path(shutil.copytree(STORED / name, Path(parent) / name)))
    if located and stored.protocol.exists():
        _write_locations_as_0_1_0_did(stored)
    return stored


def _write_locations_as_0_1_0_did(stored):
    inputs = json.loads((stored.out / "entries/0000-register/inputs.json").read_bytes())
    locations = {
        "base": str(stored.folder),
        "name": "protocol.toml",
        "text": stored.protocol.read_text("utf-8"),
        "inputs": [
            {"path": str(stored.folder / file["name"]), "sha256": file["sha256"]} for file in inputs
        ],
    }
    (stored.out / "locations.json").write_text(json.dumps(locations), "utf-8")

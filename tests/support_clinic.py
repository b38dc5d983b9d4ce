"""A synthetic clinical table that serves as samples, covariates and outcomes at once."""

import copy

import numpy as np
import polars as pl

import auditkit

RESPONSE = {"type": "binary", "column": "best_response", "event": ["Remission"]}
SURVIVAL = {"type": "survival", "time": "OS_MONTHS", "status": "OS_STATUS", "horizon": 24}


def clinical_table(sizes=(120, 80, 80), seed=0):
    random, rows = np.random.default_rng(seed), sum(sizes)
    marker = random.normal(size=rows)
    death, leaving = random.exponential(20 * np.exp(-marker)), random.uniform(5, 60, rows)
    responds = random.logistic(size=rows) < -1.5 * marker - 0.3
    return pl.DataFrame(
        {
            "sample": [f"S{at}" for at in range(rows)],
            "patient": [f"P{at}" for at in range(rows)],
            "site": np.repeat(["lab", "north", "south"], sizes),
            "marker": marker.round(5),
            "age": random.normal(60, 9, rows).round(2),
            "stage": random.choice(["early", "late", "mid"], rows),
            "arm": random.choice(["drug", "placebo"], rows),
            "best_response": np.where(responds, "Remission", "Refractory"),
            "OS_MONTHS": np.minimum(death, leaving).round(6),
            "OS_STATUS": np.where(death <= leaving, "1:DECEASED", "0:LIVING"),
            "auc": (marker + random.normal(0, 0.5, rows)).round(5),
            "remark": "synthetic",
        }
    )


class Clinic:
    """A study that develops on the site `lab` and validates on `sites`, all from one file."""

    def __init__(self, folder, endpoints, targets=None, sites=("north",), table=None):
        folder.mkdir(exist_ok=True)
        self.file, self.out = folder / "synthetic-clinic.csv", folder / "study"
        self.write(clinical_table() if table is None else table)
        self.keys = {
            "title": "A synthetic clinic",
            "seed": 1,
            "synthetic": True,
            "outcome": {"measure": "outcome", "targets": targets or list(endpoints)},
            "endpoints": copy.deepcopy(endpoints),
            "cohorts": {"lab": self.cohort("lab", "development")}
            | {site: self.cohort(site) for site in sites},
            "model": {"screen": "none"},
            "candidates": {"clinical": {"blocks": ["covariates"]}},
            "splits": {"nested": {"name": "group-kfold", "folds": 3, "inner_folds": 2}},
        }

    def write(self, table):
        self.table = table
        table.write_csv(self.file)

    def cohort(self, site, role="validation"):
        return {
            "role": role,
            "source": "table",
            "samples": str(self.file),
            "outcomes": str(self.file),
            "where": {"site": site},
            "covariates": ["marker", "age", "stage", "arm"],
            "resamples": 20,
            "permutations": 20,
        }

    def check(self):
        return auditkit.check(self.keys)

    def run(self, out=None, **options):
        options = {"report": False, "unlock": True, "workers": 1} | options
        return auditkit.run(self.keys, out or self.out, **options)

    def with_predictions(self, study, cohort, target):
        own = study.table("predictions").filter(cohort=cohort, model="clinical", target=target)
        return own.select("sample", "predicted").join(self.table, on="sample")


def estimate(study, cohort, target, metric, model="clinical"):
    rows = study.table("metrics").filter(cohort=cohort, model=model, target=target, metric=metric)
    return rows.filter(pl.col("fold").is_null())["estimate"].item()


def labels(study):
    return {cohort.cohort: cohort.label for cohort in study.status().cohorts}

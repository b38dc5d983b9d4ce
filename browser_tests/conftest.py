"""The browsers, and the pages of a small synthetic study."""

import numpy as np
import polars as pl
import pytest
from support_study import Lab

from auditkit.record.study import Record
from auditkit.report import page_data, target_scores
from auditkit.report.authors import load_authors
from auditkit.report.checklists.filling import fill_checklists
from auditkit.report.document import Document
from auditkit.sdk import Table

from .browsers import Chromium, Firefox

ODD_TARGET = '=T</script><img src="x">,β'
GROUPED = {
    "row": ["B", "– b1", "– b2", "A", "– a1", "C", "D"],
    "score": [0.2, 0.9, 0.0, 0.3, 0.1, None, -0.1],
}
LONG = {"name": [ODD_TARGET, *(f"n{at}" for at in range(99))]} | {
    f"column_{column}": [at / 7 - column for at in range(100)] for column in range(12)
}


@pytest.fixture(scope="session", params=[Chromium, Firefox])
def browser(request, tmp_path_factory):
    started = request.param(tmp_path_factory.mktemp("browser"))
    yield started
    started.close()


@pytest.fixture(scope="session")
def record(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUDITKIT_HOME", str(tmp_path_factory.mktemp("home")))
        lab = Lab(tmp_path_factory.mktemp("lab"), targets=4)
        for cohort in (lab.discovery, lab.external):
            cohort.targets[0] = ODD_TARGET
            cohort.write()
        lab.keys["outcome"]["targets"] = lab.discovery.targets
        del lab.keys["analyses"]["references"]
        lab.run(workers=1)
        yield Record(lab.out)


def write_page(record, path, tables):
    """The study's page, with these further tables."""
    authors = load_authors(record)
    document = Document(
        record, authors, fill_checklists(record, authors, {}), paper="A4", templates=None
    )
    for name, columns in tables.items():
        table = Table(name, pl.DataFrame(columns), name)
        document.exhibits.add_table(table, "provenance", sealed=False)
    path.write_text(document.for_screen(), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def page(record, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    return write_page(record, path, {"grouped": GROUPED, "long": LONG})


@pytest.fixture(scope="session")
def genome_page(record, tmp_path_factory):
    """Random numbers, which compress worst, stand for the sealed tables of 18,000 targets."""
    rng, count = np.random.default_rng(0), 18_000
    targets = pl.DataFrame({"target": [f"GENE{at}" for at in range(count)]})

    def with_noise(frame, *columns):
        return frame.with_columns(pl.Series(name, rng.random(len(frame))) for name in columns)

    scores = record.overall_metrics().filter(metric="spearman").drop("target")
    features = record.table("features").head(1).drop("target", "rank")
    features = features.with_columns(model=pl.lit(record.selected)).join(targets, how="cross")
    features = features.join(pl.DataFrame({"rank": range(1, 21)}), how="cross")
    features = features.with_columns(
        feature=targets["target"].gather(rng.integers(count, size=len(features)))
    )
    tables = {
        "metrics": with_noise(scores.join(targets, how="cross"), "estimate", "low", "high"),
        "features": with_noise(features, "weight", "fold_share", "sign_agreement"),
    }
    shown = {f"by_target_{at}": with_noise(targets, *"abcdefgh") for at in range(4)}
    with pytest.MonkeyPatch.context() as patch:
        for module in (page_data, target_scores):
            patch.setattr(module, "public_table", lambda _, name: tables[name].lazy())
        patch.setattr(Record, "layer_targets", lambda *_: [targets["target"].to_list()])
        return write_page(record, tmp_path_factory.mktemp("genome") / "report.html", shown)

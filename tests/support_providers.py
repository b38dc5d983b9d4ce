"""Small steps that the tests of the providers' sources share."""

from textwrap import dedent

from auditkit.data.cohort import CohortReader


def put(folder, name, text, separator=","):
    """Write an indented table whose cells are separated by commas."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip("\n").replace(",", separator))
    return path


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def cohort(source, folder, measure="gene_effect", **options):
    return CohortReader("cohort", source(path=folder, **options), base=folder, measure=measure)


def column(cohort, name):
    return dict(cohort.samples.select("sample", name).rows())


def values(cohort, feature, block="expression"):
    """One feature's value for each sample."""
    found = cohort.block(block)
    position = list(found.features).index(feature)
    return dict(zip(found.samples, found.values[:, position].tolist(), strict=True))


def outcomes(cohort, target):
    index = cohort.outcome_index([target])
    read = cohort.read_outcomes(index, index.samples)
    return dict(zip(index.samples, read[:, 0].tolist(), strict=True))


def reconciliation(cohort):
    assert len(cohort.samples)
    return dict(cohort.notes["reconciliation"].rows())

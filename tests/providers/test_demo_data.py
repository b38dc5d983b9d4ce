from collections import Counter

import numpy as np
import polars as pl
import pytest
from support_providers import cohort, reconciliation

from auditkit import sdk
from auditkit.data.ids import match_features
from auditkit_plugins import demo
from auditkit_plugins.demo.people import FULL, SMALL, People
from auditkit_plugins.demo.world import PANEL, World
from auditkit_plugins.sources.broad_nextgen import BroadNextGen
from auditkit_plugins.sources.gdc import Gdc
from auditkit_plugins.sources.sanger import Sanger


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    demo.write(folder, False)
    return folder


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_same_bytes_are_written_every_time(folder, tmp_path):
    assert [path.name for path in demo.write(tmp_path, False)] == ["transfer.toml", "fusion.toml"]
    assert contents(tmp_path) == contents(folder)


@pytest.mark.parametrize("name", ["data/sanger/supplementary_table_6_revision.csv", "fusion.toml"])
def test_a_users_own_files_are_never_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(sdk.InputError, match="empty folder"):
        demo.write(tmp_path, False)
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_the_full_size_is_the_papers():
    people = People.of(FULL)
    linked = {organoid.donor for organoid in people.linked}
    free = [organoid for organoid in people.sanger if organoid.donor not in linked]
    for samples, expected in [
        (people.sanger, (162, 157)),
        (free, (148, 144)),
        (people.gdc, (55, 49)),
    ]:
        assert (len({s.id for s in samples}), len({s.donor for s in samples})) == expected
    assert len(people.broad) == 95
    assert linked <= {organoid.donor for organoid in people.broad}


def test_the_sources_read_the_demo_with_what_was_planted(folder):
    broad = cohort(BroadNextGen, folder / "data/broad")
    sanger = cohort(Sanger, folder / "data/sanger")
    gdc = cohort(Gdc, folder / "data/gdc")
    assert list(reconciliation(broad).values())[-4:] == [1, SMALL.broad, 16, 15]
    assert list(reconciliation(sanger).values())[-4:] == [SMALL.sanger_linked, 1, 72, 69]
    assert Counter(gdc.samples["condition"]) == {"Tumor": 39, "Normal": 11}
    for screened in (broad, sanger):
        index = screened.outcome_index(list(PANEL))
        assert index.measured.all()
        assert index.measured.shape == (screened.samples["excluded"].null_count(), len(PANEL))

    reference = broad.block("expression")
    for other in (sanger, gdc):
        block = other.block("expression")
        position = match_features(reference.features, block.features)
        found = position >= 0
        assert 0.97 < found.mean() < 1
        means = reference.values[:, found].mean(0), block.values[:, position[found]].mean(0)
        assert np.corrcoef(means)[0, 1] > 0.9
        assert np.median(np.abs(np.subtract(*means))) > 0.2
        assert other.synthetic
        assert other.samples.filter(~pl.col("lineage").is_in(list(lineages()))).is_empty()


def lineages():
    return sdk.registry("lineages")["lineages"]


def test_each_lineage_name_has_one_meaning_and_projects_use_them():
    names = [name.casefold() for key, others in lineages().items() for name in (key, *others)]
    assert len(names) == len(set(names))
    assert set(sdk.registry("gdc")["projects"]) <= set(lineages())


def test_full_size_expression_stays_within_its_unit():
    values = World(FULL).expression(People.of(FULL).sanger, "sanger")
    assert values.min() >= 0
    assert values.max() <= np.log2(1e6 + 1)

from pathlib import Path

from auditkit.testing import parametrize_with_checks, rehearse
from auditkit_early_source import EarlySourceSource

FILES = Path(__file__).parents[1] / "example" / "biobank"
MEASURE = "gene_effect"  # the one that describe_outcomes answers to


@parametrize_with_checks([EarlySourceSource(path=FILES)], measure=MEASURE)
def test_it_keeps_its_contract(check):
    check()


def test_the_example_study(tmp_path):
    """Models from a synthetic cohort predict your samples, whose outcomes stay locked."""
    study = rehearse("early-source", FILES, tmp_path / "study", measure=MEASURE)
    assert study.verify().ok
    assert study.table("predictions").filter(cohort="rehearsed").height

from pathlib import Path

import auditkit
from auditkit.testing import parametrize_with_checks
from auditkit_early_analysis import EarlyAnalysisAnalysis

EXAMPLE = Path(__file__).parents[1] / "example"


@parametrize_with_checks([EarlyAnalysisAnalysis()])
def test_it_keeps_its_contract(check):
    check()


def test_the_example_study(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDITKIT_HOME", str(tmp_path / "home"))
    study = auditkit.run(EXAMPLE / "protocol.toml", tmp_path / "study", unlock=True, report=False)
    assert study.verify().ok
    assert study.table("early_analysis_targets")["passed"].any()

"""Analyses of transfer to other cohorts: sensitivities, synthesis and projections."""

from auditkit.sdk import Analysis, Register, hookimpl

from .attenuation import Attenuation
from .concordance import Concordance
from .coverage import CoverageThresholds
from .distributions import Distributions
from .donors import DonorAudit
from .hierarchy import Hierarchy
from .imputation import Imputation
from .lineage import LineageGain, LineageSensitivity
from .projection import Projection
from .shift import DomainShift
from .synthesis import Synthesis
from .within_sample import WithinSample


@hookimpl
def register_analyses(register: Register[Analysis]) -> None:
    register("distributions", Distributions)
    register("lineage-sensitivity", LineageSensitivity)
    register("lineage-gain", LineageGain)
    register("donor-audit", DonorAudit)
    register("within-sample", WithinSample)
    register("synthesis", Synthesis)
    register("concordance", Concordance)
    register("attenuation", Attenuation)
    register("projection", Projection)
    register("target-hierarchy", Hierarchy)
    register("domain-shift", DomainShift)
    register("coverage-thresholds", CoverageThresholds)
    register("imputation", Imputation)

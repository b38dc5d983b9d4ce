"""The built-in learners."""

from auditkit.sdk import Learner, Register, hookimpl

from .dropout import ModalityDropout
from .elastic_net import ElasticNet
from .event_rates import KaplanMeier, Prevalence
from .fixed import Fixed
from .indicators import MissingnessIndicators
from .late_fusion import LateFusion
from .means import Mean, StratumMean
from .mixed_outcomes import LogisticOrCox, OverallRisk
from .ridge import Ridge
from .ridge_blend import RidgeBlend
from .risk_models import Cox, Logistic
from .scikit import Scikit
from .trees import GradientBoosting, RandomForest


@hookimpl
def register_learners(register: Register[Learner]) -> None:
    register("ridge-blend", RidgeBlend)
    register("elastic-net", ElasticNet)
    register("ridge", Ridge)
    register("logistic", Logistic)
    register("cox", Cox)
    register("prevalence", Prevalence)
    register("kaplan-meier", KaplanMeier)
    register("logistic-or-cox", LogisticOrCox)
    register("overall-risk", OverallRisk)
    register("fixed", Fixed)
    register("mean", Mean)
    register("stratum-mean", StratumMean)
    register("sklearn", Scikit)
    register("random-forest", RandomForest)
    register("gradient-boosting", GradientBoosting)
    register("late-fusion", LateFusion)
    register("modality-dropout", ModalityDropout)
    register("missingness-indicators", MissingnessIndicators)

"""The built-in learners."""

from auditkit.sdk import Learner, Register, hookimpl

from .elastic_net import ElasticNet
from .means import Mean, StratumMean
from .ridge import Ridge


@hookimpl
def register_learners(register: Register[Learner]) -> None:
    register("elastic-net", ElasticNet)
    register("ridge", Ridge)
    register("mean", Mean)
    register("stratum-mean", StratumMean)

"""The analyses of every study: metrics, comparisons, tests and their limits."""

from auditkit.sdk import Analysis, Register, hookimpl

from .candidates import Candidates, Stability
from .drivers import Drivers
from .events.curves import Curves
from .metrics import Metrics
from .pairs import Pairs
from .permutation import Permutation
from .references import References
from .replication import Replication
from .scope import Scope
from .sensitivity import GroupMeans, HoldoutGap
from .targets import Targets


@hookimpl
def register_analyses(register: Register[Analysis]) -> None:
    register("references", References)
    register("candidates", Candidates)
    register("pairs", Pairs)
    register("stability", Stability)
    register("metrics", Metrics)
    register("curves", Curves)
    register("targets", Targets)
    register("drivers", Drivers)
    register("replication", Replication)
    register("permutation", Permutation)
    register("holdout-gap", HoldoutGap)
    register("group-means", GroupMeans)
    register("scope", Scope)

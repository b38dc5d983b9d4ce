"""How hard a model searches among its features for those that fit the outcome."""

from collections.abc import Sequence

from auditkit.contracts.base import Ints
from auditkit.contracts.names import measured_blocks
from auditkit.modelling.dataset import Dataset, ModelRecipe


def search_of(data: Dataset, recipe: ModelRecipe, screened: Sequence[Ints]) -> float:
    """The features on offer for each one that is used. A learner that selects may use just one."""
    offered = sum(len(data.space.spans.get(name, ())) for name in measured_blocks(recipe.blocks))
    if (listed := data.listed.get(recipe.name)) and listed.offered:
        own = map(len, listed.offered.by_target.values())
        offered = len(listed.offered.common) + max(own, default=0)
    if recipe.learner.selects_features():
        return float(max(offered, 1))
    if recipe.screen.keeps_all:
        return 1.0
    return max(offered / max([1, *map(len, screened)]), 1.0)

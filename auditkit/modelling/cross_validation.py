"""Nested cross-validation: hands out the tasks, keeps each result, and joins them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.atomic import written_whole
from auditkit.contracts.base import Floats, Ints, derive_seed
from auditkit.contracts.layer import USUAL_FOLDS, Fold, folds_per_repeat
from auditkit.contracts.metrics import NamedMetric
from auditkit.contracts.names import measured_blocks
from auditkit.modelling.dataset import POOLED, Dataset, ModelRecipe
from auditkit.modelling.fold_ranks import RankTally, with_ranks
from auditkit.modelling.folds import OuterFold
from auditkit.modelling.joint import batches, run_any_fold
from auditkit.modelling.searches import search_of
from auditkit.modelling.target_means import with_own_means
from auditkit.modelling.training_fits import COLUMNS
from auditkit.modelling.tuning import FinalTask, FoldTask, best_setting
from auditkit.modelling.workers import Progress, Workers

_KINDS = ("predicted", "fits", "features", "training", "choices", "ranked", "ranks")


@dataclass(frozen=True)
class FoldResult:
    """An outer fold with its predictions, and by model the record of each target's fit."""

    fold: Fold
    fits: dict[str, np.ndarray]
    features: dict[str, list[Ints]]
    training: dict[str, Floats]
    """By model, what `training_fit` gives for each target."""
    choices: dict[str, np.ndarray] = field(default_factory=dict)
    """By model, the features that its fits lean on, as `leading.CHOICE`s, if they were sought."""
    searches: Mapping[str, float] = field(default_factory=dict)
    """By model, `search_of`, where the folds are small or repeated, so that it matters."""


@dataclass(frozen=True)
class CrossValidation:
    """Runs nested cross-validation. With a `store`, finished tasks outlive the process."""

    seed: int
    metric: NamedMetric
    workers: Workers
    progress: Progress
    store: Path | None = None

    def run(
        self,
        title: str,
        data: Dataset,
        targets: Sequence[str],
        folds: Sequence[OuterFold],
        recipes: Sequence[ModelRecipe],
        settings: Sequence[Mapping[str, Ints]] | None = None,
        *,
        explains: bool = False,
    ) -> list[FoldResult]:
        """Run every fold. `settings` replaces tuning with a place in the grid for each fit."""
        work = list(batches(data, recipes))
        tasks = [
            FoldTask(
                f"{derive_seed(title):08x}-{place}-{chunk[0]}-{batch}",
                outer.train,
                outer.test,
                outer.inner,
                chunk,
                own,
                self.metric,
                seeds_for(self.seed, outer.fold.name, chunk, targets),
                {name: one[chunk].tolist() for name, one in settings[place].items()}
                if settings
                else None,
                explains,
            )
            for place, outer in enumerate(folds)
            for batch, (own, chunks) in enumerate(work)
            for chunk in chunks
        ]
        results = self._results(title, data, tasks)
        tallies = {recipe.name: RankTally(data.observed) for recipe in recipes}
        joined = [_join(outer.fold, tallies, _by_model(work, results)) for outer in folds]
        searches, tests = {}, [one.fold for one in folds if one.fold.test_targets.all()]
        repeated = sum(one.test_rows.mean() for one in tests) > 1.5
        if repeated or folds_per_repeat([one.fold for one in folds]) > USUAL_FOLDS:
            searches = {
                one.name: search_of(data, one, joined[0].features[one.name]) for one in recipes
            }
        return [
            replace(
                result,
                fold=with_ranks(with_own_means(data, result.fold), tallies),
                searches=searches,
            )
            for result in joined
        ]

    def _results(
        self, title: str, data: Dataset, tasks: Sequence[FoldTask]
    ) -> Iterator[dict[str, np.ndarray]]:
        kept = {path.stem for path in self.store.glob("*.npz")} if self.store else set()
        pending = [task for task in tasks if task.name not in kept]
        fresh, steps = self.workers.map(run_any_fold, data, pending), progress_steps(tasks)
        done = sum(step for task, step in zip(tasks, steps, strict=True) if task.name in kept)
        self.progress(title, done, total := sum(steps))
        for task, step in zip(tasks, steps, strict=True):
            if self.store and task.name in kept:
                with np.load(self.store / f"{task.name}.npz", allow_pickle=False) as arrays:
                    yield dict(arrays)
                continue
            result, done = next(fresh), done + step
            if self.store:
                _keep(self.store / f"{task.name}.npz", result)
            self.progress(title, done, total)
            yield result


def progress_steps(tasks: Sequence[FoldTask | FinalTask]) -> list[int]:
    """How many steps each task counts as. Those of a mean or a lineage reference are so quick that
    they would spoil the estimate of the time left, so they count only if there are no others."""
    slow = [int(any(measured_blocks(one.blocks) for one in task.recipes)) for task in tasks]
    return slow if any(slow) else [1] * len(tasks)


def seeds_for(seed: int, fold: str, chunk: Sequence[int], targets: Sequence[str]) -> list[int]:
    return [derive_seed(seed, fold, "" if at == POOLED else targets[at]) for at in chunk]


def training_table(results: Sequence[FoldResult], targets: Sequence[str]) -> pl.DataFrame:
    """The folds' `Layer.training_fits`."""
    names = pl.Series(targets, dtype=pl.String)
    tables = (
        pl.DataFrame(
            {"fold": result.fold.name, "model": model, "target": names}
            | dict(zip(COLUMNS, values, strict=True))
            | ({"search": result.searches.get(model, 1.0)} if result.searches else {})
        )
        for result in results
        for model, values in result.training.items()
    )
    return pl.concat(tables).drop_nans("spread")


def modal_settings(results: Sequence[FoldResult], model: str, better: int) -> list[int]:
    """Each target's most often chosen setting. Ties go by inner score, then to the earlier."""
    modal = []
    for fits in np.stack([result.fits[model] for result in results], axis=1):
        votes = Counter(fits["setting"][fits["setting"] >= 0].tolist())
        chosen = sorted(votes)
        scores = np.array([fits["inner_score"][fits["setting"] == one].mean() for one in chosen])
        counts = np.array([votes[one] for one in chosen])
        modal.append(chosen[best_setting(counts, scores, better)] if chosen else -1)
    return modal


def mean_jaccard(results: Sequence[FoldResult], model: str) -> list[float | None]:
    """By target, the mean similarity of its feature sets over all pairs of outer folds."""
    means: list[float | None] = []
    # Joint fits list no features, because all of them have the same.
    fitted = np.sum([result.fits[model]["width"] > 0 for result in results], axis=0)
    every = zip(*(result.features[model] for result in results), strict=True)
    for folds, by_fold in zip(fitted.tolist(), every, strict=True):
        sets = [set(features.tolist()) for features in by_fold if len(features)]
        shares = [(both := len(a & b)) / (len(a) + len(b) - both) for a, b in combinations(sets, 2)]
        if shares:
            means.append(sum(shares) / len(shares))
        else:
            means.append(1.0 if folds > 1 else None)
    return means


def _keep(path: Path, arrays: dict[str, np.ndarray]) -> None:
    with written_whole(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _by_model(
    work: Sequence[tuple[Sequence[ModelRecipe], Sequence[Sequence[int]]]],
    results: Iterator[dict[str, np.ndarray]],
) -> dict[tuple[str, str], np.ndarray]:
    """The next fold's arrays by model and kind, with the chunks of targets joined."""
    found = {}
    for recipes, chunks in work:
        parts = [next(results) for _ in chunks]
        for (place, recipe), kind in product(enumerate(recipes), _KINDS):
            found[recipe.name, kind] = np.concatenate([p[f"{kind}{place}"] for p in parts], axis=-1)
    return found


def _join(
    fold: Fold, tallies: Mapping[str, RankTally], arrays: Mapping[tuple[str, str], np.ndarray]
) -> FoldResult:
    predicted, fits, features, training, choices, ranked, ranks = (
        {model: arrays[model, kind] for model in tallies} for kind in _KINDS
    )
    for model, tally in tallies.items():
        varies = training[model][COLUMNS.index("spread")] > 0
        tally.add(fold, varies, ranked[model], ranks[model])
    predicted = {name: values[:, fold.test_targets] for name, values in predicted.items()}
    screened = {
        name: np.split(joined, np.cumsum(fits[name]["width"])[:-1])
        for name, joined in features.items()
    }
    return FoldResult(replace(fold, predicted=predicted), fits, screened, training, choices)

"""What a user needs to know before a long run. No study is written and no outcome is read."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from auditkit import notebook
from auditkit.data.ids import match_features
from auditkit.engine.assembly import Assembly, measured_blocks
from auditkit.engine.context import Context
from auditkit.engine.members import included
from auditkit.engine.plan import cohort_facts, make_plan
from auditkit.engine.runner import computing
from auditkit.engine.sealing import nothing_evaluable, shift_guardrails, too_few
from auditkit.engine.splitting import folds_of
from auditkit.engine.workers import Workers, silent
from auditkit.errors import RefusedError, listing

_WORTH_TIMING = 5_000
"""Below this many grids a run takes about a minute, so timing a sample would not pay."""


@dataclass
class CheckResult:
    title: str
    cohorts: pl.DataFrame
    exclusions: pl.DataFrame
    blocks: pl.DataFrame
    models: pl.DataFrame
    stages: list[str]
    grids: int
    """How many times a model's grid is fitted in development."""
    seconds: float | None
    """For a long run, how long development should take here, from timing a sample of it."""
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    """What would stop the run at a seal."""

    def _repr_html_(self) -> str:
        tables = (self.cohorts, self.exclusions, self.blocks, self.models)
        refused = (f"Refused: {refusal}" for refusal in self.refusals)
        return notebook.page(self.title, tables, [*refused, *self.notes])


def check_assembly(assembly: Assembly, workers: Workers | None = None) -> CheckResult:
    """With `workers`, a long run is also timed."""
    protocol, facts = assembly.protocol, cohort_facts(assembly)
    rosters = {name: assembly.internal.filter(origin=name) for name in protocol.development}
    notes = list(_internal_notes(assembly))
    for name in protocol.external:
        for model, lacking in assembly.unserved(name).items():
            notes.append(f'{name} cannot serve the model "{model}": it has no {listing(lacking)}.')
        rosters[name] = assembly.external_samples(name, _simplest_served(assembly, name) or ())
        notes += _external_notes(assembly, name, rosters[name], facts[name]["absent_targets"])
    for name, member in assembly.members.items():
        if unknown := facts[name]["groups_unknown"]:
            notes.append(f"{name}: {unknown:,} samples name no patient, so each counts as one.")
        for what, ids in member.cohort.unlisted.items():
            if ids:
                notes.append(
                    f"{name}: {len(ids):,} samples with {what} are not listed ({listing(ids, 3)})."
                )
    if synthetic := [name for name in assembly.members if facts[name]["synthetic"]]:
        notes.append(f"The data are synthetic ({listing(synthetic)}).")
    grids = _grids(assembly)
    return CheckResult(
        title=protocol.keys.title,
        cohorts=pl.DataFrame(
            {
                "cohort": name,
                "role": facts[name]["role"],
                "listed": len(samples),
                "used": len(included(samples)),
                "holdout": int((samples["part"] == "holdout").sum()),
                "groups": included(samples)["group"].n_unique(),
                "targets": facts[name]["targets"],
                "scale": facts[name]["scale"] or "not declared",
            }
            for name, samples in rosters.items()
        ),
        exclusions=pl.concat(
            frame.select(cohort="origin", reason="excluded") for frame in rosters.values()
        )
        .drop_nulls()
        .group_by("cohort", "reason", maintain_order=True)
        .len("samples"),
        blocks=_blocks(assembly),
        models=pl.DataFrame(
            {
                "model": name,
                "blocks": ", ".join(model.blocks),
                "screen": model.screen.offer.name,
                "learner": model.learner.offer.name,
                "settings": len(model.learner.plugin.settings()),
            }
            for name, model in protocol.models.items()
        ),
        stages=list(make_plan(assembly)["stages"]),
        grids=grids,
        seconds=_estimate(assembly, workers) if workers and grids > _WORTH_TIMING else None,
        notes=notes,
        refusals=refusals(assembly),
    )


def refusals(assembly: Assembly) -> list[str]:
    """What would stop development, or a cohort's seal even with the simplest candidate."""
    found: list[str] = []
    if assembly.protocol.development:
        rows = assembly.rows("development")
        found += filter(None, [nothing_evaluable(assembly, "development", rows)])
    for name in assembly.protocol.external:
        blocks = _simplest_served(assembly, name)
        if blocks is None and assembly.protocol.candidates:
            lacking = listing(next(iter(assembly.unserved(name).values())))
            found.append(f"{name} can serve no candidate: it has no {lacking}. Add the data.")
        found += filter(
            None, [too_few(assembly, name, assembly.external_samples(name, blocks or ()))]
        )
        found += (
            f"{name} shares no {block} feature with the development cohort. Name them alike."
            for block in measured_blocks(blocks or ())
            if not _matched(assembly, name, block).any()
        )
        try:
            if blocks:
                shift_guardrails(assembly, name, blocks)
        except RefusedError as error:
            found.append(str(error))
    return found


def _simplest_served(assembly: Assembly, name: str) -> tuple[str, ...] | None:
    candidates, unserved = assembly.protocol.candidates.values(), assembly.unserved(name)
    return next((model.blocks for model in candidates if model.name not in unserved), None)


def _internal_notes(assembly: Assembly) -> Iterator[str]:
    if assembly.protocol.development:
        yield from _sparse_targets(assembly, "development", assembly.rows("development"))
    if assembly.protocol.has_holdout:
        yield from _sparse_targets(assembly, "holdout", assembly.rows("holdout"))
        if len(twins := assembly.overlap["holdout"]):
            yield (
                f"holdout: {len(twins):,} samples overlap the development rows, and are kept "
                f"({listing(twins['sample'], 3)}). If they are one patient's, give them one group."
            )


def _sparse_targets(
    assembly: Assembly, name: str, rows: pl.DataFrame, absent: Sequence[str] = ()
) -> list[str]:
    least, targets = assembly.keys.outcome.min_outcomes, np.array(assembly.targets)
    few = assembly.measured_cells(rows, assembly.targets).sum(axis=0) < least
    sparse = targets[few & ~np.isin(targets, absent)]
    if not len(sparse) or assembly.protocol.pooled:
        return []
    return [
        f"{name}: {len(sparse):,} of {len(targets):,} targets have under {least} measured "
        f"samples, and will not be evaluated ({listing(sparse, 3)})."
    ]


def _external_notes(
    assembly: Assembly, name: str, samples: pl.DataFrame, absent: list[str]
) -> list[str]:
    member, notes = assembly.members[name], []
    if absent:
        notes.append(f"{name} has no outcome for {listing(absent)}.")
    if member.measured:
        notes += _sparse_targets(assembly, name, included(samples), absent)
    if member.measured and assembly.rank_only(name):
        notes.append(f"{name} is not declared to share the training scale: rank metrics only.")
    if len(overlap := assembly.overlap[name]) and member.keys.role != "validation":
        notes.append(f"{name}: {len(overlap):,} samples overlap an earlier cohort, and are kept.")
    if assembly.lineages and (unknown := set(included(samples)["lineage"]) - assembly.lineages):
        notes.append(f"{name} has lineages unknown in development: {listing(sorted(unknown))}.")
    for block in member.blocks if assembly.protocol.development else ():
        lacking = np.array(assembly.space.blocks[block])[~_matched(assembly, name, block)]
        if len(lacking):
            notes.append(f"{name} lacks {len(lacking):,} {block} features: {listing(lacking, 3)}.")
    return notes


def _matched(assembly: Assembly, name: str, block: str) -> np.ndarray:
    member = assembly.members[name]
    wanted, held = assembly.space.blocks[block], member.blocks[block].features
    return match_features(wanted, held, member.aliases) >= 0


def _blocks(assembly: Assembly) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "cohort": name,
            "block": block,
            "samples": len(values.samples),
            "features": len(values.features),
            "coverage": f"{_matched(assembly, name, block).mean():.1%}",
            "unit": member.cohort.units.get(block) or values.unit or "as given",
        }
        for name, member in assembly.members.items()
        for block, values in member.blocks.items()
    )


def _grids(assembly: Assembly) -> int:
    protocol = assembly.protocol
    folds = sum(table.select("fold", "inner_fold").n_unique() for table in assembly.splits)
    return folds * len(protocol.candidates) * (1 if protocol.pooled else len(assembly.targets))


def _estimate(assembly: Assembly, workers: Workers) -> float:
    """Times one task on outcomes that are made up from the features, and scales it up."""
    protocol, rows = assembly.protocol, assembly.rows("development")
    context = Context(assembly, Workers(1), silent, None)
    data = context.dataset(rows, np.empty((len(rows), len(assembly.targets))))
    chunks, rng = data.chunks(), np.random.default_rng(0)
    width = len(assembly.targets) if protocol.pooled else len(chunks[0])
    signal = np.nan_to_num(data.values[rng.integers(len(data.values), size=width)].T[data.column])
    noise = rng.normal(size=signal.shape)
    data = replace(data, observed=0.1 * (signal / (signal.std(axis=0) + 1e-9) + 2 * noise))
    name, targets = next(iter(protocol.schemes)), assembly.targets[:width]
    fold = folds_of(assembly.splits[0], protocol.keys.splits[name].by, rows, targets)[:1]
    recipes, validation = context.recipes(protocol.models), context.cross_validation()
    with computing(workers):
        if not protocol.pooled:  # so that compiling is not timed
            first = folds_of(assembly.splits[0], protocol.keys.splits[name].by, rows, targets[:1])
            validation.run(
                "", replace(data, observed=data.observed[:, :1].copy()), targets, first[:1], recipes
            )
        started = time.perf_counter()
        validation.run("", data, targets, fold, recipes)
    outer = sum(table["fold"].n_unique() for table in assembly.splits)
    return (time.perf_counter() - started) * outer * len(chunks) / workers.threads

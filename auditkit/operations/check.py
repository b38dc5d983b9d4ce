"""What a user needs to know before a long run. No study is written and no outcome is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from auditkit import notebook
from auditkit.cohorts.assembly import Assembly
from auditkit.cohorts.levels import level_notes
from auditkit.cohorts.linking import GROUPED_BY, regrouped, replicate_guardrails, replicates_advice
from auditkit.cohorts.members import StudyCohort, included
from auditkit.cohorts.platforms import feature_notes, lines_to_add
from auditkit.cohorts.refusals import low_coverage, matched, refusals, simplest_served
from auditkit.data.ids import match_features
from auditkit.engine.guards.leaks import leak_refusals
from auditkit.engine.guards.repeated_patients import resemblance_alerts
from auditkit.engine.guards.scorable import holdout_notes, outcome_refusals
from auditkit.engine.planning.plan import cohort_facts, make_plan
from auditkit.errors import listing
from auditkit.modelling.workers import Workers
from auditkit.operations.direction import direction_note, expectation_note
from auditkit.report.evidence import renamed_lineages
from auditkit.stats import MIN_GROUPS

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
        rosters[name] = assembly.external_samples(name, simplest_served(assembly, name) or ())
        notes += _external_notes(assembly, name, rosters[name], facts)
    for name, member in assembly.members.items():
        if renamed := renamed_lineages(included(rosters[name])):
            notes.append(f"{name}: lineages are read as follows: {renamed}.")
        if read := facts[name].get("outcomes_note"):
            notes.append(f"{name}, outcomes: {read}")
        if unknown := facts[name]["groups_unknown"]:
            grouped = replicate_guardrails(name, included(rosters[name]))
            so = "" if grouped else ", so each counts as one"
            notes.append(f"{name}: {unknown:,} samples name no patient{so}.")
        for what, ids in member.cohort.unlisted.items():
            if ids:
                notes.append(_unlisted(member, what, ids))
    notes += [*_notes_on_tests(assembly, rosters), *holdout_notes(assembly)]
    notes += _outcome_notes(assembly, facts)
    if synthetic := [name for name in assembly.members if facts[name]["synthetic"]]:
        notes.append(f"The data are synthetic ({listing(synthetic)}).")
    notes += [*feature_notes(assembly), *lines_to_add(assembly)]
    grids, seconds = _grids(assembly), None
    if workers and grids > _WORTH_TIMING:
        from auditkit.operations.check_duration import development_seconds  # loads every stage

        seconds = development_seconds(assembly, workers)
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
        seconds=seconds,
        notes=notes,
        refusals=leak_refusals(assembly)
        or refusals(assembly)
        or outcome_refusals(assembly)
        or [*low_coverage(assembly)],
    )


def _notes_on_tests(assembly: Assembly, rosters: dict[str, pl.DataFrame]) -> Iterator[str]:
    """The results that would have no interval, or would forfeit their label for their profiles."""
    internal = ("development", "holdout") if assembly.protocol.development else ()
    tested = {name: assembly.rows(name) for name in internal}
    tested |= {name: included(rosters[name]) for name in assembly.keys.cohorts_of("validation")}
    for name, rows in tested.items():
        if 0 < (groups := rows["group"].n_unique()) < min(MIN_GROUPS, len(rows)):
            yield (
                f"{name}: its {len(rows):,} samples come from {groups} of the {MIN_GROUPS} "
                "patients that an interval needs, so it can confirm nothing. Check `columns.group`."
            )
        if advice := replicates_advice(name, rows):
            yield advice
        for alert in resemblance_alerts(assembly, name, rows) if len(rows) else ():
            yield (
                f"{alert.observed} That result would be exploratory. Name the patients in "
                "`columns.group`, or leave those samples out."
            )


def _outcome_notes(assembly: Assembly, facts: dict[str, dict[str, Any]]) -> Iterator[str]:
    """The targets by name, and which way each cohort's outcomes run."""
    keys, targets = assembly.keys, assembly.targets
    yield f"The targets ({len(targets):,}) are: {listing(targets, 30)}."
    for name, member in assembly.members.items():
        if member.index and set(member.index.targets) - set(keys.endpoints):
            yield direction_note(name, keys, facts)


def _unlisted(member: StudyCohort, what: str, ids: Sequence[str]) -> str:
    """Shows both sides of a join that left some of each over."""
    note = f"{member.name}: {len(ids):,} samples with {what} are not listed ({listing(ids, 3)})."
    if held := member.blocks.get(what) or member.measured:
        listed = included(member.cohort.samples)["sample"]
        if len(lacking := listed.filter(~listed.is_in(list(held.samples)))):
            note += f" {len(lacking):,} listed samples have none ({listing(lacking, 3)})."
    return note


def _other_targets(member: StudyCohort) -> str:
    """The end of a note on absent targets: what the cohort has instead."""
    used = set(member.index.labels) if member.index else set()
    offered = member.cohort.outcomes_offered() if member.index else []
    if not (others := [label for label in offered if label not in used]):
        return ""
    return (
        f" It also has {listing(others, 3)}. If one is another name for a target, give the cohort "
        f'`synonyms = {{ "{others[0]}" = "TARGET" }}`.'
    )


def _other_features(assembly: Assembly, member: StudyCohort, block: str) -> str:
    """The end of a note on absent features: what the cohort has instead."""
    own = member.blocks[block].features
    others = np.array(own)[match_features(own, assembly.space.blocks[block], member.aliases) < 0]
    return f" It has {listing(others, 3)}, which match none." if len(others) else ""


def _internal_notes(assembly: Assembly) -> Iterator[str]:
    if assembly.protocol.development:
        yield from _sparse_targets(assembly, "development", assembly.rows("development"))
        if len(linked := regrouped(assembly.internal)):
            yield (
                f"development: {len(linked):,} samples repeat another under a different name, "
                f"and share its group in every split ({listing(linked['sample'], 3)}; "
                f"{listing(linked[GROUPED_BY].unique().sort(), 3)})."
            )
    if assembly.protocol.has_holdout:
        yield from _sparse_targets(assembly, "holdout", assembly.rows("holdout"))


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
    assembly: Assembly, name: str, samples: pl.DataFrame, facts: dict[str, dict[str, Any]]
) -> list[str]:
    member, absent, notes = assembly.members[name], facts[name]["absent_targets"], []
    only_scored = member.measured and list(member.measured.targets) == member.scored
    for endpoint in member.scored:
        ids = included(samples)["sample"].to_list()
        notes.append(
            f"{name}: {endpoint} is measured in {member.measured_cells(ids, [endpoint]).sum():,} "
            f"samples. {expectation_note(endpoint, assembly.keys, facts)}"
        )
    if absent and not only_scored:
        notes.append(f"{name} has no outcome for {listing(absent)}.{_other_targets(member)}")
    if member.measured:
        notes += _sparse_targets(assembly, name, included(samples), absent)
    if member.measured and not only_scored and assembly.rank_only(name):
        notes.append(f"{name} is not declared to share the training scale: rank metrics only.")
    if len(overlap := assembly.overlap[name]) and member.keys.role != "validation":
        notes.append(f"{name}: {len(overlap):,} samples overlap an earlier cohort, and are kept.")
    notes += _unknown_lineages(assembly, name, included(samples))
    notes += level_notes(assembly, name, included(samples))
    for block in member.blocks if assembly.protocol.development else ():
        lacking = np.array(assembly.space.blocks[block])[~matched(assembly, name, block)]
        if len(lacking) and block not in assembly.shared:
            note = f"{name} lacks {len(lacking):,} {block} features: {listing(lacking, 3)}."
            notes.append(note + _other_features(assembly, member, block))
    return notes


def _unknown_lineages(assembly: Assembly, name: str, rows: pl.DataFrame) -> list[str]:
    unknown = assembly.of_unknown_lineage(rows)
    if not assembly.lineages or unknown.is_empty():
        return []
    names = unknown["stratum"].unique().sort()
    note = (
        f"{name}: {len(unknown):,} of {len(rows):,} samples have lineages unknown in development "
        f"({listing(names.replace('', 'none given'))}), which weakens any lineage reference."
    )
    if example := names[-1]:
        note += (
            " If one is another name for a known lineage, give the cohort "
            f'`lineages = {{ "{example}" = "NAME" }}`. '
            f"Development has: {listing(sorted(assembly.lineages), 40)}."
        )
    return [note]


def _blocks(assembly: Assembly) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "cohort": name,
            "block": block,
            "samples": len(values.samples),
            "features": len(values.features),
            "coverage": f"{matched(assembly, name, block).mean():.1%}",
            "unit": member.cohort.units.get(block) or values.unit or "as given",
        }
        for name, member in assembly.members.items()
        for block, values in member.blocks.items()
    )


def _grids(assembly: Assembly) -> int:
    protocol = assembly.protocol
    folds = sum(table.select("fold", "inner_fold").n_unique() for table in assembly.splits)
    return folds * len(protocol.candidates) * (1 if protocol.pooled else len(assembly.targets))

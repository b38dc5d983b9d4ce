"""Loads a protocol's inputs, short of outcome values, and settles who is in each cohort."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from auditkit.cohorts.members import StudyCohort, excluding, included, reasons, with_blocks
from auditkit.cohorts.overlap import CohortSamples, find_overlap, with_linked_patients
from auditkit.cohorts.side_files import SideFiles
from auditkit.cohorts.splits import holdout_groups, split_table
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.block import Block
from auditkit.contracts.names import STRATUM_BLOCK, measured_blocks
from auditkit.errors import InputError, listing, suggest
from auditkit.modelling.dataset import Profiles
from auditkit.modelling.features import FeatureSpace, joined_labels
from auditkit.modelling.workers import Progress, silent
from auditkit.protocol.problems import Place
from auditkit.protocol.resolve import Protocol
from auditkit.protocol.schema import BY_TARGET


class Assembly:
    """Raises one InputError that lists every problem found in the inputs."""

    def __init__(self, protocol: Protocol, progress: Progress = silent) -> None:
        self.protocol, self.keys = protocol, protocol.keys
        self.files = SideFiles(protocol.document.base, protocol.catalog)
        self.block_names = [b for model in protocol.models.values() for b in model.blocks]
        self.members: dict[str, StudyCohort] = {}
        self.targets: list[str] = []
        self._problems = protocol.document.problems()
        for name, model in protocol.models.items():
            with self._problems.noting(
                ("candidates" if name in protocol.candidates else "references", name)
            ):
                model.learner.plugin.check()
        order = [*protocol.development, *protocol.external]
        for done, name in enumerate(order):
            progress("Reading cohorts", done, len(order))
            with self._problems.noting(("cohorts", name)):
                self._load(name)
        progress("Reading cohorts", len(order), len(order))
        self._stop_if_unsound()
        self._check_targets()
        self._stop_if_unsound()
        self.internal = self._internal_samples()
        self.target_features = Block(self.targets, [], np.empty((len(self.targets), 0)))
        if table := self.keys.outcome.target_features:
            with self._problems.noting(("outcome", "target_features")):
                self.target_features = self.files.target_features(table, self.targets)
        self._stop_if_unsound()
        self.splits = [self._split(name) for name in protocol.schemes]
        self._problems.raise_any()

    def _stop_if_unsound(self) -> None:
        """Development's checks build on one another, but not on the external cohorts."""
        external = self.protocol.external if self.protocol.development else []
        apart = {("cohorts", name) for name in external}
        if any(place[:2] not in apart for place, _ in self._problems.found):
            self._problems.raise_any()

    def _load(self, name: str) -> None:
        member = self.members[name] = StudyCohort(self.protocol, name)
        internal, place = name in self.protocol.development, ("cohorts", name)
        samples = member.cohort.samples["sample"]  # without these, nothing else is worth saying
        for block in measured_blocks(self.block_names):
            if internal or block in member.cohort.block_names:
                with self._problems.noting(place):
                    member.blocks[block] = member.cohort.block(block)
        wanted = member.keys.targets or self.keys.outcome.targets
        if not internal and self.protocol.development:
            wanted = member.keys.targets or self.targets or wanted
        if member.keys.predictions:
            member.imported = member.files.predictions(member.keys.predictions, samples, wanted)
            wanted = wanted or list(member.imported.features)
        if member.keys.role != "projection":
            member.find_outcomes(wanted)
        if internal or not self.protocol.development:
            found = member.measured.targets if internal and member.measured else wanted
            self.targets = list(dict.fromkeys([*self.targets, *(found or ())]))

    def _check_targets(self) -> None:
        for name, member in self.members.items():
            if member.measured is None:
                continue
            if not member.measured.targets:
                self._problems.add(("cohorts", name), "its outcomes hold none of the targets.")
            if member.keys.targets:
                known = (
                    member.measured.targets if member.keys.role == "development" else self.targets
                )
                self._note_absent(("cohorts", name, "targets"), member.keys.targets, known, member)
        if listed := self.keys.outcome.targets:
            first = next(iter(self.members.values()))
            self._note_absent(("outcome", "targets"), listed, self.targets, first)
            self.targets = list(dict.fromkeys([*listed, *self.targets]))
        scales = {self.members[name].scale or name for name in self.protocol.development}
        if len(scales) > 1 and not self.keys.outcome.scales:
            self._problems.add(
                ("outcome",),
                "the development cohorts' outcomes are on different scales. Say how to pool them "
                'with `scales = "keep"`, "zscore" or "rank", or give them the same `scale`.',
            )

    def _note_absent(
        self, place: Place, wanted: Sequence[str], known: Sequence[str], member: StudyCohort
    ) -> None:
        held = set(known)
        if absent := [target for target in wanted if target not in held]:
            offered = member.cohort.outcome_index(None).targets if member.index else known
            names = [label.rpartition(" (")[0] or label for label in offered]
            message = (
                f"the development outcomes lack {listing(absent)}. {suggest(absent[0], names)}"
            )
            self._problems.add(place, message)

    def _internal_samples(self) -> pl.DataFrame:
        """The development cohorts' samples; `part` says "development" or "holdout"."""
        needed = measured_blocks([b for m in self.protocol.candidates.values() for b in m.blocks])
        frames = []
        for name in self.protocol.development:
            member = self.members[name]
            frame = with_blocks(member.listed, member.blocks, needed, self.keys.require_blocks)
            frames.append(frame.select(pl.lit(name).alias("origin"), pl.all()))
            if len(kept := included(frame)) < self.keys.outcome.min_outcomes:
                self._problems.add(
                    ("cohorts", name),
                    f"only {len(kept)} of its {len(frame):,} samples can be used. Excluded: "
                    f"{reasons(frame)}. Check that the files use the same sample ids.",
                )
        self._stop_if_unsound()
        if not frames:
            return pl.DataFrame()
        samples = with_linked_patients(pl.concat(frames, how="diagonal"))
        locked: list[str] = []
        for name in self.protocol.development:
            if share := self.keys.cohorts[name].holdout:
                with self._problems.noting(("cohorts", name, "holdout")):
                    own = included(samples).filter(origin=name)
                    locked += holdout_groups(own, share, self.keys.seed)
        held_out = pl.when(pl.col("group").is_in(locked)).then(pl.lit("holdout"))
        part = held_out.otherwise(pl.lit("development"))
        return samples.with_columns(part=pl.when(pl.col("excluded").is_null()).then(part))

    def rows(self, *parts: str) -> pl.DataFrame:
        return self.internal.filter(pl.col("part").is_in(parts))

    def measured_cells(self, rows: pl.DataFrame, targets: Sequence[str]) -> Bools:
        cells = np.zeros((len(rows), len(targets)), dtype=bool)
        for origin in rows["origin"].unique():
            own = (rows["origin"] == origin).to_numpy()
            samples = rows["sample"].filter(own).to_list()
            cells[own] = self.members[origin].measured_cells(samples, targets)
        return cells

    def _split(self, name: str) -> pl.DataFrame:
        keys, models = self.keys.splits[name], self.protocol.models.values()
        tuned = any(len(model.learner.plugin.settings()) > 1 for model in models)
        inner = keys.inner_folds if tuned or "inner_folds" in keys.model_fields_set else None
        with self._problems.noting(("splits", name)):
            groups = self.target_groups(keys.classes) if keys.by in BY_TARGET else {}
            scheme, rows = self.protocol.schemes[name].plugin, self.rows("development")
            return split_table(name, scheme, keys.by, inner, rows, groups, self.keys.seed)
        return pl.DataFrame()

    def target_groups(self, classes: str | None) -> dict[str, str]:
        """One compound under two names is one group, which takes the first of the names."""
        indexes = filter(None, (self.members[name].index for name in self.protocol.development))
        compound = {t: c for i in indexes for t, c in zip(i.targets, i.compounds, strict=True)}
        own = self.files.classes(classes, self.targets) if classes else self.targets
        group_of: dict[str, str] = {}
        for group, target in sorted(zip(own, self.targets, strict=True)):
            if group_of.setdefault(compound[target], group) != group and classes:
                raise InputError(f"{classes} puts {target} in two classes, under two names.")
        return {target: group_of[compound[target]] for target in self.targets}

    @cached_property
    def overlap(self) -> dict[str, pl.DataFrame]:
        """For the holdout and each external cohort, its samples that an earlier cohort holds."""

        def party(name: str, samples: pl.DataFrame) -> CohortSamples:
            member = self.members[name]
            return CohortSamples(name, member.keys.source, samples, member.blocks, member.aliases)

        def internal(*parts: str) -> list[CohortSamples]:
            origins = self.protocol.development
            return [party(name, self.rows(*parts).filter(origin=name)) for name in origins]

        found = {}
        if self.protocol.has_holdout:
            held = [find_overlap(one, internal("development")) for one in internal("holdout")]
            found["holdout"] = (
                pl.concat(held).drop_nulls("other_cohort").unique(maintain_order=True)
            )
        earlier = internal("development", "holdout")
        for name in self.protocol.external:
            later = party(name, included(self.members[name].listed))
            found[name] = find_overlap(later, earlier)
            earlier.append(later)
        return found

    def external_samples(self, name: str, blocks: Sequence[str]) -> pl.DataFrame:
        """An external cohort's samples, for a model of these blocks."""
        member = self.members[name]
        samples = member.listed
        if member.keys.role == "validation":
            why = pl.format("overlaps {} ({})", "other_cohort", "basis")
            pairs = self.overlap[name].select("sample", pl.coalesce(why, "basis")).rows()
            reason = pl.col("sample").replace_strict(
                dict(pairs), default=None, return_dtype=pl.String
            )
            samples = excluding(samples, reason.is_not_null(), reason)
        samples = with_blocks(
            samples, member.blocks, measured_blocks(blocks), self.keys.require_blocks
        )
        if member.imported and not self.protocol.candidates:
            lacks = ~pl.col("sample").is_in(list(member.imported.samples))
            samples = excluding(samples, lacks, "no imported prediction")
        part = pl.when(pl.col("excluded").is_null()).then(pl.lit("external"))
        return samples.select(pl.lit(name).alias("origin"), pl.all(), part=part)

    def rank_only(self, name: str) -> bool:
        """Whether an external cohort's outcomes are on another scale than the predictions."""
        scale = self.members[name].scale
        if not self.protocol.development:
            return scale is None
        trained_on = {self.members[origin].scale for origin in self.protocol.development}
        harmonised = self.keys.outcome.scales in ("zscore", "rank")
        return harmonised or scale is None or trained_on != {scale}

    @cached_property
    def space(self) -> FeatureSpace:
        """The development cohorts' features."""
        members = [self.members[name] for name in self.protocol.development]
        labels = {
            name: joined_labels((member.blocks[name] for member in members), members[0].aliases)
            for name in measured_blocks(self.block_names)
        }
        if STRATUM_BLOCK in self.block_names:
            labels[STRATUM_BLOCK] = sorted(self.lineages)
        return FeatureSpace(labels)

    @cached_property
    def lineages(self) -> set[str]:
        return set(included(self.internal)["lineage"]) - {""} if len(self.internal) else set()

    def of_unknown_lineage(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Those of `rows` whose lineage the development cohorts lack."""
        return rows.filter(~pl.col("lineage").is_in(list(self.lineages)))

    def profiles(self, space: FeatureSpace, rows: pl.DataFrame) -> Profiles:
        """The features of `rows`, which may come from several cohorts."""
        pieces: list[Floats] = []
        stored: dict[str, tuple[int, Floats]] = {}
        column, width = np.empty(len(rows), dtype=np.intp), 0
        for (origin,), own in rows.with_row_index("_row").group_by("origin", maintain_order=True):
            member, samples = self.members[str(origin)], own["sample"].to_list()
            values = space.matrix(member.blocks, samples, own["lineage"].to_list(), member.aliases)
            new = []
            for place, (row, sample) in enumerate(zip(own["_row"], samples, strict=True)):
                if sample not in stored or not _same(stored[sample][1], values[:, place]):
                    stored[sample], width = (width, values[:, place]), width + 1
                    new.append(place)
                column[row] = stored[sample][0]
            pieces.append(values if len(new) == len(samples) else values.take(new, axis=1))
        values = pieces[0] if len(pieces) == 1 else np.hstack(pieces)
        by_target = np.ascontiguousarray(self.target_features.values.T, dtype=float)
        return Profiles(space=space, values=values, column=column, target_values=by_target)

    def unserved(self, name: str) -> Mapping[str, list[str]]:
        """The models that an external cohort cannot serve, with the blocks that it lacks."""
        unserved = {}
        for model in self.protocol.models.values():
            needed = measured_blocks(model.blocks)
            if lacking := [block for block in needed if block not in self.members[name].blocks]:
                unserved[model.name] = lacking
        return unserved


def _same(a: Floats, b: Floats) -> bool:
    return a.tobytes() == b.tobytes()

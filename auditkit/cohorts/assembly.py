"""Settles who is in each cohort, and lays their features out for the models."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from auditkit.cohorts.derived_blocks import derive, signature_predictions
from auditkit.cohorts.imported import ByFold, out_of_fold
from auditkit.cohorts.linking import linked_samples, replicates_advice, with_replicates_linked
from auditkit.cohorts.loading import LoadedCohorts, Past
from auditkit.cohorts.members import excluding, included, reasons, with_blocks
from auditkit.cohorts.named_features import FeatureFinder
from auditkit.cohorts.numbering import numbering_question
from auditkit.cohorts.overlap import LOOKALIKE, CohortSamples, find_overlap
from auditkit.cohorts.sealed import AbsentCohort, Members
from auditkit.cohorts.shared_features import shared_features
from auditkit.cohorts.splits import folds_of, holdout_groups, split_table
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.block import Block
from auditkit.contracts.layer import Fold
from auditkit.contracts.names import COVARIATE_BLOCK, IMPORTED, STRATUM_BLOCK, measured_blocks
from auditkit.errors import InputError
from auditkit.memo import MEMO, remembered
from auditkit.modelling.dataset import Profiles
from auditkit.modelling.derived import Derivation
from auditkit.modelling.feature_lists import FeatureList, ListedFeatures
from auditkit.modelling.features import FeatureSpace, joined_labels
from auditkit.modelling.workers import Progress, silent
from auditkit.protocol.feature_keys import SIGNATURE_SCORE
from auditkit.protocol.resolve import Protocol
from auditkit.protocol.schema import BY_TARGET


class Assembly(LoadedCohorts):
    """A protocol's cohorts, with who is in each, how they overlap, and the splits."""

    def __init__(
        self, protocol: Protocol, progress: Progress = silent, past: Past | None = None
    ) -> None:
        super().__init__(protocol, progress, past)
        self._searched: dict[object, tuple[Block, pl.DataFrame]] = {}
        self.shared: Mapping[str, list[str]] = {}
        """By block, the features that every cohort measures, where a model asks for them."""
        with self._problems.noting(("cohorts",)):
            self.shared = shared_features(self)
        self._stop_if_unsound()
        self.derived: dict[str, Derivation] = {}
        self._derive_blocks()
        self._ask_about_numbering()
        self._stop_if_unsound()
        internal = self.settled.internal
        self.internal = self._internal_samples() if internal is None else internal
        self.target_features = Block(self.targets, [], np.empty((len(self.targets), 0)))
        if table := self.keys.outcome.target_features:
            with self._problems.noting(("outcome", "target_features")):
                self.target_features = self.files.target_features(table, self.targets)
        self.listed_features: dict[str, ListedFeatures] = {}
        """For each model with `features` or `keep`, the features that they name."""
        self.without_own: dict[str, list[str]] = {}
        """By model, the targets for which those keys find no feature of their own."""
        if not self.absent.keys() & protocol.development:
            self._find_listed_features()
        self._stop_if_unsound()
        self.splits = self.settled.splits or [self._split(name) for name in protocol.schemes]
        self._problems.raise_any()
        self.imported_folds: dict[str, ByFold] = {}
        """By model, the first split's out-of-fold predictions that were made elsewhere."""
        if self.keys.imported_out_of_fold and not self.absent.keys() & protocol.development:
            self._import_folds()
            self._problems.raise_any()

    def without(self, absent: Mapping[str, AbsentCohort]) -> "Assembly":
        """This assembly, had the files of these cohorts been gone."""
        other = copy.copy(self)
        other.absent = {**self.absent, **absent}
        other.members = Members({n: one for n, one in self.members.items() if n not in absent})
        for cached in ("overlap", "space", MEMO):
            vars(other).pop(cached, None)
        samples = {n: self.external_samples(n, ()) for n in absent if n in self.protocol.external}
        overlap = {n: found for n, found in self.overlap.items() if n in (*absent, "holdout")}
        other.settled = replace(
            self.settled,
            samples={**self.settled.samples, **samples},
            overlap={**self.settled.overlap, **overlap},
        )
        return other

    def first_folds(self) -> list[Fold]:
        """The outer folds of the first split, over the development rows and all the targets."""
        rows, by = self.rows("development"), next(iter(self.keys.splits.values())).by
        return [outer.fold for outer in folds_of(self.splits[0], by, rows, self.targets)]

    def _import_folds(self) -> None:
        rows, folds = self.rows("development"), self.first_folds()
        measured = self.measured_cells(rows, self.targets)
        for model in self.keys.imported_out_of_fold:
            first = next(
                n for n in self.protocol.development if model in self.keys.cohorts[n].imported
            )
            with self._problems.noting(("cohorts", first, "predictions")):
                self.imported_folds[model] = out_of_fold(self, model, rows, measured, folds)

    def _derive_blocks(self) -> None:
        for name in self.keys.derived_from:
            table = "signatures" if name in self.keys.signatures else "derived"
            with self._problems.noting((table, name)):
                self.derived[name] = derive(self, name, self.shared)
            self._stop_if_unsound()
        for name, keys in () if self.protocol.development else self.keys.signatures.items():
            for member in self.members.values():
                scores = signature_predictions(member.blocks[name], keys, self.targets)
                member.imported = {IMPORTED: scores}

    def _find_listed_features(self) -> None:
        protocol = self.protocol
        for name in self.keys.signatures.keys() & protocol.references.keys():
            if SIGNATURE_SCORE not in (labels := self.space.blocks[name]):
                if protocol.pooled:
                    self._problems.add(("signatures", name), "a pooled task has one weighting.")
                own = dict(zip(labels, np.array(self.space.spans[name])[:, None], strict=True))
                self.listed_features[name] = ListedFeatures(FeatureList(by_target=own))
        if not (models := [one for one in protocol.models.values() if one.features or one.keep]):
            return
        first = self.members[protocol.development[0]]
        are_listed = bool(self.keys.outcome.targets or first.keys.targets)
        finder = FeatureFinder(
            self.space, self.shared, self.targets, are_listed, self.files, first.aliases
        )
        for model in models:
            kind = "candidates" if model.name in protocol.candidates else "references"
            with self._problems.noting((kind, model.name)):
                self.listed_features[model.name] = finder.of_model(model)
        self.without_own = finder.without_own

    def _ask_about_numbering(self) -> None:
        """Of each cohort that is yet to be sealed, against the cohorts that count as earlier."""
        order = [*self.protocol.development, *self.settled.order, *self.protocol.external]
        if all(map(self.is_settled, order)):
            return
        earlier: list[CohortSamples] = []
        for name in dict.fromkeys(order):
            if name in self.members:
                if ("cohorts", name) in (place[:2] for place, _ in self._problems.found):
                    continue
                samples = self.members[name].cohort.samples
            elif (sealed := self.settled.samples.get(name, self.settled.internal)) is not None:
                samples = sealed.filter(origin=name)
            else:
                continue
            later = self._audited(name, samples)
            questions = (numbering_question(later, other) for other in earlier)
            if not self.is_settled(name) and (question := next(filter(None, questions), None)):
                self._problems.add(("cohorts", name), question)
            earlier.append(later)

    def _internal_samples(self) -> pl.DataFrame:
        """The development cohorts' samples; `part` says "development" or "holdout"."""
        needed = measured_blocks([b for m in self.protocol.candidates.values() for b in m.blocks])
        cohorts = []
        for name in self.protocol.development:
            member = self.members[name]
            frame = with_blocks(member.listed, member.blocks, needed, self.keys.require_blocks)
            cohorts.append(
                self._audited(name, frame.select(pl.lit(name).alias("origin"), pl.all()))
            )
            if len(kept := included(frame)) < (least := self.keys.outcome.min_outcomes):
                self._problems.add(
                    ("cohorts", name),
                    f"only {len(kept)} of its {len(frame):,} samples can be used. Excluded: "
                    f"{reasons(frame)}. Check that the files use the same sample ids."
                    if len(kept) < len(frame)
                    else f"it has only {len(kept)} samples, and needs {least} (`min_outcomes` "
                    "under [outcome]). Add samples, or join it with another cohort in one table.",
                )
        self._stop_if_unsound()
        if not cohorts:
            return pl.DataFrame()
        members = [self.members[name] for name in self.protocol.development]
        samples = with_replicates_linked(linked_samples(cohorts), members, self.derived)
        locked: list[str] = []
        for name in self.protocol.development:
            if share := self.keys.cohorts[name].holdout:
                with self._problems.noting(("cohorts", name, "holdout")):
                    own = included(samples).filter(origin=name)
                    locked += holdout_groups(own, share, self.keys.seed)
        held_out = pl.when(pl.col("group").is_in(locked)).then(pl.lit("holdout"))
        part = held_out.otherwise(pl.lit("development"))
        return samples.with_columns(part=pl.when(pl.col("excluded").is_null()).then(part))

    @remembered
    def rows(self, *parts: str) -> pl.DataFrame:
        return self.internal.filter(pl.col("part").is_in(parts))

    def measured_cells(self, rows: pl.DataFrame, targets: Sequence[str]) -> Bools:
        """The cells whose predictions will be judged, by their own outcome or by an endpoint."""
        cells = np.zeros((len(rows), len(targets)), dtype=bool)
        for origin in rows["origin"].unique():
            own = (rows["origin"] == origin).to_numpy()
            samples = rows["sample"].filter(own).to_list()
            cells[own] = self.members[origin].judged_cells(samples, targets)
        return cells

    def _split(self, name: str) -> pl.DataFrame:
        keys, inner = self.keys.splits[name], self.inner_folds(name)
        with self._problems.noting(("splits", name)):
            groups = self.target_groups(keys.classes) if keys.by in BY_TARGET else {}
            scheme, rows = self.protocol.schemes[name].plugin, self.rows("development")
            try:
                return split_table(name, scheme, keys.by, inner, rows, groups, self.keys.seed)
            except InputError as error:
                advice = "" if groups else replicates_advice("development", rows)
                raise InputError(f"{error} {advice}".rstrip()) from error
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
        """For the holdout and each external cohort, its samples that an earlier cohort holds.

        A sealed cohort is earlier than one that is not; otherwise the protocol's order holds.
        """

        def internal(*parts: str) -> list[CohortSamples]:
            origins = self.protocol.development
            return [self._audited(name, self.rows(*parts).filter(origin=name)) for name in origins]

        found = dict(self.settled.overlap)
        if self.protocol.has_holdout and "holdout" not in found:
            # Whatever the audit links was made one group before the split, except by 0.1.0.
            unlinked = all(self.keys.cohorts[name].exact_ids for name in self.protocol.development)
            trained_on = internal("development") if unlinked else []
            held = [find_overlap(one, trained_on) for one in internal("holdout")]
            found["holdout"] = (
                pl.concat(held).drop_nulls("other_cohort").unique(maintain_order=True)
            )
        earlier: list[str] = []
        for name in dict.fromkeys([*self.settled.order, *self.protocol.external]):
            if name not in found:
                others = [self._audited(n, self._held_by(n, found[n], name)) for n in earlier]
                later = self._audited(name, included(self.members[name].listed))
                found[name] = find_overlap(later, [*internal("development", "holdout"), *others])
            earlier.append(name)
        return found

    def _held_by(self, name: str, overlap: pl.DataFrame, later: str) -> pl.DataFrame:
        """An external cohort's samples, less those that it ceded to an earlier form of `later`."""
        if name in self.absent:
            overlapping = pl.col("sample").is_in(overlap["sample"].to_list())
            samples = self.settled.samples[name].filter(pl.col("excluded").is_null() | overlapping)
        else:
            samples = included(self.members[name].listed)
        return samples.join(overlap.filter(other_cohort=later), on="sample", how="anti")

    def _audited(self, name: str, samples: pl.DataFrame) -> CohortSamples:
        keys = self.keys.cohorts[name]
        if absent := self.absent.get(name):
            return CohortSamples(name, keys, samples, absent.sketch)
        member = self.members[name]
        # Two patients may well share every covariate, and a derived block adds nothing.
        apart = (COVARIATE_BLOCK, *self.derived)
        blocks = {block: one for block, one in member.blocks.items() if block not in apart}
        return CohortSamples(
            name, keys, samples, blocks, member.aliases, member.tables, self._searched
        )

    def external_samples(self, name: str, blocks: Sequence[str]) -> pl.DataFrame:
        """An external cohort's samples, for a model of these blocks."""
        if name in self.settled.samples:
            return self.settled.samples[name]
        return self._external_samples(name, tuple(measured_blocks(blocks)))

    @remembered
    def _external_samples(self, name: str, blocks: Sequence[str]) -> pl.DataFrame:
        member = self.members[name]
        samples = member.listed
        if member.keys.role == "validation":
            verb = (
                pl.when(basis=LOOKALIKE).then(pl.lit("may overlap")).otherwise(pl.lit("overlaps"))
            )
            why = pl.format("{} {} ({})", verb, "other_cohort", "basis")
            pairs = self.overlap[name].select("sample", pl.coalesce(why, "basis")).rows()
            reason = pl.col("sample").replace_strict(
                dict(pairs), default=None, return_dtype=pl.String
            )
            samples = excluding(samples, reason.is_not_null(), reason)
        samples = with_blocks(samples, member.blocks, blocks, self.keys.require_blocks)
        if leading := member.imported.get(self.keys.leading_import or ""):
            lacks = ~pl.col("sample").is_in(list(leading.samples))
            samples = excluding(samples, lacks, "no imported prediction")
        samples = samples.select(pl.lit(name).alias("origin"), pl.all())
        if member.keys.role != "projection":  # a sample entered twice would narrow the intervals
            samples = linked_samples([self._audited(name, samples)])
            samples = with_replicates_linked(samples, [member], self.derived)
        part = pl.when(pl.col("excluded").is_null()).then(pl.lit("external"))
        return samples.with_columns(part=part)

    @cached_property
    def space(self) -> FeatureSpace:
        """The development cohorts' features."""
        members = [self.members[name] for name in self.protocol.development or self.members]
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

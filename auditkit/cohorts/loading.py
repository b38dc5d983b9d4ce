"""Loads a protocol's inputs, short of outcome values, and finds its targets."""

import typing
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from auditkit.cohorts.endpoints import require_covariates, require_probabilities, unfound_endpoints
from auditkit.cohorts.members import StudyCohort, included
from auditkit.cohorts.sealed import AbsentCohort, Members, Settled
from auditkit.cohorts.side_files import SideFiles
from auditkit.contracts.block import Block
from auditkit.contracts.names import measured_blocks
from auditkit.contracts.outcomes import CONTINUOUS
from auditkit.data.ids import as_before_r
from auditkit.data.readers.inputs import InputFile
from auditkit.errors import InputError, listing, suggest
from auditkit.modelling.derived import blocks_read
from auditkit.modelling.workers import Progress, silent
from auditkit.protocol.feature_keys import files_in
from auditkit.protocol.problems import Place
from auditkit.protocol.resolve import Protocol
from auditkit.protocol.schema import BY_TARGET


class Past(typing.Protocol):
    """A study's ledger, as it is consulted while the cohorts are loaded."""

    def lacks_files(self, name: str, read: list[InputFile], failure: InputError | None) -> bool:
        """Whether the cohort is finished and its files, of which `read` were found, are gone."""

    def absent(self, name: str) -> AbsentCohort:
        """What stands in for the files of a finished cohort."""

    def side_files(self) -> list[InputFile]:
        """The files that the protocol in force names beside its cohorts."""

    def targets(self) -> list[str]:
        """The targets that the plan in force found in the files."""

    def settled(self, cohorts: "LoadedCohorts") -> Settled:
        """What the finished stages decided, as far as it stands for these inputs."""


class LoadedCohorts:
    """A protocol's cohorts, read from their files. Raises one InputError that lists every problem.

    Given a study's `past`, whatever a finished stage settled is taken over, and not checked again.
    """

    def __init__(
        self, protocol: Protocol, progress: Progress = silent, past: Past | None = None
    ) -> None:
        self.protocol, self.keys, self._progress = protocol, protocol.keys, progress
        self.files = SideFiles(protocol.document.base, protocol.catalog)
        used = [block for model in protocol.models.values() for block in model.blocks]
        self.block_names = blocks_read([*used, *self.keys.derived_from], self.keys.derived_from)
        self.members = Members()
        self.absent: dict[str, AbsentCohort] = {}
        """Finished cohorts whose files are gone."""
        self.settled = Settled()
        self._found: list[str] = []
        """The targets that the development cohorts hold."""
        self._problems = protocol.document.problems()
        for name, model in protocol.models.items():
            with self._problems.noting(
                ("candidates" if name in protocol.candidates else "references", name)
            ):
                model.learner.plugin.check()
        self._note_side_files()
        order = [*protocol.development, *protocol.external]
        for done, name in enumerate(order):
            progress("Reading cohorts", done, len(order))
            self._load(name, past)
        progress("Reading cohorts", len(order), len(order))
        self._stop_if_unsound()
        self.targets = list(dict.fromkeys([*(self.keys.outcome.targets or ()), *self._found]))
        if past:
            self._problems.raise_any()
            self._take_over(past.settled(self))
        self._check_targets()
        self._stop_if_unsound()

    def _stop_if_unsound(self) -> None:
        """Development's checks build on one another, but not on the external cohorts."""
        external = self.protocol.external if self.protocol.development else []
        apart = {("cohorts", name) for name in external}
        if any(place[:2] not in apart for place, _ in self._problems.found):
            self._problems.raise_any()

    def _note_side_files(self) -> None:
        """The plan needs their digests early. Where one is used, a problem gets its place."""
        splits = (self.keys.splits[name] for name in self.protocol.schemes)
        classes = [keys.classes for keys in splits if keys.by in BY_TARGET]
        lists = [n for m in self.protocol.models.values() for n in files_in(m.features, m.keep)]
        for derived in self.keys.derived.values():
            lists += filter(None, [*files_in(derived.features), derived.gene_sets])
        lists += (signature.weights for signature in self.keys.signatures.values())
        for name in filter(None, [self.keys.outcome.target_features, *classes, *lists]):
            with suppress(InputError):
                self.files.note(name)

    def _load(self, name: str, past: Past | None) -> None:
        """Read a cohort or, if it is finished and its files are gone, take what was sealed."""
        earlier = len(self._problems.found)
        with self._problems.noting(("cohorts", name)):
            self._read(name)
        problems = [message for _, message in self._problems.found[earlier:]]
        read = self.members[name].inputs if name in self.members else []
        if name == "development":  # side files are sealed under this name too
            read = [*read, *self.files.inputs]
        if past and past.lacks_files(name, read, InputError(problems[0]) if problems else None):
            del self._problems.found[earlier:]
            self.members.pop(name, None)
            self.absent[name] = past.absent(name)
            if name in self.protocol.development or not self.protocol.development:
                self._found = list(dict.fromkeys([*self._found, *past.targets()]))
                self.files.add(past.side_files())

    def _read(self, name: str) -> None:
        member = self.members[name] = StudyCohort(self.protocol, name)
        internal, place = name in self.protocol.development, ("cohorts", name)
        if self.protocol.document.values["cohorts"][name].get("exact_ids"):
            raise InputError("Remove `exact_ids`. Only a cohort that 0.1.0 sealed can have it.")
        samples = member.cohort.samples["sample"]  # without these, nothing else is worth saying
        blocks = [b for b in measured_blocks(self.block_names) if b not in self.keys.derived_from]
        with suppress(InputError):  # each block's problem is noted below
            member.cohort.read_ahead(blocks, self._progress)
        for block in blocks:
            if internal or block in member.cohort.block_names:
                with self._problems.noting(place):
                    member.blocks[block] = self._labelled_as_before(member, block)
        wanted = member.keys.targets or self.keys.outcome.targets
        if not internal and self.protocol.development:
            wanted = member.keys.targets or self._found or wanted
        for model, file in member.keys.imported.items():
            if internal:  # they are read once the folds are known
                member.files.note(file)
                continue
            member.imported[model] = member.files.predictions(file, samples, wanted, member.keys)
            wanted = wanted or list(member.imported[model].features)
            require_probabilities(self.keys, member.imported[model], file)
        if self.keys.signatures and not self.protocol.development:
            for signature in self.keys.signatures.values():  # its seal then depends on the weights
                member.files.note(signature.weights)
            if not wanted:
                raise InputError("Name what the signature predicts, as `targets` under [outcome].")
        if member.keys.role != "projection":
            member.find_outcomes(wanted)
            if not wanted and self._found and member.measured and not member.keys.exact_ids:
                self._take_names_of_earlier_targets(member, member.measured.targets)
            require_covariates(self.keys, member)
        if internal or not self.protocol.development:
            found = member.measured.targets if internal and member.measured else wanted
            self._found = list(dict.fromkeys([*self._found, *(found or ())]))

    def _labelled_as_before(self, member: StudyCohort, name: str) -> Block:
        """A cohort's block, with the labels that R rewrote spelled as in the first cohort."""
        others = [one.blocks[name] for one in self.members.values() if name in one.blocks]
        block, first = member.cohort.block(name, others), next(iter(self.members.values()))
        if member.keys.exact_ids or name not in first.blocks:
            return block
        return replace(block, features=as_before_r(block.features, first.blocks[name].features))

    def _take_names_of_earlier_targets(self, member: StudyCohort, own: Sequence[str]) -> None:
        """With `targets = "all"`, MLN-4924 here is the MLN4924 that an earlier cohort has."""
        found = zip(self._found, member.cohort.find_targets(self._found, own), strict=True)
        earlier = {fitting[0]: target for target, fitting in found if len(fitting) == 1}
        if (names := [earlier.get(at, target) for at, target in enumerate(own)]) != list(own):
            member.find_outcomes(names)

    def _take_over(self, settled: Settled) -> None:
        self.settled = settled
        if settled.targets is not None and settled.targets != self.targets:
            self.targets = self._found = settled.targets
            for member in self.members.values():
                if member.measured:
                    member.find_outcomes(member.keys.targets or self.targets)
        for name, member in self.members.items():
            if (frame := settled.samples.get(name, settled.internal)) is not None:
                member.require_samples(included(frame).filter(origin=name)["sample"])

    def _check_targets(self) -> None:
        held = {name for one in self.absent.values() for name in one.facts.get("endpoints", ())}
        unfound = list(unfound_endpoints(self.keys, self.members, held, self.targets))
        for place, message in unfound:
            self._problems.add(place, message)
        if unfound:
            return
        for name, member in self.members.items():
            if member.measured is None or self.is_settled(name):
                continue
            if not member.measured.targets:
                columns = [c for n, one in self.keys.endpoints.items() for c in one.columns(n)]
                nor = f", nor an endpoint's columns ({listing(columns)})" if columns else ""
                self._problems.add(
                    ("cohorts", name), f"its outcomes hold none of the targets{nor}."
                )
            if member.keys.targets:
                known = (
                    member.measured.targets if member.keys.role == "development" else self._found
                )
                self._note_unknown_targets(
                    ("cohorts", name, "targets"),
                    member.keys.targets,
                    [*known, *member.scored],
                    member,
                )
        if (listed := self.keys.outcome.targets) and self.settled.targets is None:
            first = next(iter(self.members.values()))
            self._note_unknown_targets(("outcome", "targets"), listed, self._found, first)
        scales = {self.scale(name) or name for name in self.protocol.development}
        if len(scales) > 1 and not self.keys.outcome.scales and not self.keys.learned:
            self._problems.add(
                ("outcome",),
                "the development cohorts' outcomes are on different scales. Say how to pool them "
                'with `scales = "keep"`, "zscore" or "rank", or give them the same `scale`.',
            )

    def _note_unknown_targets(
        self, place: Place, wanted: Sequence[str], known: Sequence[str], member: StudyCohort
    ) -> None:
        held = set(known)
        if absent := [target for target in wanted if target not in held]:
            offered = member.cohort.outcomes_offered() if member.index else known
            names = [label.rpartition(" (")[0] or label for label in offered]
            if absent[0] in names:
                self._problems.add(place, self._left_out([one for one in absent if one in names]))
                return
            message = (
                f"the development outcomes lack {listing(absent)}. {suggest(absent[0], names)}"
            )
            self._problems.add(place, message)

    def _left_out(self, targets: Sequence[str]) -> str:
        """Why targets that a cohort's file holds are not the study's."""
        listed = [name for name in self.protocol.development if self.keys.cohorts[name].targets]
        if not listed and not self.keys.outcome.targets:
            return f"no development cohort measured {listing(targets)}. Remove them here."
        table = f"cohorts.{listed[0]}" if listed else "outcome"
        return (
            f"`targets` under [{table}] leaves out {listing(targets)}, so no model is trained for "
            "them. Add them there if development measured them, or remove them here."
        )

    def is_settled(self, name: str) -> bool:
        """Whether a finished stage has decided who is in this cohort."""
        if name in self.protocol.development:
            return self.settled.internal is not None
        return name in self.settled.samples

    def inner_folds(self, split: str) -> int | None:
        """How many inner folds a split has; None if no model has settings to tune."""
        keys, models = self.keys.splits[split], self.protocol.models.values()
        tuned = any(len(model.learner.plugin.settings()) > 1 for model in models)
        # The document decides, since a key that keeps an earlier default also counts as set.
        asked = "inner_folds" in self.protocol.document.values.get("splits", {}).get(split, ())
        return keys.inner_folds if tuned or asked else None

    def scale(self, name: str) -> str | None:
        """The name of a cohort's outcome scale, if the protocol or its source gives one."""
        if absent := self.absent.get(name):
            return self.keys.cohorts[name].scale or absent.facts["scale"]
        return self.members[name].scale

    def rank_only(self, name: str) -> bool:
        """Whether an external cohort's outcomes are on another scale than the predictions."""
        if CONTINUOUS not in self.keys.target_types:  # a risk has one scale everywhere
            return False
        scale = self.scale(name)
        if not self.protocol.development:
            return scale is None
        trained_on = {self.scale(origin) for origin in self.protocol.development}
        harmonised = self.keys.outcome.scales in ("zscore", "rank")
        return harmonised or scale is None or trained_on != {scale}

"""Finds the features that `features` and `keep` name, and refuses a name that matches nothing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from auditkit.cohorts.side_files import SideFiles
from auditkit.contracts.base import Ints
from auditkit.contracts.names import COVARIATE_BLOCK, measured_blocks
from auditkit.data.covariates import covariate_of, levels_by_covariate
from auditkit.data.ids import candidates, compound_key
from auditkit.data.prior_knowledge import read_feature_table
from auditkit.data.readers.spelling import column_key, fold
from auditkit.errors import InputError, listing, suggest
from auditkit.modelling.feature_lists import NO_FEATURES, FeatureList, ListedFeatures
from auditkit.modelling.features import FeatureSpace, positions
from auditkit.protocol.choosing import ChosenModel
from auditkit.protocol.feature_keys import OWN_GENE, SHARED, FeatureFile, Listed


@dataclass
class FeatureFinder:
    """Matches names to the development cohorts' features, as genes are matched everywhere."""

    space: FeatureSpace
    shared: Mapping[str, Sequence[str]]
    """By block, the features that every cohort measures. Those of a derived block all are."""
    targets: Sequence[str]
    targets_are_listed: bool
    """False for `targets = "all"`, where some targets will always lack a feature of their own."""
    files: SideFiles
    aliases: Path | None
    without_own: dict[str, list[str]] = field(default_factory=dict)
    """By model, the targets for which its lists find no feature of their own."""

    def of_model(self, model: ChosenModel) -> ListedFeatures:
        kept = self._list(model, "keep", model.keep)
        if model.features is None:
            return ListedFeatures(None, kept)
        if model.features == SHARED:
            offered = FeatureList(self._shared(model.blocks))
            self._refuse_unshared(kept, offered.common)
        else:
            offered = self._list(model, "features", model.features)
        return ListedFeatures(FeatureList(self._whole(model, offered), offered.by_target), kept)

    def for_every_target(self, entries: Listed, block: str) -> Ints:
        """The features of one block that `entries` name, whichever target they name them for."""
        names = [name for _, name in self._pairs(entries)]
        found = self.numbers(names, [block])
        if unmatched := [name for name, own in found.items() if not len(own)]:
            raise InputError(self.why_unmatched("features", unmatched, [block]))
        return _distinct(list(found.values()))

    def _whole(self, model: ChosenModel, offered: FeatureList) -> Ints:
        """Lineages were asked for as a block, and so were covariates unless some are named."""
        whole = set(model.blocks).difference(measured_blocks(model.blocks))
        span = self.space.spans.get(COVARIATE_BLOCK, range(0))
        if COVARIATE_BLOCK in model.blocks and not np.isin(offered.named, span).any():
            whole.add(COVARIATE_BLOCK)
        spans = (self.space.spans.get(name, range(0)) for name in whole)
        return _distinct([offered.common, *(np.arange(one.start, one.stop) for one in spans)])

    def _shared(self, blocks: Sequence[str]) -> Ints:
        spans, labels = self.space.spans, self.space.blocks
        return _distinct(
            [
                spans[name].start + positions(self.shared.get(name, labels[name]), labels[name])
                for name in measured_blocks(blocks)
            ]
        )

    def _refuse_unshared(self, kept: FeatureList, shared: Ints) -> None:
        if len(outside := np.setdiff1d(kept.named, shared)):
            labels = [label for block in self.space.blocks.values() for label in block]
            raise InputError(
                f"`keep` names {listing(labels[at] for at in outside)}, which not every cohort "
                'measures, so `features = "shared"` leaves no such feature. Remove the name.'
            )

    def _list(self, model: ChosenModel, key: str, entries: Listed) -> FeatureList:
        pairs = list(self._pairs(entries))
        found = self.numbers([name for _, name in pairs], model.blocks)
        own: dict[str | None, list[Ints]] = defaultdict(list)
        for target, name in pairs:
            own[target].append(found[name])
        needed = dict.fromkeys(name for target, name in pairs if not self._may_lack(target))
        if unmatched := [name for name in needed if not len(found[name])]:
            raise InputError(self.why_unmatched(key, unmatched, model.blocks))
        common = _distinct(own.pop(None, []))
        by_target = {str(target): _distinct(numbers) for target, numbers in own.items()}
        if by_target and not any(map(len, by_target.values())):
            raise InputError(self.why_unmatched(key, [n for t, n in pairs if t], model.blocks))
        lacking = [t for t in self.targets if by_target and not len(by_target.get(t, ()))]
        if lacking and self.targets_are_listed and key == "features" and not len(common):
            raise InputError(
                f"`features` gives no feature for {listing(lacking)}. Add a row for each."
            )
        if lacking:
            self.without_own[model.name] = lacking
        return FeatureList(common, by_target)

    def _may_lack(self, target: str | None) -> bool:
        return target is not None and not self.targets_are_listed

    def _pairs(self, entries: Listed) -> Iterator[tuple[str | None, str]]:
        """Each name, with the target that it is for; None stands for all of them."""
        for entry in entries:
            if isinstance(entry, FeatureFile):
                yield from self._rows(entry.file)
            elif fold(entry) == OWN_GENE:
                yield from ((target, target) for target in self.targets)
            else:
                yield None, entry

    def _rows(self, file: str) -> Iterator[tuple[str | None, str]]:
        table = read_feature_table(self.files.note(file))
        owners, names = table["target"].to_list(), table["feature"].to_list()
        if owners[0] is None:
            yield from ((None, name) for name in names)
            return
        known = self.targets_named(list(dict.fromkeys(owners)))
        if not any(known.values()):
            raise InputError(
                f"{file} has none of the study's targets ({listing(self.targets, 3)}). "
                f"Its own are: {listing(known, 3)}. Spell them alike."
            )
        for owner, name in zip(owners, names, strict=True):
            yield from ((target, name) for target in known[owner])

    def targets_named(self, names: Sequence[str]) -> dict[str, list[str]]:
        """The study's targets that each name stands for. A drug may be there under two ids."""
        by_compound = defaultdict(list)
        for target in self.targets:
            by_compound[compound_key(target)].append(target)
        found = candidates(names, self.targets, self.aliases)
        return {
            name: [self.targets[at] for at in own] or by_compound.get(compound_key(name), [])
            for name, own in zip(names, found, strict=True)
        }

    def numbers(self, names: Sequence[str], blocks: Sequence[str]) -> dict[str, Ints]:
        """Each name's feature in each of the blocks. A covariate stands for all its levels."""
        found: dict[str, list[int]] = {name: [] for name in names}
        for block in (name for name in blocks if name in self.space.blocks and names):
            labels, start = self.space.blocks[block], self.space.spans[block].start
            levels = levels_by_covariate(labels) if block == COVARIATE_BLOCK else {}
            for name, own in zip(found, candidates(list(found), labels, self.aliases), strict=True):
                if len(own) > 1:
                    options = listing(f'"{labels[at]}"' for at in own)
                    raise InputError(f'"{name}" could be {options}. Name one in full.')
                every_level = levels.get(column_key(name), {}).values()
                found[name] += (start + at for at in own or every_level)
        return {name: np.array(own, dtype=np.intp) for name, own in found.items()}

    def why_unmatched(self, key: str, names: Sequence[str], blocks: Sequence[str]) -> str:
        first, others = names[0], [name for name in self.space.blocks if name not in blocks]
        message = (
            f"`{key}` names {listing(names)}, which the development cohort lacks among its "
            f"features of {listing(blocks)}."
        )
        if elsewhere := [block for block in others if len(self.numbers([first], [block])[first])]:
            return f'{message} "{first}" is in the block "{elsewhere[0]}"; add that to `blocks`.'
        if first.lower().endswith((".csv", ".tsv", ".txt", ".xlsx", ".gz")):
            return f'{message} For a file of names, write {{ file = "{first}" }}.'
        if first in self.targets:
            return f"{message} A target has its own gene only if it is one, and is measured."
        labels = (label for block in blocks for label in self.space.blocks.get(block, ()))
        return f"{message} {suggest(first, (covariate_of(one).split(' (')[0] for one in labels))}"


def _distinct(numbers: Sequence[Ints]) -> Ints:
    return np.unique(np.concatenate([NO_FEATURES, *numbers]))

"""One cohort as a study uses it: its targets, and why each excluded sample is out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.cohorts.committed import held_columns, require_readable
from auditkit.cohorts.lookalikes import refuse_survival_names
from auditkit.cohorts.side_files import SideFiles
from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.block import Block
from auditkit.contracts.names import COVARIATE_BLOCK
from auditkit.data.cohort import CohortReader, OutcomeIndex
from auditkit.data.covariates import covariate_of
from auditkit.data.endpoints import Endpoint
from auditkit.data.readers.inputs import InputFile
from auditkit.data.readers.value_rules import ValueRules
from auditkit.errors import InputError, listing, suggest
from auditkit.ledger.custodian import read_commitment
from auditkit.memo import remembered
from auditkit.modelling.features import positions
from auditkit.protocol.resolve import Protocol
from auditkit.protocol.schema import ProtocolKeys
from auditkit.record.matrices import cells_at

_LEAST_PROFILE = 10
_PROBED_FEATURES = 200
_DENSE, _FEWEST_ZEROS = 0.5, 5  # the share of zeros in a well-measured sample; features
_AT_CENTRE = 0.02  # of a feature's interquartile range, which allows for a rounded fill


@dataclass(frozen=True)
class Measured:
    """Which of a cohort's outcomes were measured, without their values."""

    samples: Sequence[str]
    targets: Sequence[str]
    cells: Bools
    digests: Sequence[str]
    """Of the files that hold the values, or of a custodian's commitment to them."""


class StudyCohort:
    """A cohort's inputs, all but the outcome values."""

    def __init__(self, protocol: Protocol, name: str) -> None:
        self.name, self.keys = name, protocol.keys.cohorts[name]
        self.files = SideFiles(protocol.document.base, protocol.catalog)
        self.aliases: Path | None = (
            self.files.note(self.keys.aliases) if self.keys.aliases else None
        )
        self.endpoints = endpoints_of(protocol.keys)
        self.cohort = CohortReader(
            name,
            protocol.sources[name].plugin,
            base=protocol.document.base,
            measure=protocol.keys.outcome.measure,
            aliases=self.aliases,
            lineages=self.keys.lineages,
            plugin=protocol.sources[name].offer.name,
            endpoints=list(self.endpoints.values()),
            synonyms=self.keys.synonyms,
            exact_ids=self.keys.exact_ids,
            rules=ValueRules(
                self.keys.missing_codes or {},
                self.keys.real_values or {},
                self.keys.censored_values,
                strict=not self.keys.exact_ids,
            ),
            # Development cohorts are pooled into one table, where two samples "7" would be one.
            marks_numbers=self.keys.numbering == "own"
            and name in protocol.development
            and len(protocol.development) > 1,
        )
        if named := [*(self.keys.missing_codes or ()), *(self.keys.real_values or ())]:
            known = ["outcomes", *self.cohort.block_names]
            for block in (block for block in named if block not in known):
                raise InputError(
                    f'`missing_codes` or `real_values` names no block "{block}". '
                    f"{suggest(block, known)}"
                )
        self._study = protocol.keys
        self._scored = {} if self.keys.role == "development" else protocol.keys.scored
        self.blocks: dict[str, Block] = {}
        self.index: OutcomeIndex | None = None
        self.measured: Measured | None = None
        self.committed_ids: dict[str, str] = {}
        """The cohort's id for each sample that its custodian spells otherwise."""
        self.imported: dict[str, Block] = {}
        """An external cohort's predictions that were made elsewhere, by model."""

    def find_outcomes(self, targets: Sequence[str] | None) -> None:
        """Index these targets, or all with None, and any scored endpoint that the cohort holds."""
        targets = targets and list(dict.fromkeys([*targets, *self._scored]))
        if self.keys.commitment:
            held = read_commitment(self.files.note(self.keys.commitment))
            targets = targets or held.targets
            found = held_columns(targets, held.targets, self.endpoints, self.cohort.find_targets)
            require_readable(held, found, self.endpoints)
            cells = np.array(held.measured, dtype=bool)
            first, last = (cells[:, [own[end] for own in found.values()]] for end in (0, -1))
            self.committed_ids = self.cohort.spelled_as_listed(held.samples)
            samples = [self.committed_ids.get(sample, sample) for sample in held.samples]
            self.measured = Measured(samples, list(found), first & last, [held.digest])
            refuse_survival_names(self._study, list(found), held.targets)
        elif not self.cohort.has_outcomes:
            raise InputError('The cohort has no outcomes. Give them, or use role "projection".')
        else:
            index = self.index = self.cohort.outcome_index(targets)
            refuse_survival_names(self._study, index.labels, self.cohort.outcome_columns())
            digests = [file.sha256 for file in index.inputs]
            self.measured = Measured(index.samples, index.targets, index.measured, digests)

    @property
    def inputs(self) -> list[InputFile]:
        return [*self.cohort.inputs, *self.files.inputs]

    @property
    def tables(self) -> frozenset[object]:
        """The files, and the frames in memory, that hold its samples."""
        files = {file.path.resolve() if file.path else file.sha256 for file in self.cohort.inputs}
        return frozenset(files - {self.aliases and self.aliases.resolve()})

    @property
    def outcome_digests(self) -> Sequence[str]:
        return self.measured.digests if self.measured else ()

    def require_samples(self, sealed: pl.Series) -> None:
        """A sealed sample that the files no longer yield would be predicted from nothing."""
        if lost := set(sealed).difference(self.cohort.samples["sample"]):
            raise InputError(
                f"The sealed samples {listing(sorted(lost), 3)} of {self.name} are not found in "
                "its files by this version. Use the version named in the study's environment.json."
            )

    @property
    def scale(self) -> str | None:
        return self.keys.scale or (self.index.scale if self.index else None)

    def measured_cells(self, samples: Sequence[str], targets: Sequence[str]) -> Bools:
        """Samples by targets; a projection counts as measured everywhere."""
        if self.measured is None:
            return np.ones((len(samples), len(targets)), dtype=bool)
        rows = positions(samples, self.measured.samples)
        columns = positions(targets, self.measured.targets)
        return cells_at(self.measured.cells, rows, columns, False)

    def judged_cells(self, samples: Sequence[str], targets: Sequence[str]) -> Bools:
        """The cells to predict: those measured, and those that a scored endpoint will judge."""
        cells = self.measured_cells(samples, targets)
        for name, endpoint in self._scored.items():
            if endpoint.score in targets:
                cells[:, targets.index(endpoint.score)] |= self.measured_cells(samples, [name])[
                    :, 0
                ]
        return cells

    @property
    def scored(self) -> list[str]:
        """The scored endpoints that its outcomes hold."""
        return [name for name in self._scored if self.measured and name in self.measured.targets]

    @cached_property
    def listed(self) -> pl.DataFrame:
        """Every listed sample, with the reasons for exclusion that no model decides."""
        samples = self.cohort.samples
        if self.measured is None:
            return samples
        some = self.measured_cells(samples["sample"].to_list(), self.measured.targets).any(axis=1)
        return excluding(samples, pl.Series(np.asarray(~some)), "no measured outcome")


def endpoints_of(keys: ProtocolKeys) -> dict[str, Endpoint]:
    return {
        name: Endpoint(name, one.columns(name), one.event, one.no_event, one.missing)
        for name, one in keys.endpoints.items()
    }


def with_blocks(
    samples: pl.DataFrame, blocks: Mapping[str, Block], names: Sequence[str], require: str
) -> pl.DataFrame:
    """A cohort's `samples`, with those excluded that lack all or nearly all of a needed block."""
    samples = excluding_blockless(samples, blocks, names, require)
    if require == "any":
        return samples
    for name in (name for name in names if name in blocks):
        empty = pl.Series(_marked(blocks[name], _nearly_empty, samples["sample"]))
        samples = excluding(samples, empty, f"almost no {name} features")
    return samples


def _marked(block: Block | None, rows: Callable[[Block], Bools], samples: pl.Series) -> Bools:
    """Which of `samples` are among the marked `rows` of a block."""
    if block is None:
        return np.zeros(len(samples), dtype=bool)
    return np.append(rows(block), False)[positions(samples, block.samples)]


@remembered
def _nearly_empty(block: Block) -> Bools:
    """Under a quarter of the fullest sample's values. A few covariates are no such profile."""
    counts = np.count_nonzero(~np.isnan(block.values), axis=1)
    fullest = counts.max(initial=0)
    return (counts < fullest / 4) & (fullest >= _LEAST_PROFILE) | _mostly_filled(block.values)


def _mostly_filled(values: Floats) -> Bools:
    """The samples with over three quarters of their values at the mean or the median, or at 0.

    Those are gaps that were filled in before import. Calls, counts and copy numbers do not count:
    a real sample may have the usual value in all of them.
    """
    some = values[:, :: values.shape[1] // _PROBED_FEATURES + 1]
    ordered = np.sort(some, axis=0)
    levels = (np.diff(ordered, axis=0) > 0).sum(axis=0) + 1
    zeroed = _filled_with_zeros(some[:, varied := levels >= _LEAST_PROFILE])
    if varied.sum() < _LEAST_PROFILE:
        return zeroed
    some, ordered = some[:, varied], ordered[:, varied]
    places = np.outer([0.25, 0.5, 0.75], (~np.isnan(some)).sum(axis=0) - 1)
    below, above = (
        np.take_along_axis(ordered, f(places).astype(int), 0) for f in (np.floor, np.ceil)
    )
    low, median, high = (below + above) / 2
    centres = np.nanmean(some, axis=0), np.where(median == median.round(), np.nan, median)
    near = (np.abs(some - centre) < _AT_CENTRE * (high - low) for centre in centres)
    counts = (~np.isnan(some)).sum(axis=1)
    filled = np.max([one.sum(axis=1) for one in near], axis=0)
    return zeroed | (filled > 0.75 * counts) & (counts >= _LEAST_PROFILE)


def _filled_with_zeros(values: Floats) -> Bools:
    """The samples whose continuous features are all 0, or half of them if other samples have none.

    In sparse data zeros are measured, and a patient may well have a few.
    """
    zeros, counts = (values == 0).sum(axis=1), (~np.isnan(values)).sum(axis=1)
    if not values.size:
        return zeros > 0
    shares = zeros / counts.clip(1)
    if not np.median(shares):
        return (shares >= np.where(zeros >= _LEAST_PROFILE, 0.5, 1)) & (zeros >= _FEWEST_ZEROS)
    return (shares == 1) & (zeros >= _LEAST_PROFILE) & (np.quantile(shares, 0.25) < _DENSE)


def excluding_blockless(
    samples: pl.DataFrame, blocks: Mapping[str, Block], names: Sequence[str], require: str
) -> pl.DataFrame:
    """`samples`, with those excluded that lack what a model of the blocks `names` needs."""
    # A blank covariate is a gap, and no reason to lose a sample of which anything else is known.
    if COVARIATE_BLOCK in blocks and not _only_several_covariates(blocks, names):
        names = [name for name in names if name != COVARIATE_BLOCK]
    lacking = {
        name: pl.Series(~_marked(blocks.get(name), _has_values, samples["sample"]))
        for name in names
    }
    if require == "any" and lacking:
        none = pl.all_horizontal(map(pl.lit, lacking.values()))
        return excluding(samples, none, "no features")
    for name, lacks in lacking.items():
        samples = excluding(samples, lacks, f"no {name} features")
    return samples


def _only_several_covariates(blocks: Mapping[str, Block], names: Sequence[str]) -> bool:
    columns = set(map(covariate_of, blocks[COVARIATE_BLOCK].features))
    return set(names) == {COVARIATE_BLOCK} and len(columns) > 1


@remembered
def _has_values(block: Block) -> Bools:
    return ~np.isnan(np.fmax.reduce(block.values, axis=1))


def excluding(
    samples: pl.DataFrame, which: pl.Expr | pl.Series, reason: str | pl.Expr
) -> pl.DataFrame:
    """Record a reason for the samples that have none yet."""
    why = pl.lit(reason) if isinstance(reason, str) else reason
    return samples.with_columns(pl.coalesce("excluded", pl.when(which).then(why)))


def included(samples: pl.DataFrame) -> pl.DataFrame:
    return samples.filter(pl.col("excluded").is_null())


def reasons(samples: pl.DataFrame) -> str:
    """The reasons for which samples are excluded, with their counts, for a message."""
    counts = samples["excluded"].drop_nulls().value_counts(sort=True)
    return listing(f"{reason} ({count:,})" for reason, count in counts.iter_rows())

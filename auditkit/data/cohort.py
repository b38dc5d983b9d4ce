"""A cohort: a source's description of its files, and the reading of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from auditkit.contracts.base import Bools, Floats
from auditkit.contracts.block import Block
from auditkit.contracts.names import COVARIATE_BLOCK
from auditkit.contracts.source import Matrix, Provider, Source
from auditkit.data import clinical_table
from auditkit.data.assemble import Assembled, assemble, for_each_sample, join
from auditkit.data.covariates import covariate_block, for_listed, under_rules
from auditkit.data.endpoints import Endpoint
from auditkit.data.faults import Faults
from auditkit.data.folder import Folder, Found
from auditkit.data.identity import same_block
from auditkit.data.ids import compound_key, target_candidates
from auditkit.data.outcome_table import OutcomeTable
from auditkit.data.outcome_uses import OutcomeUses
from auditkit.data.readers.heading import ADD_A_HEADER
from auditkit.data.readers.inputs import InputFile, blaming
from auditkit.data.readers.value_rules import ValueRules
from auditkit.data.repeats import refuse_unlike_repeats
from auditkit.data.sample_ids import ListedIds, counted
from auditkit.data.samples import standardise
from auditkit.data.suspect_values import Inspection
from auditkit.errors import InputError, PluginError, RefusedError, listing, suggest


@dataclass(frozen=True)
class OutcomeIndex:
    """All that may be known of outcomes before their unlock."""

    samples: list[str]
    targets: list[str]
    """Those found, spelled as asked."""
    measured: Bools
    """Samples by targets."""
    compounds: list[str]
    """For each target, a key that is equal for one compound under two ids."""
    scale: str | None
    inputs: list[InputFile]
    labels: list[str]
    """Each target as its file spells it."""
    note: str = ""
    """What was merged or assumed."""


class CohortReader:
    """Reads one cohort's samples, blocks and outcomes, each only when it is asked for."""

    def __init__(
        self,
        name: str,
        source: Source,
        *,
        base: Path,
        measure: str,
        aliases: Path | None = None,
        lineages: Mapping[str, str] | None = None,
        plugin: str = "",
        endpoints: Sequence[Endpoint] = (),
        synonyms: Mapping[str, str] | None = None,
        exact_ids: bool = False,
        marks_numbers: bool = False,
        rules: ValueRules | None = None,
    ) -> None:
        """With `marks_numbers`, ids that merely count get the cohort's name, as in `lab:7`."""
        self.name, self.source = name, source
        self._synonyms, self._loosely, self._marks_numbers = synonyms, not exact_ids, marks_numbers
        self._endpoints = {endpoint.name: endpoint for endpoint in endpoints}
        self._lineages, self._faults = lineages, Faults(source, plugin)
        self.aliases = None if aliases is None else Path(base, aliases)
        self.units: dict[str, str] = {}
        """For each block read, a sentence on what was assumed and converted."""
        self.unlisted: dict[str, list[str]] = {}
        """For each block read, and "outcomes", the file's samples that the cohort does not list."""
        self._folder = Folder(Path(base, source.path.expanduser()), measure, exact_ids=exact_ids)
        self._rules = self._folder.rules = rules or ValueRules()
        self._uses = OutcomeUses(name, self._folder, self._endpoints.values())
        self._inspection: Inspection | None = None
        """Set only while outcome values are read, and so never for the index."""
        self._blocks: dict[str, Block] = {}

    @property
    def provider(self) -> Provider:
        with self._faults.calling("credit (or the attribute `provider`)"):
            provider = self.source.credit(self._folder)
        self._faults.require(isinstance(provider, Provider), "credit", "an sdk.Provider")
        return provider

    @property
    def inputs(self) -> list[InputFile]:
        """The files read so far."""
        return list(self._folder.inputs.values())

    @property
    def notes(self) -> dict[str, pl.DataFrame]:
        return self._folder.notes

    @property
    def synthetic(self) -> bool:
        """Whether a file named SYNTHETIC.txt lies beside any of its inputs."""
        _ = self.samples
        matrices = [matrix for parts in self._features.values() for matrix in parts]
        paths = [found.data for matrix in matrices for found in self._folder.present(matrix)]
        paths += [found.data for found in self._outcome_files]
        paths += [file.path for file in self.inputs if file.path and file.path != self.aliases]
        folders = {path.parent for path in paths if isinstance(path, Path)}
        return any((folder / "SYNTHETIC.txt").exists() for folder in folders)

    @cached_property
    def samples(self) -> pl.DataFrame:
        samples = self._samples_as_listed
        if not self._marks_numbers:
            return samples
        marked = (pl.col(name).replace(self._marked(samples[name])) for name in ("sample", "group"))
        return samples.with_columns(marked).sort("sample")

    def _marked(self, ids: pl.Series) -> dict[str, str]:
        numbers = ids.filter(counted(ids, after_any_word=True).is_not_null())
        return {number: f"{self.name}:{number}" for number in numbers}

    @cached_property
    def _listed(self) -> ListedIds:
        ids = self._samples_as_listed["sample"]
        marked = self._marked(ids) if self._marks_numbers else {}
        return ListedIds(ids.to_list(), self._loosely, marked)

    def unselected(self) -> list[str]:
        with self._faults.calling("list_unselected"):
            return list(map(str, self.source.list_unselected(self._folder)))

    @cached_property
    def _samples_as_listed(self) -> pl.DataFrame:
        with self._faults.calling("list_samples"):
            listed = self.source.list_samples(self._folder)
        self._faults.require(isinstance(listed, pl.DataFrame), "list_samples", "a Polars DataFrame")
        with blaming(listing(file.name for file in self.inputs) if self.inputs else self.name):
            samples = standardise(listed, self._lineages, loosely=self._loosely)
        if self.aliases:
            table = self._folder.require(self.aliases.absolute())
            self._folder.record(table, table.fingerprint())
        return samples

    @cached_property
    def covariates(self) -> pl.DataFrame | None:
        """The column `sample` and each covariate as text, with a row for each listed sample."""
        listed = self.samples["sample"]
        with self._faults.calling("list_covariates"):
            table = self.source.list_covariates(self._folder)
        if table is None:
            return None
        sound = isinstance(table, pl.DataFrame) and "sample" in table.columns and table.width > 1
        self._faults.require(sound, "list_covariates", "a DataFrame of `sample` and covariates")
        named = pl.col("sample").cast(pl.String).replace(self._listed.in_study)
        table = for_listed(table.with_columns(named) if self._marks_numbers else table, listed)
        with blaming(f"The covariates of {self.name}"):
            return under_rules(table, self._rules)

    @cached_property
    def _features(self) -> dict[str, list[Matrix]]:
        with self._faults.calling("describe_features"):
            described = self.source.describe_features(self._folder)
        wanted = 'an sdk.Matrix for each block, as in {"expression": sdk.Matrix(...)}'
        self._faults.require(isinstance(described, Mapping), "describe_features", wanted)
        blocks = {
            name: list(parts) if isinstance(parts, Sequence) else [parts]
            for name, parts in described.items()
        }
        for matrix in (matrix for parts in blocks.values() for matrix in parts):
            self._faults.require_matrix(matrix, "describe_features", wanted)
        return blocks

    @cached_property
    def _outcomes(self) -> Matrix | None:
        with self._faults.calling("describe_outcomes"):
            matrix = self.source.describe_outcomes(self._folder)
        if matrix is not None:
            self._faults.require_matrix(matrix, "describe_outcomes", "an sdk.Matrix, or None")
        if matrix and callable(matrix.unit):
            raise PluginError(
                f"{type(self.source).__name__} would see outcome values: give their unit by name."
            )
        return matrix

    @property
    def _outcome_files(self) -> list[Found]:
        try:
            return self._folder.present(self._outcomes) if self._outcomes else []
        except InputError:
            return []  # raised again if they are asked for; a projection never asks

    @property
    def block_names(self) -> list[str]:
        """The blocks whose files exist."""
        names = [
            name for name, parts in self._features.items() if any(map(self._folder.present, parts))
        ]
        return names if self.covariates is None else [*names, COVARIATE_BLOCK]

    @property
    def has_outcomes(self) -> bool:
        return self._outcomes is not None

    def block(self, name: str, others: Iterable[Block] = ()) -> Block:
        """The block of this name, for the listed samples that have it. It is read-only.

        If one of `others` is the same, it is returned, so that cohorts of one file share memory.
        """
        if name == COVARIATE_BLOCK and name not in self._blocks and self.covariates is not None:
            with blaming(self.inputs[0].name):
                self._blocks[name] = covariate_block(self.covariates)
            self.units[name] = "Numbers are used as given, and text as one indicator a level."
        if name not in self._blocks:
            if name not in self._features:
                hint = suggest(name, self._features)
                if name == COVARIATE_BLOCK:
                    hint = 'List columns of its samples, as in `covariates = ["age"]`.'
                raise InputError(f'Cohort {self.name} has no block "{name}". {hint}')
            present = self._matrices_of(name)
            read = self._of_listed_samples(name, present, self._read(name, present, outcomes=False))
            self._uses.refuse_features(name, read.block.features)
            read.block.values.flags.writeable = False
            same = (other for other in others if same_block(other, read.block))
            self._blocks[name], self.units[name] = next(same, read.block), read.note
        return self._blocks[name]

    def read_ahead(self, blocks: Iterable[str], progress: Callable[[str, int, int], None]) -> None:
        """Parse these blocks' files side by side. From now on, large files tell `progress`."""
        self._folder.progress, matrices = progress, []
        for name in blocks:
            with suppress(InputError):  # raised again by `block`
                matrices += self._matrices_of(name) if name in self._features else []
        self._folder.parse_ahead([self._advised(one) for one in matrices if not one.ambiguity])

    def _matrices_of(self, block: str) -> list[Matrix]:
        parts = self._features[block]
        present = [
            part
            for part in parts
            if (part.required and self._rules.strict) or self._folder.present(part)
        ]
        present = present or parts[:1]
        self._uses.refuse_files(block, present, self._outcome_files)
        return present

    def _advised(self, matrix: Matrix) -> Matrix:
        return replace(matrix, advice=self._faults.for_text(matrix))

    def outcome_index(self, targets: Sequence[str] | None) -> OutcomeIndex:
        """Which samples have which targets, without the values. None asks for all but endpoints."""
        matrix = self._require_outcomes()
        read = self._read_outcomes(matrix, targets)
        block, files = read.block, self._folder.locate(matrix)
        asked = list(block.features if targets is None else targets)
        with blaming(files[0].name):
            columns = self._target_columns(asked, block.features)
        labels = [block.features[at] for at in columns.values()]
        self._uses.refuse_metadata(matrix, files, labels)
        return OutcomeIndex(
            samples=list(block.samples),
            targets=list(columns),
            measured=~np.isnan(block.values)[:, list(columns.values())],
            compounds=[compound_key(read.compounds.get(label, label)) for label in labels],
            scale=block.unit,
            inputs=[self._folder.input_of(found) for found in files],
            labels=labels,
            note=read.handling,
        )

    def read_outcomes(
        self, index: OutcomeIndex, samples: Sequence[str], inspection: Inspection | None = None
    ) -> Floats:
        """The outcomes, samples by targets, NaN where unmeasured. In a study only the gate asks.

        An `inspection` sets codes and overflows right, and keeps a list of them.
        """
        self._inspection = inspection
        changed = RefusedError(
            f"The outcomes of {self.name} ({listing(file.name for file in index.inputs)}) "
            "have changed since they were indexed. Restore the original."
        )
        try:
            matrix = self._require_outcomes()
            block = self._read_outcomes(matrix, index.labels).block
        except InputError as error:
            # They could be parsed when they were indexed.
            raise RefusedError(f"{changed} {error}") from None
        finally:
            self._inspection = None
        parsed = [self._folder.input_of(found).sha256 for found in self._folder.locate(matrix)]
        if parsed != [file.sha256 for file in index.inputs]:
            raise changed
        row_of = {sample: at for at, sample in enumerate(block.samples)}
        column_of = {label: at for at, label in enumerate(block.features)}
        rows = np.array([row_of.get(sample, -1) for sample in samples], dtype=np.intp)
        columns = np.array([column_of[label] for label in index.labels], dtype=np.intp)
        values = np.full((len(rows), len(columns)), np.nan)
        values[rows >= 0] = block.values[np.ix_(rows[rows >= 0], columns)]
        return values

    def censored_cells(self, index: OutcomeIndex, samples: Sequence[str]) -> Bools:
        """Which of those outcomes rest on a bound: they change if such cells are left out."""
        values = self.read_outcomes(index, samples)
        self._folder.rules = replace(self._rules, censored="gap")
        try:
            return ~np.isnan(values) & (values != self.read_outcomes(index, samples))
        finally:
            self._folder.rules = self._rules

    def outcome_columns(self) -> list[str]:
        """The names of the outcomes' columns, if they have one row for each sample."""
        return clinical_table.columns_of(self._folder, self._require_outcomes())

    def outcomes_offered(self) -> list[str]:
        """What a target could have been named, for a message."""
        try:
            return self.outcome_index(None).targets
        except InputError:  # the table holds more than measurements
            return self.outcome_columns()

    def _read_outcomes(self, matrix: Matrix, targets: Sequence[str] | None) -> Assembled:
        read = OutcomeTable(
            self._folder,
            matrix,
            self._endpoints,
            self._samples_as_listed,
            self._listed,
            as_numbers=lambda one: self._read("outcomes", [one], outcomes=True),
            find_targets=self.find_targets,
        ).read(targets)
        if self._inspection or self._folder.rules != self._rules:  # checked when it was indexed
            return read
        return self._of_listed_samples("outcomes", [matrix], read)

    def _read(self, name: str, matrices: list[Matrix], *, outcomes: bool) -> Assembled:
        listed = self._listed
        parts = []
        for matrix in matrices:
            if matrix.ambiguity and self._rules.strict:
                raise InputError(matrix.ambiguity)
            parsed = self._folder.parse(self._advised(matrix), outcomes=outcomes)
            parsed = for_each_sample(parsed, matrix, self._samples_as_listed)
            file = self._file_name(matrix)
            merging = self._faults.for_repeats(matrix, outcomes=outcomes)
            with blaming(file), self._faults.calling(f"reading {file}", among_ours=True):
                if self._rules.strict:
                    refuse_unlike_repeats(self._folder, parsed, matrix, outcomes=outcomes)
                parts.append(
                    assemble(parsed, matrix, listed, merging, name, self._rules, self._inspection)
                )
        return join(parts, self.aliases)

    def _of_listed_samples(self, name: str, matrices: list[Matrix], read: Assembled) -> Assembled:
        """`read`, unless its ids are not the cohort's."""
        files = listing(map(self._file_name, matrices))
        if not read.block.samples:
            raise InputError(
                f"{files}: It has no value for any sample of cohort {self.name} "
                f"({listing(self._listed.names, 3)}). Its other ids are: "
                f"{listing(read.unlisted, 3) or 'none'}; and along its other side: "
                f"{listing(read.block.features, 3)}. Use the same ids in both, each for one sample."
            )
        if lost := set(read.unlisted) & set().union(*self._folder.columns_read.values()):
            raise InputError(
                f'{files} has the sample "{min(lost)}", whose row stands in place of a '
                f"header in the samples' table of cohort {self.name}. {ADD_A_HEADER}"
            )
        self.unlisted[name] = read.unlisted
        return read

    def _file_name(self, matrix: Matrix) -> str:
        return listing((found.name for found in self._folder.locate(matrix)), 1)

    def _require_outcomes(self) -> Matrix:
        if self._outcomes is None:
            raise InputError(
                f'Cohort {self.name} has no outcomes. Give it some, or the role "projection".'
            )
        return self._outcomes

    def spelled_as_listed(self, ids: Sequence[str]) -> dict[str, str]:
        """The listed sample that each of `ids` names, where it is spelled otherwise."""
        if not self._loosely:
            return {}
        matched = self._listed.match(ids)
        claims = Counter(matched)
        pairs = zip(ids, matched, strict=True)
        return {given: own for given, own in pairs if own and own != given and claims[own] == 1}

    def find_targets(self, wanted: Sequence[str], labels: Sequence[str]) -> list[list[int]]:
        """For each wanted target, the labels that fit it best under this cohort's keys."""
        return target_candidates(
            wanted, labels, self.aliases, self._synonyms, loosely=self._loosely
        )

    def _target_columns(self, asked: list[str], labels: Sequence[str]) -> dict[str, int]:
        targets: dict[int, str] = {}
        for target, found in zip(asked, self.find_targets(asked, labels), strict=True):
            if len(found) > 1:
                options = listing(f'"{labels[at]}"' for at in found)
                raise InputError(f'The target "{target}" could be {options}. Name one in full.')
            if found and targets.setdefault(found[0], target) != target:
                raise InputError(
                    f'The targets "{targets[found[0]]}" and "{target}" are both '
                    f'"{labels[found[0]]}". Keep one.'
                )
        return {target: at for at, target in targets.items()}

"""Reads the samples that `predict` is given, as the blocks that a frozen model takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from auditkit.catalog import Catalog
from auditkit.cohorts.side_files import keys_by_option, plain_cohort, reading_keys
from auditkit.contracts.block import Block
from auditkit.contracts.names import COVARIATE_BLOCK, measured_blocks
from auditkit.contracts.source import Matrix, Wide
from auditkit.data.cohort import CohortReader
from auditkit.data.covariates import covariate_of
from auditkit.data.folder import Folder
from auditkit.data.ids import as_before_r, match_features
from auditkit.data.readers.frames import as_frame
from auditkit.data.readers.spelling import one_spelling
from auditkit.data.readers.value_rules import ValueRules
from auditkit.errors import InputError
from auditkit.modelling.derived import Derivation, blocks_read
from auditkit.protocol.schema import CohortKeys
from auditkit.record.fixed_features import fixed_features
from auditkit.record.study import Record

MIN_COVERAGE: float = CohortKeys.model_fields["min_coverage"].default


@dataclass(frozen=True)
class NewSamples:
    """The inputs of `predict`."""

    features: Any
    """A matrix, or matrices by block."""
    table: Any
    """A table of the samples, with their lineages and covariates; or None."""
    unit: str | Mapping[str, str] | None
    """The unit of the one matrix, or units by block."""
    keys: Mapping[str, Any] = field(default_factory=dict)
    """The keys of a `table` cohort that say how a file is read."""

    @keys_by_option()
    def read(
        self,
        record: Record,
        catalog: Catalog,
        names: Sequence[str],
        labels: Mapping[str, Sequence[str]],
    ) -> tuple[pl.DataFrame, dict[str, Block]]:
        """The listed samples, and the blocks `names`, of which a model uses these `labels`."""
        order = measured_blocks(blocks_read(names, record.protocol.derived_from))
        sealed = fixed_features(record, "derived")
        derived = {name: Derivation.parse(sealed[name]) for name in order if name in sealed}
        wanted = {name: list(labels.get(name, ())) for name in order if name not in derived}
        for derivation in derived.values():
            for name in derivation.inputs.keys() & wanted.keys():
                wanted[name] += derivation.inputs[name]
        cohort = self._cohort(catalog, wanted)
        blocks = {n: cohort.block(n) for n in wanted if wanted[n] or n != COVARIATE_BLOCK}
        for name, block in blocks.items():
            known = list(dict.fromkeys(wanted[name]))
            blocks[name] = replace(block, features=as_before_r(block.features, known))
        for name, derivation in derived.items():
            blocks[name] = derivation.block(name, blocks, None, MIN_COVERAGE)
        return cohort.samples, {name: blocks[name] for name in names if name in blocks}

    def _cohort(self, catalog: Catalog, wanted: Mapping[str, Sequence[str]]) -> CohortReader:
        needed = [name for name in wanted if name != COVARIATE_BLOCK]
        features, samples = self.features, self.table
        if not isinstance(features, Mapping):  # without matrices, it is the table of samples
            features = {needed[0] if needed else COVARIATE_BLOCK: features}
        if samples is None:
            samples = features.get(COVARIATE_BLOCK)
        features = {name: one for name, one in features.items() if name != COVARIATE_BLOCK}
        if set(features) != set(needed):
            blocks = " ".join(f"{name}=FILE" for name in wanted)
            raise InputError(f"The selected model needs exactly these blocks: {blocks}.")
        covariates = list(dict.fromkeys(map(covariate_of, wanted.get(COVARIATE_BLOCK, ()))))
        if samples is None and covariates:
            raise InputError(
                f"The model needs the covariates {', '.join(covariates)}. Give a table of the "
                "samples with those columns, with --samples FILE."
            )
        if samples is None:
            ids = [_ids_in(features[name], wanted[name], dict(self.keys)) for name in needed]
            samples = one_spelling(pl.concat(ids)).unique().to_frame()
        units = dict.fromkeys(needed[:1], self.unit) if isinstance(self.unit, str) else self.unit
        if isinstance(self.unit, str) and len(needed) > 1:
            raise InputError(f"Say which block has that unit, as in {needed[0]}={self.unit}.")
        keys = {**self.keys, "samples": samples, "features": features, "covariates": covariates}
        if units:
            keys["units"] = units
        return plain_cohort(catalog, "to predict", **keys)


def _ids_in(matrix: Any, labels: Sequence[str], keys: dict[str, Any]) -> pl.Series:
    """A matrix's samples, which are on the side that does not name the features."""
    files = Folder(Path(), "")
    files.rules = ValueRules(censored=reading_keys("to predict", keys).censored_values)
    if isinstance(matrix, str | Path):
        paths = files.glob(str(matrix)) if "*" in str(matrix) else []
        if len(paths) > 1 or (paths and "NumReads" in files.header(paths[0])):
            return pl.Series("sample", paths)  # each holds one sample
    elif as_frame(matrix).dtypes[0].is_float():
        raise InputError("The frame has no sample ids. Put them in its first column or its index.")
    layout = Wide(["sample", *map(str, keys.get("annotations", ()))], id="sample")
    parsed = files.parse(Matrix(matrix, layout=layout), outcomes=False)
    sides = [side["id"].drop_nulls().to_list() for side in (parsed.records, parsed.features)]
    ids = min(sides, key=lambda side: (match_features(labels, side) >= 0).sum())
    return pl.Series("sample", ids, pl.String)

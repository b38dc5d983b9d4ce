"""Cell Model Passports: a model list, and matrices with genes in rows under stacked headers."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import polars as pl

from auditkit import sdk

from .. import tidy
from .collection import Collection

# A few cells of release 20250117 hold two numbers, and nothing says which is right. A number whose
# thousands are set off by a space is not such a cell.
TWO_NUMBERS = r"(?![1-9]\d{0,2} \d{3}(\.\d+)?$)[\d.e+-]+ +[\d.e+-]+"
STACKED = sdk.FeaturesInRows(
    stacked=("model_id", "model_name", "dataset_name", "data_source", "source", "qc_pass")
)
ADVICE = "If columns were added or moved, use the file as Cell Model Passports gives it."
HIGHEST_LOG2_TPM = sdk.registry("units")["log2_tpm"]["high"]
GENES_TO_TELL_UNIT = 1000  # among so many, some gene has more than 20 TPM


class Passports(Collection):
    registry = sdk.registry("sanger")["passports"]
    provider = sdk.Provider(**registry["provider"])

    def is_model_list(self, file: sdk.File) -> bool:
        return tidy.has_column(self.files, file, "model_id")

    def model_list(self, named: str | None = None) -> pl.DataFrame:
        file = self.file("samples", named)
        models = self.files.table(
            file,
            *("model_id", "model_name", "patient_id", "model_type", "tissue", "BROAD_ID"),
            optional=("synonyms", "HCMI", "RRID"),
        )
        tidy.require_filled(models, "model_id", key="model_name", file=self.files.find(file))
        tidy.require_unique(models["model_id"], self.files.find(file))
        # Names and synonyms are free text, so only an HCMI id among them identifies a model.
        names = pl.concat_str("model_name", "synonyms", "HCMI", separator=";", ignore_nulls=True)
        return models.with_columns(
            hcmi=names.str.extract_all(tidy.HCMI_ID).list.join(";"),
            broad=pl.col("BROAD_ID")
            .fill_null("")
            .str.extract_all(r"(?i)ACH\p{Pd}\d+")
            .list.join(";"),
        )

    def samples(self) -> pl.DataFrame:
        listed, kind = self.model_list(self.options.samples), self._model_type()
        other_kind = pl.col("model_type").str.to_lowercase().ne_missing((kind or "").lower())
        models = listed.select(
            "model_name",
            sample="model_id",
            group="patient_id",
            stratum="tissue",
            xrefs=tidy.joined_ids("broad", "hcmi", "RRID"),
            linked=pl.col("broad") != "",
            excluded=pl.when(other_kind & (kind is not None)).then(pl.lit("another model type")),
        )
        models = self.mark_overlap(models, "models", {"Models in the list": len(listed)})
        return models.filter(pl.col("excluded").is_null())

    def expression(self) -> sdk.Matrix:
        file = self.file("expression", self.options.expression)
        name = self.files.find(file) or ""
        unit = self.options.expression_unit or self.registry["expression_units"].get(
            PurePath(name).name.split(".")[0]
        )
        return sdk.Matrix(
            file,
            layout=replace(STACKED, spoilt=TWO_NUMBERS),
            unit=unit or (lambda values: _unit_of(values, name)),
            samples=lambda records: self._pick_columns(records, "data_source"),
            features=lambda genes: _gene_labels(genes, by_symbol=True),
            repeated_samples="mean",
            repeated_features="sum",
            advice=ADVICE,
        )

    def outcomes(self) -> sdk.Matrix:
        role = "line_outcomes" if self._model_type() == "Cell Line" else "organoid_outcomes"
        return self.fitness(self.file(role, self.options.outcomes))

    def fitness(self, file: sdk.File, by_name: Mapping[str, str] | None = None) -> sdk.Matrix:
        """A fitness matrix. Its columns go by model id, or else through `by_name`."""
        name = self.files.find(file) or ""
        bayes = "bayesian_factors" in name.lower()
        if "binary_matrix" in name.lower():
            raise sdk.InputError(
                f"{name} holds calls of 0 or 1, not scores. Use the file of fold changes."
            )
        if bayes and not self.options.dependent:
            raise sdk.InputError(
                f"{name} holds Bayes factors, whose sign is not documented. Use the file of fold "
                'changes, or set dependent = "higher" (as others report for this file) or "lower".'
            )
        return sdk.Matrix(
            file,
            layout=STACKED,
            unit="scaled_bayes_factor" if bayes else "fitness_fold_change",
            flip=self.options.dependent == "higher" and bayes,
            samples=lambda records: self._pick_columns(records, "source", by_name),
            features=lambda genes: _gene_labels(genes, by_symbol=False),
            repeated_samples="mean",
            advice=ADVICE,
        )

    def _model_type(self) -> str | None:
        if self.options.model_type or self.options.outcomes:
            return self.options.model_type
        if self.files.find(self.file("organoid_outcomes")):
            return "Organoid"
        return "Cell Line" if self.files.find(self.file("line_outcomes")) else None

    def _pick_columns(
        self, records: pl.DataFrame, maker: str, by_name: Mapping[str, str] | None = None
    ) -> pl.Expr:
        """Columns that passed quality control; Broad's only on request, and after Sanger's."""
        key = "model_id" if by_name is None else "model_name"
        for row in (key, maker):
            if row not in records.columns:
                raise sdk.InputError(
                    f'It has no header row "{row}". Use the file as Cell Model Passports gives it.'
                )
        model = pl.col(key)
        if by_name is not None:
            model = tidy.look_up(model, by_name)
        passed = pl.repeat(True, pl.len())
        if "qc_pass" in records.columns:
            tidy.require_filled(records.drop_nulls(key), "qc_pass", key=key, file=None)
            passed = pl.lit(sdk.as_flag(records["qc_pass"]))
        own = passed & pl.col(maker).str.to_lowercase().ne_missing("broad")
        only_broad = passed & ~pl.col(key).is_in(records.filter(own)[key].to_list())
        return pl.when(own | (only_broad & self.options.broad_data)).then(model)


def _gene_labels(genes: pl.DataFrame, *, by_symbol: bool) -> pl.Expr:
    def named(word: str) -> str | None:
        return next((column for column in genes.columns if word in column.lower()), None)

    symbol, ensembl = named("symbol"), named("ensembl")
    if symbol is None:
        raise sdk.InputError(
            f"No column of gene symbols is among {sdk.listing(genes.columns[1:])}. "
            'Name it "symbol".'
        )
    identifier = tidy.ensembl_gene(ensembl) if ensembl else pl.lit(None, pl.String)
    return (tidy.label_by_symbol if by_symbol else sdk.labelled)(symbol, identifier)


def _unit_of(values: sdk.Floats, file: str) -> str:
    if np.nanmax(values, initial=0) > HIGHEST_LOG2_TPM:
        return "tpm"
    if values.shape[1] >= GENES_TO_TELL_UNIT:
        return "log2_tpm"
    raise sdk.InputError(
        f"{file} has too few genes to tell TPM from log2(TPM + 1). "
        'Set expression_unit = "tpm" or "log2_tpm".'
    )

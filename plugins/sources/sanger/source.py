"""The `sanger` source: chooses between the biobank's files and Cell Model Passports'."""

import polars as pl

from auditkit import sdk

from .biobank import Biobank
from .options import SangerOptions
from .passports import Passports


class Sanger(SangerOptions):
    """Sanger organoids or cell lines: RNA-seq and CRISPR fold changes, with links to Broad."""

    provider = Biobank.provider

    def credit(self, files: sdk.Files) -> sdk.Provider:
        return self._collection(files).provider

    def list_samples(self, files: sdk.Files) -> pl.DataFrame:
        return self._collection(files).samples()

    def describe_features(self, files: sdk.Files) -> dict[str, sdk.Matrix]:
        return {"expression": self._collection(files).expression()}

    def describe_outcomes(self, files: sdk.Files) -> sdk.Matrix | None:
        return (
            self._collection(files).outcomes() if files.measure.lower() == "gene_effect" else None
        )

    def _collection(self, files: sdk.Files) -> Biobank | Passports:
        biobank, passports = Biobank(self, files), Passports(self, files)
        if self.collection:
            return biobank if self.collection == "biobank" else passports
        if files.find(listed := biobank.file("samples", self.samples)):
            return passports if passports.is_model_list(listed) else biobank
        return passports if files.find(passports.file("samples", self.samples)) else biobank

"""The `sanger` source: its options, and which of the two file sets it reads."""

from typing import Literal

import polars as pl

from auditkit import sdk

from .biobank import Biobank
from .passports import Passports


class Sanger(sdk.Source):
    """Sanger organoids or cell lines: RNA-seq and CRISPR fold changes, with links to Broad."""

    provider = Biobank.provider

    collection: Literal["biobank", "passports"] | None = None
    """The file set. By default the biobank's tables, unless only a Passports list is there."""
    samples: str | None = None
    """The file that lists the models, if it has another name or several match."""
    expression: str | None = None
    """The expression file, if it has another name or several match."""
    outcomes: str | None = None
    """The file of CRISPR scores, if it has another name or several match."""
    expression_unit: Literal["tpm", "log2_tpm"] | None = None
    """The unit of the expression file, where its layout and release do not tell."""
    screened_only: bool = True
    """Biobank: leave out organoids with no CRISPR screen. Turn it off for a projection."""
    library: Literal["minLib", "v1_1"] | None = None
    """Biobank: the screen to keep of an organoid that has two. By default, the provider's pick."""
    model_type: Literal["Organoid", "Cell Line"] | None = None
    """Passports: the models to use. By default, the kind whose CRISPR scores are in the folder."""
    broad_data: bool = False
    """Passports: also use profiles and screens made by Broad, which DepMap holds too."""
    dependent: Literal["higher", "lower"] | None = None
    """Passports: which end of a file of Bayes factors means dependent."""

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

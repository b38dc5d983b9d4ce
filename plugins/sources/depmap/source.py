"""A cohort of DepMap's cell lines."""

from dataclasses import replace
from typing import Literal

import polars as pl
from pydantic import Field

from auditkit.sdk import Files, InputError, Matrix, Provider, Source, registry

from . import drugs
from .release import copy_number, release_file, release_matrix

_XREFS = ["SangerModelID", "COSMICID", "RRID", "HCMIID", "ModelIDAlias"]


class DepMap(Source):
    """DepMap cell lines, with CRISPR gene effects or a drug screen."""

    provider = Provider(name="DepMap", url="https://depmap.org")
    advises_author = False

    release: str | None = Field(None, pattern=r"^\d\dQ[1-4]$")
    """Such as "24Q4". The files do not say; the report and OmicsCNGene.csv's scale need it."""
    dataset: Literal["CTD2", "GDSC1", "GDSC2"] | None = None
    """The drug screen, for the measure "auc" or "ln_ic50"."""
    outcomes: str | None = None
    """The outcomes' file, if it was renamed or the folder has several."""
    organoids: Literal["exclude", "include", "only"] = "exclude"
    """Whether organoid models belong to the cohort."""
    copy_number_scale: Literal["linear", "log2"] | None = None
    """The scale of OmicsCNGene.csv, if the release is not known."""
    copy_number_wes: bool = False
    """Take copy number from exomes for the models that have no whole genome."""

    def credit(self, files: Files) -> Provider:
        name = f"DepMap, with drug response from {self.dataset}" if self.dataset else "DepMap"
        sample = {"only": "organoid", "include": "culture"}.get(self.organoids, "")
        return replace(self.provider, name=name, release=self.release or "", sample=sample)

    def list_samples(self, files: Files) -> pl.DataFrame:
        models = files.table(
            release_file(registry("depmap")["models"]),
            optional=[*_XREFS, "ModelType", "GrowthPattern"],
            sample="ModelID",
            group="PatientID",
            stratum="OncotreeLineage",
        )
        # Before ModelType existed, the growth pattern said it.
        kind = pl.coalesce("ModelType", "GrowthPattern").str.to_lowercase()
        organoid = kind.str.contains("organoid|dome").fill_null(False)
        excluded = {
            "exclude": pl.when(organoid).then(pl.lit("an organoid, not a cell line")),
            "only": pl.when(~organoid).then(pl.lit("not an organoid")),
            "include": pl.lit(None),
        }
        digits = pl.col("COSMICID").str.replace_all(r"[.,]0$|\D", "").replace("", None)
        cosmic = pl.format("COSMIC:{}", digits)
        xrefs = pl.concat_str(
            [cosmic if name == "COSMICID" else name for name in _XREFS],
            separator=";",
            ignore_nulls=True,
        )
        return models.select(
            "sample",
            "group",
            "stratum",
            xrefs=xrefs.str.replace_all(",", ";"),
            excluded=excluded[self.organoids],
        )

    def describe_features(self, files: Files) -> dict[str, list[Matrix]]:
        blocks = {
            name: [release_matrix(release_file(block["files"]), block["unit"])]
            for name, block in registry("depmap")["blocks"].items()
        }
        blocks["copy_number"] = copy_number(
            files, self.release, self.copy_number_scale, self.copy_number_wes
        )
        return blocks

    def describe_outcomes(self, files: Files) -> Matrix:
        measure = files.measure.lower()
        if self.dataset and measure in drugs.MEASURES:
            return drugs.drug_response(files, self.dataset, measure, self.outcomes)
        if self.dataset or measure != "gene_effect":
            raise InputError(
                f'The depmap source has no measure "{files.measure}" '
                f"{f'for {self.dataset}' if self.dataset else 'without a dataset'}. "
                'Use "gene_effect" alone, or "auc" with dataset = "CTD2", "GDSC1" or "GDSC2".'
            )
        if "dependency" in (self.outcomes or "").lower().rpartition("/")[2]:
            raise InputError(
                f"{self.outcomes} holds probabilities of dependency, which run the other way. "
                f"Use {registry('depmap')['gene_effect']}."
            )
        file = release_file(self.outcomes or registry("depmap")["gene_effect"])
        return release_matrix(file, "chronos")

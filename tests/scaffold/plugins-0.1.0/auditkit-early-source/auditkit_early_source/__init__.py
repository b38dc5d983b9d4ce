"""The source early-source."""

import polars as pl

from auditkit import sdk


class EarlySourceSource(sdk.Source):
    """Models from one biobank: expression in TPM, and CRISPR log fold changes."""

    provider = sdk.Provider(name="early-source", release="1", doi="")

    def list_samples(self, files: sdk.Files) -> pl.DataFrame:
        return files.table("models.csv", sample="model_id", group="donor", stratum="tissue")

    def describe_features(self, files: sdk.Files) -> dict[str, sdk.Matrix]:
        return {"expression": sdk.Matrix("tpm.csv", unit="tpm")}

    def describe_outcomes(self, files: sdk.Files) -> sdk.Matrix | None:
        return sdk.Matrix("lfc.csv", unit="crispr_lfc") if files.measure == "gene_effect" else None


@sdk.hookimpl
def register_sources(register: sdk.Register[sdk.Source]) -> None:
    register("early-source", EarlySourceSource)

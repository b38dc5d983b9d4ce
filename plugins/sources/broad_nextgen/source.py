"""From Broad's screens to a cohort of models."""

from typing import Literal, get_args

import polars as pl
from pydantic import Field

from auditkit import sdk

from .. import tidy

REGISTRY = sdk.registry("broad_nextgen")
SCREENS = sdk.File("screen_metadata.csv", hint=REGISTRY["hint"])
MODEL_COLUMNS = ("PatientID", "OncotreeLineage", "SangerModelID", "HCMIID", "ModelIDAlias")
ScreenType = Literal["3DO", "2DO", "3DN", "2DN", "2DS"]


class BroadNextGen(sdk.Source):
    """Broad's NextGen models: omics by model, and Chronos gene effect by screen."""

    provider = sdk.Provider(**REGISTRY["provider"])
    advises_author = False

    screen_types: tuple[ScreenType, ...] = Field(("3DO",), min_length=1)
    """The screens to use: 3DO and 2DO are of organoids, 3DN and 2DN of other NextGen models,
    and 2DS of traditional cell lines."""
    models: str | None = None
    """A DepMap Model.csv, which names some of the donors. By default it is used if it lies in
    the folder."""

    def describe(self) -> str:
        return (
            f"Broad NextGen models with a {' or '.join(self.screen_types)} screen that passed "
            "quality control, taking the median where a model had several"
        )

    def list_samples(self, files: sdk.Files) -> pl.DataFrame:
        every = _read_screens(files)
        screens = every.filter(pl.col("ScreenType").is_in(self.screen_types))
        kinds = " or ".join(self.screen_types)
        if screens.is_empty():
            found = sdk.listing(every["ScreenType"].drop_nulls().unique().sort())
            raise sdk.InputError(
                f"{files.find(SCREENS)} has no {kinds} screen. Set screen_types to one of: {found}."
            )
        key = tidy.id_key(pl.col("ModelID"))
        models = screens.group_by(key=key, maintain_order=True).agg(
            pl.col("PassesQC").any(), pl.col("ModelID", *MODEL_COLUMNS).drop_nulls().first()
        )
        for file in self._model_tables(files):
            known = files.table(file, "ModelID", optional=MODEL_COLUMNS)
            tidy.require_unique(known["ModelID"], files.find(file))
            known = known.select(*MODEL_COLUMNS, key=key)
            models = models.join(known, on="key", how="left", maintain_order="left").select(
                "key", "ModelID", "PassesQC", *(pl.coalesce(c, f"{c}_right") for c in MODEL_COLUMNS)
            )

        passed = models.filter("PassesQC")
        donors = passed["PatientID"].drop_nulls()
        tidy.reconcile(
            files,
            {
                "Screens in the metadata": len(every),
                f"{kinds} screens": len(screens),
                f"Models with a {kinds} screen": len(models),
                "Models with no screen that passed quality control": len(models) - len(passed),
                "Models that passed": len(passed),
                "Of those, with a known donor": len(donors),
                "Known donors": donors.n_unique(),
            },
        )
        return models.select(
            sample="ModelID",
            group="PatientID",
            stratum="OncotreeLineage",
            xrefs=tidy.joined_ids("SangerModelID", "HCMIID", "ModelIDAlias"),
            excluded=pl.when(~pl.col("PassesQC")).then(pl.lit("failed screen quality control")),
        )

    def describe_features(self, files: sdk.Files) -> dict[str, list[sdk.Matrix]]:
        # The traditional files are large, and hold a NextGen model only as a second copy.
        prefixes = ["next_gen", "traditional"] if "2DS" in self.screen_types else ["next_gen"]
        return {
            name: [
                sdk.Matrix(
                    sdk.File(f"{prefix}_{block['suffix']}.csv", hint=REGISTRY["hint"]),
                    unit=block["unit"],
                    required=prefix == "traditional",
                )
                for prefix in prefixes
            ]
            for name, block in REGISTRY["blocks"].items()
        }

    def describe_outcomes(self, files: sdk.Files) -> sdk.Matrix | None:
        if files.measure.lower() != "gene_effect":
            return None
        used = _read_screens(files).filter(
            "PassesQC", pl.col("ScreenType").is_in(self.screen_types)
        )
        return sdk.Matrix(
            sdk.File("screen_gene_effect.csv", hint=REGISTRY["hint"]),
            unit="chronos",
            samples=dict(zip(used["screen"], used["ModelID"], strict=True)),
            repeated_samples="median",
        )

    def _model_tables(self, files: sdk.Files) -> list[str]:
        present = [name for name in ("model_metadata.csv", "Model.csv") if files.find(name)]
        return [self.models, *present] if self.models else present


def _read_screens(files: sdk.Files) -> pl.DataFrame:
    name = files.find(SCREENS)
    screens = files.table(
        SCREENS,
        "ModelID",
        "ScreenType",
        "PassesQC",
        optional=MODEL_COLUMNS,
        screen="ScreenID" if tidy.has_column(files, SCREENS, "ScreenID") else 0,
    ).with_columns(pl.col("ScreenType").str.to_uppercase())
    tidy.require_filled(screens, "screen", key="ModelID", file=name)
    tidy.require_unique(screens["screen"], name)
    tidy.require_filled(screens, "ModelID", key="screen", file=name)
    unknown = screens.filter(~pl.col("ScreenType").is_in(get_args(ScreenType)))
    if len(unknown):
        screen, kind = unknown.select("screen", "ScreenType").row(0)
        advice = sdk.suggest(kind, get_args(ScreenType))
        raise sdk.InputError(f'{name}: {screen} has the unknown ScreenType "{kind}". {advice}')
    return screens.with_columns(tidy.flag(screens, "PassesQC", key="screen", file=name))

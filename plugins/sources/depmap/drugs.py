"""Drug response: the portal's exports, its harmonized matrices, and GDSC's fitted curves."""

from collections.abc import Callable

import polars as pl

from auditkit.sdk import (
    File,
    Files,
    InputError,
    Long,
    Matrix,
    column_key,
    labelled,
    listing,
    registry,
)

from .. import tidy
from .release import release_file, release_matrix

_FITTED_COLUMNS = {"auc": "AUC", "ln_ic50": "LN_IC50"}
MEASURES = tuple(_FITTED_COLUMNS)


def drug_response(files: Files, dataset: str, measure: str, chosen: str | None) -> Matrix:
    """A dataset's drug responses. `chosen` names the file, if it was renamed or there are more."""
    names = registry("depmap")["drugs"][dataset]
    forms = [f"{names['export']}*.csv", names["harmonized"]] if measure == "auc" else []
    hint = registry("depmap")["hint"]
    if "fitted" in names:
        forms += [f"{names['fitted']}*.csv", f"{names['fitted']}*.xlsx"]
        hint += " The fitted curves are among GDSC's own bulk downloads."
    if not forms:
        raise InputError(f'{dataset} has no measure "{measure}". Use "auc".')
    file = File(chosen or forms, hint=hint)
    found = files.find(file)
    header = list(map(column_key, files.header(file))) if found else []
    compounds = _usual_names(files)
    if column_key("DRUG_ID") in header:
        return _fitted(files, file, header, dataset, measure, compounds)
    if found and measure != "auc":
        raise InputError(f'{found} holds AUC, not "{measure}". Use GDSC\'s fitted curves.')
    if any(name.startswith("dpc-") for name in header):
        return _harmonized(files, file, dataset)
    return release_matrix(
        file,
        f"auc:{dataset}",
        features=_export_labels(names["export"], names["prefix"]),
        compounds=tidy.look_up(pl.col("id").str.extract(r"\(([^()]+)\)$"), compounds),
        note="A portal export, on the scale that it was given in.",
    )


def _usual_names(files: Files) -> dict[str, str]:
    """The portal's one name for each dataset's id, such as GDSC1:1003, if its table is there."""
    file = registry("depmap")["compounds"]
    if not files.find(file):
        return {}
    rows = files.table(file, "CompoundName", optional=["SampleIDs"]).drop_nulls().rows()
    return {one.strip(): name for name, ids in rows for one in ids.split(";")}


def _export_labels(export: str, prefix: str) -> Callable[[pl.DataFrame], pl.Expr]:
    """The drugs' labels in a portal export, less the dataset's title that may precede each."""

    def labels(features: pl.DataFrame) -> pl.Expr:
        source = pl.col("id").str.extract(r"\((\w+):[^()]+\)$").str.to_uppercase()
        titled = pl.col("id").str.contains(r"^Drug.sensitivity.")
        title = pl.col("id").str.replace_all(" ", "_").str.starts_with(export)
        mine = pl.when(titled).then(title).otherwise(source.fill_null(prefix) == prefix)
        return pl.when(mine).then(pl.col("id").str.replace(r"^Drug.sensitivity.AUC.\([^)]*\).", ""))

    return labels


def _harmonized(files: Files, file: File, dataset: str) -> Matrix:
    stem = registry("depmap")["drugs"][dataset]["harmonized"].removesuffix("AUCMatrix.csv")
    tables = [f"{stem}Log2ViabilityCollapsedConditions.csv", f"{stem}ResponseCurves.csv"]
    table = release_file([registry("depmap")["compounds"], *tables])
    names = dict(
        files.table(table, "CompoundID", "CompoundName")
        .drop_nulls()
        .unique(maintain_order=True)
        .rows()
    )
    return release_matrix(
        file,
        f"auc:{dataset} harmonized",
        features=labelled(tidy.look_up(pl.col("id"), names), "id"),
        note="The portal's harmonized AUC.",
    )


def _fitted(
    files: Files, file: File, header: list[str], dataset: str, measure: str, usual: dict[str, str]
) -> Matrix:
    models = files.table(release_file(registry("depmap")["models"]), "ModelID", "SangerModelID")
    linked = models.drop_nulls()
    shared = linked.select(tidy.id_key(pl.col("SangerModelID"))).is_duplicated()
    if shared.any():
        # One curve must not count as two samples, and nothing says whose it is.
        files.note(
            "ambiguous_links",
            linked.filter(shared).rename({"ModelID": "sample", "SangerModelID": "link"}),
        )
    drug = pl.format(f"{dataset}:{{}}", pl.col("DRUG_ID").str.strip_suffix(".0"))

    def labels(features: pl.DataFrame) -> pl.Expr:
        label = labelled("DRUG_NAME", drug) if "DRUG_NAME" in features.columns else drug
        twice = features.select(pl.exclude("DRUG_NAME")).is_duplicated()
        if twice.any():
            first = features.filter(twice)["DRUG_ID"][0]
            raise InputError(f"The drug with id {first} has two names. Give it one.")
        if "DATASET" not in features.columns:
            return label
        held = features["DATASET"].str.to_uppercase()
        if dataset not in held:
            raise InputError(
                f"It holds {listing(held.drop_nulls().unique().sort())}, not {dataset}."
            )
        return pl.when(held == dataset).then(label)

    columns = [
        "DRUG_ID",
        *(name for name in ("DRUG_NAME", "DATASET") if column_key(name) in header),
    ]
    model_of = {sanger: model for model, sanger in linked.filter(~shared).rows()}
    return Matrix(
        file,
        unit=f"{measure}:{dataset}",
        layout=Long("SANGER_MODEL_ID", columns, _FITTED_COLUMNS[measure]),
        samples=pl.coalesce(tidy.look_up(pl.col("id"), model_of), "id"),
        features=labels,
        compounds=tidy.look_up(drug, usual),
        note="GDSC's fitted curves, joined to models by their Sanger id.",
    )

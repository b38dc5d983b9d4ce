"""STAR count files, and the sample sheet that says whose they are."""

from collections import defaultdict
from dataclasses import replace
from pathlib import PurePath

import polars as pl

from auditkit import sdk

from .. import tidy
from .clinical import survival

REGISTRY = sdk.registry("gdc")
COUNTS = "star_gene_counts.tsv"
HINT = "Get it from the GDC portal's cart, or run `auditkit fetch gdc PROJECT FOLDER`."
LINEAGES = {project: name for name, ids in REGISTRY["projects"].items() for project in ids}


class Gdc(sdk.Source):
    """GDC STAR counts: unstranded TPM, summed by gene symbol before the logarithm."""

    provider = sdk.Provider(**REGISTRY["provider"])
    advises_author = False

    sample_sheet: str | None = None
    """The sample sheet, if it is not the folder's only gdc_sample_sheet*.tsv."""
    lineage: str | None = None
    """The samples' tissue of origin. By default it follows from the project, where known."""
    clinical: str | None = None
    """The portal's clinical.tsv. It gives an endpoint the columns `os_days` and `os_event`, and
    leaves samples of normal tissue out."""

    def credit(self, files: sdk.Files) -> sdk.Provider:
        projects = self._count_files(files)["Project ID"].list.explode().drop_nulls()
        return replace(self.provider, release=", ".join(projects.unique().sort()))

    def list_samples(self, files: sdk.Files) -> pl.DataFrame:
        listed = self._count_files(files)
        project = _sole("Project ID")
        samples = listed.select(
            "sample",
            "excluded",
            group=_sole("Case ID"),
            condition=_sole("condition"),
            project=project,
            stratum=pl.lit(self.lineage) if self.lineage else tidy.look_up(project, LINEAGES),
            # HCMI's models are also at Broad and Sanger, under the id of the case.
            xrefs=_sole("Case ID").str.extract(tidy.HCMI_ID, 0),
        ).unique(maintain_order=True)
        if len(clashes := samples.filter(pl.col("sample").is_duplicated())):
            raise sdk.InputError(
                f"{files.find(self._sheet(files))}: the rows of sample {clashes['sample'][0]} "
                "disagree on its project, case or tissue type. Correct them."
            )
        if self.clinical:  # a patient's survival is a question about the tumour
            normal = pl.when(pl.col("condition") == "Normal").then(pl.lit("normal tissue"))
            samples = samples.with_columns(pl.coalesce("excluded", normal))

        kept = samples.filter(pl.col("excluded").is_null())
        counts = {"Count files in the sample sheet": len(listed), "Samples": len(kept)}
        counts["Cases"] = kept["group"].n_unique()
        for (condition,), part in kept.sort("condition").group_by("condition", maintain_order=True):
            counts[f"Samples: {condition or 'tissue type unknown'}"] = len(part)
            counts[f"Cases: {condition or 'tissue type unknown'}"] = part["group"].n_unique()
        tidy.reconcile(files, counts)
        return samples

    def describe_features(self, files: sdk.Files) -> dict[str, sdk.Matrix]:
        listed = self._count_files(files).filter(pl.col("excluded").is_null())
        located = _locate(files, listed)
        note = "Rows of one symbol were summed, and files of one sample averaged, as TPM."
        # One file speaks for all, as the host refuses files whose genes differ.
        for path in list(located.values())[:1]:
            for comment in files.comments(path):
                if "gene-model:" in comment:
                    note += f" The gene model is {comment.partition(':')[2].strip()}."
        expression = sdk.Matrix(
            located,
            layout=sdk.PerSample(("gene_id", "gene_name"), "tpm_unstranded"),
            unit="tpm",
            samples=dict(listed.select("File ID", "sample").rows()),
            features=_gene_labels,
            repeated_samples="mean",
            repeated_features="sum",
            note=note,
        )
        return {"expression": expression}

    def describe_outcomes(self, files: sdk.Files) -> sdk.Matrix | None:
        return survival(files, self.clinical) if self.clinical else None

    def _sheet(self, files: sdk.Files) -> sdk.File:
        pattern = "gdc_sample_sheet*.tsv"
        if not self.sample_sheet and len(sheets := files.glob(pattern)) > 1:
            raise sdk.InputError(
                f"{self.path} holds several sample sheets: {sdk.listing(sheets)}. "
                f'Name one, as in sample_sheet = "{sheets[-1]}".'
            )
        return sdk.File(self.sample_sheet or pattern, hint=HINT)

    def _count_files(self, files: sdk.Files) -> pl.DataFrame:
        """The sheet's rows for count files. Cells that may list several samples become lists."""
        sheet = self._sheet(files)
        name = files.find(sheet)
        if name and tidy.has_column(files, sheet, "md5"):
            raise sdk.InputError(f"{name} is a manifest, not a sample sheet. {HINT}")
        required = ("File ID", "File Name", "Case ID", "Sample ID")
        optional = ("Project ID", "Data Type", "Tissue Type", "Sample Type")
        every = files.table(sheet, *required, optional=optional)
        tidy.require_filled(every, "File Name", key="File ID", file=name)
        rows = every.filter(pl.col("File Name").str.to_lowercase().str.contains(COUNTS))
        if rows.is_empty():
            kinds = sdk.listing(every["Data Type"].drop_nulls().unique().sort())
            raise sdk.InputError(
                f"{name} lists no STAR count file (*{COUNTS}); its data types are: {kinds}. "
                'Choose open files of the workflow "STAR - Counts" in the portal.'
            )
        for column in ("File ID", "Case ID", "Sample ID"):
            tidy.require_filled(rows, column, key="File Name", file=name)
        tidy.require_unique(rows["File ID"], name)

        tissue = pl.coalesce("Tissue Type", "Sample Type").fill_null("")
        rows = rows.with_columns(
            _items(pl.col("Project ID", "Case ID", "Sample ID")),
            condition=_items(tissue).list.eval(_condition(pl.element())).list.unique(),
        )
        return rows.with_columns(
            sample=pl.col("Sample ID").list.sort().list.join("+"),
            excluded=pl.when(pl.col("Case ID").list.len() > 1)
            .then(pl.lit("one file for several cases"))
            .when(pl.col("condition").list.len() > 1)
            .then(pl.lit("one file for several tissue types")),
        )


def _items(cell: pl.Expr) -> pl.Expr:
    return cell.str.split(",").list.eval(pl.element().str.strip_chars()).list.unique()


def _sole(column: str) -> pl.Expr:
    return pl.when(pl.col(column).list.len() == 1).then(pl.col(column).list.first())


def _condition(kind: pl.Expr) -> pl.Expr:
    """Tumor or Normal, from a tissue type or an older sample type. "Cell Lines" is neither."""
    return (
        pl.when(kind.str.contains(r"(?i)\bnormal\b"))
        .then(pl.lit("Normal"))
        .when(kind.str.contains(r"(?i)\btumou?r\b|metastatic|blood derived cancer"))
        .then(pl.lit("Tumor"))
        .when(kind.str.contains(r"(?i)^(abnormal|peritumoral)$"))
        .then(kind.str.to_titlecase())
    )


def _locate(files: sdk.Files, listed: pl.DataFrame) -> dict[str, str]:
    """Each file's path, whether it lies in the folder named by its id, flat, or deeper down."""
    by_name = defaultdict(list)
    for path in files.glob(f"**/*{COUNTS}*"):
        by_name[PurePath(path).name.removesuffix(".gz")].append(path)
    located, missing = {}, []
    for file_id, name in listed.select("File ID", "File Name").rows():
        found = by_name[name.removesuffix(".gz")]
        found = [path for path in found if PurePath(path).parent.name == file_id] or found
        if found:
            located[file_id] = found[0]
        else:
            missing.append(name)
    if missing:
        raise sdk.InputError(
            f"{len(missing)} of the sample sheet's {len(listed)} count files are missing: "
            f"{sdk.listing(missing, 3)}. Finish the download (`auditkit fetch gdc PROJECT FOLDER` "
            "resumes it), or remove their rows from the sheet."
        )
    tidy.require_unique(pl.Series(located.values(), dtype=pl.String), "The sample sheet")
    return located


def _gene_labels(rows: pl.DataFrame) -> pl.Expr:
    """The genes' labels. STAR's summary rows and Y's copies of X genes get none, and so go."""
    is_gene = ~pl.col("gene_id").str.contains(r"(?i)^N_|_PAR_Y$")
    ensembl = pl.when(is_gene).then(tidy.ensembl_gene("gene_id"))
    tidy.require_unique(rows.select(ensembl).to_series(), "Each STAR count file")
    return tidy.label_by_symbol(pl.when(is_gene).then("gene_name"), ensembl)

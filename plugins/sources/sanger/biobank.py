"""The organoid biobank: its article's supplementary tables, and the files on figshare."""

import polars as pl

from auditkit import sdk

from .. import tidy
from .collection import Collection
from .passports import Passports


class Biobank(Collection):
    registry = sdk.registry("sanger")["biobank"]
    provider = sdk.Provider(**registry["provider"])

    def samples(self) -> pl.DataFrame:
        listed = self._add_passports(self._organoids())
        organoids = listed.select(
            sample="sample_ID",
            group="individual_ID",
            stratum="primary_tumour_type",
            xrefs=tidy.joined_ids(
                "model_id", "broad", pl.col("sample_ID").str.extract(tidy.HCMI_ID, 0)
            ),
            linked=pl.col("overlap_Broad_DepMap") | (pl.col("broad") != ""),
            excluded=pl.when(~pl.col("CRISPR_available") & self.options.screened_only)
            .then(pl.lit("no CRISPR screen"))
            .when(~pl.col("RNAseq_available"))
            .then(pl.lit("no RNA-seq")),
        )
        counts = {
            "Organoids in the biobank": len(listed),
            "With a CRISPR screen": len(listed.filter("CRISPR_available")),
        }
        return self.mark_overlap(organoids, "organoids", counts)

    def expression(self) -> sdk.Matrix:
        file, unit = self.file("expression", self.options.expression), self.options.expression_unit
        name = self.files.find(file)
        if name and tidy.has_column(self.files, file, "sample_ID"):
            return sdk.Matrix(
                file,
                layout=sdk.Wide(id="sample_ID"),
                unit=unit or "log2_tpm",
                features=pl.col("id").str.replace(r"(?i)[_ ]exp$", ""),
                note="The provider removed genes with a mean of 0.1 or less from this file.",
            )
        # The first column is never read as values, so a sample there would be lost.
        first = self.files.header(file)[0] if name else ""
        if first and not first.lower().startswith(("gene", "ensembl")):
            raise sdk.InputError(
                f'{name} starts with the column "{first}". Put "gene" first, or "sample_ID" if '
                "each row is an organoid."
            )
        return sdk.Matrix(
            file,
            layout=sdk.FeaturesInRows(annotations=("gene", "ENSEMBL_ID")),
            unit=unit or "tpm",
            features=tidy.label_by_symbol("gene", tidy.ensembl_gene("ENSEMBL_ID")),
            repeated_features="sum",
        )

    def outcomes(self) -> sdk.Matrix:
        file = self.file("outcomes", self.options.outcomes)
        if name := self.files.find(file):
            if tidy.has_column(self.files, file, "is_depleted"):
                raise sdk.InputError(
                    f"{name} holds calls of 0 or 1, not scores. Use table 6, which has the LFC."
                )
            if "fitness_scores" in name.lower():
                by_name = dict(
                    self._organoids().select("sanger_ID", "sample_ID").drop_nulls().rows()
                )
                return Passports(self.options, self.files).fitness(file, by_name)
        return sdk.Matrix(
            file,
            layout=sdk.Long(("sample_ID", "library"), ("gene", "ensembl_id"), "LFC"),
            unit="crispr_lfc",
            samples=self._one_screen_each,
            features=sdk.labelled("gene", tidy.ensembl_gene("ensembl_id")),
        )

    def _organoids(self) -> pl.DataFrame:
        file = self.file("samples", self.options.samples)
        flags = ("CRISPR_available", "RNAseq_available", "overlap_Broad_DepMap")
        columns = ("sample_ID", "individual_ID", "primary_tumour_type", *flags)
        table = self.files.table(file, *columns, optional=["sanger_ID"]).drop_nulls("sample_ID")
        name = self.files.find(file)
        tidy.require_unique(table["sample_ID"], name)
        return table.with_columns(tidy.flag(table, f, key="sample_ID", file=name) for f in flags)

    def _add_passports(self, organoids: pl.DataFrame) -> pl.DataFrame:
        """Each organoid's Passports and Broad ids, if a model list lies in the folder."""
        passports = Passports(self.options, self.files)
        if not self.files.find(passports.file("samples")):
            return organoids.with_columns(model_id=pl.lit(""), broad=pl.lit(""))
        names = pl.concat_str("model_name", "synonyms", separator=";", ignore_nulls=True)
        key = tidy.id_key(pl.col("sample_ID"))
        ids = (
            passports.model_list()
            .with_columns(sample_ID=names.str.extract_all(r"[^;|]+"))
            .explode("sample_ID")
            .group_by(key=key)
            .agg(pl.col("model_id", "broad").unique(maintain_order=True).str.join(";"))
        )
        found = organoids.with_columns(key=key).join(
            ids, on="key", how="left", maintain_order="left"
        )
        return found.with_columns(pl.col("broad").fill_null(""))

    def _one_screen_each(self, screens: pl.DataFrame) -> pl.Expr:
        """Keep one screen of an organoid that has two, by its ids and library, never its scores."""
        tidy.require_filled(screens, "sample_ID", key="library", file=None)
        sample, library = pl.col("sample_ID"), pl.col("library").str.to_lowercase()
        single = library.n_unique().over(sample) == 1
        twice = screens.filter(~single)["sample_ID"].unique().sort().to_list()
        if self.options.library:
            picks = dict.fromkeys(twice, self.options.library)
        else:
            picks = self.registry["kept_library"] | self._covariate_picks(twice)
        picked = tidy.look_up(sample, picks)
        kept = single | (library == picked.str.to_lowercase())
        if undecided := sorted({*twice} - {*screens.filter(kept)["sample_ID"]}):
            covariates = self.file("covariates")
            raise sdk.InputError(
                f"It has two screens of {sdk.listing(undecided)}, and nothing says which to "
                f'keep. Set library = "minLib" or "v1_1", or add {covariates.names[0]} with its '
                f'column "library". {covariates.hint}'
            )
        return pl.when(kept).then(sample)

    def _covariate_picks(self, organoids: list[str]) -> dict[str, str]:
        file, meanings = self.file("covariates"), self.registry["library_codes"]
        if not (organoids and (name := self.files.find(file))):
            return {}
        table = self.files.table(file, "sample_ID", optional=["library"])
        wanted = list(map(sdk.column_key, organoids))
        table = table.filter(tidy.id_key(pl.col("sample_ID")).is_in(wanted)).drop_nulls()
        tidy.require_unique(table["sample_ID"], name)
        picks = {}
        for organoid, code in table.select("sample_ID", "library").rows():
            picks[organoid] = meanings.get(code.removesuffix(".0"), code)
            if picks[organoid] not in meanings.values():
                raise sdk.InputError(
                    f'{name}: the library of {organoid} is "{code}". '
                    "Write 1 for minLib or 0 for v1_1."
                )
        return picks

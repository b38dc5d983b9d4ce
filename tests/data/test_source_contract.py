import polars as pl
import pytest
from support_data import NAN, SAMPLES, assert_block, assert_outcomes, write

from auditkit.data.cohort import CohortReader
from auditkit.data.samples import standardise
from auditkit.errors import InputError, PluginError
from auditkit.sdk import FeaturesInRows, File, Long, Matrix, PerSample, Provider, Source, labelled


def described(folder, files, features=None, outcomes=None, peek=None):
    class Biobank(Source):
        provider = Provider(name="A biobank")

        def list_samples(self, files):
            if peek:
                files.table(peek)
            return files.table("samples.csv", sample="id", group="patient")

        def describe_features(self, files):
            return {"x": features}

        def describe_outcomes(self, files):
            return outcomes

    write(folder, {"samples.csv": SAMPLES, **files})
    return CohortReader("biobank", Biobank(), base=folder, measure="response")


def test_stacked_headers_over_genes_in_rows(tmp_path):
    content = (
        "name,,a,b,c\nmodel,,S1,S1,S2\nqc,,no,yes,yes\nsymbol,ensembl,,,\n"
        "EGFR,ENSG01,9,1,nan\n,ENSG02,9,2,3\n"
    )
    matrix = Matrix(
        "x.csv",
        layout=FeaturesInRows(stacked=["model", "name", "qc"]),
        samples=pl.when(pl.col("qc") == "yes").then("model"),
        features=labelled("symbol", "ensembl"),
        flip=True,
    )
    block = described(tmp_path, {"x.csv": content}, matrix).block("x")
    assert_block(block, ["EGFR (ENSG01)", "ENSG02"], {"S1": [-1, -2], "S2": [NAN, -3]})


def test_screens_are_mapped_to_samples_and_merged(tmp_path):
    screens = {"a": "S1", "b": "S1", "c": "S1", "d": "S2"}
    matrix = Matrix("y.csv", samples=screens, repeated_samples="median")
    cohort = described(tmp_path, {"y.csv": ",G\na,1\nb,2\nc,9\nd,4\ne,5\n"}, outcomes=matrix)
    assert_outcomes(cohort, ["G"], {"S1": [2], "S2": [4], "S3": [NAN]})


def test_a_long_table_is_filtered_by_its_other_columns(tmp_path):
    content = "sample gene library lfc\nS1 G old 9\nS1 G new 1\nS2 G old 2\n"
    only_or_new = (pl.len().over("id") == 1) | (pl.col("library") == "new")
    layout = Long(["sample", "library"], "gene", "lfc")
    matrix = Matrix("y.csv", layout=layout, samples=pl.when(only_or_new).then("id"))
    assert_outcomes(
        described(tmp_path, {"y.csv": content}, outcomes=matrix), ["G"], {"S1": [1], "S2": [2]}
    )


def test_one_file_for_each_sample(tmp_path):
    matrix = Matrix({"S1": "a", "S2": "b"}, layout=PerSample("gene", "tpm"), unit="tpm")
    files = {"a": "# model\ngene\ttpm\nB\t1\nC\t3\nA\t7\n", "b": "tpm\tgene\n0\tA\n15\tB\n1\tC\n"}
    block = described(tmp_path, files, matrix).block("x")
    assert_block(block, list("BCA"), {"S1": [1, 2, 3], "S2": [4, 1, 0]})
    with pytest.raises(InputError, match="b: Its 1 features are not the 3 of a"):
        described(tmp_path, {"b": "gene\ttpm\nA\t1\n"}, matrix).block("x")


def test_several_files_are_joined_by_gene_id_and_the_first_wins(tmp_path):
    files = {
        "a.csv": ",H3-3A (3020),A (1)\nS1,1,2\n",
        "b.csv": ",B (2),H3F3A (3020)\nS1,9,9\nS2,3,4\n",
    }
    parts = [Matrix("a.csv"), Matrix("absent.csv"), Matrix("b.csv")]
    block = described(tmp_path, files, parts).block("x")
    assert_block(block, ["H3-3A (3020)", "A (1)", "B (2)"], {"S1": [1, 2, NAN], "S2": [4, NAN, 3]})


def test_files_are_chosen_by_preference_and_never_by_chance(tmp_path):
    matrix = Matrix(File(["new_*.csv", "old.csv"], hint="Ask the biobank."))
    assert described(tmp_path, {}, matrix).block_names == []
    with pytest.raises(InputError, match=r"new_\*.csv was not found, nor old.csv. Ask the biobank"):
        described(tmp_path, {}, matrix).block("x")
    assert described(tmp_path, {"old.csv": ",G\nS1,1\n"}, matrix).block("x").values == 1
    assert described(tmp_path, {"new_1.csv": ",G\nS1,2\n"}, matrix).block("x").values == 2
    with pytest.raises(InputError, match="Several files"):
        described(tmp_path, {"new_2.csv": ",G\nS1,3\n"}, matrix).block("x")


def test_a_source_that_would_see_outcomes_is_stopped(tmp_path):
    files = {"y.csv": ",G\nS1,1\n"}
    with pytest.raises(InputError, match="also read as facts"):
        described(tmp_path, files, outcomes=Matrix("y.csv"), peek="y.csv").outcome_index(None)
    with pytest.raises(PluginError, match="would see outcome values"):
        described(tmp_path, files, outcomes=Matrix("y.csv", unit=str)).outcome_index(None)


def test_a_further_column_cannot_take_a_name_that_the_engine_adds():
    with pytest.raises(PluginError, match='own column "origin"'):
        standardise(pl.DataFrame({"sample": ["S1"], "origin": ["Lung"]}))


LONG = {"y.csv": "id,Gene,LFC\nS1,BRAF,1\nS1,BRAF,2\nS2,BRAF,4\n"}


def test_a_long_table_names_the_options_that_read_it(tmp_path):
    def index(**options):
        return described(tmp_path, LONG, outcomes=Matrix("y.csv", **options)).outcome_index(None)

    with pytest.raises(InputError, match=r'"BRAF".*Biobank layout=sdk.Long\(record=.*Otherwise'):
        index()
    with pytest.raises(InputError, match='merge them with repeated_samples="mean"'):
        index(layout=Long("id", "Gene", "LFC"))
    read = index(layout=Long("id", "Gene", "LFC"), repeated_samples="mean")
    assert read.note == "Replicates were averaged (1 sample)."
    with pytest.raises(PluginError, match="repeated_samples is one of: refuse, first, mean"):
        index(repeated_samples="average")
    with pytest.raises(PluginError, match="whose layout is"):
        index(layout="long")
    with pytest.raises(PluginError, match=r"Biobank, reading y.csv failed .*ZeroDivisionError"):
        index(layout=Long("id", "Gene", "LFC"), samples=lambda table: 1 / 0)


@pytest.mark.parametrize(
    ("method", "use"),
    [
        ("credit", "provider"),
        ("list_samples", "samples"),
        ("describe_features", "block_names"),
        ("describe_outcomes", "has_outcomes"),
    ],
)
def test_a_fault_in_a_sources_method_names_the_plugin(method, use, tmp_path):
    cohort = described(tmp_path, {})
    setattr(type(cohort.source), method, lambda self, files: Long(sample="a", target="b"))
    said = rf"Biobank, {method}.*contract.py, line \d+\): TypeError.*takes: record, feature, value"
    with pytest.raises(PluginError, match=said):
        getattr(cohort, use)
    setattr(type(cohort.source), method, lambda self, files: "y.csv")
    with pytest.raises(PluginError, match=f"Biobank, {method} must return"):
        getattr(cohort, use)

import pytest
from support_submission import copy_of

from auditkit.errors import InputError
from auditkit.record.study import Record
from auditkit.report.authors import load_authors
from auditkit.report.checklists.questions import scaffold_authors


@pytest.fixture
def record(tmp_path):
    return Record(copy_of("finished", tmp_path))


def load(record, text, encoding="utf-8"):
    (record.folder / "authors.toml").write_bytes(text.encode(encoding))
    return load_authors(record)


def cite(record, text):
    return load(record, f"[sections]\nA = '''\nFirst line.\n{text}'''").sections["A"][12:]


def test_the_scaffold_is_empty_and_its_examples_work(record):
    text = scaffold_authors(record).read_text(encoding="utf-8")
    authors = load_authors(record)
    assert not (authors.names or authors.sections or authors.answers or authors.not_applicable)
    examples = [line[1:] for line in text.splitlines() if line.startswith("#   {result:")]
    assert examples
    assert "{" not in cite(record, " ".join(examples))


def test_the_scaffold_never_overwrites(record):
    load(record, 'names = ["A"]')
    assert scaffold_authors(record).read_text() == 'names = ["A"]'


def test_citations_are_the_sealed_numbers(record):
    rows = record.table("metrics").filter(cohort="holdout", model="expression", metric="spearman")
    by_target = {row["target"]: row for row in rows.iter_rows(named=True)}
    overall = "{estimate:.3f} (95% CI {low:.3f} to {high:.3f})".format(**by_target[None])
    assert cite(record, "{result: holdout/expression/spearman}") == overall.replace("-", "−")
    cell = "{result: metrics.high, cohort=holdout, model=expression, metric=spearman"
    assert cite(record, cell + "}") == f"{by_target[None]['high']:.3f}"
    assert cite(record, cell + ",\n target==1+1}") == f"{by_target['=1+1']['high']:.3f}"
    assert cite(record, "{result:holdout/samples} by {result: selected}") == "20 by expression"


@pytest.mark.parametrize(
    ("citation", "said"),
    [
        ("{result: holdout/expresion/spearman}", 'Did you mean "holdout/expression/spearman"'),
        ("{result: metric.estimate}", 'Did you mean "metrics"'),
        ("{result: metrics.estimat}", 'Did you mean "estimate"'),
        ("{result: metrics.estimate, target=EGRF}", 'Did you mean "EGFR"'),
        ("{result: metrics.estimate, cohort=holdout}", "Add a key: model, metric"),
        ("{result: selected and so on", "lacks its closing brace"),
        ("{results: holdout/expression/spearman}", "Write {result: holdout/expression/spearman}"),
        ("{holdout/expression/spearman}", "Write {result: holdout/expression/spearman}"),
        ("{holdot/expression/spearman}", "is not a citation"),
        ("{reslut: anything}", "Write {result: anything}"),
        ("{ result : selected }", "Write {result: selected}"),
        ("{result holdout/samples}", "Write {result: holdout/samples}"),
        ("{cite: holdout/samples}", "Write {result: holdout/samples}"),
        ("{metrics.estimate, cohort=holdout}", "Write {result: metrics.estimate, cohort"),
        ("{selected}", "Write {result: selected}"),
        ("[result: holdout/samples]", "Write {result: holdout/samples}"),
        ("result: holdout/samples}", "Write {result: holdout/samples}"),
        ("{results: holdout/samples and so on", "Write {result: holdout/samples}"),
        ("{result: record.__class__}", "no table is named"),
    ],
)
def test_a_bad_citation_names_its_line_and_the_remedy(record, citation, said):
    with pytest.raises(InputError, match=f"authors.toml, line 4: .*{said}"):
        cite(record, citation)


def test_a_locked_result_cannot_be_cited(tmp_path):
    with pytest.raises(InputError, match="no result is named"):
        cite(Record(copy_of("locked", tmp_path)), "{result: holdout/expression/spearman}")


def test_text_is_never_evaluated(record):
    text = r'{{ 7*7 }} {% include "x" %} {0.__class__} ${HOME} <b>&amp; \1 %s'
    text += r" {A, B} {and/or} {kind: targets} \cite{smith.2020} {results} Results: selected genes."
    assert cite(record, text) == text


def test_a_file_saved_on_windows_reads_the_same(record):
    authors = load(record, 'names = "Zoë"\r\n[sections]\r\nA = """a\r\n\r\nb"""\r\n', "utf-8-sig")
    assert (authors.names, authors.sections) == (["Zoë"], {"A": "a\n\nb"})


def test_placeholders_are_not_answers(record):
    text = f'[answers]\na = "TODO"\nb = " ? "\nc = "None."\nd = "{"-" * 60} Yes"'
    assert list(load(record, text).answers) == ["c", "d"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('\nname = ["A"]', 'line 2.*Did you mean "names"'),
        ('[answers]\nethics = "N/A"', "line 2.*give a reason"),
        ('[answers]\nethics = "Yes"\n[not_applicable]\nethics = "Why"', "line 4.*Keep one"),
        ("[answers]\nethics = true", "line 2.*string"),
        ("names = [“A”]", "curly quotes"),
        ("#" * 1_000_001, "larger than 1 MB"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_with_its_cause(record, text, said):
    with pytest.raises(InputError, match=f"authors.toml.*{said}"):
        load(record, text)


def test_another_encoding_is_refused(record):
    with pytest.raises(InputError, match="not UTF-8"):
        load(record, 'names = ["A"]', "utf-16")

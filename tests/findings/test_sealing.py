import json
import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support_stored import AMENDED, STORED
from support_study import Lab

import auditkit
from auditkit import sdk
from auditkit.catalog import Catalog
from auditkit.contracts import text
from auditkit.contracts.formats import PLAIN, Vocabulary
from auditkit.record.findings import FINDINGS, SealedFinding, read_findings, write_findings
from auditkit.record.wording import facts_of
from auditkit.sdk import Figure, Guardrail, Interval, Method, Table, say

WORDING = """
title = "Ranks of {model:model} in {n:count sample}"
label = "{model:model} alone"

[moved]
kind = "limit"
beside_finding = true
observed = "{model:model} moved {@samples} by {shift:signed}."
permitted = "A ranking."
not_supported = "More."
"""
SHIFT = Interval(0.123456, 0.05, 0.2)
ORGANOIDS = Vocabulary({"sample": ("organoid", "organoids")}, {"model": {"rna": "Expression"}})


class Ranks(sdk.Analysis):
    """Reports one row in its own wording."""

    def on_study(self, study):
        yield Guardrail.from_rule("ranks/moved", model="rna", shift=SHIFT)


class RanksPlugin:
    def __init__(self, path):
        self.path = path

    @sdk.hookimpl
    def register_analyses(self, register):
        register("ranks", Ranks)

    @sdk.hookimpl
    def register_wording(self, register):
        register("ranks", self.path)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a release of the plugin with this wording, in place of any earlier one."""

    def install(wording=WORDING):
        monkeypatch.setattr(text, "_PLUGIN_WORDING", {})
        (tmp_path / "wording.toml").write_text(wording, "utf-8")
        plugin = RanksPlugin(tmp_path / "wording.toml")
        Catalog([plugin])
        return plugin

    install()
    return install


def seal(folder, *findings):
    write_findings(folder, [SealedFinding(finding, "ranks") for finding in findings])
    return json.loads((folder / FINDINGS).read_bytes())


def read(folder, vocabulary=PLAIN):
    stored = json.loads((folder / FINDINGS).read_bytes())
    found = read_findings(stored, 0, lambda f: pl.read_parquet(folder / f), lambda _: vocabulary)
    return [one.finding for one in found]


def every_kind(model="rna"):
    title, label = say("ranks/title", model=model, n=np.int64(3)), say("ranks/label", model=model)
    panel = sdk.forest([(label, SHIFT, "plain")], title, title, zero=False)
    return [
        Table("ranks", pl.DataFrame({"x": [1]}), title, "A plain note.", headings={"x": label}),
        Figure("ranks", [replace(panel, marks={label: 0.5})], title, sdk.sentences(title, "Hi.")),
        Method(title),
        Guardrail.from_rule("ranks/moved", model=model, shift=SHIFT, models=[model]),
    ]


def test_a_seal_holds_rules_and_unrounded_values(tmp_path, install):
    _, _, method, row = map(facts_of, seal(tmp_path, *every_kind()))
    assert method["body"]["text"] == {"rule": "ranks/title", "values": {"model": "rna", "n": 3}}
    assert row["body"]["rule"] == "ranks/moved"
    assert row["values"]["shift"] == {"estimate": 0.123456, "low": 0.05, "high": 0.2}


def test_a_studys_own_words_reach_every_text(tmp_path, install):
    seal(tmp_path, *every_kind())
    table, figure, method, row = read(tmp_path, ORGANOIDS)
    [panel], title, label = figure.panels, "Ranks of Expression in 3 organoids", "Expression alone"
    assert {table.title, figure.title, method.text, panel.title, panel.value_label} == {title}
    assert (table.note, figure.caption) == ("A plain note.", f"{title} Hi.")
    assert (table.headings, panel.marks) == ({"x": label}, {label: 0.5})
    assert panel.data.select("label", "series").rows() == [(label, "plain")]
    assert row.observed.startswith("Expression moved organoids by +0.123")
    assert row.beside_finding and row.models == ["rna"]


def test_rewording_changes_the_words_and_no_fact(tmp_path, install):
    before = seal(tmp_path, *every_kind())
    install(WORDING.replace("Ranks of", "Order of").replace(" alone", "").replace("limit", "alert"))
    table, _, _, row = read(tmp_path)
    assert (table.title, row.kind) == ("Order of rna in 3 samples", "alert")
    after = seal(tmp_path, *every_kind())
    assert before != after and [*map(facts_of, before)] == [*map(facts_of, after)]
    assert not any(
        facts_of(old) == facts_of(new)
        for old, new in zip(before, seal(tmp_path, *every_kind("dna")), strict=True)
    )


@pytest.mark.parametrize(
    "later",
    [
        "",
        WORDING.replace("{model:", "{renamed:"),
        WORDING.replace(":model}", ":number}"),
        WORDING.replace(":model}", ":series}"),
    ],
    ids=["retired", "another value", "a number", "a list"],
)
def test_the_sentence_of_the_day_stands_in_for_a_wording_that_does_not_fit(
    tmp_path, install, later
):
    table, _, _, row = findings = every_kind()
    seal(tmp_path, *findings)
    install(later)
    found = read(tmp_path, ORGANOIDS)
    assert (found[0].title, found[3].observed) == (table.title, row.observed)
    assert found[3].kind == "limit"


def test_what_an_analysis_sets_itself_is_kept(tmp_path, install):
    demoted = replace(every_kind()[3], kind="detail")
    plain = Guardrail("Seen {x}.", "Yes.", "No.", kind="alert", calm=True, cohorts=[])
    seal(tmp_path, demoted, plain, Method("As {typed}."))
    row, *rest = read(tmp_path, ORGANOIDS)
    assert row.kind == "detail" and rest == [plain, Method("As {typed}.")]


def test_a_name_is_never_read_as_wording(tmp_path, install):
    name = "{n.__class__} {@samples} |"
    seal(tmp_path, Method(say("ranks/label", model=name)))
    assert read(tmp_path, ORGANOIDS)[0].text == f"{name} alone"


def test_undefined_values_are_sealed_as_null(tmp_path, install):
    row = Guardrail.from_rule("ranks/moved", model="rna", shift=Interval(math.nan, -math.inf, 1))
    [stored] = seal(tmp_path, row)
    assert stored["values"]["shift"] == {"estimate": None, "low": None, "high": 1}
    assert read(tmp_path)[0].observed == row.observed


def test_a_mistake_in_a_rule_is_named(install):
    with pytest.raises(sdk.PluginError, match='"ranks/titel" has no wording'):
        say("ranks/titel")
    with pytest.raises(sdk.PluginError, match=r'"ranks/title" does not fit.*\'n\''):
        say("ranks/title", model="rna")
    with pytest.raises(sdk.PluginError, match=r"wording\.toml"):
        install("title = ")


def test_the_guardrails_table_is_worded_when_it_is_asked_for(tmp_path, install):
    lab = Lab(tmp_path)
    lab.keys["analyses"]["ranks"] = True
    lab.run(plugins=[install()])
    install(WORDING.replace("A ranking.", "An order."))
    table = auditkit.Study(lab.out).table("guardrails")
    assert table.filter(rule="ranks/moved")["permitted"].to_list() == ["An order."]


def test_a_format_1_study_reads_as_it_was_sealed():
    folder = STORED / AMENDED / "study"
    table = auditkit.Study(folder).table("guardrails")
    sealed = pl.concat(map(pl.read_parquet, folder.glob("entries/*/tables/guardrails.parquet")))
    assert table.columns == sealed.columns and len(table) > 10
    assert set(table.rows()) <= set(sealed.rows())

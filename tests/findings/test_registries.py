"""The wording and the code that uses it agree. This file holds the one snapshot of the wording."""

import ast
import os
import re
import tomllib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from string import Formatter

import polars as pl
import pytest

from auditkit.contracts.findings import GUARDRAIL_FLAGS, GUARDRAIL_SENTENCES
from auditkit.contracts.formats import fill
from auditkit.report.tables import set_table
from auditkit.resources import REGISTRIES, registry
from auditkit.sdk import Guardrail, Interval, permutation_p, say

ROOT = Path(__file__).parents[2]
SNAPSHOT = Path(__file__).with_name("wording_snapshot.txt")
SCORE = Interval(0.1015, 0.0637, 0.1357)
TAKE_SENTENCES = ("Table", "Figure", "Panel", "Method", "Guardrail", "forest", "sentences")
EXAMPLES = (3, "name", SCORE, [3], ["name"], [SCORE])


@pytest.fixture(scope="module")
def nodes():
    paths = [*(ROOT / "auditkit").rglob("*.py"), *(ROOT / "plugins").rglob("*.py")]
    return [node for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]


def wordings(kind, rule):
    entry = registry(kind)[rule]
    return [entry] if kind == "texts" else [entry[part] for part in GUARDRAIL_SENTENCES]


def fields(wording):
    """Each value's name and formats, those inside a condition included."""
    for _, name, formats, _ in Formatter().parse(wording):
        if name and formats.startswith("if "):
            yield from ((one, "") for one in re.split("[<~]", name) if one[0] not in "?0")
            yield from fields(formats)
        elif name:
            yield name, formats


def can_be_filled(name, formats):
    for value in EXAMPLES:
        with suppress(TypeError, ValueError, AttributeError, KeyError):
            return isinstance(fill(f"{{{name}:{formats}}}", {name.split(".")[0]: value}), str)
    return False


@pytest.mark.parametrize("kind", ["texts", "guardrails"])
def test_every_rule_has_one_wording_that_can_be_filled(kind):
    files = (REGISTRIES / kind).glob("*.toml")
    names = Counter(rule for path in files for rule in tomllib.loads(path.read_text("utf-8")))
    assert [rule for rule, count in names.items() if count > 1] == []
    every = [(rule, *f) for rule in names for one in wordings(kind, rule) for f in fields(one)]
    assert [field for field in every if not can_be_filled(*field[1:])] == []
    assert not can_be_filled("model", "modle")


def test_guardrails_have_known_keys_and_kinds():
    entries = registry("guardrails").values()
    keys = {key for entry in entries for key in entry}
    assert keys <= {"kind", *GUARDRAIL_SENTENCES, *GUARDRAIL_FLAGS}
    assert {e.get("kind", "detail") for e in entries} == {"alert", "finding", "detail", "limit"}


def test_every_rule_is_used(nodes):
    named = {node.value for node in nodes if isinstance(node, ast.Constant)}
    built = [
        "".join(re.escape(p.value) if isinstance(p, ast.Constant) else ".+" for p in node.values)
        for node in nodes
        if isinstance(node, ast.JoinedStr)
    ]
    built = [pattern for pattern in built if re.search(r"[a-z]\\-|\\-[a-z]", pattern)]
    unnamed = {*registry("texts"), *registry("guardrails")} - named
    assert sorted(r for r in unnamed if not any(re.fullmatch(one, r) for one in built)) == []


def test_every_call_names_a_rule_and_gives_its_values(nodes):
    lacking = {}
    for call in (node for node in nodes if isinstance(node, ast.Call) and node.args):
        called = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        kind, rule = {"say": "texts", "from_rule": "guardrails"}.get(called), call.args[0]
        # The command line has a `say` of its own, which prints sentences.
        if not (kind and isinstance(rule, ast.Constant) and re.fullmatch(r"[\w-]+", rule.value)):
            continue
        wanted = {f[0].split(".")[0] for one in wordings(kind, rule.value) for f in fields(one)}
        given = {keyword.arg for keyword in call.keywords}
        if None not in given and (absent := {w for w in wanted - given if w[0] != "@"}):
            lacking[rule.value] = absent
    assert lacking == {}


def test_no_built_in_analysis_writes_a_sentence_of_its_own():
    written = [
        f"{path.name}:{call.lineno}"
        for path in (ROOT / "plugins" / "analyses").rglob("*.py")
        for call in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") in TAKE_SENTENCES
        for given in (*call.args, *(keyword.value for keyword in call.keywords))
        for part in (given.values if isinstance(given, ast.Dict) else [given])
        if isinstance(part, ast.Constant | ast.JoinedStr)
        and re.match(r"f?'([A-Z]|.* )", ast.unparse(part))
    ]
    assert written == []


@pytest.mark.parametrize(
    ("field", "value", "text"),
    [
        ("{x}", 1250, "1,250"),
        ("{x}", -0.00004, "−0.000040"),
        ("{x}", None, "undefined"),
        ("{x:signed}", SCORE, "+0.102 (95% CI 0.064 to 0.136)"),
        ("{x:negated}", SCORE, "−0.102 (95% CI −0.136 to −0.064)"),
        ("{x.low:number 2}", SCORE, "0.06"),
        ("{x:interval range}", SCORE, "0.102 (range 0.064 to 0.136)"),
        ("{x:.0%}", 0.8, "80%"),
        ("{x:p}", 1e-6, "p < 0.0001"),
        ("{x:count class/classes}", 2, "2 classes"),
        ("{x:model|series|capital}", ["mean", "rna"], "The training mean and rna"),
        ("{x:length|count target}", ["A"], "1 target"),
        ("{x:if {x:model|listing 1}|none}", ["a", "b"], "a and 1 more"),
        ("{x:if some|none}", [], "none"),
    ],
)
def test_formats(field, value, text):
    assert fill(field, {"x": value}) == text


def test_the_wording_reads_as_in_the_snapshot():
    """After rewording, run this with UPDATE_SNAPSHOT=1 and read the file's diff."""
    values = {
        "where": say("layer-holdout"),
        "model": "expression",
        "other": "lineage",
        "references": ["lineage", "mean"],
        "metric": say("metric-macro", metric="spearman"),
        "score": SCORE,
        "difference": Interval(0.0462, -0.0065, 0.0986),
        "known": Interval(0.0012, -0.0465, 0.0486),
        "corrected": None,
        "p_adjusted": 0.08,
        "statistic": 0.099,
        "name": "holdout",
        "count": 7,
        "total": 40,
        "p": permutation_p(0.0004, 9999),
    }
    lines = []
    for rule, entry in sorted(registry("guardrails").items()):
        wanted = {f[0].split(".")[0] for one in wordings("guardrails", rule) for f in fields(one)}
        if rule.startswith(("finding-", "reference-", "candidate-", "permutation-", "holdout-")):
            row = Guardrail.from_rule(rule, **{n: values[n] for n in wanted if n[0] != "@"})
            said = (f"  {getattr(row, part)}" for part in GUARDRAIL_SENTENCES)
            lines += [f"{rule} ({entry.get('kind', 'detail')})", *said]
    if os.environ.get("UPDATE_SNAPSHOT"):
        SNAPSHOT.write_text("\n".join(lines) + "\n", "utf-8")
    assert lines == SNAPSHOT.read_text("utf-8").splitlines()


def test_a_tiny_adjusted_p_is_printed_as_a_bound_and_never_as_zero():
    grid = set_table(pl.DataFrame({"p_adjusted": [1e-15, 0.02]}), {})
    assert [cell.text for cell in grid.columns[0].cells] == ["<0.0001", "0.020"]

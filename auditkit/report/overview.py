"""The tables that the report itself draws from the record, rather than from an analysis."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from auditkit.contracts import words
from auditkit.contracts.findings import Table
from auditkit.contracts.formats import fill
from auditkit.contracts.names import COVARIATE_BLOCK, MEAN, adapted_model
from auditkit.contracts.text import in_words, say
from auditkit.ledger import verifier
from auditkit.ledger.verifier import EXPLORATORY
from auditkit.protocol.sealed import SealedPlugin
from auditkit.record.study import Record
from auditkit.report.endpoints import EndpointFacts
from auditkit.report.evidence import LayerFacts, included, renamed_lineages
from auditkit.report.feature_facts import FeatureFacts
from auditkit.report.score_scope import score_scope
from auditkit.report.statements import Statement, merged

_MOST_MODELS = 5
_MOST_FILES = 8
_SHORT_CELL = 30  # characters, which are quicker to repeat than to refer to
_BETTER = {1: "higher", -1: "lower"}


def _frame(rows: Sequence[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(rows, infer_schema_length=None)


def _plural(record: Record, noun: str) -> str:
    return words.capital(record.vocabulary(None).noun(noun)[1])


def scope_note(record: Record) -> list[str]:
    """What the scores are taken over, unless there is only one target."""
    return [f"Values are {score_scope(record)}."] if record.targets[1:] else []


def optimism_note(layers: Sequence[LayerFacts]) -> list[str]:
    """That the selected candidate's score is the corrected one, and what the plain one was."""
    plain = [
        words.number(score["estimate"])
        for layer in layers
        if layer.corrected and (score := layer.score(layer.corrected["model"]))
    ]
    said = "In development, the selected candidate's score has the optimism of its selection"
    return [f"{said} removed; uncorrected, it was {words.series(plain)}."] if plain else []


def headline(record: Record, layers: Sequence[LayerFacts]) -> Table:
    """The primary metric by layer, for the selected or compared candidates and the references."""
    references = list(record.protocol.references)
    scored = dict.fromkeys(model for layer in layers for model in layer.scores["model"])
    # Adapted predictions are exploratory, so cannot stand in a row under their layer's label.
    adapted = {
        adapted_model(str(record.selected), adapter.name)
        for cohort in record.protocol.cohorts.values()
        for adapter in cohort.adapt
    }
    others = [model for model in scored if model not in {*record.protocol.candidates, *adapted}]
    compared = all(layer.role == "development" for layer in layers) or not record.selected
    candidates = list(record.protocol.candidates) if compared else [str(record.selected)]
    wanted = [model for model in dict.fromkeys([*candidates, *others]) if model in scored]
    # The references and the selected candidate are the last to give way.
    kept = sorted(wanted, key=lambda model: (model != record.selected, model not in references))
    models = [model for model in wanted if model in kept[:_MOST_MODELS]]
    metrics = list(dict.fromkeys(layer.metric for layer in layers))

    def row(
        layer: LayerFacts, title: str, fold: str = "", *, pooled: bool = False
    ) -> dict[str, Any]:
        cells: dict[str, Any] = {
            "layer": title,
            "evidence": layer.status,
            "samples": None if fold or pooled else layer.samples,
            "events": None if fold or pooled else layer.events,
            "metric": layer.metric.title if len(metrics) > 1 else None,
        }
        for place, model in enumerate(models):
            score = (layer.score(model) if pooled else layer.leading_score(model, fold)) or {}
            for suffix, key in (("", "estimate"), ("_low", "low"), ("_high", "high")):
                cells[f"model_{place + 1}{suffix}"] = score.get(key)
        return cells

    rows = []
    for layer in layers:
        rows.append(row(layer, layer.title))
        rows += [row(layer, f"– {fold}", fold) for fold in layer.cohorts_held_out]
        if layer.by == "cohort" and layer.scores.height:
            rows.append(row(layer, "– all predictions", pooled=True))
    frame = _frame(rows).with_columns(pl.col("^model_.*$").cast(pl.Float64))
    alike = len(rows) > 1 and frame["evidence"].n_unique() == 1
    note = [
        *(f"{words.capital(m.title)}: {_BETTER[m.better]} is better." for m in metrics),
        *scope_note(record),
        "Ranges are 95% confidence intervals.",
        *optimism_note(layers),
    ]
    if frame["events"].count():
        note += EndpointFacts(record).event_notes
    if any(record.protocol.splits[layer.split].repeated for layer in layers if layer.split):
        note.append("Seeded repeats give the mean of their folds, with no interval.")
    if len(rows) > len(layers):
        note.append(
            "Where datasets were held out, the first row is the mean of their scores. A dash "
            "introduces one dataset, or the plain score of all predictions, in which a large "
            "dataset counts for more."
        )
    if left_out := len(wanted) - len(models):
        note.append(f"The supplement gives {words.count(left_out, 'further model')}.")
    vocabulary = record.vocabulary(None)
    titles = {model: model_title(record, model) for model in models}
    late = {layer.cohort: record.late_models(layer.cohort) for layer in layers}
    for model in models:
        if where := [cohort for cohort, names in late.items() if model in names]:
            titles[model] = say("late-heading", title=titles[model])
            note.append(in_words(say("late-scores", model=model, cohorts=where), vocabulary))
        scored_in = (one for one in layers if one.evidence != EXPLORATORY and one.score(model))
        names = dict.fromkeys(layer.cohort for layer in scored_in)
        if where := [name for name in names if record.label(name, model=model) == EXPLORATORY]:
            note.append(in_words(say("exploratory-scores", model=model, cohorts=where), vocabulary))
    if alike and models:
        note.append(f"Evidence: {layers[0].status}.")
        frame = frame.drop("evidence")
    return Table(
        "headline",
        frame,
        f"{words.capital(words.series(m.title for m in metrics))} in each test",
        " ".join(note) if models else "Nothing has been evaluated yet.",
        "results",
        {"layer": "Test", "samples": _plural(record, "sample")}
        | {f"model_{place + 1}": titles[model] for place, model in enumerate(models)},
    )


def model_title(record: Record, model: str) -> str:
    label = record.vocabulary(None).name("model-label", model)
    if model in record.protocol.references:
        return label if model == MEAN else f"{label} (reference)"
    chosen = model == record.selected and len(record.protocol.candidates) > 1
    return f"{label} (selected)" if chosen else label


def cohorts(record: Record) -> Table:
    samples = included(record)
    rows = []
    for name, cohort in record.protocol.cohorts.items():
        facts, own = record.cohorts[name], samples.filter(cohort=name)
        provider, measured = facts["provider"], cohort.role != "projection"
        source = " ".join(filter(None, [provider["name"], provider["release"]]))
        blocks = [
            f"{words.spaced(name)} ({block['features']:,})"
            for name, block in facts["blocks"].items()
        ]
        label = record.vocabulary(name).name("cohort-label", name)
        rows.append(
            {
                "cohort": label if label == cohort.role else f"{label} ({cohort.role})",
                "source": "Synthetic" if facts["synthetic"] else source,
                "samples": own.height,
                "groups": own["group"].n_unique(),
                "targets": facts["targets"] + len(record.scored_in(name)) if measured else None,
                "blocks": ", ".join(blocks) or None,
                "scale": facts["scale"] if measured else "not scored",
            }
        )
    note = fill("Counts are of included {@samples}.", {}, record.vocabulary(None))
    if "group" not in record.vocabulary(None).nouns:
        note += " A group is the samples of one person, or samples that could not be told apart."
    if any(COVARIATE_BLOCK in record.cohorts[name]["blocks"] for name in record.protocol.cohorts):
        note += " A covariate of text counts once for each value that it has in the cohort."
    headings = {"blocks": "Features", "scale": "Outcome scale"}
    headings |= {f"{noun}s": _plural(record, noun) for noun in ("sample", "group", "target")}
    if record.protocol.scored:
        headings["targets"] = "Outcomes"
    return Table("cohorts", _frame(rows), "Cohorts and their data", note, "results", headings)


def data_notes(record: Record) -> Table:
    """What was assumed, converted or renamed as the files were read."""
    samples = included(record)
    renamed = [
        f"Lineages in {name} were read as follows: {said}."
        for name in record.protocol.cohorts
        if (said := renamed_lineages(samples.filter(cohort=name)))
    ]
    frame = pl.DataFrame({"note": [*_unit_notes(record), *renamed]})
    return Table("data_notes", frame, "How the files were read")


def _unit_notes(record: Record) -> list[str]:
    """What was assumed or converted, and for which blocks of which cohorts."""
    notes: dict[str, dict[str, list[str]]] = {}
    for cohort in record.protocol.cohorts:
        facts = record.cohorts[cohort]
        of_blocks = [(name, block["note"]) for name, block in facts["blocks"].items()]
        for name, note in [*of_blocks, ("outcomes", facts.get("outcomes_note", ""))]:
            if note:
                notes.setdefault(note, {}).setdefault(cohort, []).append(words.spaced(name))
    said = []
    for note, blocks in notes.items():
        places: dict[str, list[str]] = {}
        for cohort, names in blocks.items():
            places.setdefault(words.series(names), []).append(cohort)
        where = "; ".join(f"{names} in {words.series(within)}" for names, within in places.items())
        said.append(f"{words.capital(where)}: {words.sentence(note)}")
    return said


def _described(plugin: SealedPlugin) -> str:
    return words.capital(words.phrase(plugin.description))


def models(record: Record) -> Table:
    declared, vocabulary = record.protocol.models, record.vocabulary(None)
    features = FeatureFacts(record)
    rows = [
        {
            "model": model_title(record, name),
            "blocks": fill("{all:block|join ,}", {"all": list(model.blocks)}, vocabulary) or "none",
            "learner": _described(model.learner),
            "features": words.capital(features.drawn_on(name)) if model.blocks else None,
        }
        for name, model in declared.items()
    ]
    # A repeat names its model, and not the row above, because readers can sort the table.
    for part in ("learner", "features"):
        first: dict[str | None, str] = {}
        for name, row in zip(declared, rows, strict=True):
            is_long = len(row[part] or "") > _SHORT_CELL
            if is_long and (earlier := first.setdefault(row[part], name)) != name:
                row[part] = f"As for {vocabulary.name('model', earlier)}"
    note = "Candidates are in the protocol's order"
    note += (
        ", which the selection follows. A reference cannot be selected." if record.selected else "."
    )
    return Table("model_specification", _frame(rows), "Candidates and references", note, "results")


def guardrails(statements: Sequence[Statement]) -> Table:
    rows = [
        {
            "observed": words.opening(rule.observed),
            "permitted": rule.permitted,
            "not_supported": rule.not_supported,
        }
        for rule in merged(statements)
    ]
    note = "Fixed rules computed each row from the sealed tables. Like observations share a row."
    headings = {"permitted": "Permitted interpretation"}
    title = "What the results permit, and what they do not support"
    return Table("guardrails", _frame(rows), title, note, "results", headings)


def timeline(record: Record) -> Table:
    current = {entry["seq"] for entry in record.current}
    rows = [
        {
            "seq": entry["seq"],
            "time": entry["time"][:19].replace("T", " "),
            "event": verifier.describe(entry)
            + " (superseded)" * ("stage" in entry and entry["seq"] not in current),
            "manifest_sha256": entry["manifest_sha256"][:16],
        }
        for entry in record.entries
        if entry["event"] != "report"
    ]
    note = "Times are by the author's clock. Earlier reports are left out."
    headings = {"seq": "Entry", "time": "Time (UTC)", "manifest_sha256": "Manifest SHA-256 begins"}
    return Table("ledger", _frame(rows), "The ledger", note, "results", headings)


def inputs(record: Record) -> Table:
    """A file that several cohorts read is listed once."""
    if not record.inputs:
        return Table("inputs", pl.DataFrame(), "")
    frame = (
        _frame(record.inputs)
        .group_by("name", "sha256", maintain_order=True)
        .agg(pl.col("cohort").unique(maintain_order=True).str.join(", "), pl.col("size").first())
        .select("cohort", "name", "size", pl.col("sha256").str.head(16))
    )
    listed = frame.filter(pl.int_range(pl.len()).over("cohort") < _MOST_FILES)
    headings = {"name": "File", "size": "Bytes", "sha256": "SHA-256 begins"}
    note = "The register entry's inputs.json lists every file with its whole digest."
    if left_out := frame.height - listed.height:
        note += f" At most {_MOST_FILES} a cohort are printed, which leaves out {left_out:,}."
    return Table("inputs", listed, "Input files", note, "supplement", headings)

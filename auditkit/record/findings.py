"""How findings are stored in an entry's folder, and read back."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from auditkit.contracts.findings import Figure, Finding, Guardrail, Method, Panel, Table
from auditkit.errors import PluginError

FINDINGS = "findings.json"
_GUARDRAIL_COLUMNS = ("observed", "permitted", "not_supported", "rule", "kind")


@dataclass(frozen=True)
class SealedFinding:
    """A finding, with where it came from and the label that it earned."""

    finding: Finding
    analysis: str
    cohort: str | None = None
    split: str | None = None
    evidence: str = ""
    seq: int = 0


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False).encode() + b"\n"


def write_json(path: Path, value: Any) -> None:
    path.write_bytes(json_bytes(value))


def write_table(folder: Path, name: str, frame: pl.DataFrame, part: int | None = None) -> Path:
    """Store a table, or one numbered part of it."""
    path = folder / "tables" / (f"{name}.parquet" if part is None else f"{name}.{part:03}.parquet")
    path.parent.mkdir(parents=True, exist_ok=True)
    defined(frame).write_parquet(path)
    return path


def defined(frame: pl.DataFrame) -> pl.DataFrame:
    """`frame` with null for every number that is not finite."""
    return frame.with_columns(pl.when(cs.float().is_finite()).then(cs.float()))


def write_findings(
    folder: Path, findings: Sequence[SealedFinding], model_label: Callable[..., str] | None = None
) -> None:
    """Store findings. `model_label(sealed, model)` labels the rows of a table by their model."""
    parts: Counter[str] = Counter()
    stored, guardrails = [], []
    for sealed in findings:
        finding = sealed.finding
        place = {"cohort": sealed.cohort, "split": sealed.split, "evidence": sealed.evidence}
        body = _plain_fields(finding)
        if isinstance(finding, Table):
            if not re.fullmatch(r"[a-z][a-z0-9_]*", finding.name):
                raise PluginError(
                    f'The analysis "{sealed.analysis}" names a table "{finding.name}". '
                    "Use lower-case letters, digits and underscores."
                )
            parts[finding.name] += 1
            root = folder / "outcomes" if finding.discloses_outcomes else folder
            frame = _with_place(finding.frame, sealed, model_label)
            path = write_table(root, finding.name, frame, parts[finding.name])
            body |= {"file": path.relative_to(folder).as_posix(), "columns": finding.frame.columns}
        elif isinstance(finding, Figure):
            body["panels"] = [
                _plain_fields(panel) | {"data": defined(panel.data).to_dict(as_series=False)}
                for panel in finding.panels
            ]
        elif isinstance(finding, Guardrail):
            guardrails.append({column: body[column] for column in _GUARDRAIL_COLUMNS} | place)
        kind = type(finding).__name__.lower()
        stored.append({"type": kind, "analysis": sealed.analysis, **place, "body": body})
    write_json(folder / FINDINGS, stored)
    schema = dict.fromkeys((*_GUARDRAIL_COLUMNS, "cohort", "split", "evidence"), pl.String)
    write_table(folder, "guardrails", pl.DataFrame(guardrails, schema=schema))


def read_findings(
    stored: list[dict[str, Any]], seq: int, read: Callable[[str], pl.DataFrame | None]
) -> Iterator[SealedFinding]:
    """The findings in a parsed findings.json, less the tables that `read` cannot give."""
    for item in stored:
        body = dict(item["body"])
        finding: Finding
        match item["type"]:
            case "table":
                if (frame := read(body.pop("file"))) is None:
                    continue
                finding = Table(frame=frame.select(body.pop("columns")), **body)
            case "figure":
                panels = [
                    Panel(**panel | {"data": pl.DataFrame(panel["data"], strict=False)})
                    for panel in body.pop("panels")
                ]
                finding = Figure(panels=panels, **body)
            case "guardrail":
                finding = Guardrail(**body)
            case _:
                finding = Method(**body)
        place = (item["cohort"], item["split"], item["evidence"])
        yield SealedFinding(finding, item["analysis"], *place, seq)


def _plain_fields(item: Finding | Panel) -> dict[str, Any]:
    values = {field.name: getattr(item, field.name) for field in fields(item)}
    if isinstance(item, Panel):
        marks = ((name, float(at)) for name, at in item.marks.items() if at is not None)
        values["marks"] = {name: at for name, at in marks if math.isfinite(at)}
    return {name: value for name, value in values.items() if name not in ("frame", "data")}


def _with_place(
    frame: pl.DataFrame, sealed: SealedFinding, model_label: Callable[..., str] | None
) -> pl.DataFrame:
    evidence = pl.lit(sealed.evidence, pl.String)
    if model_label and sealed.cohort and frame.schema.get("model") == pl.String:
        labels = {model: model_label(sealed, model) for model in frame["model"].unique()}
        evidence = pl.col("model").replace_strict(labels, default=evidence, return_dtype=pl.String)
    place = {"cohort": sealed.cohort, "split": sealed.split}
    before = [pl.lit(v, pl.String).alias(k) for k, v in place.items() if k not in frame.columns]
    return frame.select(*before, pl.exclude("evidence"), evidence.alias("evidence"))

"""How findings are stored in an entry's folder, and read back."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from auditkit.contracts.findings import Figure, Finding, Guardrail, Method, Panel, Table
from auditkit.contracts.formats import PLAIN, Vocabulary
from auditkit.errors import PluginError
from auditkit.record.wording import reworded_body, sealed_form

FINDINGS = "findings.json"
GUARDRAILS = "guardrails"
_GUARDRAIL_COLUMNS = ("observed", "permitted", "not_supported", "rule", "kind")
_IF_FINITE = pl.when(cs.float().is_finite()).then(cs.float())


@dataclass(frozen=True)
class SealedFinding:
    """A finding, with where it came from and the label that it earned."""

    finding: Finding
    analysis: str
    cohort: str | None = None
    split: str | None = None
    evidence: str = ""
    seq: int = 0
    row_labels: pl.Series | None = field(default=None, compare=False)
    """For a table that is about to be stored: the label of each row, if they may differ."""
    part: str | None = None
    """The `Layer.part` of the layer that it is about."""


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False).encode() + b"\n"


def write_json(path: Path, value: Any) -> None:
    path.write_bytes(json_bytes(value))


def write_table(folder: Path, name: str, frame: pl.DataFrame, part: int | None = None) -> Path:
    """Store a table, or one numbered part of it."""
    path = folder / "tables" / (f"{name}.parquet" if part is None else f"{name}.{part:03}.parquet")
    path.parent.mkdir(parents=True, exist_ok=True)
    defined(frame).write_parquet(buffer := BytesIO())  # twice as fast for a small table
    path.write_bytes(buffer.getbuffer())
    return path


def defined(frame: pl.DataFrame) -> pl.DataFrame:
    """`frame` with null for every number that is not finite."""
    return frame.with_columns(_IF_FINITE)


def write_findings(
    folder: Path, findings: Sequence[SealedFinding], telling_splits: Collection[str] = ()
) -> None:
    """Store findings: findings.json, and a file for each table.

    The `metrics` of single folds of the `telling_splits` get a file that an export withholds.
    """
    parts: Counter[str] = Counter()
    stored = []
    for sealed in findings:
        finding = sealed.finding
        place = {"cohort": sealed.cohort, "split": sealed.split, "evidence": sealed.evidence}
        if sealed.part:
            place["part"] = sealed.part
        body, wording = sealed_form(finding)
        if isinstance(finding, Table):
            if not re.fullmatch(r"[a-z][a-z0-9_]*", finding.name):
                raise PluginError(
                    f'The analysis "{sealed.analysis}" names a table "{finding.name}". '
                    "Use lower-case letters, digits and underscores."
                )
            parts[finding.name] += 1
            root = folder / "outcomes" if finding.discloses_outcomes else folder
            frame = _with_place(finding.frame, sealed)
            by_fold = finding.name == "metrics" and "fold" in frame.columns
            if by_fold and root == folder and sealed.split in telling_splits:
                of_folds = frame.filter(pl.col("fold").is_not_null())
                write_table(folder / "outcomes", finding.name, of_folds, parts[finding.name])
                frame = frame.filter(pl.col("fold").is_null())
            path = write_table(root, finding.name, frame, parts[finding.name])
            body |= {"file": path.relative_to(folder).as_posix(), "columns": finding.frame.columns}
        elif isinstance(finding, Figure):
            for stored_panel, panel in zip(body["panels"], finding.panels, strict=True):
                stored_panel["data"] = defined(panel.data).to_dict(as_series=False)
        kind = type(finding).__name__.lower()
        stored.append({"type": kind, "analysis": sealed.analysis, **place, "body": body, **wording})
    write_json(folder / FINDINGS, stored)
    write_table(folder, GUARDRAILS, guardrails_table(findings))


def guardrails_table(findings: Iterable[SealedFinding]) -> pl.DataFrame:
    """The table `guardrails`: a row for each guardrail among the findings."""
    rows = [
        [getattr(one.finding, column) for column in _GUARDRAIL_COLUMNS]
        + [one.cohort, one.split, one.evidence]
        for one in findings
        if isinstance(one.finding, Guardrail)
    ]
    schema = dict.fromkeys((*_GUARDRAIL_COLUMNS, "cohort", "split", "evidence"), pl.String)
    return pl.DataFrame(rows, schema=schema, orient="row")


def read_findings(
    stored: list[dict[str, Any]],
    seq: int,
    read: Callable[[str], pl.DataFrame | None],
    vocabulary: Callable[[str | None], Vocabulary] = lambda cohort: PLAIN,
) -> Iterator[SealedFinding]:
    """The findings in a parsed findings.json, in today's words and each cohort's `vocabulary`.

    Tables that `read` cannot give are left out.
    """
    for item in stored:
        body = reworded_body(item, vocabulary(item["cohort"]))
        finding: Finding
        labels = None
        match item["type"]:
            case "table":
                if (frame := read(body.pop("file"))) is None:
                    continue
                finding = Table(frame=frame.select(body.pop("columns")), **body)
                if "evidence" in frame.columns and (frame["evidence"] != item["evidence"]).any():
                    labels = frame["evidence"]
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
        yield SealedFinding(
            finding, item["analysis"], *place, seq, row_labels=labels, part=item.get("part")
        )


def _with_place(frame: pl.DataFrame, sealed: SealedFinding) -> pl.DataFrame:
    labels = sealed.evidence if sealed.row_labels is None else sealed.row_labels
    evidence = pl.lit(labels, pl.String)
    place = {"cohort": sealed.cohort, "split": sealed.split}
    if sealed.part and ("target" not in frame.columns or frame["target"].has_nulls()):
        place["part"] = sealed.part
    before = [pl.lit(v, pl.String).alias(k) for k, v in place.items() if k not in frame.columns]
    return frame.select(*before, pl.exclude("evidence"), evidence.alias("evidence"))

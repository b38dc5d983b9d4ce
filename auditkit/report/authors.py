"""The authors' file: names, their own sections and checklist answers, outside the protocol."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from auditkit.contracts.citation import Citation
from auditkit.errors import InputError
from auditkit.protocol.document import Document
from auditkit.protocol.problems import Problems
from auditkit.protocol.schema import Keys
from auditkit.record.study import Record
from auditkit.report import markdown
from auditkit.report.citations import CITATION, Results

AUTHORS = "authors.toml"
DECLARATIONS = {
    "data_access": "Data availability",
    "archive": "Code availability",
    "ethics": "Ethics",
    "funding": "Funding",
    "competing_interests": "Competing interests",
}
"""The answers that journals want in the article itself, with their headings."""
_NO_REASON = re.compile(r"(n\.?/?a|not[ _-]applicable)\W*", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\W*+(todo|tbd|tbc|fixme)?\W*+", re.IGNORECASE)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_work(value: Any) -> Any:
    """A reference that is typed out whole is printed as it stands."""
    if isinstance(value, dict) and "authors" in value:
        return value | {"authors": _listed(value["authors"])}
    return {"title": value} if isinstance(value, str) else value


_Texts = Annotated[list[str], BeforeValidator(_listed)]
_Work = Annotated[Citation, BeforeValidator(_as_work)]


class _AuthorsKeys(Keys):
    names: _Texts = Field(default_factory=list)
    affiliations: _Texts = Field(default_factory=list)
    license: str = ""
    checklists: _Texts | None = None
    add_checklists: _Texts = Field(default_factory=list)
    sections: dict[str, str] = Field(default_factory=dict)
    answers: dict[str, str] = Field(default_factory=dict)
    not_applicable: dict[str, str] = Field(default_factory=dict)
    references: dict[str, _Work] = Field(default_factory=dict)
    sources: dict[str, _Texts] = Field(default_factory=dict)
    words: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class Authors:
    """What the authors wrote, with cited results filled in and empty entries dropped."""

    names: Sequence[str] = ()
    affiliations: Sequence[str] = ()
    license: str = ""
    checklists: Sequence[str] | None = None
    """The checklists to print; None for those that suit the study."""
    add_checklists: Sequence[str] = ()
    sections: Mapping[str, str] = field(default_factory=dict)
    """Markdown, by heading."""
    answers: Mapping[str, str] = field(default_factory=dict)
    not_applicable: Mapping[str, str] = field(default_factory=dict)
    """The reason, by item."""
    references: Mapping[str, Citation] = field(default_factory=dict)
    sources: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The keys of the references that each cohort's data come from."""
    file: str = AUTHORS
    text: str = ""
    source: bytes = b""
    """The file as it is sealed."""

    def problems(self) -> Problems:
        """A collector that points at lines of the file."""
        return Problems(self.file, self.text)


def read_authors(path: Path) -> Authors:
    """The file as written, with citations still in it; nothing, if there is no file."""
    if not path.exists():
        return Authors(file=str(path))
    document = Document.read(path)
    problems = document.problems()
    keys = problems.validate(_AuthorsKeys, document.values) or _AuthorsKeys()
    answers, reasons = _written(keys.answers), _written(keys.not_applicable)
    for table, texts in (("answers", answers), ("not_applicable", reasons)):
        for item in (item for item, text in texts.items() if _NO_REASON.fullmatch(text)):
            problems.add((table, item), f'give a reason, under [not_applicable]: {item} = "Why".')
    for item in sorted(answers.keys() & reasons.keys()):
        problems.add(("not_applicable", item), "it has an answer too. Keep one of the two.")
    problems.raise_any()
    return Authors(
        names=[name.strip() for name in keys.names if name.strip()],
        affiliations=[name.strip() for name in keys.affiliations if name.strip()],
        license=keys.license.strip(),
        checklists=keys.checklists,
        add_checklists=keys.add_checklists,
        sections=_written(keys.sections),
        answers=answers,
        not_applicable=reasons,
        references=keys.references,
        sources=keys.sources,
        file=document.name,
        text=document.text,
        source=path.read_bytes(),
    )


def _written(texts: Mapping[str, str]) -> dict[str, str]:
    return {key: text.strip() for key, text in texts.items() if not _PLACEHOLDER.fullmatch(text)}


def load_authors(record: Record, path: Path | None = None) -> Authors:
    """The authors' file, the study's own by default, with each `{result: NAME}` filled in."""
    authors = read_authors(path or record.folder / AUTHORS)
    results = Results(record)
    uncommented = re.sub(r"(?m)^[ \t]*#.*", "", authors.text.replace("\r\n", "\n"))
    failures: dict[str, str] = {}

    def fail(citation: str, message: object) -> str:
        if len(failures) < 20 and citation not in failures:
            # Within a text, a line may begin with "#" and be no comment.
            within = uncommented if citation in uncommented else authors.text
            line = within.count("\n", 0, max(within.find(citation), 0)) + 1
            failures[citation] = f"{authors.file}, line {line}: {message}"
        return ""

    def value(match: re.Match[str]) -> str:
        try:
            return results.cite(match[1]) if len(failures) < 20 else ""
        except InputError as error:
            return fail(match[0], error)

    def filled(texts: Mapping[str, str], escape: Callable[[str], str] = str) -> dict[str, str]:
        for text in texts.values():
            if unclosed := re.search(r"(?i)\{result:[^\n{]{0,40}", CITATION.sub("{", text)):
                fail(unclosed[0], f'"{unclosed[0]}" lacks its closing brace. Add "}}".')
            else:
                for typed, remedy in islice(results.near_misses(text), 20):
                    fail(typed, remedy)
        return {
            key: CITATION.sub(lambda match: escape(value(match)), text)
            for key, text in texts.items()
        }

    authors = replace(
        authors,
        sections=filled(authors.sections, markdown.literal),
        answers=filled(authors.answers),
        not_applicable=filled(authors.not_applicable),
    )
    if failures:
        raise InputError("\n".join(failures.values()))
    return replace(authors, sections={**authors.sections, **_declarations(authors)})


def _declarations(authors: Authors) -> dict[str, str]:
    """As sections, except where the authors wrote one under that heading themselves."""
    headings = {heading.casefold() for heading in authors.sections}
    return {
        heading: markdown.literal(authors.answers[item])
        for item, heading in DECLARATIONS.items()
        if item in authors.answers and heading.casefold() not in headings
    }

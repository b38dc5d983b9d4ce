"""Writes references as BibTeX, for a reference manager or LaTeX."""

from collections.abc import Mapping
from urllib.parse import quote

from auditkit.contracts.citation import Citation
from auditkit.report.references import bare_doi

# Braces are spelt out, as BibTeX counts even those that follow a backslash.
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_"}
    | {
        "\\": r"\textbackslash{}",
        "{": r"\textbraceleft{}",
        "}": r"\textbraceright{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
    }
)


def bibtex(works: Mapping[str, Citation]) -> str:
    return "\n".join(_entry(key, work) for key, work in works.items())


def _entry(key: str, work: Citation) -> str:
    fields = {
        "author": " and ".join(map(_author, work.authors)),
        "title": f"{{{_text(work.title)}}}",  # the inner braces keep its capitals
        "journal": _text(work.journal),
        "volume": _text(work.volume),
        "pages": "--".join(filter(None, _text(work.pages).replace("–", "-").split("-"))),
        "publisher": _text(work.publisher),
        "year": _text(work.year or ""),
        "doi": _address(bare_doi(work)),
        "url": _address(work.url),
    }
    kind = "book" if work.publisher and work.authors and not work.doi else "misc"
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    return f"@{'article' if work.journal else kind}{{{key},\n{lines}}}\n"


def _author(name: str) -> str:
    """A name without a comma, such as a consortium's, is kept whole."""
    return _text(name) if "," in name or name == "others" else f"{{{_text(name)}}}"


def _text(value: str | int) -> str:
    return " ".join(str(value).split()).translate(_LATEX)


def _address(text: str) -> str:
    return quote(text, safe=":/?#[]@!$&'()*+,;=%<>")

"""The Markdown of the authors' sections: emphasis, lists, links and citations, and no HTML."""

import re
from collections.abc import Iterable
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markupsafe import Markup

KEY = re.compile(r"[\w:.+-]+")
_CITATION = re.compile(rf"\[ ?@{KEY.pattern}(?:[;,]?\s*@{KEY.pattern})* ?\]")
# Pictures are left out, so that nothing which an author names is ever fetched.
_RULES = ("emphasis", "list", "escape", "backticks", "link", "autolink", "newline")
MARK = re.compile(r"<!--cite ([^<>]*)-->")
"""Stands where a citation's numbers will. Text is escaped, so it cannot make one."""


def mark(keys: Iterable[str]) -> Markup:
    listed = " ".join(keys)
    return Markup("<!--cite {}-->").format(listed) if listed else Markup()


def to_html(text: str) -> Markup:
    return Markup(_parser().render(text))


def literal(text: str) -> str:
    """Markdown that prints as `text`. An underscore within a word means nothing already."""
    return re.sub(r"[\\*`\[<]|\b_|_\b", r"\\\g<0>", text)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("zero").enable(_RULES)
    parser.inline.ruler.before("link", "citation", _read_citation)
    return parser


def _read_citation(state: StateInline, silent: bool) -> bool:
    if not (match := _CITATION.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("html_inline", "", 0).content = str(mark(KEY.findall(match[0])))
    state.pos = match.end()
    return True

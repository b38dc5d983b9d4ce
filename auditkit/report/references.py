"""The works that a report cites, numbered in the order in which it first cites them."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from html import escape
from itertools import groupby
from urllib.parse import quote

from markupsafe import Markup

from auditkit.contracts import words
from auditkit.contracts.citation import Citation
from auditkit.errors import suggest
from auditkit.record.study import Record
from auditkit.report import markdown
from auditkit.report.authors import Authors
from auditkit.resources import registry

_LIST_PLACE = "<!--references-->"
_PARAGRAPH = re.compile(r'<p(?: id="[^"]*")?>.*?</p>', re.DOTALL)
_TAG = re.compile(r"(<[^<>]*>)")


class Bibliography:
    """Every work that the report on `record` may cite: built in, the plugins' and the authors'.

    Templates leave a mark for each citation, and `numbered` turns a page's marks into numbers.
    """

    place = Markup(_LIST_PLACE)
    """Where a template wants the list of references."""

    def __init__(self, record: Record, authors: Authors) -> None:
        self.works = {**_built_in("methods"), **_built_in("data")}
        self._methods = list(_built_in("methods"))
        self._data: dict[str, list[str]] = {name: [] for name in record.protocol.cohorts}
        self._plugins: dict[str, list[str]] = {}
        self._add_plugins(record)
        self._add_providers(record)
        for key, work in authors.references.items():  # theirs mends a built-in one of its key
            known = self.works.get(key)
            terms = work.terms or (known.terms if known else ())
            self.works[key] = work.model_copy(update={"terms": terms})
            if work.terms:
                self._methods.append(key)
        self._check(authors)
        self._data |= {cohort: list(keys) for cohort, keys in authors.sources.items()}

    def _add_plugins(self, record: Record) -> None:
        for cited in record.environment.get("citations", ()):
            work = Citation(**cited["work"])
            key = "-".join(markdown.KEY.findall(cited["key"])) or "work"
            while self.works.setdefault(key, work).title.casefold() != work.title.casefold():
                key += "+"  # two works under one key
            if not cited["cohort"]:
                self._methods.append(key)
                self._plugins.setdefault(f"{cited['kind']} “{cited['name']}”", []).append(key)
            elif not record.cohorts[cited["cohort"]]["synthetic"]:
                self._data[cited["cohort"]].append(key)

    def _add_providers(self, record: Record) -> None:
        """Synthetic data come from no provider, though they may be in a provider's format."""
        for cohort, keys in self._data.items():
            if record.cohorts[cohort]["synthetic"]:
                continue
            provider = record.cohorts[cohort]["provider"]
            for key, work in _built_in("data").items():
                if any(term in provider["name"] for term in work.terms):
                    keys.append(key)
            if provider["doi"] or provider["url"]:
                title = ", ".join(filter(None, [provider["name"], provider["release"]]))
                key = "-".join(re.findall(r"[a-z0-9]+", f"data {title}".lower()))
                self.works[key] = Citation(title=title, doi=provider["doi"], url=provider["url"])
                keys.append(key)

    def _check(self, authors: Authors) -> None:
        problems = authors.problems()
        for key in authors.references:
            if not markdown.KEY.fullmatch(key):
                problems.add(("references", key), "use only letters, digits, _ and - in a key.")
        cited = {("sources", cohort): keys for cohort, keys in authors.sources.items()}
        for title, text in authors.sections.items():
            cited["sections", title] = _keys_in(markdown.to_html(text))
        for place, keys in cited.items():
            for key in [key for key in keys if key not in self.works][:20]:
                advice = f"Add it under [references]. {suggest(key, self.works)}"
                problems.add(place, f'no reference has the key "{key}". {advice}')
        for cohort in authors.sources:
            if cohort not in self._data:
                advice = suggest(cohort, self._data)
                problems.add(("sources", cohort), f"there is no such cohort. {advice}")
        problems.raise_any()

    def cite(self, *keys: str) -> Markup:
        return markdown.mark(key for key in keys if self.works[key])

    def data(self, cohort: str) -> Markup:
        """Cites a cohort's data, or nothing if neither its source nor the authors name any."""
        return self.cite(*self._data.get(cohort, ()))

    def sources(self, cohort: str) -> list[Citation]:
        return [self.works[key] for key in self._data.get(cohort, ())]

    def with_methods_cited(self, html: str) -> Markup:
        """Cites each method where a plain paragraph of `html` first names it."""
        waiting = {key: _pattern(self.works[key].terms) for key in self._methods}

        def in_paragraph(paragraph: re.Match[str]) -> str:
            parts = _TAG.split(paragraph[0])
            for at in range(0, len(parts), 2):
                found = {key: pattern.search(parts[at]) for key, pattern in waiting.items()}
                ends = [(match.end(), key) for key, match in found.items() if match]
                for end, key in sorted(ends, reverse=True):
                    parts[at] = f"{parts[at][:end]}{self.cite(key)}{parts[at][end:]}"
                    del waiting[key]
            return "".join(parts)

        html = _PARAGRAPH.sub(in_paragraph, str(html))
        unnamed = [
            f"the {escape(plugin)}{self.cite(*left)}"
            for plugin, keys in self._plugins.items()
            if (left := [key for key in keys if key in waiting])
        ]
        if unnamed:
            before, end, after = html.rpartition("</p>")
            html = f"{before} We also used {words.series(unnamed, len(unnamed))}.{end}{after}"
        return Markup(html)

    def cited_in(self, html: str) -> dict[str, Citation]:
        """The works that a `numbered` page lists, in their order."""
        keys = re.findall(r'<li id="reference-([^"]+)">', html)
        return {key: self.works[key] for key in keys}

    def numbered(self, html: str) -> str:
        """The page with numbers for its marks, and with the list of references in its place."""
        keys = _keys_in(html)
        numbers = {key: number for number, key in enumerate(keys, 1)}

        def link(number: int) -> str:
            return f'<a href="#reference-{keys[number - 1]}">{number}</a>'

        def bracket(marks: re.Match[str]) -> str:
            cited = sorted(numbers[key] for key in _keys_in(marks[0]))
            runs = []
            for _, pairs in groupby(enumerate(cited), lambda pair: pair[1] - pair[0]):
                run = [link(number) for _, number in pairs]
                runs += [f"{run[0]}–{run[-1]}"] if len(run) > 2 else run
            return f'\u00a0<span class="citation">[{",".join(runs)}]</span>'

        html = re.sub(f" ?(?:{markdown.MARK.pattern})+", bracket, html)
        items = "".join(f'<li id="reference-{k}">{formatted(self.works[k])}</li>\n' for k in keys)
        listed = f'<ol class="references">\n{items}</ol>' if keys else "<p>No work is cited.</p>"
        return html.replace(_LIST_PLACE, listed, 1)


@cache
def _built_in(kind: str) -> Mapping[str, Citation]:
    return {key: Citation(**work) for key, work in registry("references")[kind].items()}


def _keys_in(html: str) -> list[str]:
    return list(dict.fromkeys(" ".join(markdown.MARK.findall(html)).split()))


def _pattern(terms: Iterable[str]) -> re.Pattern[str]:
    """Matches any of the terms in escaped text: as whole words, with any apostrophe and case."""
    spelt = (
        re.sub("'|’", "(?:'|’|&#39;)", re.escape(escape(term, quote=False))).replace(r"\ ", r"\s+")
        for term in terms
        if term.strip()
    )
    return re.compile(rf"(?<![\w“])(?:{'|'.join(spelt) or '(?!)'})s?(?![\w'’&-])", re.IGNORECASE)


def bare_doi(work: Citation) -> str:
    return re.sub(r"(?i)^(https?://(dx\.)?doi\.org/|doi: ?)", "", work.doi.strip())


def formatted(work: Citation) -> Markup:
    """As in "Zou, H., Hastie, T. Title. Journal 67, 301–320 (2005). doi:…"."""
    names = ", ".join(work.authors).replace(", others", " et al.")
    within = ", ".join(str(part) for part in (work.volume, work.pages, work.publisher) if part)
    journal = Markup("<i>{}</i>").format(work.journal) if work.journal else ""
    issue = Markup(" ").join(filter(None, [journal, within, f"({work.year})" if work.year else ""]))
    parts = [_closed(names), _closed(work.title), issue and issue + "."]
    if doi := bare_doi(work):
        parts.append(Markup('<a href="https://doi.org/{}">doi:{}</a>').format(quote(doi), doi))
    elif work.url.startswith(("https://", "http://")):
        parts.append(Markup('<a href="{0}">{0}</a>').format(work.url))
    else:
        parts.append(work.url)
    return Markup(" ").join(filter(None, parts))


def _closed(text: str) -> str:
    text = text.strip()
    return text if not text or text[-1] in ".?!" else f"{text}."

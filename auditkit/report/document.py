"""Fills the templates. One source gives the web page, the article and its supplement."""

import base64
import re
import string
import traceback
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import jinja2
from markupsafe import Markup

from auditkit import DISTRIBUTION
from auditkit.contracts.formats import fill
from auditkit.errors import InputError
from auditkit.ledger import verifier
from auditkit.record.study import Record
from auditkit.report.authors import Authors
from auditkit.report.bibtex import bibtex
from auditkit.report.cache import ReportCache
from auditkit.report.checklists.filling import Checklist
from auditkit.report.exhibits import NumberedFigure, list_exhibits
from auditkit.report.first_page import Abstract, first_pages
from auditkit.report.fonts import embedded_fonts
from auditkit.report.methods import MethodFacts
from auditkit.report.outline import ARTICLE, SUPPLEMENT, WHOLE, Outline
from auditkit.report.page_data import PageData
from auditkit.report.pdf import Printer
from auditkit.report.references import Bibliography
from auditkit.report.templating import report_environment
from auditkit.report.vocabulary import worded

HTML, PDF, SUPPLEMENT_PDF = verifier.REPORTS
ARTICLE_TEXT, BIBTEX = "article.html", "references.bib"
_SCRIPTS_LETTERS = string.printable
"""The scripts write text of their own. Other letters fall back to the reader's fonts."""
_FONTS_PLACE = "<!--fonts-->"
_LINK = re.compile(r'<a [^>]*?href="#([^"]+)"[^>]*>(.*?)</a>', re.DOTALL)


class Document:
    """The report on one record. Each figure is drawn once, however often it is set.

    Unless `cached`, nothing is taken from the user's cache. The bytes are the same either way.
    """

    def __init__(
        self,
        record: Record,
        authors: Authors,
        checklists: Sequence[Checklist],
        *,
        paper: str,
        templates: Path | None,
        cached: bool = True,
    ) -> None:
        record = worded(record, authors)
        self.exhibits = exhibits = list_exhibits(record)
        self.summaries = list(first_pages(exhibits.statements, exhibits.layers))
        self.summary = self.summaries[0]
        """The one that is set."""
        self._cache = ReportCache(in_use=cached)
        self._bibliography = bibliography = Bibliography(record, authors)
        self._environment = report_environment(templates, bibliography, self._cache)
        has_models = bool(record.protocol.candidates)
        self._outline = Outline(exhibits, checklists, authors.sections, has_models=has_models)
        self._environment.globals |= {
            "record": record,
            "protocol": record.protocol.as_dict(),
            "title": record.protocol.title,
            "authors": authors,
            "bibliography": bibliography,
            "checklists": checklists,
            "exhibits": exhibits,
            "page": PageData(record, exhibits.layers),
            "layers": exhibits.layers,
            "outline": self._outline,
            "facts": MethodFacts(record),
            "abstract": Abstract(record, exhibits.statements, exhibits.layers),
            "say": lambda wording, cohort=None, /, **values: fill(
                wording, values, record.vocabulary(cohort)
            ),
            "fonts_place": Markup(_FONTS_PLACE),
            "paper": paper,
            "version": version(DISTRIBUTION),
            "picture": self._picture,
        }

    def fit_summary(self, printer: Printer) -> None:
        """Keep the fullest summary that fits on one page."""
        for summary in self.summaries:
            self.summary = summary
            if printer.count_pages(self.render("print", ARTICLE, first_page_only=True)) == 1:
                return

    def for_print(self, volume: str = ARTICLE) -> str:
        """One volume. What it cites of the other keeps its number, and loses its link."""
        page = self.render("print", volume)
        anchors = set(re.findall(r' id="([^"]+)"', page))
        return _LINK.sub(lambda link: link[0] if link[1] in anchors else link[2], page)

    def files(self, printer: Printer | None, *, fit: bool = True) -> dict[str, bytes]:
        """All that is set, by file name. `fit` first chooses the summary that fits its page."""
        printing = {}
        with ThreadPoolExecutor(2) as pool:  # Typst works without Python's lock
            if printer:
                printing[SUPPLEMENT_PDF] = pool.submit(printer.print, self.for_print(SUPPLEMENT))
                if fit:
                    self.fit_summary(printer)
            article = self.for_print(ARTICLE)
            if printer:
                printing[PDF] = pool.submit(printer.print, article)
            page = self.for_screen()
            texts = {HTML: page.encode(), **self.for_export(article, page)}
        return texts | {name: printing[name].result() for name in sorted(printing)}

    def for_screen(self) -> str:
        page = self.render("screen")
        fonts = embedded_fonts(page + _SCRIPTS_LETTERS, self._cache)
        return page.replace(_FONTS_PLACE, f"<style>{fonts}</style>", 1)

    def for_export(self, article: str, page: str) -> dict[str, bytes]:
        """The article's text, which the manuscript is made from, and all that `page` cites."""
        text = re.sub(r'(?s)<style>.*?</style>| src="data:[^"]*"', "", article)
        cited = bibtex(self._bibliography.cited_in(page))
        return {ARTICLE_TEXT: text.encode(), BIBTEX: cited.encode()}

    def render(self, medium: str, volume: str = WHOLE, *, first_page_only: bool = False) -> str:
        try:
            page = self._environment.get_template("report.html").render(
                medium=medium,
                volume=volume,
                outline=self._outline.of(volume),
                summary=self.summary,
                first_page_only=first_page_only,
            )
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            at = [frame for frame in frames if frame.filename.endswith(".html")][-1:]
            # A fault in our own code, which a template merely called, is not the template's.
            if not at or not (isinstance(error, jinja2.TemplateError) or at[0] is frames[-1]):
                raise
            raise InputError(
                f"{at[0].filename}, line {at[0].lineno}: {error}\nCorrect the template."
            ) from None
        return self._bibliography.numbered(page)

    def _picture(self, figure: NumberedFigure, medium: str) -> Markup:
        narrow = figure.for_phone if medium == "phone" else None
        name = f"{figure.anchor}-phone" if narrow else figure.anchor
        svg = (narrow or figure.drawing).canvas.svg(name, figure.alt)
        if medium != "print":  # inline, so that it has the page's fonts
            return Markup(svg)
        # As an image it skips the HTML parser and the cascade.
        data = base64.b64encode(svg.encode()).decode()
        return Markup('<img src="data:image/svg+xml;base64,{}" alt="{}">').format(data, figure.alt)

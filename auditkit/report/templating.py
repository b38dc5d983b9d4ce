"""The Jinja environment of the report's templates, whose compiled form is kept between reports."""

from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket
from markupsafe import Markup

from auditkit.contracts import words
from auditkit.ledger import verifier
from auditkit.report import emphasis, evidence, markdown
from auditkit.report.cache import ReportCache
from auditkit.report.first_page import plainly
from auditkit.report.references import Bibliography
from auditkit.report.statements import merged
from auditkit.report.tables import set_table
from auditkit.report.widths import fit_columns
from auditkit.resources import TEMPLATES

BUILT_IN = TEMPLATES / "report"


class _CompiledTemplates(jinja2.BytecodeCache):
    def __init__(self, cache: ReportCache) -> None:
        self._cache = cache

    def load_bytecode(self, bucket: Bucket) -> None:
        if compiled := self._cache.load(*self._key(bucket)):
            bucket.bytecode_from_string(compiled)

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._cache.store(bucket.bytecode_to_string(), *self._key(bucket))

    def _key(self, bucket: Bucket) -> tuple[object, ...]:
        """The template's name, file and text, and the Jinja and Python that compile it."""
        return bucket.key, bucket.checksum, jinja2.__version__, MAGIC_NUMBER


def report_environment(
    templates: Path | None, bibliography: Bibliography, cache: ReportCache
) -> jinja2.Environment:
    """A lab's folder comes first; "auditkit/NAME" always names the built-in file."""
    built_in = jinja2.FileSystemLoader(BUILT_IN)
    own = [jinja2.FileSystemLoader(templates)] if templates else []
    loader = jinja2.ChoiceLoader([*own, built_in, jinja2.PrefixLoader({"auditkit": built_in})])
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_CompiledTemplates(cache),
    )
    filters = {"cited": bibliography.with_methods_cited, "markdown": markdown.to_html}
    environment.filters |= {name: _at_rendering(apply) for name, apply in filters.items()}
    helpers: dict[str, Any] = {
        "asset": lambda name: Markup(loader.get_source(environment, name)[0]),
        "set_table": set_table,
        "fit_columns": fit_columns,
        "words": words,
        "held_out": evidence.held_out,
        "scheme": evidence.scheme,
        "merged": merged,
        "emphasis": emphasis,
        "plainly": plainly,
        "trust_options": verifier.TRUST_OPTIONS,
    }
    environment.globals |= helpers
    return environment


def _at_rendering(apply: Any) -> Any:
    """Jinja applies a plain filter to fixed text as it compiles, so one study's result would be
    kept for the next. It cannot do so with a filter that takes the context."""
    return jinja2.pass_context(lambda _, *values, **options: apply(*values, **options))

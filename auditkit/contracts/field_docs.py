"""The docstrings under a model's fields, read from its source only when someone asks for them.

Pydantic can read them as each class is made, but that doubles the time that plugins take to load.
"""

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, GetJsonSchemaHandler


class Documented(BaseModel):
    """A model whose JSON Schema describes each field by the docstring under it."""

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> Any:
        schema = handler(core)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for name, text in field_docs(cls).items():
            if text and (key := cls.model_fields[name].alias or name) in properties:
                properties[key].setdefault("description", text)
        return schema


def field_docs(model: type[BaseModel]) -> dict[str, str | None]:
    """Each field's description: "" if it has none, and None if its source cannot be found."""
    docs = {}
    for name, field in model.model_fields.items():
        owner = next((one for one in model.__mro__ if name in inspect.get_annotations(one)), model)
        written = _docstrings(owner)
        docs[name] = field.description or (None if written is None else written.get(name, ""))
    return docs


@cache
def _docstrings(owner: type) -> dict[str, str] | None:
    try:
        tree: Any = ast.parse(textwrap.dedent(inspect.getsource(owner)))
    except (OSError, TypeError, SyntaxError):  # as for a class typed into a notebook
        return None
    found = {}
    for pair in pairwise(tree.body[0].body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found

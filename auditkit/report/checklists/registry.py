"""The checklists and their items, as the registry and plugins define them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, StringConstraints

from auditkit.errors import InputError, PluginError, suggest
from auditkit.protocol.document import Document
from auditkit.protocol.schema import Keys
from auditkit.resources import REGISTRIES, registry

IMPORTED_MODEL = "imported_model"
StudyKind: TypeAlias = Literal["clinical", "laboratory", "benchmark"]


class Item(Keys):
    """One thing to report, which the record or the authors supply."""

    ask: str
    anchor: str = ""
    """The section or paragraph of the report that bears out the record's answer."""
    shown_in: list[str] = Field(default_factory=list)
    """The names of the tables and figures that do, where they are printed."""
    mentions: str = ""
    """A regular expression for the paragraphs of the statistical methods that do."""
    about_models: bool = False
    exhibit: str = ""
    """The name of a table or figure that answers it, whichever analysis makes one."""


class RowKeys(Keys):
    id: str
    topic: str
    items: list[str] = Field(min_length=1)


class ChecklistKeys(Keys):
    title: str
    citation: str
    suits: list[StudyKind] = Field(default_factory=list)
    """The kinds of study for which it is printed unasked; all, if it names none."""
    rows: list[RowKeys] = Field(min_length=1)
    items: dict[Annotated[str, StringConstraints(pattern=r"^[\w-]+$")], Item] = Field(
        default_factory=dict
    )


@dataclass(frozen=True)
class Registry:
    checklists: dict[str, ChecklistKeys]
    items: dict[str, Item]

    def items_of(self, row: RowKeys, *, imported: bool) -> list[str]:
        """What the record says of its own models does not cover predictions made elsewhere."""
        elsewhere = imported and any(self.items[name].about_models for name in row.items)
        return row.items + [IMPORTED_MODEL] * elsewhere


def built_in_items() -> dict[str, Item]:
    """The items that the built-in checklists are made of."""
    return {name: Item(**item) for name, item in registry("checklists/items").items()}


def load_registry(extra: Mapping[str, Path]) -> Registry:
    """The built-in checklists, then those that plugins offer."""
    paths = {path.stem: path for path in sorted((REGISTRIES / "checklists").glob("*.toml"))}
    if taken := sorted(paths.keys() & extra.keys()):
        raise PluginError(
            f'The checklist "{taken[0]}" is built in. Register yours by another name.'
        )
    shared = built_in_items()
    found = Registry({}, dict(shared))
    for name, path in (paths | dict(sorted(extra.items()))).items():
        try:
            found.checklists[name] = _read(path, shared, found.items)
        except InputError as error:
            raise PluginError(f'The checklist "{name}" is broken.\n{error}') from None
    return found


def _read(path: Path, shared: Mapping[str, Item], items: dict[str, Item]) -> ChecklistKeys:
    """Reads a checklist, and adds its own items to `items`."""
    document = Document.read(path)
    problems = document.problems()
    checklist = problems.validate(ChecklistKeys, document.values)
    problems.raise_any()
    assert checklist is not None
    for name, item in checklist.items.items():
        if items.setdefault(name, item) != item:
            problems.add(("items", name), "another item has this name. Rename yours.")
    known = [*shared, *checklist.items]
    for row in checklist.rows:
        for name in (name for name in row.items if name not in known):
            problems.add(("rows",), f'row {row.id} has no item "{name}". {suggest(name, known)}')
    problems.raise_any()
    return checklist

"""A published work that a report can cite."""

from pydantic import BaseModel, ConfigDict, Field


class Citation(BaseModel):
    """An article, a book or a data set. Only `title` is needed."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    title: str = Field(pattern=r"\S")
    authors: tuple[str, ...] = ()
    """Each as "Family, G."; a last one of "others" prints as "et al."."""
    year: int | None = None
    journal: str = ""
    volume: str | int = ""
    pages: str | int = ""
    publisher: str = ""
    doi: str = ""
    url: str = ""
    terms: tuple[str, ...] = ()
    """The words in the Methods after which it is cited, such as "Elastic Net"."""

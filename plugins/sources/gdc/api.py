"""The GDC files API: which count files a project has."""

import json
from typing import Annotated

import requests
from pydantic import AliasPath, BaseModel, Field, ValidationError

from auditkit import sdk

PAGE_SIZE = 500
TIMEOUT_SECONDS = 60
FIELDS = (
    *("file_id", "file_name", "md5sum", "file_size", "access", "cases.submitter_id"),
    *("cases.samples.submitter_id", "cases.samples.tissue_type"),
)
DATA_TYPE = "Gene Expression Quantification"

# The service's words become paths and spreadsheet cells, so nothing else is let through.
PathPart = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$")]
Cell = Annotated[str, Field(pattern=r"^\w[^\t\r\n]*$")]


class Sample(BaseModel):
    submitter_id: Cell
    tissue_type: Cell | None = None


class Case(BaseModel):
    submitter_id: Cell
    samples: list[Sample] = Field(min_length=1)


class CountFile(BaseModel):
    file_id: PathPart
    file_name: PathPart
    md5sum: str = Field(pattern=r"^[0-9a-f]{32}$")
    file_size: int = Field(gt=0)
    access: str = "open"
    cases: list[Case] = Field(min_length=1)


class Page(BaseModel):
    hits: list[CountFile] = Field(validation_alias=AliasPath("data", "hits"))
    total: int = Field(validation_alias=AliasPath("data", "pagination", "total"))


def list_count_files(session: requests.Session, api: str, project: str) -> list[CountFile]:
    """Every open STAR count file of the project, or an error: never a part of them."""
    found: dict[str, CountFile] = {}
    page = _page(session, api, project, 0)
    total = page.total
    while True:
        expected = len(found) + len(page.hits)
        found |= {file.file_id: file for file in page.hits}
        if page.total != total or len(found) != expected or (len(found) < total and not page.hits):
            raise sdk.InputError(
                f"{api}/files gave pages that do not add up to its {total} files for {project}. "
                "The project may be changing; try again later."
            )
        if len(found) >= total:
            return [file for file in found.values() if file.access == "open"]
        page = _page(session, api, project, len(found))


def _page(session: requests.Session, api: str, project: str, offset: int) -> Page:
    wanted = {
        "cases.project.project_id": project,
        "analysis.workflow_type": "STAR - Counts",
        "data_type": DATA_TYPE,
        "access": "open",
    }
    terms = [{"op": "in", "content": {"field": k, "value": [v]}} for k, v in wanted.items()]
    query = {
        "filters": json.dumps({"op": "and", "content": terms}),
        "fields": ",".join(FIELDS),
        "sort": "file_id:asc",
        "from": str(offset),
        "size": str(PAGE_SIZE),
    }
    response = session.get(f"{api}/files", params=query, timeout=TIMEOUT_SECONDS)
    response.raise_for_status()
    try:
        return Page.model_validate_json(response.content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its answer"
        raise sdk.InputError(
            f"{api}/files did not answer as the GDC API does ({place}: {first['msg']}). "
            "Check the address, or download the files and the sample sheet from the portal."
        ) from error

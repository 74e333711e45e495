"""OpenAI's lists, which are read a page at a time."""

from typing import Annotated

from fastapi import Query

from webui.serve.protocol.errors import ApiError
from webui.serve.protocol.requests import Json

MAX_LIMIT = 10_000
Limit = Annotated[int, Query(ge=1, le=MAX_LIMIT)]


def page_of(items: list[Json], after: str | None, limit: int) -> Json:
    ids = [item["id"] for item in items]
    if after and after not in ids:
        raise ApiError(400, f"The list has no {after[:100]!r}.", param="after")
    start = ids.index(after) + 1 if after else 0
    page = items[start : start + limit]
    return {
        "object": "list",
        "data": page,
        "has_more": start + limit < len(items),
        "first_id": page[0]["id"] if page else None,
        "last_id": page[-1]["id"] if page else None,
    }

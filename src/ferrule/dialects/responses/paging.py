"""A page of input items."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from ferrule.core.errors import ApiError, invalid
from ferrule.dialects.responses.types import Item


class PageQuery(Struct):
    limit: Annotated[int, Meta(ge=1, le=100)] = 20
    order: Literal["asc", "desc"] = "desc"
    after: str | None = None


def page(items: list[Item], parameters: Mapping[str, str]) -> dict[str, Any]:
    try:
        query = msgspec.convert(dict(parameters), PageQuery, strict=False)
    except msgspec.ValidationError as error:
        raise invalid(f"Invalid query: {error}") from None
    ordered = items if query.order == "asc" else items[::-1]
    # A client may repeat an id. Going on from its last place means that paging always ends.
    ends = {item.id: end for end, item in enumerate(ordered, start=1)}
    if query.after and query.after not in ends:
        raise ApiError(404, f"Item with id '{query.after}' not found.", param="after")
    rest = ordered[ends[query.after] :] if query.after else ordered
    data = rest[: query.limit]
    return {
        "object": "list",
        "data": data,
        "first_id": data[0].id if data else "",
        "last_id": data[-1].id if data else "",
        "has_more": len(rest) > len(data),
    }

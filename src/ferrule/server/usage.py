"""What an account, or all of them, has used."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ferrule.core.errors import invalid
from ferrule.server.http import authenticate, json_reply, services
from ferrule.store import usage


class UsageQuery(Struct):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    after: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 2**63 - 1
    """The `next` of the page before."""
    days: Annotated[int, Meta(ge=1, le=3660)] = 30
    format: Literal["json", "csv"] = "json"


async def report(http: Request, account: int | None) -> Response:
    try:
        query = msgspec.convert(dict(http.query_params), UsageQuery, strict=False)
    except msgspec.ValidationError as error:
        raise invalid(f"The query is wrong: {error}") from None
    database = services(http).store.database
    days = await usage.days(database, account, query.days)
    if query.format == "csv":
        return Response(usage.as_csv(days), media_type="text/csv")
    found = await usage.requests(database, account, query.after, query.limit + 1)
    page, more = found[: query.limit], len(found) > query.limit
    paging = {"has_more": more, "next": page[-1].cursor if more else None}
    return json_reply({"object": "list", "data": page, **paging, "days": days})


async def own_usage(http: Request) -> Response:
    return await report(http, (await authenticate(http)).account)


ROUTES = [Route("/v1/usage", own_usage)]

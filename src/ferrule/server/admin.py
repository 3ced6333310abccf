"""The routes that need an admin's key."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ferrule.core.backend import Status
from ferrule.core.errors import ApiError
from ferrule.dialects.wire import parse
from ferrule.server import observation, usage
from ferrule.server.http import authenticate, json_reply, read_body, services
from ferrule.store import Store, views
from ferrule.store.account import Account
from ferrule.store.accounts import NewAccount, Terms, TopUp
from ferrule.store.keys import key_id

Handler = Callable[[Request, Store], Awaitable[Any]]

ROUTES: list[Route] = []


class NewKey(Struct, forbid_unknown_fields=True):
    label: str = ""
    models: list[str] | None = None


def _route(method: str, path: str, status: int = 200) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        async def endpoint(http: Request) -> Response:
            if not (await authenticate(http)).admin:
                raise ApiError(403, "This route needs an admin's key")
            found = await handler(http, services(http).store)
            if isinstance(found, list):
                found = {"object": "list", "data": found}
            return found if isinstance(found, Response) else json_reply(found, status)

        ROUTES.append(Route(path, endpoint, methods=[method], name=handler.__name__))
        return handler

    return register


async def _named(http: Request, store: Store) -> Account:
    return await store.accounts.named(http.path_params["name"])


async def _chosen(http: Request, store: Store) -> int | None:
    return await store.accounts.chosen(http.query_params.get("account"))


@_route("GET", "/admin/accounts")
async def list_accounts(http: Request, store: Store) -> Any:
    return [views.summary(account, store.plans) for account in await store.accounts.all()]


@_route("POST", "/admin/accounts", 201)
async def create_account(http: Request, store: Store) -> Any:
    account = await store.accounts.create(parse(await read_body(http), NewAccount))
    return views.summary(account, store.plans)


@_route("POST", "/admin/accounts/{name:path}/topups")
async def top_up(http: Request, store: Store) -> Any:
    id = (await _named(http, store)).id
    credited = await store.accounts.top_up(id, parse(await read_body(http), TopUp))
    return views.summary(await store.accounts.get(id), store.plans) | {"credited": credited}


@_route("POST", "/admin/accounts/{name:path}/keys", 201)
async def create_key(http: Request, store: Store) -> Any:
    new = parse(await read_body(http) or b"{}", NewKey)
    key = await store.keys.create((await _named(http, store)).id, new.label, new.models)
    return {"id": key_id(key), "key": key}


@_route("GET", "/admin/accounts/{name:path}")
async def show_account(http: Request, store: Store) -> Any:
    return views.summary(await _named(http, store), store.plans)


@_route("PATCH", "/admin/accounts/{name:path}")
async def amend_account(http: Request, store: Store) -> Any:
    terms = parse(await read_body(http), Terms)
    account = await store.accounts.amend((await _named(http, store)).id, terms)
    return views.summary(account, store.plans)


@_route("GET", "/admin/keys")
async def list_keys(http: Request, store: Store) -> Any:
    return await store.keys.all(await _chosen(http, store))


@_route("DELETE", "/admin/keys/{id}")
async def revoke_key(http: Request, store: Store) -> Any:
    await store.keys.revoke(http.path_params["id"])
    return {"id": key_id(http.path_params["id"]), "revoked": True}


@_route("GET", "/admin/plans")
async def list_plans(http: Request, store: Store) -> Any:
    return [{"name": name, **asdict(plan)} for name, plan in store.plans.named.items()]


@_route("GET", "/admin/usage")
async def all_usage(http: Request, store: Store) -> Any:
    return await usage.report(http, await _chosen(http, store))


@_route("GET", "/admin/models")
async def list_models(http: Request, store: Store) -> Any:
    rates = observation.cache_hit_rates()
    found = (await _statuses(http)).items()
    return [{"id": id, **asdict(status), "cache_hit_rate": rates.get(id)} for id, status in found]


@_route("GET", "/metrics")
async def metrics(http: Request, store: Store) -> Any:
    text = observation.exposition(await _statuses(http), await store.ledger.open_holds())
    return Response(text, media_type=CONTENT_TYPE_LATEST)


async def _statuses(http: Request) -> dict[str, Status]:
    models = list(services(http).pipeline.catalogue)
    found = await asyncio.gather(*(model.backend.status() for model in models))
    return {model.id: status for model, status in zip(models, found, strict=True)}

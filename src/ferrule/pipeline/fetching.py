"""Fetching what a caller's URL names, from public addresses only."""

import base64
import ipaddress
import socket
from typing import Any

import aiohttp

from ferrule.core.errors import invalid, too_large

_SECONDS = 15
_REDIRECTS = 5
_GLOBAL_IPV6 = ipaddress.ip_network("2000::/3")


def is_public(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    if isinstance(address, ipaddress.IPv6Address):
        # Other ranges, and these two tunnels, can carry a private IPv4 address.
        tunnelled = address.sixtofour or address.teredo
        return address in _GLOBAL_IPV6 and address.is_global and not tunnelled
    return address.is_global and not address.is_multicast and not host.startswith("192.0.0.")


def _public_socket(info: Any) -> socket.socket:
    """Every connection starts here, after resolving, whether first or after a redirect."""
    family, kind, protocol, _, address = info
    if not is_public(address[0]):
        raise OSError("not a public address")
    return socket.socket(family, kind, protocol)


async def fetch(url: str, most_bytes: int) -> str:
    """The content, as a data URL."""
    if not url.lower().startswith(("http://", "https://")):
        raise invalid("its URL must be http, https or data")
    connector, data = aiohttp.TCPConnector(socket_factory=_public_socket), bytearray()
    try:
        async with (
            aiohttp.ClientSession(
                connector=connector, timeout=aiohttp.ClientTimeout(_SECONDS)
            ) as session,
            session.get(url, max_redirects=_REDIRECTS, raise_for_status=True) as reply,
        ):
            async for chunk in reply.content.iter_chunked(2**16):
                data += chunk
                if len(data) > most_bytes:
                    raise too_large(f"it is larger than {most_bytes} bytes", "body_bytes")
    except aiohttp.ClientResponseError as error:
        raise invalid(f"its URL answers with status {error.status}") from None
    except TimeoutError:
        raise invalid(f"its URL does not answer within {_SECONDS} s") from None
    except (aiohttp.ClientError, OSError, ValueError):
        # One message, so that a caller cannot tell which private names exist.
        raise invalid("its URL does not lead to a public address that answers") from None
    charset = f";charset={reply.charset}" if reply.charset else ""
    head = f"{reply.content_type}{charset}".replace(",", "")
    return f"data:{head};base64,{base64.b64encode(data).decode()}"

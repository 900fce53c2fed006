"""Who may ask. A list tells what a person did, so anywhere but on loopback it takes a token."""

import hmac
import os
import secrets
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from typing import Final
from urllib.parse import urlsplit

from hitstream.consumer.listening import host_and_port
from hitstream.consumer.server.requests import Refused
from hitstream.errors import HitstreamError

VARIABLE: Final = "HITSTREAM_TOKEN"
SHORTEST_TOKEN: Final = 16


def checked_token(listen: str, file: Path | None) -> bytes | None:
    token, (host, _) = _read_token(file), host_and_port(listen)
    if not (token or is_loopback(host)):
        raise HitstreamError(
            f"A server on {host} needs a token, since a list tells what a person did. "
            f"Give --token-file FILE, or set {VARIABLE}."
        )
    return token


def _read_token(file: Path | None) -> bytes | None:
    """From the file, which is made with a random token if it is missing; or else from the environment."""
    if file is None:
        token = os.environ.get(VARIABLE, "").strip()
    else:
        with (
            suppress(FileExistsError),
            open(file, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as new,
        ):
            print(secrets.token_urlsafe(32), file=new)
        token = file.read_text("utf-8-sig", "replace").strip()
    if (file or token) and not (len(token) >= SHORTEST_TOKEN and token.isascii() and token.isprintable()):
        raise HitstreamError(
            f"The token in {file or VARIABLE} must be one line of at least {SHORTEST_TOKEN} ASCII characters."
        )
    return token.encode() or None


def admit(headers: list[tuple[bytes, bytes]], token: bytes | None) -> None:
    found = dict(headers)
    if token:
        scheme, _, given = found.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), token):
            raise Refused(401, "Send the server's token as `Authorization: Bearer TOKEN`.", "Authorization")
    elif not _names_loopback(found.get(b"host", b"localhost")):
        # A web page can reach loopback under a name of its own, and a proxy under the shop's.
        raise Refused(403, "Without a token, the server answers only to the `Host` localhost.", "Host")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(16)
def _names_loopback(header: bytes) -> bool:
    try:
        return is_loopback(urlsplit(b"//" + header).hostname.decode())  # type: ignore[union-attr]
    except ValueError, AttributeError:
        return False

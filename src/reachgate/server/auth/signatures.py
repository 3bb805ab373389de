"""Checking a JWT against its provider's public keys."""

import asyncio
import contextlib
import logging
import math
import time
from pathlib import Path
from typing import Any

import httpx2
import jwt

from reachgate.adapters.threads import in_thread
from reachgate.base.phrases import phrase
from reachgate.server.http.errors import Rejection, Unauthenticated

log = logging.getLogger("reachgate")

# HMAC algorithms are left out: with one, anyone could sign a token with the public key.
ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
ALGORITHMS.append("EdDSA")
LEEWAY_SECONDS = 30
FRESH_SECONDS = 300
USABLE_SECONDS = 3600
RETRY_SECONDS = 10
FETCH_SECONDS = 5


class KeySet:
    """One provider's public keys, from a URL or a file.

    `PyJWKClient` fetches them. Its own cache is off, because that neither serves the last keys
    during an outage nor limits how often a failed fetch is repeated.
    """

    def __init__(self, location: str, folder: Path) -> None:
        self._location, self._folder = location, folder
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = -math.inf
        self._fetch: asyncio.Task[None] | None = None

    async def verify(self, token: str, issuer: str, audiences: list[str]) -> dict[str, Any]:
        """The claims of a JWT. Raises Unauthenticated, or Rejection if there are no keys."""
        try:
            for key in await self._current(jwt.get_unverified_header(token).get("kid")):
                # The last two errors mean that the key is not of the token's type.
                with contextlib.suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError):
                    return jwt.decode(
                        token,
                        key.key,
                        ALGORITHMS,
                        {"require": ["exp", "iss", "aud"]},
                        audience=audiences,
                        issuer=issuer,
                        leeway=LEEWAY_SECONDS,
                    )
        except (jwt.PyJWTError, OverflowError) as error:
            raise Unauthenticated(
                phrase("The token is not valid: %(error)s.", error=str(error).rstrip("."))
            ) from None
        raise Unauthenticated(phrase("The token is not signed with a key of its issuer."))

    async def _current(self, key_id: object) -> list[jwt.PyJWK]:
        """The signing keys with this id. An unknown id may be a new key, so it causes a fetch."""
        if time.monotonic() - self._fetched_at > FRESH_SECONDS or not self._with_id(key_id):
            is_idle = self._fetch is None or self._fetch.done()  # So there is one thread at most.
            if is_idle and time.monotonic() - self._tried_at >= RETRY_SECONDS:
                self._tried_at = time.monotonic()
                self._fetch = asyncio.create_task(self._refresh())
            if self._fetch and not self._fetch.done():
                remaining = self._tried_at + FETCH_SECONDS - time.monotonic()
                await asyncio.wait([self._fetch], timeout=max(remaining, 0))
        if time.monotonic() - self._fetched_at > USABLE_SECONDS:
            message = phrase(
                "The identity provider's keys cannot be read, so no token can be checked."
            )
            raise Rejection(503, message, retry_after=RETRY_SECONDS)
        return self._with_id(key_id)

    def _with_id(self, key_id: object) -> list[jwt.PyJWK]:
        signing = (key for key in self._keys if key.public_key_use in (None, "sig"))
        return [key for key in signing if key_id in (None, key.key_id)]

    async def _refresh(self) -> None:
        try:
            self._keys, self._fetched_at = (await in_thread(self._read)).keys, time.monotonic()
        except Exception as error:  # Whatever the provider sent, the last keys stay.
            log.error("The JWKS at %s cannot be read: %r", self._location, error)

    def _read(self) -> jwt.PyJWKSet:
        if "://" not in self._location:
            return jwt.PyJWKSet.from_json((self._folder / self._location).read_text("utf-8-sig"))
        return jwt.PyJWKClient(
            self._location,
            cache_jwk_set=False,
            headers={"User-Agent": "reachgate"},  # Some firewalls refuse urllib's own.
            timeout=FETCH_SECONDS,
            ssl_context=httpx2.create_ssl_context(),
        ).get_jwk_set()

"""JWTs from a company's identity provider, mapped to an agent or a person."""

import asyncio
import logging
import math
import time
from pathlib import Path
from typing import Any

import httpx2
import jwt

from reachgate.adapters.threads import in_thread
from reachgate.admin.models import KeyKind
from reachgate.base.errors import MissingSecret
from reachgate.base.secrets import Secrets
from reachgate.policy.declarations.server import IssuerSpec
from reachgate.policy.policy import Policy
from reachgate.project.project import Project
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

    async def with_id(self, key_id: object) -> list[jwt.PyJWK]:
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
            message = "The identity provider's keys cannot be read, so no token can be checked."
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


class Tokens:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._sets: dict[tuple[str, str | None], KeySet] = {}

    async def holder(self, project: Project, token: str) -> tuple[KeyKind, str]:
        """The token's agent or person, by the first `settings.server.jwt` entry that accepts it."""
        try:
            unchecked = jwt.decode_complete(token, options={"verify_signature": False})
        except (jwt.PyJWTError, RecursionError):
            raise Unauthenticated("The key is not known.") from None
        errors = []
        for spec in map(self._resolved, project.policy.settings.server.jwt):
            if spec.issuer != unchecked["payload"].get("iss"):
                continue
            keys = await self._key_set(project, spec.jwks).with_id(unchecked["header"].get("kid"))
            try:
                claims = _claims(token, spec, keys)
                self._secrets.add_token(token)
                return KeyKind(spec.kind), _name(project.policy, spec, claims)
            except Unauthenticated as error:
                errors.append(error)
        raise errors[0] if errors else Unauthenticated("The token's issuer is not trusted.")

    def _key_set(self, project: Project, location: str) -> KeySet:
        """A provider's keys. A file is read again as soon as a revision has other keys in it."""
        if location in project.unreviewed_key_sets():
            log.error("The JWKS file %s is not the one in the live revision.", location)
            message = "The identity provider's keys have changed, and are not yet reviewed."
            raise Rejection(503, message)
        file = (project.policy.declarations.key_sets or {}).get(location)
        key = location, file.digest if file else None
        if key not in self._sets:
            self._sets[key] = KeySet(location, project.folder)
        return self._sets[key]

    def _resolved(self, spec: IssuerSpec) -> IssuerSpec:
        try:
            return IssuerSpec.model_validate(self._secrets.resolve(spec.model_dump()))
        except (MissingSecret, ValueError) as error:
            log.error("settings.server.jwt cannot be used: %s", error)
            raise Rejection(503, "The server's JWT settings cannot be used.") from None


def _claims(token: str, spec: IssuerSpec, keys: list[jwt.PyJWK]) -> dict[str, Any]:
    for key in keys:
        try:
            return jwt.decode(
                token,
                key.key,
                ALGORITHMS,
                {"require": ["exp", "iss", "aud"]},
                audience=spec.audience,
                issuer=spec.issuer,
                leeway=LEEWAY_SECONDS,
            )
        except (jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError):
            continue  # The last two errors mean that the key is not of the token's type.
        except (jwt.PyJWTError, OverflowError) as error:
            raise Unauthenticated(f"The token is not valid: {str(error).rstrip('.')}.") from None
    raise Unauthenticated("The token is not signed with a key of its issuer.")


def _name(policy: Policy, spec: IssuerSpec, claims: dict[str, Any]) -> str:
    if spec.claim == "email" and claims.get("email_verified") in (False, "false"):
        raise Unauthenticated("The token's email address is not verified.")
    value = claims.get(spec.claim)
    name = value if isinstance(value, str) else ""
    if spec.names is not None:
        name = spec.names.get(name, "")
    if not (name in policy.agents if spec.kind == "agent" else policy.people.is_person(name)):
        raise Unauthenticated(f"The token's {spec.claim} names no {spec.kind} of this project.")
    return name

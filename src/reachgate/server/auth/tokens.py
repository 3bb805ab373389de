"""JWTs from a company's identity provider, mapped to an agent or a person."""

import asyncio
import json
import logging
import math
import time
from pathlib import Path
from typing import Any

import httpx2
import jwt

from reachgate.base.errors import MissingSecret
from reachgate.base.secrets import Secrets
from reachgate.policy.declarations.server import IssuerSpec
from reachgate.policy.policy import Policy
from reachgate.project.project import Project
from reachgate.server.http.errors import Rejection, Unidentified
from reachgate.store.tables.keys import KeyKind

log = logging.getLogger("reachgate")

# No shared secrets: with one, the public key itself would do to sign a token.
ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)]
ALGORITHMS.append("EdDSA")
LEEWAY_SECONDS = 30
FRESH_SECONDS = 300
USABLE_SECONDS = 3600
PAUSE_SECONDS = 10
_FETCH_SECONDS = 5


class KeySet:
    """One provider's public keys. However many tokens ask, it is fetched once in a pause."""

    def __init__(self, place: str, folder: Path) -> None:
        self._place = place
        self._folder = folder
        self._keys: list[jwt.PyJWK] = []
        self._fetched = self._tried = -math.inf
        self._fetching = asyncio.Lock()

    async def named(self, key_id: object) -> list[jwt.PyJWK]:
        """A name that is not known may be that of a key which has just been rotated in."""
        if self._age > FRESH_SECONDS or not self._named(key_id):
            async with self._fetching:
                if time.monotonic() - self._tried >= PAUSE_SECONDS:
                    await self._refresh()
        if self._age > USABLE_SECONDS:
            message = "The identity provider's keys cannot be read, so no token can be checked."
            raise Rejection(503, message, retry_after=PAUSE_SECONDS)
        return self._named(key_id)

    @property
    def _age(self) -> float:
        return time.monotonic() - self._fetched

    def _named(self, key_id: object) -> list[jwt.PyJWK]:
        signing = (key for key in self._keys if key.public_key_use in (None, "sig"))
        return [key for key in signing if key_id in (None, key.key_id)]

    async def _refresh(self) -> None:
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                self._keys = jwt.PyJWKSet.from_dict(json.loads(await self._read())).keys
            self._fetched = time.monotonic()
        except Exception as error:  # Whatever was sent in place of keys, the last ones stay.
            log.error("The JWKS at %s cannot be read: %r", self._place, error)
        self._tried = time.monotonic()

    async def _read(self) -> bytes:
        if "://" not in self._place:
            return await asyncio.to_thread((self._folder / self._place).read_bytes)
        async with await asyncio.to_thread(httpx2.AsyncClient) as client:
            return (await client.get(self._place)).raise_for_status().content


class Tokens:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._sets: dict[str, KeySet] = {}

    async def holder(self, project: Project, token: str) -> tuple[KeyKind, str]:
        """By the first entry of `settings.server.jwt` that takes the token and knows its name."""
        try:
            unchecked = jwt.decode_complete(token, options={"verify_signature": False})
        except (jwt.PyJWTError, RecursionError):
            raise Unidentified("The key is not known.") from None
        faults = []
        for spec in map(self._resolved, project.policy.settings.server.jwt):
            if spec.issuer != unchecked["payload"].get("iss"):
                continue
            if spec.jwks not in self._sets:
                self._sets[spec.jwks] = KeySet(spec.jwks, project.folder)
            keys = await self._sets[spec.jwks].named(unchecked["header"].get("kid"))
            try:
                claims = _claims(token, spec, keys)
                self._secrets.add_token(token)
                return KeyKind(spec.kind), _name(project.policy, spec, claims)
            except Unidentified as fault:
                faults.append(fault)
        raise faults[0] if faults else Unidentified("The token's issuer is not trusted.")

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
            continue  # The last two: the key is not of the type that the token names.
        except (jwt.PyJWTError, OverflowError) as error:
            raise Unidentified(f"The token is not valid: {str(error).rstrip('.')}.") from None
    raise Unidentified("The token is not signed with a key of its issuer.")


def _name(policy: Policy, spec: IssuerSpec, claims: dict[str, Any]) -> str:
    if spec.claim == "email" and claims.get("email_verified") in (False, "false"):
        raise Unidentified("The token's email address is not verified.")
    value = claims.get(spec.claim)
    name = value if isinstance(value, str) else ""
    if spec.names is not None:
        name = spec.names.get(name, "")
    if not (name in policy.agents if spec.kind == "agent" else policy.people.is_person(name)):
        raise Unidentified(f"The token's {spec.claim} names no {spec.kind} of this project.")
    return name

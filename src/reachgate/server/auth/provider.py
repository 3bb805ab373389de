"""The client of the OpenID provider that people sign in with.

It always uses PKCE. For the console, and with `introspect`, claims that a token lacks are read from
the provider's userinfo.
"""

import asyncio
import contextlib
import hashlib
import hmac
import logging
import math
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import AsyncOAuth2Client
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from pydantic import BaseModel

from reachgate.base.phrases import phrase
from reachgate.base.text import clip
from reachgate.policy.declarations.base import parsed_by
from reachgate.policy.declarations.server import SignInSpec, check_provider_url
from reachgate.server.auth.claims import Payload, is_complete, values_of
from reachgate.server.auth.signatures import (
    FETCH_SECONDS,
    FRESH_SECONDS,
    RETRY_SECONDS,
    USABLE_SECONDS,
    KeySet,
)
from reachgate.server.http.errors import Rejection, Unauthenticated

log = logging.getLogger("reachgate")

INTROSPECTION_SECONDS = 10
"""How long the provider's answer that a token is active is reused."""
_INTROSPECTIONS_AT_ONCE = 8
"""Anyone can send a token, and that must not flood the provider."""
_Endpoint = Annotated[str, parsed_by(check_provider_url)]


class ProviderUnavailable(Rejection):
    def __init__(self) -> None:
        message = phrase(
            "The identity provider gave an invalid answer. The server's log has the details."
        )
        super().__init__(503, message, retry_after=RETRY_SECONDS)


class _Metadata(BaseModel):
    """The part of a provider's discovery document that is used."""

    issuer: str
    authorization_endpoint: _Endpoint
    token_endpoint: _Endpoint
    jwks_uri: _Endpoint
    userinfo_endpoint: _Endpoint | None = None
    introspection_endpoint: _Endpoint | None = None
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]


@dataclass(frozen=True)
class SignInAttempt:
    """One browser's attempt to sign in.

    Its values all derive from a secret in that browser's cookie, so any server can finish it.
    """

    secret: str
    redirect_uri: str

    def value(self, purpose: str) -> str:
        return hmac.digest(self.secret.encode(), purpose.encode(), "sha256").hex()


class OpenIdProvider:
    """An OpenID provider. Its methods raise Unauthenticated, or Rejection if it is down."""

    def __init__(self, spec: SignInSpec) -> None:
        """The references in `spec` must be resolved."""
        self.spec = spec
        self._tls = httpx2.create_ssl_context()
        self._slots, self._discovering = asyncio.Semaphore(_INTROSPECTIONS_AT_ONCE), asyncio.Lock()
        self._known: tuple[_Metadata, KeySet] | None = None
        self._fetched_at = self._tried_at = -math.inf
        self._active: dict[bytes, tuple[float, Payload]] = {}

    async def authorization_url(self, attempt: SignInAttempt) -> str:
        metadata, _ = await self._discover()
        return prepare_grant_uri(
            metadata.authorization_endpoint,
            self.spec.client_id,
            "code",
            attempt.redirect_uri,
            list(dict.fromkeys(["openid", *self.spec.scopes])),
            attempt.value("state"),
            nonce=attempt.value("nonce"),
            code_challenge=create_s256_code_challenge(attempt.value("verifier")),
            code_challenge_method="S256",
        )

    async def redeem(self, attempt: SignInAttempt, code: str) -> tuple[str, Payload]:
        """Exchange a code for the ID token and the claims of the person who signed in."""
        metadata, keys = await self._discover()
        async with self._client(metadata) as client:
            tokens = await client.fetch_token(
                metadata.token_endpoint,
                grant_type="authorization_code",
                code=code,
                redirect_uri=attempt.redirect_uri,
                code_verifier=attempt.value("verifier"),
            )
            id_token, access_token = str(tokens["id_token"]), str(tokens["access_token"])
        client_id = self.spec.client_id
        payload = await keys.verify(id_token, self.spec.issuer, [client_id])
        is_ours = payload.get("azp", client_id) == client_id and payload.get("sub")
        if not is_ours or payload.get("nonce") != attempt.value("nonce"):
            raise Unauthenticated(phrase("The provider's ID token is not for this sign-in."))
        return id_token, await self._with_userinfo(metadata, payload, access_token)

    async def verify(self, token: str, audiences: list[str]) -> Payload:
        """The claims of an access token for one of these audiences."""
        metadata, keys = await self._discover()
        if not self.spec.introspect:
            return await keys.verify(token, self.spec.issuer, audiences)
        payload = await self._introspect(metadata, token)
        if set(audiences).isdisjoint(values_of(payload, "aud")):
            raise Unauthenticated(phrase("The token is not valid: it is for another audience."))
        return payload

    async def _introspect(self, metadata: _Metadata, token: str) -> Payload:
        """Ask the provider about a token (RFC 7662), unless it has just said that it is active."""
        digest = hashlib.sha256(token.encode()).digest()
        until, payload = self._active.get(digest, (0, {}))
        if time.time() < until:
            return payload
        async with self._client(metadata) as client, self._slots:
            if metadata.introspection_endpoint is None:
                raise ValueError("It has no introspection_endpoint, which `introspect` needs.")
            response = await client.introspect_token(
                metadata.introspection_endpoint, token, "access_token"
            )
            # Some providers answer 400 to a token of a type that they do not make.
            payload = (
                {} if response.status_code == 400 else dict(response.raise_for_status().json())
            )
            now = time.time()
            until = min(now + INTROSPECTION_SECONDS, float(payload.get("exp") or math.inf))
        if payload.get("active") is not True:
            raise Unauthenticated(phrase("The token has expired, was revoked, or is not known."))
        payload = await self._with_userinfo(metadata, payload, token)
        self._active = {key: kept for key, kept in self._active.items() if now < kept[0]}
        self._active[digest] = until, payload
        return payload

    async def _with_userinfo(self, metadata: _Metadata, payload: Payload, token: str) -> Payload:
        if is_complete(self.spec, payload) or not metadata.userinfo_endpoint:
            return payload
        async with self._client(metadata) as client:
            headers = {"Authorization": f"Bearer {token}"}
            response = await client.request(
                "GET", metadata.userinfo_endpoint, withhold_token=True, headers=headers
            )
            if response.status_code in (401, 403):  # A token for another audience gets no more.
                return payload
            userinfo = dict(response.raise_for_status().json())
        if userinfo.get("sub") != payload.get("sub"):
            raise Unauthenticated(phrase("The provider's userinfo is about another person."))
        return {**userinfo, **payload}

    async def _discover(self) -> tuple[_Metadata, KeySet]:
        """The provider's endpoints and keys. During an outage, the last ones stay in use."""
        if time.monotonic() - self._fetched_at > FRESH_SECONDS:
            async with self._discovering:
                if time.monotonic() - self._tried_at >= RETRY_SECONDS:
                    self._tried_at = time.monotonic()
                    with contextlib.suppress(ProviderUnavailable):
                        await self._fetch_metadata()
        if self._known is None or time.monotonic() - self._fetched_at > USABLE_SECONDS:
            raise ProviderUnavailable
        return self._known

    async def _fetch_metadata(self) -> None:
        async with self._client(None) as client:
            response = await client.request("GET", self.spec.discovery_url, withhold_token=True)
            metadata = _Metadata.model_validate_json(response.raise_for_status().content)
            if metadata.issuer != self.spec.issuer:
                raise ValueError(f"It calls itself {metadata.issuer}, so `issuer` must be that.")
        if self._known is None or self._known[0] != metadata:
            self._known = metadata, KeySet(metadata.jwks_uri, Path())
        self._fetched_at = time.monotonic()

    @contextlib.asynccontextmanager
    async def _client(self, metadata: _Metadata | None) -> AsyncIterator[AsyncOAuth2Client]:
        """A client for one request. An answer that cannot be used counts as an outage."""
        spec, method = self.spec, "none"
        if metadata and spec.client_secret:
            is_basic = "client_secret_basic" in metadata.token_endpoint_auth_methods_supported
            method = "client_secret_basic" if is_basic else "client_secret_post"
        try:
            async with (
                asyncio.timeout(FETCH_SECONDS),
                AsyncOAuth2Client(
                    spec.client_id, spec.client_secret, method, verify=self._tls
                ) as client,
            ):
                yield client
        except AuthlibBaseError as error:
            raise refusal(error.error, error.description) from None
        except (httpx2.HTTPError, TimeoutError, ValueError, TypeError, KeyError) as error:
            log.error("The identity provider %s cannot be used: %r", spec.issuer, error)
            raise ProviderUnavailable from None


def refusal(code: object, description: object) -> Unauthenticated:
    """The error for a provider's `error` and `error_description`."""
    said = ": ".join(clip(str(part), 200) for part in (code, description) if part)
    return Unauthenticated(phrase("The provider answered %(said)s.", said=said.rstrip(".")))

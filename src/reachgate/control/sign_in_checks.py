"""The checks of `doctor` on the identity providers: whether their keys can be read."""

import asyncio
from collections.abc import Awaitable
from pathlib import Path

import httpx2
import jwt

from reachgate.adapters.threads import in_thread
from reachgate.base.errors import MissingSecret
from reachgate.base.secrets import Secrets
from reachgate.base.units import show_duration
from reachgate.policy.declarations.server import (
    IssuerSpec,
    ServerSettings,
    SignInSpec,
    check_provider_url,
)

_UNUSABLE = (httpx2.HTTPError, jwt.PyJWTError, MissingSecret, OSError, ValueError, TypeError)


async def check_providers(
    server: ServerSettings, folder: Path, secrets: Secrets, timeout: float
) -> dict[str, str]:
    """Check the identity providers. Returns each setting's problem, or an empty text."""

    async def problem(check: Awaitable[None]) -> str:
        try:
            await asyncio.wait_for(check, timeout)
        except TimeoutError:
            return f"It did not answer within {show_duration(timeout)}."
        except _UNUSABLE as error:
            return f"The provider cannot be used: {error or type(error).__name__}"
        return ""

    async with httpx2.AsyncClient(timeout=None, headers={"User-Agent": "reachgate"}) as http:
        checks = {"sign_in": _sign_in(http, server.sign_in, secrets)} if server.sign_in else {}
        for index, entry in enumerate(server.jwt):
            checks[f"jwt[{index}]"] = _issuer(http, entry, folder, secrets)
        return dict(zip(checks, await asyncio.gather(*map(problem, checks.values())), strict=True))


async def _sign_in(http: httpx2.AsyncClient, written: SignInSpec, secrets: Secrets) -> None:
    spec = SignInSpec.model_validate(secrets.resolve(written.model_dump()))
    metadata = dict((await http.get(spec.discovery_url)).raise_for_status().json())
    if metadata.get("issuer") != spec.issuer:
        raise ValueError(f"It calls itself {metadata.get('issuer')}, so `issuer` must be that.")
    if spec.introspect and not metadata.get("introspection_endpoint"):
        raise ValueError("It has no introspection_endpoint, which `introspect` needs.")
    await _fetch_keys(http, str(metadata.get("jwks_uri")))


async def _issuer(
    http: httpx2.AsyncClient, written: IssuerSpec, folder: Path, secrets: Secrets
) -> None:
    location = IssuerSpec.model_validate(secrets.resolve(written.model_dump())).jwks
    if "://" in location:
        await _fetch_keys(http, location)
    else:
        jwt.PyJWKSet.from_json(await in_thread((folder / location).read_text, "utf-8-sig"))


async def _fetch_keys(http: httpx2.AsyncClient, url: str) -> None:
    check_provider_url(url)
    jwt.PyJWKSet.from_dict(dict((await http.get(url)).raise_for_status().json()))

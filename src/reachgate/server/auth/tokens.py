"""Bearer tokens from a company's identity provider, mapped to an agent, its user, or a person."""

import logging
from typing import Any, TypeVar

import jwt

from reachgate.admin.actor import Identity
from reachgate.admin.models import KeyKind
from reachgate.base.errors import MissingSecret
from reachgate.base.secrets import Secrets
from reachgate.policy.declarations.server import IssuerSpec, SignInSpec
from reachgate.policy.policy import Policy
from reachgate.project.project import Project
from reachgate.server.auth.claims import Payload, context_of, person_of, user_of, values_of
from reachgate.server.auth.provider import OpenIdProvider
from reachgate.server.auth.signatures import KeySet
from reachgate.server.http.errors import Rejection, Unauthenticated

log = logging.getLogger("reachgate")

_Spec = TypeVar("_Spec", IssuerSpec, SignInSpec)


class Tokens:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._sets: dict[tuple[str, str | None], KeySet] = {}
        self._provider: OpenIdProvider | None = None

    async def holder(self, project: Project, token: str) -> tuple[Identity, Payload]:
        """Whom a token stands for: by the first `jwt` entry that accepts it, else by `sign_in`."""
        settings, issuer = project.policy.settings.server, _unchecked_issuer(token)
        errors = []
        for spec in map(self._resolved, settings.jwt):
            if spec.issuer != issuer:
                continue
            try:
                keys = self._key_set(project, spec.jwks)
                payload = await keys.verify(token, spec.issuer, spec.audience)
                self._secrets.add_token(token)
                return _by_entry(project.policy, spec, payload), payload
            except Unauthenticated as error:
                errors.append(error)
        if (sign_in := settings.sign_in) and (sign_in.mcp or sign_in.api_audience):
            provider = self.provider(sign_in)
            if issuer == provider.spec.issuer or (issuer is None and sign_in.introspect):
                return await self._by_sign_in(project.policy, sign_in, token)
        unknown = "The token's issuer is not trusted." if issuer else "The key is not known."
        raise errors[0] if errors else Unauthenticated(unknown)

    def provider(self, spec: SignInSpec) -> OpenIdProvider:
        resolved = self._resolved(spec)
        if self._provider is None or self._provider.spec != resolved:
            self._provider = OpenIdProvider(resolved)
        return self._provider

    def agent_issuers(self, policy: Policy) -> list[str]:
        """Where an MCP client can get a token. Clients try the first."""
        settings = policy.settings.server
        found = [self._resolved(spec).issuer for spec in settings.jwt if spec.kind == "agent"]
        if settings.sign_in and settings.sign_in.mcp:
            found.insert(0, self._resolved(settings.sign_in).issuer)
        return list(dict.fromkeys(found))

    async def _by_sign_in(
        self, policy: Policy, spec: SignInSpec, token: str
    ) -> tuple[Identity, Payload]:
        provider, url = self.provider(spec), policy.settings.server.url or ""
        mcp = provider.spec.mcp
        for_mcp = (mcp.audience or [f"{url.rstrip('/')}/mcp"]) if mcp else []
        payload = await provider.verify(token, [*for_mcp, *provider.spec.api_audience])
        if _unchecked_issuer(token):
            self._secrets.add_token(token)
        else:
            self._secrets.add_recent(token)
        # An agent holds an MCP client's token, so that never has the person's own rights.
        if mcp and not set(for_mcp).isdisjoint(values_of(payload, "aud")):
            user, context = user_of(policy.people, spec, payload), context_of(spec, payload)
            return Identity(KeyKind.AGENT, mcp.agent, user=user, context=context), payload
        name, claims = person_of(policy.people, spec, payload)
        return Identity(KeyKind.PERSON, name, claims=claims), payload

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

    def _resolved(self, spec: _Spec) -> _Spec:
        try:
            return spec.model_validate(self._secrets.resolve(spec.model_dump()))
        except (MissingSecret, ValueError) as error:
            name = "jwt" if isinstance(spec, IssuerSpec) else "sign_in"
            log.error("settings.server.%s cannot be used: %s", name, error)
            message = f"The server's `{name}` settings cannot be used. Its log says why."
            raise Rejection(503, message) from None


def _unchecked_issuer(token: str) -> Any:
    """A JWT's `iss`, which only chooses the keys to check it with. None for any other token."""
    try:
        return jwt.decode(token, options={"verify_signature": False}).get("iss")
    except (jwt.PyJWTError, RecursionError):
        return None


def _by_entry(policy: Policy, spec: IssuerSpec, payload: Payload) -> Identity:
    if spec.claim == "email" and payload.get("email_verified") in (False, "false"):
        raise Unauthenticated("The token's email address is not verified.")
    value = payload.get(spec.claim)
    name = value if isinstance(value, str) else ""
    if spec.names is not None:
        name = spec.names.get(name, "")
    if not (name in policy.agents if spec.kind == "agent" else policy.people.is_person(name)):
        raise Unauthenticated(f"The token's {spec.claim} names no {spec.kind} of this project.")
    user = user_of(policy.people, spec.user, payload) if spec.user else None
    context = context_of(spec.user, payload) if spec.user else {}
    return Identity(KeyKind(spec.kind), name, user=user, context=context)

"""Who sent a request. A key or a signed token says so; nothing else in a request does."""

import math

from reachgate.admin.actor import Identity
from reachgate.admin.deployment import Deployment
from reachgate.admin.keys import InvalidKey, KeyAuthenticator
from reachgate.admin.logins import keep_verified_token
from reachgate.admin.models import KeyKind
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.server.auth.tokens import Tokens
from reachgate.server.http.errors import Unauthenticated


class Identities:
    """Identifies each request by its key or its token."""

    def __init__(self, pipeline: Pipeline, deployment: Deployment) -> None:
        self._pipeline, self._deployment = pipeline, deployment
        self._keys = KeyAuthenticator(deployment)
        self.tokens = Tokens(pipeline.secrets)

    async def identify(self, token: str) -> Identity:
        """The holder of a key or a token. Raises Unauthenticated.

        Raises StoreUnavailable or Rejection if nobody can be identified now.
        """
        if not self._keys.is_key(token):
            return await self._by_token(token)
        try:
            identity = await self._keys.identify(token)
        except InvalidKey as error:
            raise Unauthenticated(str(error)) from None
        if identity.kind is KeyKind.PERSON:
            people = (await self._pipeline.project()).policy.people
            if not people.is_person(identity.name):
                raise Unauthenticated("The key's holder is no longer one of the project's people.")
        return identity

    async def _by_token(self, token: str) -> Identity:
        project = await self._pipeline.project()
        identity, payload = await self.tokens.holder(project, token)
        if identity.user:  # A tool may exchange the token for one of its own.
            user, end = identity.user.id, float(payload.get("exp") or math.inf)
            await keep_verified_token(
                self._deployment, project.policy, user, token, end, "access_token"
            )
        return identity

    def close(self) -> None:
        self._keys.close()

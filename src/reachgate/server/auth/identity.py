"""Who is asking. A key or a signed token says so; nothing else in a request does."""

from dataclasses import dataclass
from datetime import UTC, datetime

from reachgate.base.errors import NotPermitted
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.transport import Caller
from reachgate.server.auth.tokens import Tokens
from reachgate.server.http.errors import Unidentified
from reachgate.store.tables import keys
from reachgate.store.tables.keys import KeyKind


@dataclass(frozen=True)
class Identity:
    kind: KeyKind
    name: str
    """The agent's id or the person's name; for the other kinds, the kind."""
    run_id: str | None = None
    key_id: str | None = None
    """None for a JWT."""

    @property
    def is_agent(self) -> bool:
        return self.kind in (KeyKind.AGENT, KeyKind.RUN)


def caller_for(identity: Identity) -> Caller:
    """An agent in its standing run, or in the run of its key. Raises NotPermitted for others."""
    if not identity.is_agent:
        raise NotPermitted(
            f"permission denied: this is for an agent's or a run's key, not a {identity.kind} key."
        )
    return Caller(identity.name, identity.run_id)


class Identities:
    def __init__(self, pipeline: Pipeline) -> None:
        self._gate = pipeline
        self._keys = keys.KeyLookup(pipeline.store)
        self._tokens = Tokens(pipeline.secrets)

    async def identify(self, token: str) -> Identity:
        """Raises Unidentified; or StoreUnavailable or Rejection, if nobody can be identified."""
        if not token.startswith(keys.PREFIX):
            return Identity(*await self._tokens.holder(await self._gate.project(), token))
        key = await self._keys.find(token)
        if key is None:
            raise Unidentified("The key is not known.")
        if (state := key.state(datetime.now(UTC))) != "live":
            raise Unidentified(f"The key is {state}.")
        if key.kind is KeyKind.PERSON:
            people = (await self._gate.project()).policy.people
            if not people.is_person(key.name):
                raise Unidentified("The key's holder is no longer one of the project's people.")
        return Identity(key.kind, key.name, key.run_id, key.id)

    def close(self) -> None:
        self._keys.close()

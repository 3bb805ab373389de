"""The interface of a model, and finding a model by name."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from reachgate.adapters.errors import Misconfigured
from reachgate.adapters.threads import in_thread
from reachgate.agents.conversation import Prompt
from reachgate.base.errors import MissingSecret
from reachgate.base.secrets import Secrets
from reachgate.base.text import quote
from reachgate.base.values import to_json
from reachgate.formats.turns import Turn
from reachgate.policy.declarations.teams import DEMO, HOST, AgentSettings, ProviderSpec
from reachgate.policy.policy import Policy

Model = Callable[[Prompt], Awaitable[Turn]]
"""A model: an async function that is awaited on the gateway's own event loop."""


def model_name(policy: Policy, agent_id: str, *preferred: str | None) -> str:
    """Return the first of: `preferred`, the agent's model, the default. Raises Misconfigured."""
    agent = policy.agents.get(agent_id)
    names = (*preferred, agent.spec.model if agent else None, policy.settings.agents.model)
    for name in filter(None, names):
        return name
    raise Misconfigured(f"{agent_id} has no model. Give it one, or set settings.agents.model")


class Models:
    """Finds models by name. Each provider's client is created once, and keeps its connections."""

    def __init__(self, secrets: Secrets, host_models: Mapping[str, Model]) -> None:
        self._secrets = secrets
        self._host_models = host_models
        self._clients: dict[tuple[Any, ...], Model] = {}
        self._connect_lock = asyncio.Lock()
        self._open = contextlib.AsyncExitStack()

    async def find(self, settings: AgentSettings, model: str) -> Model:
        """Return the model with this name. Raises Misconfigured."""
        try:
            provider, name = settings.find_model(model)
        except ValueError as error:
            raise Misconfigured(str(error).rstrip(".")) from None
        if provider == DEMO:
            from reachgate.agents.demo_script import play

            return play
        if provider == HOST:
            if name not in self._host_models:
                raise Misconfigured(f"the host program has added no model {quote(name)}")
            return self._host_models[name]
        try:
            given = self._secrets.resolve(settings.provider(provider).model_dump())
        except MissingSecret as error:
            raise Misconfigured(f"the model {model} cannot be used: {error}") from None
        key = (name, to_json(given))
        async with self._connect_lock:
            if key not in self._clients:
                made = await in_thread(_connect, ProviderSpec.model_construct(**given), name)
                self._clients[key] = await self._open.enter_async_context(made)
        return self._clients[key]

    async def close(self) -> None:
        await self._open.aclose()


def _connect(spec: ProviderSpec, name: str) -> contextlib.AbstractAsyncContextManager[Model]:
    """Create a provider's client. The imports take seconds, so call this on a thread."""
    try:
        from reachgate.agents.providers import ProviderModel

        return ProviderModel(spec, name)
    except ImportError:
        raise Misconfigured("real models need an extra: pip install 'reachgate[models]'") from None

"""What a host does alike with a gateway in its process and with one across the network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

from reachgate.gateway.run import Run
from reachgate.gateway.runs import new_caller
from reachgate.gateway.transport import Caller


class Hosting(ABC):
    def run(
        self, agent: str, *, request: str | None = None, context: Mapping[str, Any] | None = None
    ) -> Run:
        """Open a run. Rules trust `request` as the user's words and `context` as the host's."""
        return self._enter(new_caller(agent, request, context))

    def standing_run(
        self, agent: str, *, request: str | None = None, context: Mapping[str, Any] | None = None
    ) -> Run:
        """The run of a caller with no host, which reconnecting does not end."""
        return self._enter(new_caller(agent, request, context, standing=True))

    @abstractmethod
    def _enter(self, caller: Caller) -> Run: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    async def aclose(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

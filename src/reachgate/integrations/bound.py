"""The arguments that a run fills, which a framework's own schemas must not show to a model."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from reachgate.base.errors import StoreUnavailable
from reachgate.gateway.run import Run
from reachgate.policy.arguments.bound import without_arguments


class BoundArguments:
    """The bound arguments of one tool's operations. They are read once for each agent.

    This only shapes schemas. The gateway fills the arguments in any case.
    """

    def __init__(self, tool: str | None) -> None:
        self._tool = tool
        self._agents: set[str] = set()
        self._names: dict[str, Sequence[str]] = {}

    async def load(self, run: Run) -> None:
        if self._tool and run.agent_id not in self._agents:
            with contextlib.suppress(StoreUnavailable):
                offers = await run.aoffers()
                self._names.update({offer.name: offer.bound for offer in offers})
                self._agents.add(run.agent_id)

    def of(self, name: str) -> Sequence[str]:
        return self._names.get(f"{self._tool}.{name}", ())

    def hide(self, name: str, schema: Mapping[str, Any]) -> dict[str, Any]:
        return without_arguments(dict(schema), self.of(name))

"""The arguments that a run fills, which a framework's own schemas must not show to a model."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from reachgate.base.errors import StoreUnavailable
from reachgate.gateway.run import Run
from reachgate.policy.arguments.bound import without_arguments
from reachgate.policy.offers import Offer


class BoundArguments:
    """The bound arguments of one tool's operations. They are read once.

    This only shapes schemas. The gateway fills the arguments in any case.
    """

    def __init__(self, run: Run, tool: str) -> None:
        self._run, self._tool = run, tool
        self._names: dict[str, Sequence[str]] | None = None

    def load(self) -> None:
        if self._names is None:
            with contextlib.suppress(StoreUnavailable):
                self._names = _by_operation(self._run.offers())

    async def aload(self) -> None:
        if self._names is None:
            with contextlib.suppress(StoreUnavailable):
                self._names = _by_operation(await self._run.aoffers())

    def of(self, name: str) -> Sequence[str]:
        return (self._names or {}).get(f"{self._tool}.{name}", ())

    def hide(self, name: str, schema: Mapping[str, Any]) -> dict[str, Any]:
        return without_arguments(dict(schema), self.of(name))


def _by_operation(offers: Sequence[Offer]) -> dict[str, Sequence[str]]:
    return {offer.name: offer.bound for offer in offers}

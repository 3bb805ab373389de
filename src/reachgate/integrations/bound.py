"""A framework's own schemas as a model sees them: portable, and without the bound arguments."""

import contextlib
from collections.abc import Mapping
from typing import Any

from reachgate.base.errors import StoreUnavailable
from reachgate.formats.schemas import portable
from reachgate.gateway.run import Run
from reachgate.policy.arguments.bound import without_arguments
from reachgate.policy.offers import Offer


class BoundArguments:
    """The bound and renamed arguments of one tool's operations.

    This only shapes schemas. The gateway fills the arguments in any case.
    """

    def __init__(self, tool: str | None) -> None:
        self._tool = tool
        self._offers: dict[str, Offer] = {}

    async def load(self, run: Run) -> None:
        """Call this before each turn, as the policy and the run's grants can change."""
        if self._tool:
            with contextlib.suppress(StoreUnavailable):
                self._offers |= {offer.name: offer for offer in await run.aoffers()}

    def are_changed(self, name: str) -> bool:
        """Whether the arguments fit the tool's own schema only after the gateway has had them."""
        offer = self._offers.get(f"{self._tool}.{name}")
        return bool(offer and (offer.bound or offer.wire_names))

    def hide(self, name: str, schema: Mapping[str, Any]) -> dict[str, Any]:
        if not (offer := self._offers.get(f"{self._tool}.{name}")):
            return dict(schema)
        shown, note = portable(without_arguments(dict(schema), offer.bound), offer.wire_names)
        if note:
            shown["description"] = f"{shown.get('description', '')} {note}".strip()
        return shown

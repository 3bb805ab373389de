"""The declaration of the `agents` tool. `reachgate.agents.delegation` implements it."""

from typing import Any

from reachgate.adapters.base import Adapter, Invocation, Site
from reachgate.adapters.edits import with_edits
from reachgate.adapters.errors import Misconfigured
from reachgate.base.enums import Action
from reachgate.base.text import N_
from reachgate.policy.declarations.tools import OperationSpec

_AGENT = {"type": "string", "description": "The other agent's id."}
OPERATIONS = {
    "ask": OperationSpec(
        action=Action.EXECUTE,
        description=N_("Ask another agent to do a task, and get its answer."),
        parameters={
            "type": "object",
            "properties": {"agent": {**_AGENT}, "task": {"type": "string"}},
            "required": ["agent", "task"],
        },
        resources=["agent:{agent}"],
        timeout=600,  # It is a whole conversation with a model.
        free_form=True,
    ),
    "read_output": OperationSpec(
        action=Action.READ,
        description=N_("Read what another agent of this team has reported."),
        parameters={"type": "object", "properties": {"agent": {**_AGENT}}, "required": ["agent"]},
        resources=["output:{agent}"],
        free_form=True,
    ),
}


class AgentsAdapter(Adapter):
    filters = False

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        return with_edits(OPERATIONS, site.tool)

    async def call(self, invocation: Invocation) -> Any:
        raise Misconfigured("this gateway runs no agents")


ADAPTER = AgentsAdapter

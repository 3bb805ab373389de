"""Agent-Reach stands between AI agents and all that they can touch.

One call takes one path, whichever door it came by (`gateway/gate.py`):

    prepare   find the operation, normalise the arguments, derive the resources   project/
    admit     in one transaction: decide, charge, record, commit                  policy/, store/
    execute   through the tool's adapter, under the timeout and the retry rule    adapters/
    record    the outcome                                                         store/

Around it, `audit` reads the trace, `control` changes policy safely, `agents` runs teams,
and `integrations`, `server` and `cli` are the doors.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reachgate.adapters.errors import Interrupted, ToolError, Unreachable
    from reachgate.agents.conversation import Prompt
    from reachgate.agents.gateway import Gateway
    from reachgate.agents.tasks import Task
    from reachgate.base.enums import Reason, Status, Verdict
    from reachgate.base.errors import Misuse, ReachgateError, StoreUnavailable
    from reachgate.formats.turns import ToolCall, Turn
    from reachgate.gateway.outcome import Outcome, Ticket
    from reachgate.gateway.run import Run
    from reachgate.policy.decision import Decision
    from reachgate.project.problems import ProjectError
    from reachgate.project.project import Project

__all__ = [
    "Decision",
    "Gateway",
    "Interrupted",
    "Misuse",
    "Outcome",
    "Project",
    "ProjectError",
    "Prompt",
    "ReachgateError",
    "Reason",
    "Run",
    "Status",
    "StoreUnavailable",
    "Task",
    "Ticket",
    "ToolCall",
    "ToolError",
    "Turn",
    "Unreachable",
    "Verdict",
]

# Imported on first use, so that each verb of the command line loads only what it needs.
_HOMES = {
    "adapters.errors": ("Interrupted", "ToolError", "Unreachable"),
    "agents.conversation": ("Prompt",),
    "agents.gateway": ("Gateway",),
    "agents.tasks": ("Task",),
    "formats.turns": ("ToolCall", "Turn"),
    "gateway.outcome": ("Outcome", "Ticket"),
    "gateway.run": ("Run",),
    "policy.decision": ("Decision",),
    "base.enums": ("Reason", "Status", "Verdict"),
    "project.problems": ("ProjectError",),
    "project.project": ("Project",),
    "base.errors": ("Misuse", "ReachgateError", "StoreUnavailable"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

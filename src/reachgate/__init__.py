"""Agent-Reach is a gateway between AI agents and all that they can touch.

Every call takes one path (`gateway/pipeline/pipeline.py`):

    prepare   find the operation, normalise the arguments, derive the resources   project/
    admit     in one transaction: decide, charge, record, commit                  policy/, store/
    execute   through the tool's adapter, under the timeout and the retry rule    adapters/
    record    the outcome                                                         store/

Around it, `audit` reads the trace, `control` changes policy safely, `admin` has what people do,
and `agents` runs teams. Calls come in through `api`, `integrations`, `server` and `cli`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reachgate.adapters.errors import Interrupted, ToolError, Unreachable
    from reachgate.agents.conversation import Prompt
    from reachgate.agents.tasks import Task
    from reachgate.api import Gateway
    from reachgate.base.enums import Reason, Status, Verdict
    from reachgate.base.errors import (
        CutShort,
        Misuse,
        NotFound,
        NotPermitted,
        ReachgateError,
        StoreUnavailable,
    )
    from reachgate.formats.turns import ToolCall, Turn
    from reachgate.gateway.outcome import Outcome, Ticket
    from reachgate.gateway.run import Run
    from reachgate.policy.decision import Decision
    from reachgate.policy.users import User
    from reachgate.project.problems import ProjectError
    from reachgate.project.project import Project

__all__ = [
    "CutShort",
    "Decision",
    "Gateway",
    "Interrupted",
    "Misuse",
    "NotFound",
    "NotPermitted",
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
    "User",
    "Verdict",
]

# Each name is imported on first use, so that a command loads only what it needs.
_MODULES = {
    "adapters.errors": ("Interrupted", "ToolError", "Unreachable"),
    "agents.conversation": ("Prompt",),
    "agents.tasks": ("Task",),
    "api": ("Gateway",),
    "base.enums": ("Reason", "Status", "Verdict"),
    "base.errors": (
        *("CutShort", "Misuse", "NotFound", "NotPermitted"),
        *("ReachgateError", "StoreUnavailable"),
    ),
    "formats.turns": ("ToolCall", "Turn"),
    "gateway.outcome": ("Outcome", "Ticket"),
    "gateway.run": ("Run",),
    "policy.decision": ("Decision",),
    "policy.users": ("User",),
    "project.problems": ("ProjectError",),
    "project.project": ("Project",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

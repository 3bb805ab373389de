"""Preparation: from what a caller sent to a call that can be decided."""

from reachgate.adapters.threads import in_thread
from reachgate.gateway.transport import CallRequest
from reachgate.policy.call import Call
from reachgate.project.project import Project


async def prepare(project: Project, intent: CallRequest) -> Call:
    given = intent.caller.agent_id, intent.operation, intent.arguments
    if project.prepares_slowly(intent.operation):
        call = await in_thread(project.prepare, *given)
    else:
        call = project.prepare(*given)
    call.claimed_action, call.askers = intent.action, intent.caller.askers
    return call

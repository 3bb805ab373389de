"""The backend of a personal project, which asks about a held call in the client's own prompt."""

import asyncio
import dataclasses
import json
import time
from dataclasses import dataclass
from pathlib import Path

from mcp import MCPError, types
from pydantic import ValidationError

from reachgate.adapters.mcp.call import CLIENT_KEY, ELICIT, MAX_ANSWER_SECONDS, Client
from reachgate.adapters.threads import in_thread
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.admin.governance import Governance
from reachgate.admin.personal import OwnApprovals, join_run
from reachgate.base.enums import Reason, Status
from reachgate.base.text import N_, series, visible
from reachgate.base.values import Json
from reachgate.coding.hooks.control import hook_folder
from reachgate.coding.hooks.handoff import run_of_call
from reachgate.coding.personal import how_to_answer, personal_command
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.transport import Caller, CallRequest
from reachgate.policy.approvals import Approval
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project
from reachgate.project.repository_rules import with_repository_rules
from reachgate.server.mcp.local import LocalBackend

MAX_QUESTION_LENGTH = 10_000
"""A longer call is not asked about in the client, which might not show all of it."""
_BY_POLICY = (Reason.NEEDS_APPROVAL, Reason.DENIED_BY_RULE, Reason.NO_MATCHING_ALLOW)
_WHERE = N_("the MCP client")
# Codex accepts a form that has no fields without showing it.
_FORM = {
    "type": "object",
    "properties": {
        "always": {"type": "boolean", "title": "Do not ask again for this", "default": False}
    },
}


@dataclass(frozen=True)
class PersonalBackend(LocalBackend):
    async def _send(self, request: CallRequest) -> Outcome:
        await self.pipeline.project()
        # The last good policy would lack the very rule that the user has just tried to add.
        if problems := self.pipeline.provider.error:
            message = f"The policy does not load, so nothing has run. Tell the user.\n{problems}"
            raise MCPError(types.INTERNAL_ERROR, message)
        request.caller = await self._caller_of(request.arguments)
        request.folders = [str(Path.cwd())]
        try:
            outcome = await super()._send(request)
            if outcome.status not in (Status.PENDING, Status.DENIED):
                return outcome
            project = self.pipeline.provider.project
            project = await in_thread(with_repository_rules, project, request.folders)
        except ProjectError as error:
            message = f"The repository's rules do not load, so nothing has run.\n{error}"
            raise MCPError(types.INTERNAL_ERROR, message) from None
        if outcome.reason is Reason.DEFINITION_CHANGED:
            return _with_notes(outcome, _how_to_review(project, outcome.operation))
        actor = Actor(Deployment.of(self.pipeline), pinned=project)
        own, labels = OwnApprovals(actor), await in_thread(self._about_labels, actor, outcome)
        approval = await in_thread(own.find, outcome.approval_id)
        if approval is None:
            return _with_notes(outcome, labels)
        await in_thread(own.make_room, approval)
        question = _question(approval, await in_thread(own.reason, approval), labels)
        answer = await _ask(request.passing[CLIENT_KEY], approval.id, question)
        if answer.get("action") == "accept":
            always = (answer.get("content") or {}).get("always") is True
            await in_thread(lambda: own.agree(approval.id, _WHERE, always=always))
            return await super()._send(dataclasses.replace(request, made_at=time.monotonic()))
        if answer.get("action") == "decline":
            await in_thread(own.decline, approval.id, _WHERE)
            message = (
                "approval rejected: The user declined this call. "
                "Do not repeat it unless the user asks."
            )
            reason = Reason.APPROVAL_REJECTED
            return dataclasses.replace(
                outcome, status=Status.DENIED, reason=reason, message=message
            )
        return _with_notes(outcome, how_to_answer(project.folder), labels)

    async def _caller_of(self, arguments: object) -> Caller:
        """The caller in a run of the call's conversation, if a hook has seen the call."""
        own, state = self.caller, hook_folder(self.pipeline.provider.project.folder)
        if own.request or own.context or own.user:  # Rules must see what the command line gave.
            return own
        run_id = await in_thread(run_of_call, state, own.agent_id, arguments)
        if run_id is None:
            return own
        return (
            await in_thread(join_run, Actor(Deployment.of(self.pipeline)), own.agent_id, run_id)
            or own
        )

    def _about_labels(self, actor: Actor, outcome: Outcome) -> str:
        """How to clear the run's labels. MCP does not say when a client starts a new chat."""
        if outcome.reason not in _BY_POLICY:
            return ""
        run = Governance(actor).stored_run(outcome.run_id)
        labels = sorted(run.labels) if run.standing else []
        close = personal_command(actor.project.folder, "runs", "close", outcome.run_id)
        seen = f"Earlier calls read data labelled {series(labels, 'and')}."
        clear = f"If that was in another chat, the user can clear the labels with `{close}`."
        return f"{seen} {clear}" if labels else ""


def _how_to_review(project: Project, operation: str) -> str:
    """What to do after an update of a server has changed one of its definitions."""
    tool = project.policy.registry.operations[operation].tool
    review = personal_command(project.folder, "import", "mcp", tool.name)
    return f"Tell the user that `{review}` takes the change." if tool.adapter == "mcp" else ""


def _question(approval: Approval, reason: str, labels: str) -> str:
    """The text of the prompt. Each part is one line, so that an agent's text cannot forge one."""
    arguments = json.dumps(approval.arguments, ensure_ascii=False)
    lines = f"Allow {approval.operation}?", reason, f"Arguments: {arguments}", labels
    return "\n".join(map(visible, filter(None, lines)))


async def _ask(client: Client, key: str, question: str) -> Json:
    """The user's answer, which is empty if the client cannot ask or gives none."""
    if not (client.ask and "form" in client.modes) or len(question) > MAX_QUESTION_LENGTH:
        return {}
    params = {"mode": "form", "message": question, "requestedSchema": _FORM}
    try:
        async with asyncio.timeout(MAX_ANSWER_SECONDS):
            answer = (await client.ask({key: {"method": ELICIT, "params": params}})).get(key)
    except (TimeoutError, MCPError, ValidationError):
        return {}
    return answer if isinstance(answer, dict) else {}


def _with_notes(outcome: Outcome, *notes: str) -> Outcome:
    return dataclasses.replace(outcome, message=" ".join(filter(None, (outcome.message, *notes))))

"""What each kind of event does, for all clients."""

import fnmatch
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from reachgate.adapters import coding
from reachgate.adapters.claude_code.operations import FOLDER, SHELL_TOOLS, WITH_FOLDER
from reachgate.adapters.coding.operations import OPERATIONS, WITH_WORKSPACE, WORKSPACE
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.admin.personal import OwnApprovals
from reachgate.api import Gateway
from reachgate.base.enums import Reason, Status
from reachgate.base.errors import Misuse
from reachgate.base.text import visible
from reachgate.base.values import Json, same
from reachgate.coding.hooks.control import hook_folder
from reachgate.coding.hooks.conversations import (
    ClientConversation,
    remember_scheduled,
    without_scheduled,
)
from reachgate.coding.hooks.events import (
    Answer,
    Called,
    Calling,
    Event,
    Permission,
    Prompted,
    Replacement,
    ToolUse,
)
from reachgate.coding.hooks.handoff import forget_call, note_call
from reachgate.coding.hooks.options import HookOptions
from reachgate.coding.personal import how_to_answer
from reachgate.gateway.outcome import Outcome, Ticket
from reachgate.gateway.run import Run
from reachgate.gateway.transport import CallRequest
from reachgate.integrations.tickets import reply_text
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project
from reachgate.project.repository_rules import with_repository_rules

_OTHER = "Other"
_DESCRIBED = (*SHELL_TOOLS, "Agent")
"""The tools whose `description` is only a caption, so that rewording it makes no new call."""
_SCHEDULING = re.compile(r"schedule|cron|wakeup|trigger|send_?(message|input)|spawn_agent", re.I)


@dataclass
class Hook:
    """One event's view of its conversation."""

    gateway: Gateway
    folder: Path
    """The project's folder. With a server, it only holds the hook's state."""
    options: HookOptions
    agent: str
    conversation: ClientConversation
    client: str
    """The client's name, as a person reads it."""
    can_ask: Callable[[], bool]
    is_unattended: bool

    def answer(self, event: Event) -> Answer:
        """Answer an event. Raises ProjectError if a call cannot be decided, or Misuse."""
        if isinstance(event, Prompted):
            self._prompted(without_scheduled(hook_folder(self.folder), event.text))
            return None
        if isinstance(event, Calling) and _SCHEDULING.search(event.use.name):
            for name in ("prompt", "message"):
                remember_scheduled(hook_folder(self.folder), str(event.use.arguments.get(name, "")))
        if "mcp" in event.use.name.lower() and not self.options.url:
            self._hand_off(event)
        if any(fnmatch.fnmatchcase(event.use.name, each) for each in self.options.ungoverned):
            return None
        return self._calling(event.use) if isinstance(event, Calling) else self._called(event)

    def leave(self) -> None:
        """End the asks that the user left open. The run stays, as they can resume the chat."""
        if not self.is_unattended:  # Those wait for an answer from another terminal.
            self._decline_open_asks()

    def _decline_open_asks(self) -> None:
        """Decline the held calls that the user did not approve.

        The client sends no event when the user declines, so this runs when they move on.
        """
        for call in self.conversation.calls:
            if call.approval_id and (own := self._own_approvals()).find(call.approval_id):
                own.decline(call.approval_id, self.client)

    def _hand_off(self, event: Calling | Called) -> None:
        call = hook_folder(self.folder), self.agent, event.use.arguments
        if isinstance(event, Calling):
            note_call(*call, self._run.id)
        else:
            forget_call(*call)

    def _prompted(self, text: str) -> None:
        if text.strip():
            # An agent's own key cannot speak for the user.
            if self._run.caller.run_id is not None:
                self._run.add_request(text)
            self._decline_open_asks()
        # Tell the user of a mistake before a call is refused for it.
        self._project([self.conversation.workspace])

    def _calling(self, use: ToolUse) -> Answer:
        project = self._project(self._folders(use))
        name, arguments, ticket = self._admit(use)
        if ticket.outcome:
            return self._refused(use, ticket.outcome, project)
        self.conversation.add(use.id, ticket.request_id)
        checked = {} if name == _OTHER else ticket.arguments
        changed = {k: v for k, v in checked.items() if not same(v, arguments.get(k))}
        if self.options.approve and coding.only_reads(name, arguments | self._place(use)):
            return Permission("allow", changed=changed)
        # Changed input needs a verdict, and `ask` is the one that allows nothing more.
        return Permission("ask", changed=changed) if changed else None

    def _refused(self, use: ToolUse, outcome: Outcome, project: Project | None) -> Permission:
        reason = reply_text(outcome)
        if project and outcome.status is Status.PENDING:
            own = self._own_approvals(project)
            if approval := own.find(outcome.approval_id):
                own.make_room(approval)
                # After a yes the client would run the model's value of a bound argument.
                is_bound = project.policy.registry.operations[outcome.operation].spec.bind
                if not is_bound and self.can_ask():
                    self.conversation.add(use.id, outcome.request_id, approval.id)
                    way = f" {how_to_answer(self.folder)}" if self.is_unattended else ""
                    return Permission("ask", visible(own.reason(approval)) + way)
                reason += f" {how_to_answer(self.folder)}"
        return Permission("deny", reason)

    def _called(self, event: Called) -> Answer:
        call = self.conversation.take(event.use.id)
        if call is None:
            raise Misuse("This call has no ticket, so it was never admitted. Are all hooks set up?")
        request_id = call.request_id
        if call.approval_id and not event.ran:
            self._own_approvals().decline(call.approval_id, self.client)
            return None
        if call.approval_id:
            ticket = self._admit_agreed(event.use, call.approval_id)
            if ticket.outcome:
                note = f"The call ran, but its result is withheld. {ticket.outcome.message}"
                return Replacement("", note)
            request_id = ticket.request_id
        outcome = self._run.complete(
            request_id,
            event.result,
            error=event.error,
            unknown=event.cut_off,
            arguments=event.use.arguments,
        )
        if event.cut_off or same(outcome.result, event.result):
            return None
        return Replacement(outcome.result, outcome.message)

    def _admit_agreed(self, use: ToolUse, approval_id: str) -> Ticket:
        """Record the user's yes, and admit the call. A client tells of a yes only by running it."""
        own = self._own_approvals(self._project(self._folders(use)))
        own.agree(approval_id, self.client)
        try:
            ticket = self._admit(use)[2]
            # The first request may have ended while the client's prompt was open.
            if ticket.outcome and own.agree(ticket.outcome.approval_id, self.client):
                ticket = self._admit(use)[2]
            return ticket
        finally:
            own.use_up(approval_id)  # Having run, the call may no longer be one that is held.

    def _admit(self, use: ToolUse) -> tuple[str, Json, Ticket]:
        """Admit a call. Returns its operation's short name and its arguments, with the ticket."""
        (tool, known), folders = self._operations, self._folders(use)
        is_coding = _OTHER in known or any(known.values())
        given = {k: v for k, v in use.arguments.items() if not _is_caption(use.name, k)}
        if is_coding and use.name in WITH_WORKSPACE:
            given |= self._place(use)
        elif use.name in WITH_FOLDER:
            given |= {FOLDER: use.folder}

        def admit(name: str, arguments: Json) -> tuple[str, Json, Ticket]:
            request = CallRequest(self._run.caller, f"{tool}.{name}", arguments, folders=folders)
            transport = self._run.transport
            return name, arguments, transport.loop_thread.block(transport.admit(request))

        other = {"tool": use.name, "input": use.arguments}
        is_unknown = is_coding and use.name not in known and use.name not in OPERATIONS
        if use.name == _OTHER or (is_unknown and not self.options.url):
            return admit(_OTHER, other)
        admitted = admit(use.name, given)
        # A server does not list the operations that the agent may not use, so it has to be asked.
        outcome = admitted[2].outcome
        if is_unknown and outcome and outcome.reason is Reason.NOT_REGISTERED:
            return admit(_OTHER, other)
        return admitted

    def _folders(self, use: ToolUse) -> list[str]:
        return [self.conversation.workspace, use.folder]

    def _place(self, use: ToolUse) -> Json:
        return {FOLDER: use.folder, WORKSPACE: [self.conversation.workspace]}

    @cached_property
    def _operations(self) -> tuple[str, dict[str, bool]]:
        """The tool's name, and for each of its known operations whether it takes a workspace."""
        if self.options.url:
            schemas = {offer.name: offer.parameters for offer in self._run.offers()}
        else:
            operations = self.gateway.project.policy.registry.operations
            schemas = {name: operation.schema for name, operation in operations.items()}
        tools = {name.partition(".")[0] for name in schemas}
        default = "coding" if "coding" in tools and "claude_code" not in tools else "claude_code"
        tool = self.options.tool or default
        return tool, {
            name.partition(".")[2]: WORKSPACE in schema.get("properties", ())
            for name, schema in schemas.items()
            if name.startswith(f"{tool}.")
        }

    @cached_property
    def _run(self) -> Run:
        if self.conversation.run_id:
            return self.gateway.resume(self.conversation.run_id)
        run = self.gateway.run(self.agent)
        self.conversation.run_id = run.caller.run_id or ""
        return run

    def _project(self, folders: list[str]) -> Project | None:
        """The project that decides calls in these folders, or None if a server does."""
        if self.options.url:
            return None
        project = self.gateway.project
        # The last good policy would lack the very rule that the user has just tried to add.
        if error := self.gateway.pipeline.provider.error:
            raise ProjectError(error.problems)
        return with_repository_rules(project, folders)

    def _own_approvals(self, project: Project | None = None) -> OwnApprovals:
        return OwnApprovals(Actor(Deployment.of(self.gateway.pipeline), pinned=project))


def _is_caption(tool: str, argument: str) -> bool:
    return argument == "description" and tool in _DESCRIBED

"""The Claude Code hook: it reads one event and returns the answer.

Each event comes to a new process, so a conversation's run and its open tickets are kept in files.
"""

import contextlib
import fnmatch
import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reachgate.adapters.claude_code.operations import FOLDER, WITH_FOLDER
from reachgate.base.errors import Misuse
from reachgate.base.text import quote
from reachgate.base.values import same
from reachgate.gateway.run import Run
from reachgate.integrations.tickets import as_text
from reachgate.project.layout import STATE_FOLDER
from reachgate.store.engine.setup import make_state_folder

Event = Mapping[str, Any]
Answer = dict[str, Any]
"""The value of `hookSpecificOutput`. An empty one leaves the decision to Claude Code."""

# No event follows a call that the user declines, so old ticket files are deleted later.
_TICKET_SECONDS = 7 * 24 * 3600


def make_hook_folder(project: Path) -> Path:
    """Make the folder in which a project's hook keeps its state between events."""
    make_state_folder(project / STATE_FOLDER)
    (project / STATE_FOLDER / "hook").mkdir(exist_ok=True)
    return project / STATE_FOLDER / "hook"


@dataclass(frozen=True)
class Hook:
    open_run: Callable[[str | None], Run]
    """Resumes the run with this id, or opens a new one for None."""
    state: Path
    agent: str
    tool: str
    approve: bool = False
    """Whether calls that the policy allows skip Claude Code's own permission prompt."""
    ungoverned: Sequence[str] = ()

    def answer(self, event: Event) -> Answer:
        """Answer one hook event. Raises Misuse if the event is not in the documented form."""
        name = _field(event, "hook_event_name")
        if name == "UserPromptSubmit":
            return self._prompt(event)
        if name not in ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionDenied"):
            raise Misuse(f"This hook is not for the event {quote(name)}.")
        tool = _field(event, "tool_name")
        if any(fnmatch.fnmatchcase(tool, pattern) for pattern in self.ungoverned):
            return {}
        ticket = self._file("ticket", event, _field(event, "tool_use_id"))
        answer = (
            self._admit(event, ticket) if name == "PreToolUse" else self._complete(event, ticket)
        )
        return {"hookEventName": name, **answer} if answer else {}

    def _prompt(self, event: Event) -> Answer:
        run, prompt = self._run(event), _field(event, "prompt")
        # An agent's own key cannot speak for the user.
        if run.caller.run_id is not None and prompt:
            run.add_request(prompt)
        for file in self.state.glob("ticket-*"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - file.stat().st_mtime > _TICKET_SECONDS:
                    file.unlink()
        return {}

    def _admit(self, event: Event, file: Path) -> Answer:
        tool, given = event["tool_name"], _field(event, "tool_input", dict)
        added = {FOLDER: _field(event, "cwd")} if tool in WITH_FOLDER else {}
        ticket = self._run(event).admit(f"{self.tool}.{tool}", given | added)
        if ticket.outcome:
            reason = as_text(ticket.outcome)
            return {"permissionDecision": "deny", "permissionDecisionReason": reason}
        file.write_text(ticket.request_id)
        answer: Answer = {"permissionDecision": "allow"} if self.approve else {}
        if not same(dict(ticket.arguments), given | added):
            # Changed input needs a decision, and "ask" is the one that allows nothing more.
            checked = {k: v for k, v in ticket.arguments.items() if k not in added}
            return {"permissionDecision": "ask", **answer, "updatedInput": checked}
        return answer

    def _complete(self, event: Event, file: Path) -> Answer:
        name = event["hook_event_name"]
        if not file.exists():
            raise Misuse("This call has no ticket, so it was never admitted. Is PreToolUse set up?")
        result, error = event.get("tool_response"), None
        if name != "PostToolUse":
            error = str(event.get("error") or f"Claude Code refused it: {event.get('reason')}")
        interrupted = isinstance(result, dict) and result.get("interrupted") is True
        timed_out = error is not None and "Command timed out" in error
        outcome = self._run(event).complete(
            file.read_text(),
            result,
            error=error,
            unknown=bool(event.get("is_interrupt")) or interrupted or timed_out,
            arguments=_field(event, "tool_input", dict),
        )
        file.unlink()
        if name != "PostToolUse" or interrupted or same(outcome.result, result):
            return {}
        note = {"additionalContext": outcome.message} if outcome.message else {}
        return {"updatedToolOutput": outcome.result, **note}

    def _run(self, event: Event) -> Run:
        file = self._file("run", event)
        if file.exists():
            return self.open_run(file.read_text())
        run = self.open_run(None)
        if run.caller.run_id is None:
            return run
        with tempfile.NamedTemporaryFile("w", dir=self.state) as draft:
            draft.write(run.id)
            draft.flush()
            try:
                os.link(draft.name, file)
            except FileExistsError:  # A parallel first call has already chosen the run.
                return self.open_run(file.read_text())
        return run

    def _file(self, kind: str, event: Event, call: str = "") -> Path:
        key = ascii([self.agent, self.tool, _field(event, "session_id"), call])
        return self.state / f"{kind}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def _field(event: Event, name: str, kind: type = str) -> Any:
    if not isinstance(event.get(name), kind):
        raise Misuse(f"The event has no usable {quote(name)}.")
    return event[name]

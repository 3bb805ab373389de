"""A personal project, and conversations that send it each client's events."""

import itertools
import json
import os

from reachgate.coding.hooks.events import Origin
from reachgate.coding.hooks.options import HookOptions

PERSONAL = """
    settings: {personal: alice}
    people: {alice: {admin: true}, bob: {}}
    tool:
      name: coding
      owner: alice
      adapter: coding
      labels: {"path:hr/**": [confidential]}
    x-rules: &rules
      - {effect: allow, operation: [coding.Bash, coding.Read, coding.Write, coding.Edit]}
      - {effect: allow, operation: [coding.Patch, coding.Glob, coding.Grep, coding.Other]}
      - {effect: allow, operation: coding.WebFetch, constraints: {url: {from: request}}}
      - {effect: deny, operation: coding.WebFetch, when: {seen: confidential}}
      - {effect: deny, operation: coding.*, resource: "path:private/**", hint: That is private.}
      - {effect: deny, operation: coding.Other, resource: "tool:mcp__bank__*"}
      - {effect: ask, operation: coding.Bash, resource: "program:deploy", hint: This deploys.}
      - {effect: ask, operation: coding.Bash, resource: "program:pay", approvers: bob}
      - {effect: ask, operation: coding.Bash, resource: "program:hire", approvers: [alice, bob]}
      - {effect: ask, operation: [coding.Read, coding.Write], resource: "path:hr/**"}
    agent: {id: claude, policies: *rules}
"""
EVENTS = {
    "claude-code": ("UserPromptSubmit", "PreToolUse", "PostToolUse"),
    "codex": ("UserPromptSubmit", "PreToolUse", "PostToolUse"),
    "gemini": ("BeforeAgent", "BeforeTool", "AfterTool"),
}
_sessions = itertools.count()


class Chat:
    """One conversation of a client. Each method returns the hook's JSON answer."""

    def __init__(self, responder, repository, client="claude-code", environment=(), **options):
        self._responder, self._client, self._ids = responder, client, itertools.count()
        self._origin = Origin({"CI": "true", **dict(environment)}, os.getpid())
        self._options = HookOptions("claude", **options)
        self.common = {"session_id": f"s{next(_sessions)}", "cwd": str(repository)}

    def respond(self, name, **fields):
        event = json.dumps({**self.common, "hook_event_name": name, **fields}).encode()
        return self._responder.respond(self._client, self._options, event, self._origin)

    def send(self, name, **fields):
        status, text = self.respond(name, **fields)
        assert status == 0, text
        return json.loads(text or "{}")

    def prompt(self, text, **fields):
        return self.send(EVENTS[self._client][0], prompt=text, **fields)

    def before(self, tool, given, **fields):
        self.call = {"tool_name": tool, "tool_input": given, **fields}
        if self._client != "gemini":
            self.call["tool_use_id"] = f"t{next(self._ids)}"
        return self.send(EVENTS[self._client][1], **self.call)

    def after(self, response="ok", name=None, **fields):
        name = name or EVENTS[self._client][2]
        return self.send(name, **self.call | fields, tool_response=response)

    def verdict(self, tool, given, **fields):
        """The verdict, or None if the call is left to the client. Its reason is in `reason`."""
        answer = self.before(tool, given, **fields)
        inner = answer.get("hookSpecificOutput", {})
        self.reason = inner.get("permissionDecisionReason") or answer.get("reason")
        return inner.get("permissionDecision") or answer.get("decision")

    def bash(self, command, **given):
        tool = "run_shell_command" if self._client == "gemini" else "Bash"
        return self.verdict(tool, {"command": command, **given})

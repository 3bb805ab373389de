"""Codex's hook protocol. It has Claude Code's events, but its only verdict is `deny`.

Codex runs the tool after any answer that it does not support, `ask` included.
"""

from reachgate.base.values import Json, to_json
from reachgate.coding.hooks.claude_code import read_prompt, read_tool_use
from reachgate.coding.hooks.events import (
    Called,
    Calling,
    Event,
    HookProtocol,
    Permission,
    Replacement,
    required,
)

_TOOLS = {
    "apply_patch": ("Patch", {"command": "patch"}),
    "view_image": ("Read", {"path": "file_path"}),
    "update_plan": ("TodoWrite", {}),
}


class CodexProtocol(HookProtocol):
    title = "Codex"
    agent = "codex"
    prompt_event = "UserPromptSubmit"
    tool_events = ("PreToolUse", "PostToolUse")

    def read(self, raw: Json) -> Event:
        if raw["hook_event_name"] == self.prompt_event:
            return read_prompt(raw)
        given = required(raw, "tool_input", object)  # A tool can take plain text.
        wrapped = given if isinstance(given, dict) else {"input": given}
        use = read_tool_use(raw | {"tool_input": wrapped}).renamed(_TOOLS)
        if raw["hook_event_name"] == "PreToolUse":
            return Calling(use)
        return Called(use, raw.get("tool_response"))

    def write(self, raw: Json, answer: Permission | Replacement) -> Json:
        if isinstance(answer, Replacement):
            return {"decision": "block", "reason": answer.text}
        reason = answer.reason
        if answer.verdict != "deny" and not answer.changed:
            return {}
        if answer.verdict != "deny":  # Codex takes changed input only together with `allow`.
            reason = f"Nothing has run. Make the call again with {to_json(answer.changed)}."
        output = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}}

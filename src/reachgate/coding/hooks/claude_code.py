"""Claude Code's hook protocol."""

import re

from reachgate.base.values import Json
from reachgate.coding.hooks.events import (
    Called,
    Calling,
    Event,
    HookProtocol,
    Origin,
    Permission,
    Prompted,
    Replacement,
    ToolUse,
    required,
)

# Clients wrap what others wrote in tags, such as <task-notification> and <subagent_notification>.
_WRAPPER = re.compile(r"<task-notification|^[ \t]*<([a-z]+[-_][\w-]+|channel|tick)[\s>]", re.M)
_USER_SOURCES = (None, "user", "sdk")


class ClaudeCodeProtocol(HookProtocol):
    title = "Claude Code"
    agent = "claude"
    prompt_event = "UserPromptSubmit"
    tool_events = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "PermissionDenied")
    end_event = "SessionEnd"
    settings = {"disableSkillShellExecution": True}  # A skill's inline command fires no event.

    def handler(self, command: str, seconds: int, *, blocks: bool) -> Json:
        # Without `onFailure`, Claude Code's own timeout lets the tool run.
        on_failure = {"onFailure": "block"} if blocks else {}
        return super().handler(command, seconds, blocks=blocks) | on_failure

    def read(self, raw: Json) -> Event:
        name = raw["hook_event_name"]
        if name == self.prompt_event:
            return read_prompt(raw)
        use, result = read_tool_use(raw), raw.get("tool_response")
        if name == "PreToolUse":
            return Calling(use)
        if name == "PermissionDenied":
            return Called(use, error=f"Claude Code refused it: {raw.get('reason')}", ran=False)
        if name == "PostToolUse":
            interrupted = isinstance(result, dict) and result.get("interrupted") is True
            return Called(use, result, cut_off=interrupted)
        error = str(raw.get("error") or "Claude Code gave no cause.")
        cut_off = bool(raw.get("is_interrupt")) or "Command timed out" in error
        return Called(use, result, error, cut_off)

    def write(self, raw: Json, answer: Permission | Replacement) -> Json:
        output: Json
        if isinstance(answer, Permission):
            output = {
                "permissionDecision": answer.verdict,
                "permissionDecisionReason": answer.reason,
                "updatedInput": answer.changed and raw["tool_input"] | answer.changed,
            }
        elif raw["hook_event_name"] == "PostToolUse":
            output = {"updatedToolOutput": answer.result, "additionalContext": answer.note}
        else:
            return {}  # Claude's copy of an error cannot be replaced.
        given = {key: v for key, v in output.items() if v or key == "updatedToolOutput"}
        return {"hookSpecificOutput": {"hookEventName": raw["hook_event_name"], **given}}

    def workspace(self, raw: Json, origin: Origin) -> str:
        return origin.environment.get("CLAUDE_PROJECT_DIR") or super().workspace(raw, origin)

    def can_ask(self, raw: Json, origin: Origin) -> bool:
        return "turn_id" not in raw  # That is Codex, run with Claude Code's entries.

    def is_unattended(self, origin: Origin) -> bool:
        return origin.environment.get("CLAUDE_CODE_ENTRYPOINT") == "sdk-cli"  # As with `claude -p`.


def read_prompt(raw: Json) -> Prompted:
    """A prompt, up to the first part that a subagent, a task or another session wrote."""
    text = required(raw, "prompt")
    if raw.get("agent_id") or raw.get("source") not in _USER_SOURCES:
        return Prompted("")
    wrapper = _WRAPPER.search(text)
    return Prompted(text[: wrapper.start()].rstrip() if wrapper else text)


def read_tool_use(raw: Json) -> ToolUse:
    return ToolUse(
        required(raw, "tool_use_id"),
        required(raw, "tool_name"),
        required(raw, "tool_input", dict),
        required(raw, "cwd"),
    )

"""Gemini CLI's hook protocol."""

import contextlib
import dataclasses
import os
import subprocess
import termios

from reachgate.base.errors import Misuse
from reachgate.base.values import Json, canonical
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

_TOOLS = {
    "run_shell_command": ("Bash", {}),
    "read_file": ("Read", {}),
    "write_file": ("Write", {}),
    "replace": ("Edit", {}),
    "glob": ("Glob", {"dir_path": "path"}),
    "list_directory": ("Glob", {"dir_path": "path"}),
    "grep_search": ("Grep", {"dir_path": "path", "include_pattern": "glob"}),
    "search_file_content": ("Grep", {"dir_path": "path", "include": "glob"}),
    "web_fetch": ("WebFetch", {}),
    "google_web_search": ("WebSearch", {}),
    "invoke_agent": ("Agent", {"agent_name": "subagent_type"}),
    "activate_skill": ("Skill", {"name": "skill"}),
    "write_todos": ("TodoWrite", {}),
    "update_topic": ("TodoWrite", {}),
    "ask_user": ("AskUserQuestion", {}),
    "enter_plan_mode": ("EnterPlanMode", {}),
    "exit_plan_mode": ("ExitPlanMode", {}),
}
_ATTACHED_FILES = "--- Content from referenced files ---"
_HOOK_CONTEXT_END = "</hook_context>"
_SHELLS = ("sh", "bash", "dash", "zsh")


class GeminiProtocol(HookProtocol):
    title = "Gemini CLI"
    agent = "gemini"
    prompt_event = "BeforeAgent"
    tool_events = ("BeforeTool", "AfterTool")
    end_event = "SessionEnd"

    def handler(self, command: str, seconds: int, *, blocks: bool) -> Json:
        return super().handler(command, seconds * 1000, blocks=blocks) | {"name": "reachgate"}

    def read(self, raw: Json) -> Event:
        if raw["hook_event_name"] == self.prompt_event:
            typed = required(raw, "prompt").partition(_ATTACHED_FILES)[0]
            return Prompted(typed.rpartition(_HOOK_CONTEXT_END)[2].strip())
        if raw["hook_event_name"] == "BeforeTool":
            return Calling(_read_tool_use(raw))
        response = required(raw, "tool_response", dict)
        error = response.get("error")
        message = error.get("message") if isinstance(error, dict) else error
        return Called(_read_tool_use(raw), response.get("llmContent"), message and str(message))

    def write(self, raw: Json, answer: Permission | Replacement) -> Json:
        if isinstance(answer, Replacement):
            return {"decision": "deny", "reason": answer.text}
        output: Json = {}
        if answer.verdict == "deny":
            output = {"decision": "deny", "reason": answer.reason}
        elif answer.verdict == "ask" and answer.reason:  # Changed input alone needs no verdict.
            output = {"decision": "ask", "systemMessage": answer.reason}
        if answer.changed:
            output["hookSpecificOutput"] = {"tool_input": answer.changed}
        return output

    def can_ask(self, raw: Json, origin: Origin) -> bool:
        """Whether Gemini CLI shows its interface. Without it, an `ask` waits for ever.

        No event says so. This looks at the process, as Gemini CLI does itself.
        """
        if "true" in (origin.environment.get(name) for name in ("CI", "GITHUB_ACTIONS")):
            return False
        with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError, termios.error):
            terminal, words = _first_non_shell(origin.parent_pid)
            has_prompt = any(word.partition("=")[0] in ("-p", "--prompt") for word in words)
            return not has_prompt and _is_in_raw_mode(f"/dev/{terminal}")
        return False


def _read_tool_use(raw: Json) -> ToolUse:
    name, given = required(raw, "tool_name"), required(raw, "tool_input", dict)
    # A call has no id, and the user can change an edit's text before it runs.
    id = canonical([name, given.get("file_path") if name in ("write_file", "replace") else given])
    use = ToolUse(id, name, given, required(raw, "cwd"))
    if isinstance(server := raw.get("mcp_context"), dict):
        names = required(server, "server_name"), required(server, "tool_name")
        return dataclasses.replace(use, name="__".join(["mcp", *names]))
    if name == "run_shell_command" and given.get("dir_path"):
        folder = os.path.join(use.folder, required(given, "dir_path"))  # noqa: PTH118
        use = dataclasses.replace(use, folder=os.path.normpath(folder))
    elif name == "list_directory":
        use = dataclasses.replace(use, arguments=given | {"pattern": "*"})
    elif name == "web_fetch":
        use = dataclasses.replace(use, arguments=given | {"url": _only_url(given)})
    return use.renamed(_TOOLS)


def _only_url(given: Json) -> str:
    """The address that `web_fetch` will fetch. It takes them from the words of its prompt."""
    words = f"{given.get('url') or ''} {given.get('prompt') or ''}".split()
    urls = {word for word in words if "://" in word}
    if len(urls) != 1:
        raise Misuse("Each fetch is checked by its address, so give exactly one URL in a call.")
    return urls.pop()


def _first_non_shell(pid: int) -> tuple[str, list[str]]:
    """The terminal and the command of a process, or of its first ancestor that is not a shell."""
    while True:
        ps = ["ps", "-ww", "-o", "ppid=", "-o", "tty=", "-o", "args=", "-p", str(pid)]
        line = subprocess.check_output(ps, text=True, errors="replace", timeout=5)
        parent, terminal, program, *words = line.split()
        if program.rpartition("/")[2] not in _SHELLS:
            return terminal, words
        pid = int(parent)


def _is_in_raw_mode(terminal: str) -> bool:
    descriptor = os.open(terminal, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        return not termios.tcgetattr(descriptor)[3] & termios.ICANON
    finally:
        os.close(descriptor)

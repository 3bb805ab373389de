"""Adds the hook entries to a client's settings, and removes them. Other hooks stay as they are."""

import contextlib
import shlex
from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from reachgate.base.errors import Misuse
from reachgate.coding.clients.catalog import ClientApp
from reachgate.coding.clients.codex_trust import TRUST, moved_groups, trust_setting
from reachgate.coding.hooks.entries import hook_settings, is_our_hook
from reachgate.coding.hooks.options import HookOptions
from reachgate.coding.protect.journal import FileEditor, Journal
from reachgate.coding.protect.project import CODING_TOOL
from reachgate.importers.mcp.client_files import KeyPath, members

_SWITCHES: Mapping[KeyPath, bool] = {
    ("disableAllHooks",): True,  # Claude Code
    ("hooksConfig", "enabled"): False,  # Gemini CLI
    ("features", "hooks"): False,  # Codex
    ("features", "codex_hooks"): False,
}
"""The settings, with their values, that turn all of a client's hooks off."""


def add_hooks(app: ClientApp, project: Path, journal: Journal) -> list[FileEditor]:
    """The unsaved edits that make a client run the hooks. Raises Misuse or ProjectError."""
    assert app.hook_file
    editor = FileEditor(app.name, app.hook_file, journal)
    settings = hook_settings(app.name, project, _options(editor, project), write=False)
    hooks = settings.pop("hooks")
    for event in {**_events(editor), **hooks}:
        keys, wanted = ("hooks", event), hooks.get(event, [])
        groups = editor.get(keys)
        if wanted and not isinstance(groups, list | None):
            raise Misuse(f'In {app.hook_file}, "{event}" is not a list of hooks.')
        if [group for group in _list(groups) if _our_commands(group, project)] != wanted:
            # The others keep their positions, by which Codex knows those that the user trusts.
            place = len(list(takewhile(lambda g: not _our_commands(g, project), _list(groups))))
            _remove_event(editor, keys, project)
            if wanted:
                others = _list(editor.get(keys))
                editor.set("hook", keys, [*others[:place], *wanted, *others[place:]])
    _set_all(editor, {(key,): value for key, value in settings.items()})
    if app.name != "codex":
        return [editor]
    config = FileEditor(app.name, app.server_files[0], journal)
    trusted = (
        trust_setting(app.hook_file, event, editor.get(("hooks", event)).index(group), group)
        for event, groups in hooks.items()
        for group in groups
    )
    _set_all(config, dict(trusted), may_differ=False)
    return [editor, config]


def remove_hooks(editor: FileEditor, project: Path) -> None:
    """Remove the project's hooks from a file, and give back the settings that came with them."""
    _set_all(editor, {})
    recorded = [edit.keys for edit in reversed(editor.edits) if edit.kind == "hook"]
    for keys in (*recorded, *(("hooks", event) for event in _events(editor))):
        _remove_event(editor, keys, project)


def keep_trust(hook_file: FileEditor, config: FileEditor) -> None:
    """Move Codex's trust in the user's own hooks to the positions that they now have."""
    before, after = members(hook_file.original.value, ("hooks",)), _events(hook_file)
    for old, new in moved_groups(hook_file.file.path, before, after):
        for name, state in members(config.file.value, TRUST).items():
            if name.startswith(old):
                config.restore((*TRUST, new + name.removeprefix(old)), state)
                config.restore((*TRUST, name), None)


def has_hooks(editor: FileEditor, project: Path) -> bool:
    return next(_commands(editor, project), None) is not None


def switched_off(editors: list[FileEditor], project: Path) -> str | None:
    """Why the client will not run the hooks, if one of its own settings says so."""
    for editor in editors:
        # Gemini CLI lists single hooks, each by its name or else its command.
        ours = {"reachgate", *_commands(editor, project)}
        if ours & set(map(str, _list(editor.get(("hooksConfig", "disabled"))))):
            return f"hooksConfig.disabled in {editor.file.path} turns the hooks off."
        trusted = (edit.keys for edit in editor.edits if edit.keys[-1] == "trusted_hash")
        switches = {**_SWITCHES, **{(*keys[:-1], "enabled"): False for keys in trusted}}
        for keys, value in switches.items():
            if editor.get(keys) is value:
                return f"{'.'.join(keys)} in {editor.file.path} turns the hooks off."
    return None


def _set_all(
    editor: FileEditor, settings: Mapping[KeyPath, Any], *, may_differ: bool = True
) -> None:
    """Make these the file's only settings of ours. With `may_differ`, a user's change stays."""
    for edit in reversed([edit for edit in editor.edits if edit.kind == "setting"]):
        now = editor.get(edit.keys)
        is_wanted = settings.get(edit.keys) == edit.after
        if not (is_wanted and now is not None and (may_differ or now == edit.after)):
            editor.restore(edit.keys, edit.before if now == edit.after else now)
    for keys, value in settings.items():
        if editor.get(keys) != value and not editor.edit_at(keys):
            editor.set("setting", keys, value)


def _remove_event(editor: FileEditor, keys: KeyPath, project: Path) -> None:
    groups, edit = editor.get(keys), editor.edit_at(keys)
    if not any(_our_commands(group, project) for group in _list(groups)):
        editor.restore(keys, groups)
        return
    kept = []
    for group in groups:
        if not (ours := _our_commands(group, project)):
            kept.append(group)
        elif others := [hook for hook in group["hooks"] if _command(hook) not in ours]:
            kept.append({**group, "hooks": others})
    editor.restore(keys, kept if kept or (edit and edit.before == []) else None)


def _options(editor: FileEditor, project: Path) -> HookOptions:
    """The options of the installed hook, so that one which the user has added stays."""
    for command in sorted(_commands(editor, project), key=len, reverse=True):
        with contextlib.suppress(TypeError, ValueError):
            return HookOptions.from_words([w for w in shlex.split(command) if w.startswith("--")])
    return HookOptions(tool=CODING_TOOL)


def _commands(editor: FileEditor, project: Path) -> Iterator[str]:
    for groups in _events(editor).values():
        for group in _list(groups):
            yield from _our_commands(group, project)


def _our_commands(group: Any, project: Path) -> list[str]:
    """A group's commands that run this project's hook. Another project's hook is the user's."""
    hooks = _list(group.get("hooks")) if isinstance(group, dict) else []
    folder = shlex.quote(f"{project}/").strip("'")
    return [text for text in map(_command, hooks) if is_our_hook(text) and folder in text]


def _command(hook: Any) -> str:
    return str(hook.get("command", "")) if isinstance(hook, dict) else ""


def _events(editor: FileEditor) -> dict[str, Any]:
    return members(editor.file.value, ("hooks",))


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []

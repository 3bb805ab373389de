"""The clients, and where each keeps its settings on Linux, macOS and Windows."""

import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from reachgate.coding.hooks.handoff import MCP_SUFFIX
from reachgate.coding.hooks.protocols import PROTOCOLS
from reachgate.importers.mcp.client_files import Dialect


@dataclass(frozen=True)
class ClientApp:
    name: str
    title: str
    program: str | None
    folders: Sequence[Path]
    """One of these exists once the client has been started."""
    dialect: Dialect
    server_files: Sequence[Path]
    """The user's own files that can name MCP servers."""
    workspace_files: Sequence[str] = ()
    """A repository's files that can. A team shares them, so they are never edited."""
    plugin_files: Sequence[Path] = ()
    """The files of installed plugins that can. An update would undo an edit."""
    hook_file: Path | None = None
    workspace_settings: Sequence[str] = ()
    """A repository's files whose settings can turn the hooks off."""
    extensions: Sequence[Path] = ()
    """The folders of installed servers that no file of settings starts."""

    @property
    def hook_agent(self) -> str:
        return PROTOCOLS[self.name].agent

    @property
    def mcp_agent(self) -> str:
        """The id of the agent for this client's MCP calls.

        It differs from the hook's, or the guard would hold most edits that follow a shell command.
        """
        return self.hook_agent + MCP_SUFFIX if self.hook_file else self.name

    @property
    def has_workspace(self) -> bool:
        return bool(self.workspace_files)

    @property
    def is_installed(self) -> bool:
        has_files = any(path.exists() for path in (*self.folders, *self.server_files))
        return has_files or bool(self.program and shutil.which(self.program))


def client_apps() -> dict[str, ClientApp]:
    """Every client by name, with the places that the environment gives it now."""
    apps = _claude_code(), _codex(), _gemini(), _claude_desktop(), _cursor(), _vscode(), _opencode()
    return {app.name: app for app in apps}


def _claude_code() -> ClientApp:
    moved = _path_in("CLAUDE_CONFIG_DIR")
    folder = moved or Path.home() / ".claude"
    return ClientApp(
        "claude-code",
        "Claude Code",
        "claude",
        [folder],
        Dialect.COMMON,
        server_files=[(moved or Path.home()) / ".claude.json"],
        workspace_files=[".mcp.json"],
        plugin_files=sorted(folder.glob("plugins/cache/*/*/*/.mcp.json")),
        hook_file=folder / "settings.json",
        workspace_settings=[".claude/settings.json", ".claude/settings.local.json"],
    )


def _codex() -> ClientApp:
    # Codex resolves this variable, and the trust in a hook is kept under the path of its file.
    moved = _path_in("CODEX_HOME")
    folder = moved.resolve() if moved else Path.home() / ".codex"
    return ClientApp(
        "codex",
        "Codex",
        "codex",
        [folder],
        Dialect.CODEX,
        server_files=[folder / "config.toml"],
        workspace_files=[".codex/config.toml"],
        hook_file=folder / "hooks.json",
        workspace_settings=[".codex/config.toml"],
    )


def _gemini() -> ClientApp:
    folder = (_path_in("GEMINI_CLI_HOME") or Path.home()) / ".gemini"
    return ClientApp(
        "gemini",
        "Gemini CLI",
        "gemini",
        [folder],
        Dialect.GEMINI,
        server_files=[folder / "settings.json"],
        workspace_files=[".gemini/settings.json"],
        plugin_files=sorted(folder.glob("extensions/*/gemini-extension.json")),
        hook_file=folder / "settings.json",
        workspace_settings=[".gemini/settings.json"],
    )


def _claude_desktop() -> ClientApp:
    folder = _desktop_folder("Claude")
    files = [folder / "claude_desktop_config.json"]
    return ClientApp(
        "claude-desktop",
        "Claude Desktop",
        None,
        [folder],
        Dialect.LITERAL,
        files,
        extensions=sorted(path.parent for path in folder.glob("Claude Extensions/*/manifest.json")),
    )


def _cursor() -> ClientApp:
    folder = Path.home() / ".cursor"
    files = [folder / "mcp.json"]
    return ClientApp(
        "cursor", "Cursor", "cursor", [folder], Dialect.COMMON, files, [".cursor/mcp.json"]
    )


def _vscode() -> ClientApp:
    folders = [_desktop_folder(name) / "User" for name in ("Code", "Code - Insiders", "VSCodium")]
    profiles = [*folders, *(path for f in folders for path in sorted(f.glob("profiles/*/")))]
    files = [profile / name for profile in profiles for name in ("mcp.json", "settings.json")]
    copilot = (_path_in("COPILOT_HOME") or Path.home() / ".copilot") / "mcp-config.json"
    shared = [".vscode/mcp.json", ".mcp.json"]
    return ClientApp(
        "vscode", "VS Code", "code", folders, Dialect.COMMON, [*files, copilot], shared
    )


def _opencode() -> ClientApp:
    folder = (_path_in("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"  # On macOS too.
    names = ["opencode.json", "opencode.jsonc"]
    folders = [folder, Path.home() / ".opencode", *filter(None, [_path_in("OPENCODE_CONFIG_DIR")])]
    files = [folder / "config.json", *(place / name for place in folders for name in names)]
    files = list(dict.fromkeys(filter(None, [*files, _path_in("OPENCODE_CONFIG")])))
    shared = [*names, *(f".opencode/{name}" for name in names)]
    return ClientApp("opencode", "opencode", "opencode", folders, Dialect.OPENCODE, files, shared)


def _desktop_folder(name: str) -> Path:
    """An Electron app's folder. On macOS it ignores XDG_CONFIG_HOME, which platformdirs follows."""
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Application Support" / name
    return platformdirs.user_config_path(name, appauthor=False, roaming=True)


def _path_in(variable: str) -> Path | None:
    return Path(text).absolute() if (text := os.environ.get(variable)) else None

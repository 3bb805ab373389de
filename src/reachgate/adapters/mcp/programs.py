"""How a stdio server starts: its working folder, its command, and the files that it runs.

A server starts outside the project, so that a file name from an agent cannot lead to the policy.
Paths in its command and environment are still written from the project's folder.
With `inherit`, it starts as the client that started the gateway would have started it.
"""

import hashlib
import itertools
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import platformdirs

from reachgate.adapters.base import Site
from reachgate.adapters.mcp.config import McpConfig
from reachgate.base.variables import WORKSPACE_VARIABLE

WORKSPACE = "{workspace}"
"""With `inherit`, this stands for the client's open folder in a command or a variable."""
_NODE_FILES = ("node_modules", "package.json", ".npmrc")
_PYTHON_FILES = ("pyproject.toml", "uv.toml", "uv.lock", ".venv")
_LAUNCHER_FILES = {
    **dict.fromkeys(("node", "npx", "npm", "pnpm", "yarn", "bun", "bunx"), _NODE_FILES),
    **dict.fromkeys(("deno", "tsx"), _NODE_FILES),
    **dict.fromkeys(("uv", "uvx", "poetry"), _PYTHON_FILES),
}
"""What each launcher reads in the folder where it starts."""
_PROJECT_OPTIONS = {
    **dict.fromkeys(("npx", "npm"), ("--prefix", ("package.json", "node_modules"))),
    "uv": ("--project", ("pyproject.toml",)),
}
"""The option that points a launcher at local packages, and the files that mark their folder."""
_OWN_FOLDER_OPTIONS = {"--prefix", "--project", "--directory"}
_BEFORE_A_NAME = {"-m", "run", "exec", "npx", "uvx", "-y"}
"""The word after one of these is a module or a package, even if a folder has the same name."""
_POLICY_FOLDERS = {"tools", "agents", "teams", "cases"}
_PATH_VARIABLE = re.compile(r"(?i)PATH|DIR|FOLDER|ROOT|HOME|FILE")
_WORD_PARTS = re.compile(r"(sqlite[\w+]*:///|[\w.-]+=)?(.*)", re.S)


class ServerLaunch(NamedTuple):
    folder: Path
    command: list[str]
    env: dict[str, str]


def launch(project: Path, tool: str, config: McpConfig) -> ServerLaunch:
    """What to start, and where. With a `cwd`, the command and `env` are used as written."""
    folder = _folder(project, tool, config.cwd, config.inherit)
    if config.inherit:
        workspace = os.environ.get(WORKSPACE_VARIABLE) or str(folder)
        command = [word.replace(WORKSPACE, workspace) for word in config.command]
        env = {name: text.replace(WORKSPACE, workspace) for name, text in config.env.items()}
        return ServerLaunch(folder, command, inherited_variables() | env)
    if config.cwd:
        return ServerLaunch(folder, config.command, config.env)
    project = project.resolve()
    return ServerLaunch(
        folder, _anchored_command(project, config.command), _environment(project, config)
    )


def inherited_variables() -> dict[str, str]:
    """The gateway's environment, without its own settings and keys."""
    return {name: text for name, text in os.environ.items() if not name.startswith("REACHGATE_")}


def inherits(site: Site) -> bool:
    return site.tool.config.get("inherit") is True


def working_folder(site: Site) -> Path | None:
    """The folder where a tool's server starts, which may not exist yet. None for a `url`."""
    if not _words(site):
        return None
    return _folder(site.folder, site.tool.name, site.tool.config.get("cwd"), inherits(site))


def scripts(site: Site) -> list[Path]:
    """The Python files that a server's command runs. They can import any file beside them."""
    if inherits(site):
        return []
    modules = [
        folder / f"{module}.py" for folder in _folders(site) for module in _modules(_words(site))
    ]
    return [*modules, *(path for path in files(site) if path.suffix == ".py")]


def files(site: Site) -> list[Path]:
    """The files that decide what a server runs. An agent that wrote one could run code.

    None with `inherit`: they are the workspace's own files, which a coding agent edits and runs.
    """
    if inherits(site) or not (words := _words(site)):
        return []
    folders = _folders(site)
    named = (folders[0] / word.rpartition("=")[2] for word in words)
    found = [path for path in named if os.path.isfile(path)]  # noqa: PTH113  Any word is safe.
    if program := shutil.which(words[0]):
        found.append(Path(program))
    names = _LAUNCHER_FILES.get(Path(words[0]).name, ())
    return found + [folder / name for folder in folders for name in names]


def _words(site: Site) -> list[str]:
    command = site.tool.config.get("command")
    return list(map(str, command)) if isinstance(command, list) else []


def _folders(site: Site) -> list[Path]:
    """The folder that the command's paths start from, then the working folder if it is another."""
    cwd = site.tool.config.get("cwd")
    folder = _folder(site.folder, site.tool.name, cwd)
    return [folder] if cwd else [site.folder, folder]


def _folder(project: Path, tool: str, cwd: object, inherit: bool = False) -> Path:
    if cwd:
        return project.resolve() / Path(str(cwd)).expanduser()
    if inherit:
        return Path.cwd()
    key = hashlib.sha256(os.fsencode(project.resolve())).hexdigest()[:16]
    return platformdirs.user_state_path("reachgate") / "servers" / key / tool


def _modules(words: Sequence[str]) -> list[str]:
    """The top-level names of the modules that `-m` runs."""
    return [
        module.partition(".")[0]
        for flag, module in itertools.pairwise(words)
        if flag == "-m" and module.replace(".", "_").isidentifier()
    ]


def _anchored_command(project: Path, command: Sequence[str]) -> list[str]:
    """The command with its paths made absolute, and its launcher pointed at the project."""
    program, launcher = command[0], Path(command[0]).name
    words = [str(project / program) if os.sep in program else program]
    if not _OWN_FOLDER_OPTIONS & {word.partition("=")[0] for word in command}:
        words += _project_option(project, launcher)
    for index, (before, word) in enumerate(itertools.pairwise([launcher, *command[1:]]), 1):
        if before == "--directory":  # The launcher reads the later paths from that folder.
            return [*words, _anchored(project, word), *command[index + 1 :]]
        if before == "-c" and re.fullmatch(r"(ba|da|z)?sh", launcher):
            words.append("".join(_anchored_script(project, word)))
        else:
            words.append(_anchored(project, word, may_be_folder=before not in _BEFORE_A_NAME))
    return words


def _project_option(project: Path, launcher: str) -> list[str]:
    """The option for the packages that a launcher would find if it started in the project."""
    option, markers = _PROJECT_OPTIONS.get(launcher, ("", ()))
    for folder in (project, *project.parents):
        if any((folder / name).exists() for name in markers):
            return [option, str(folder)]
    return []


def _anchored_script(project: Path, script: str) -> list[str]:
    """The pieces of a shell script. A script with quotes, variables or `cd` is left as it is."""
    if re.search(r"""["'`$\\]|\bcd\b""", script):
        return [script]
    pieces = re.split(r"([\s;&|<>()]+)", script)
    anchored = (_anchored(project, piece, may_be_folder=False) for piece in pieces)
    return [
        new if new == old else shlex.quote(new) for old, new in zip(pieces, anchored, strict=True)
    ]


def _environment(project: Path, config: McpConfig) -> dict[str, str]:
    env = {
        name: _anchored(project, value, may_be_folder=bool(_PATH_VARIABLE.search(name)))
        for name, value in config.env.items()
    }
    for name in env.keys() & {"PATH", "PYTHONPATH", "NODE_PATH"}:
        entries = config.env[name].split(os.pathsep)
        env[name] = os.pathsep.join(str(project / entry) for entry in entries if entry)
    local = (project / f"{name}{end}" for name in _modules(config.command) for end in ("", ".py"))
    if any(map(os.path.exists, local)):
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(project), env.get("PYTHONPATH")]))
    return env


def _anchored(project: Path, word: str, *, may_be_folder: bool = True) -> str:
    """A word with its path made absolute, if it is a path from the project's folder.

    It is one if it starts with `.` or `..`, or if it or its parent folder exists there.
    """
    parts = _WORD_PARTS.fullmatch(word)
    assert parts
    prefix, text = parts[1] or "", parts[2]
    if not text or text.startswith(os.sep):
        return word
    path = f"{project}{os.sep}{text}"
    if text.partition(os.sep)[0] in (".", ".."):
        is_path = True
    elif os.sep in text:
        is_path = os.path.isdir(path.rpartition(os.sep)[0])  # noqa: PTH112  Any word is safe.
    elif may_be_folder and text not in _POLICY_FOLDERS:
        is_path = os.path.exists(path)  # noqa: PTH110
    else:
        is_path = os.path.isfile(path)  # noqa: PTH113
    return prefix + path if is_path else word

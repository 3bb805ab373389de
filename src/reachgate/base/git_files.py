"""The files that make Git run code: its hooks, its configuration, and what points to them."""

# pathlib raises on a name that is too long, and os.path does not.
# ruff: noqa: PTH110, PTH111, PTH112, PTH113

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from reachgate.base.paths import GIT, scan

HOOKS = "hooks"
_CONTROL_NAMES = (HOOKS, "config", "config.worktree", "commondir")
_NESTED = ("modules", "worktrees")
"""The subfolders of a Git folder that hold the Git folders of submodules and worktrees."""
_HOOK_NAMES = (
    *("applypatch-msg", "commit-msg", "prepare-commit-msg", "reference-transaction", "update"),
    *(f"pre-{name}" for name in ("applypatch", "auto-gc", "commit", "merge-commit", "push")),
    *("pre-rebase", "pre-receive", "post-index-change", "post-receive", "post-rewrite"),
    *(f"post-{name}" for name in ("applypatch", "checkout", "commit", "merge", "update")),
)
_SETTING = re.compile(
    r'(?im)^[ \t]*(?:\[[ \t]*(\w+)[^\n]*?\])?[ \t]*(?:([\w-]+)[ \t]*=((?:"[^"\n]*"|[^"#;\n])*))?'
)
_MAX_CONFIG_BYTES = 1 << 20
_MAX_CONFIG_FILES = 50


def controls_git(path: Path, *, subtree: bool = False) -> bool:
    """Whether a write to this absolute path could change what Git runs."""
    names = [name.casefold() for name in path.parts]
    if names[-1] == GIT or (subtree and _is_git_folder(path)):
        return True
    for index, name in enumerate(names):
        is_last = index == len(names) - 1
        if name == GIT and names[index + 1] in _NESTED:
            if subtree or not set(names[index:]).isdisjoint(_CONTROL_NAMES):
                return True
        elif (name == HOOKS or (is_last and name in _CONTROL_NAMES)) and (
            names[index - 1] == GIT or _is_git_folder(Path(*path.parts[:index]))
        ):
            return True
    folders = itertools.takewhile(os.path.isdir, itertools.accumulate(path.parts, os.path.join))
    for folder in folders:
        if os.path.lexists(f"{folder}/{GIT}"):
            top = Path(folder)
            for target in (*_link_targets(f"{folder}/{GIT}"), *_configured(top)):
                holds = subtree and path != top and target.is_relative_to(path)
                if holds or Path(str(path).casefold()).is_relative_to(str(target).casefold()):
                    return True
    return False


def git_mounts(top: Path, *, nested: bool = True) -> Iterator[tuple[Path, bool]]:
    """Each Git folder beneath `top` with True, and each of its control files with False.

    Without `nested`, only the repository whose work tree is `top` counts.
    """
    for above in top.parents:
        if os.path.lexists(above / GIT):
            yield from _configured_mounts(above, top)
    waiting = [(str(top), False)]
    while waiting:
        folder, in_git = waiting.pop()
        found, path = scan(folder), Path(folder)
        if found.has_git and GIT not in (*found.folders, *found.links):
            yield path / GIT, False
        if found.has_git:
            yield from _configured_mounts(path, top)
        if (in_git or "refs" in found.folders) and _is_git_folder(path):
            yield path, True
            own = (path / name for name in _CONTROL_NAMES if name not in found.links)
            yield from ((file, False) for file in own if file.name == HOOKS or file.exists())
            targets = (target for target in _link_targets(folder) if target.exists())
            yield from ((target, False) for target in targets if target.is_relative_to(top))
            waiting += ((f"{folder}/{name}", True) for name in _NESTED if name in found.folders)
        else:
            names = (name for name in found.folders if nested or in_git or name == GIT)
            waiting += ((f"{folder}/{name}", in_git) for name in names)


def git_folders_of(work_tree: Path) -> list[Path]:
    """The Git folder of a work tree, and then the one that it shares with others, if any."""
    own = work_tree / GIT
    if pointer := _read(own).removeprefix("gitdir:").strip():
        own = work_tree / pointer
    common = _read(own / "commondir").strip()
    return [Path(os.path.realpath(path)) for path in ([own, own / common] if common else [own])]


def work_tree_of(path: str) -> str | None:
    """The top folder of the nearest work tree that holds an absolute path."""
    while not os.path.lexists(os.path.join(path, GIT)):  # noqa: PTH118
        path, child = os.path.dirname(path), path  # noqa: PTH120
        if path == child:
            return None
    return path


def main_work_tree(work_tree: str) -> str | None:
    """The repository's own work tree, if this one was added by `git worktree`."""
    folders = git_folders_of(Path(work_tree))
    return str(folders[1].parent) if folders[1:] else None


def in_main_work_tree(path: str) -> str | None:
    """The same file in the repository's own work tree, if the path is in an added one."""
    top = work_tree_of(path)
    main = top and main_work_tree(top)
    return main + path[len(top) :] if top and main else None


def has_hooks(work_tree: Path) -> bool:
    """Whether Git would run a hook in this work tree."""
    places = [git_folders_of(work_tree)[-1] / HOOKS, *_configured(work_tree)]
    files = (*places, *(place / name for place in places for name in _HOOK_NAMES))
    return any(file.name in _HOOK_NAMES and os.path.exists(file) for file in files)


def _configured_mounts(work_tree: Path, top: Path) -> Iterator[tuple[Path, bool]]:
    for path, is_folder in _configured(work_tree).items():
        if path.is_relative_to(top) and (is_folder or os.path.exists(path)):
            yield path, False


def _configured(work_tree: Path) -> dict[Path, bool]:
    """What `core.hooksPath` and `include` name for a repository, and whether each is a folder."""
    user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    files = [Path("/etc/gitconfig"), Path(user, "git/config")]
    files.append(Path(os.environ.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig")))
    folders = git_folders_of(work_tree)
    files += [folders[-1] / "config", folders[0] / "config.worktree"]
    found: dict[Path, bool] = {}
    for file in itertools.islice(files, _MAX_CONFIG_FILES):
        for key, value in _settings(file):
            if key in ("include.path", "includeif.path"):
                files.append(Path(os.path.realpath(file.parent / os.path.expanduser(value))))
                found[files[-1]] = False
            elif key == "core.hookspath":
                hooks = Path(os.path.realpath(work_tree / os.path.expanduser(value)))
                if work_tree.is_relative_to(hooks):
                    found |= {hooks / name: False for name in _HOOK_NAMES}
                    continue
                # Husky's hooks, in `.husky/_`, run the files of the folder above.
                is_husky = hooks.name == "_" and hooks.parent != work_tree
                found[hooks.parent if is_husky else hooks] = True
                links = (Path(os.path.realpath(hooks / name)) for name in scan(str(hooks)).links)
                found |= dict.fromkeys(links, False)
    return found


def _settings(file: Path) -> Iterator[tuple[str, str]]:
    """Each `section.key` in a configuration file, in lower case, with its value."""
    section = ""
    for header, key, value in _SETTING.findall(_read(file).replace("\\\n", "")):
        section = header or section
        if text := value.strip().replace('"', ""):
            yield f"{section}.{key}".lower(), text


def _read(file: Path) -> str:
    """The text of a small file, or nothing if it cannot be read."""
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return ""
    with file.open("rb") as stream:
        return os.fsdecode(stream.read(_MAX_CONFIG_BYTES)).replace("\0", "")


def _is_git_folder(path: Path) -> bool:
    """Whether Git would take a folder for a repository's, whatever it is called."""
    return os.path.isfile(path / "HEAD") and (
        os.path.isdir(path / "objects") or os.path.isfile(path / "commondir")
    )


def _link_targets(git_folder: str) -> Iterator[Path]:
    """Where the control files of a Git folder lead, if they are links."""
    if os.path.isdir(git_folder):
        links = [name for name in scan(git_folder).links if name in _CONTROL_NAMES]
        links += (f"{HOOKS}/{name}" for name in scan(f"{git_folder}/{HOOKS}").links)
        yield from (Path(os.path.realpath(f"{git_folder}/{name}")) for name in links)

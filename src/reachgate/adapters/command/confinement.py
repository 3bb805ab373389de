"""What one command may not reach, and the sandbox that keeps it from that."""

# pathlib raises on a folder that cannot be searched, and os.path does not.
# ruff: noqa: PTH110

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from reachgate.adapters.base import FileLimits, Site
from reachgate.adapters.command.file_arguments import RUNS_NO_FILES
from reachgate.adapters.command.history import command_without_content, read_history, work_trees
from reachgate.adapters.command.sandbox import (
    WITHOUT_SANDBOX,
    Covers,
    Sandbox,
    has_light_sandbox,
    light_command,
    reserve_names,
    strictest,
)
from reachgate.adapters.errors import Misconfigured
from reachgate.base.enums import Action
from reachgate.base.git_files import git_folders_of, git_mounts, has_hooks
from reachgate.base.paths import GIT

_YAML = (".yaml", ".yml")
_HIDDEN_HISTORY = (
    "A Git repository here is hidden, because it holds what this agent may not read. Only plain "
    "git status, log, branch, rev-parse and ls-files, and at times add and commit -m, can use it."
)


class Confinement:
    """One run of a command. With no `sandbox`, it gets the light one."""

    def __init__(
        self, site: Site, folder: Path, sandbox: Sandbox | None, limits: FileLimits
    ) -> None:
        self._site, self._folder, self.sandbox, self._limits = site, folder, sandbox, limits
        self._pointers: list[Path] = []
        trees = (path for path in (folder, *folder.parents) if os.path.lexists(path / GIT))
        self._work_tree = next(trees, None)
        self.hint = ""
        """What to add to the message if the command fails."""

    def around(self, file: str, argv: Sequence[str], scripts: Sequence[Path]) -> list[str] | None:
        """The command that runs `argv` in its sandbox, or None if it can safely run with none."""
        limits, folder, sandbox = self._limits, self._folder, self.sandbox
        # No sandbox lets a program such as sudo become another user.
        if not sandbox and (Path(file).stat().st_mode & stat.S_ISUID or not has_light_sandbox()):
            self._require_no_editable_files(argv[0])
            return None
        code = [path for path in limits.code if os.path.exists(path)]
        name, program = command_without_content(argv), argv[0].rpartition("/")[2]
        protected = dict.fromkeys(limits.protected, Action.READ)
        if program == "git" and not sandbox:  # `git commit -a` would take hidden files for deleted.
            policy = (p for p in protected if any(map(p.is_relative_to, limits.policy)))
            shown = (p for p in policy if p.is_dir() or (p.suffix in _YAML and p.exists()))
            protected |= dict.fromkeys(list(shown), Action.WRITE)
        covers = strictest(
            protected,
            dict.fromkeys(code, Action.READ if sandbox else Action.WRITE),
            limits.denied,
            self._history(name),
            dict.fromkeys(self._git_controls(program), Action.WRITE),
        )
        if not sandbox and program not in RUNS_NO_FILES:
            reserve_names(folder, limits)
        if name in ("status", "add") and self._work_tree:
            argv = [*argv, *_excluded(covers, self._work_tree)]
        if sandbox:
            return [*sandbox.command(self._site, folder, covers, scripts), file, *argv[1:]]
        return [*light_command(folder, covers, scripts, limits), *argv]

    def remove_git_pointers(self) -> bool:
        """Delete each `commondir` that the command made, and say if there was one.

        That file makes Git use another folder's hooks and configuration. No mount can stand in its
        place, because Git also reads an empty one.
        """
        made = [path for path in self._pointers if path.is_symlink() or path.is_file()]
        for path in made:
            path.parent.chmod(path.parent.stat().st_mode | stat.S_IRWXU)
            path.unlink(missing_ok=True)
        return bool(made)

    def _require_no_editable_files(self, program: str) -> None:
        folder = self._folder
        overlaps = (
            p.is_relative_to(folder) or folder.is_relative_to(p) for p in self._limits.editable
        )
        if program.rpartition("/")[2] not in RUNS_NO_FILES and any(overlaps):
            raise Misconfigured(
                f"agents can edit files that {program} may run, so it needs a sandbox, and "
                f"bubblewrap (bwrap) is not installed or cannot run it. {WITHOUT_SANDBOX}"
            )

    def _git_controls(self, program: str) -> list[Path]:
        """Git's hooks and configuration. A declared `git` command may change them."""
        if self.sandbox:
            shared = self.sandbox.mounts(self._site, self._folder)
            found = [each for top in shared if shared[top] for each in git_mounts(top)]
        elif self._work_tree and program != "git":
            found = list(git_mounts(self._work_tree, nested=False))
        else:
            return []
        pointers = (path / "commondir" for path, is_git_folder in found if is_git_folder)
        self._pointers = [path for path in pointers if not os.path.lexists(path)]
        return [path for path, is_git_folder in found if not is_git_folder]

    def _history(self, name: str | None) -> dict[Path, Action]:
        """The Git folders to cover. `name` is that of a Git command which shows no content."""
        limits, denies = self._limits, self._limits.denies_reading
        covers = dict(limits.repositories) if self.sandbox else {}
        trees = list(work_trees(self._site.root or self._folder)) if denies else []
        own = self._work_tree if denies or Action.READ in covers.values() else None
        for tree in dict.fromkeys(filter(None, [*trees, own])):
            folders, history = git_folders_of(tree), read_history(tree)
            is_restricted = covers.get(folders[0]) is Action.READ
            names = history.names if history else ()
            holds_denied = denies and (not history or any(denies(tree / n) for n in names))
            if not (is_restricted or holds_denied):
                continue
            # A hook, or a submodule's configuration, could run a program that reads the history.
            is_plain = name and tree == own and history and not history.has_submodules
            if not is_plain or (name == "commit" and has_hooks(tree)):
                covers |= dict.fromkeys(folders, Action.READ)
                self.hint = _HIDDEN_HISTORY
                continue
            if is_restricted:
                covers |= dict.fromkeys(folders, Action.WRITE)
        return covers


def _excluded(covers: Covers, work_tree: Path) -> Iterator[str]:
    """The pathspecs that leave out the hidden paths, which Git would take for deleted."""
    for path, action in covers.items():
        if action is Action.READ and work_tree in path.parents and os.path.exists(path):
            # `git add` refuses the plain name of an ignored file, even to exclude it.
            pattern = "".join(f"\\{character}" for character in str(path.relative_to(work_tree)))
            yield from (f":(top,exclude){pattern}{end}" for end in ("", "/*"))

"""The personal project, which governs one person's coding agents and MCP clients."""

import contextlib
import fcntl
import os
import secrets
import shlex
from collections.abc import Iterator
from pathlib import Path

import platformdirs


def personal_folder() -> Path:
    return platformdirs.user_config_path("reachgate")


def personal_command(folder: Path, *words: str) -> str:
    """A `reachgate` command on a project, as a person can paste it into a shell."""
    return shlex.join(["reachgate", "-C", str(folder), *words])


def how_to_answer(folder: Path) -> str:
    """The sentence that ends a held call's message, if the client cannot ask."""
    watch = personal_command(folder, "approvals", "--watch")
    return f"The user can answer in another terminal, with `{watch}`."


@contextlib.contextmanager
def client_session(state: Path) -> Iterator[str]:
    """Yield an id that the MCP servers of one running client share. It ends with the last of them.

    A client is known by its process group, as it may start each server through a wrapper.
    """
    with (state / f"client-{os.getpgid(os.getppid())}").open("a+") as file:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.truncate(0)
            file.write(secrets.token_hex(16))
            file.flush()
        fcntl.flock(file, fcntl.LOCK_SH)
        file.seek(0)
        yield file.read()

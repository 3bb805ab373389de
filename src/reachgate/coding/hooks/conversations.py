"""What the hook keeps between events. It is in files, so that any process can take the next one."""

import contextlib
import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

_OPEN_CALL_SECONDS = 24 * 3600
"""How long a call is kept if no event ends it, as when the user declines it."""


class OpenCall(NamedTuple):
    """A call that the client may run, and whose end has not been reported."""

    key: str
    request_id: str
    approval_id: str | None
    """Set if the client was told to ask the user."""
    at: float


@dataclass
class ClientConversation:
    run_id: str = ""
    workspace: str = ""
    calls: list[OpenCall] = field(default_factory=list)

    def add(self, use_id: str, request_id: str, approval_id: str | None = None) -> None:
        self.calls.append(OpenCall(short_digest(use_id), request_id, approval_id, time.time()))

    def take(self, use_id: str) -> OpenCall | None:
        """Remove and return the latest call with this id."""
        key = short_digest(use_id)
        call = next((each for each in reversed(self.calls) if each.key == key), None)
        if call:
            self.calls.remove(call)
        return call


@contextlib.contextmanager
def locked_conversation(folder: Path, *identity: str) -> Iterator[ClientConversation]:
    """Read a conversation, and write it back at the end. Its other events wait meanwhile."""
    path = folder / f"run-{short_digest(ascii([*identity, '']))}"
    with os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        # The run comes first and is never changed, so a write that is cut off cannot lose it.
        run_id, _, rest = (before := file.read()).partition("\n")
        conversation = ClientConversation(run_id)
        with contextlib.suppress(ValueError):
            conversation.workspace, calls = json.loads(rest)
            conversation.calls = [OpenCall(*call) for call in calls]
        try:
            yield conversation
        finally:
            oldest = time.time() - _OPEN_CALL_SECONDS
            calls = [call for call in conversation.calls if call.at > oldest]
            after = f"{conversation.run_id}\n{json.dumps([conversation.workspace, calls])}"
            if after != before:
                file.seek(0)
                file.write(after)
                file.truncate()


def remember_scheduled(folder: Path, text: str) -> None:
    """Note text that a model wrote, and that a client may later submit as a prompt."""
    for line in filter(str.strip, text.splitlines()):
        _line_file(folder, line).touch()


def without_scheduled(folder: Path, prompt: str) -> str:
    """A prompt without the lines that a model has scheduled, in any conversation."""
    lines = prompt.splitlines(keepends=True)
    return "".join(line for line in lines if not _line_file(folder, line).exists())


def _line_file(folder: Path, line: str) -> Path:
    return folder / f"scheduled-{short_digest(' '.join(line.split()))}"


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]

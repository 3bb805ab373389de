"""The edits that `protect` has made to clients' files. Their old text can hold credentials."""

import contextlib
import fcntl
import itertools
import json
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from reachgate.base.errors import Misuse
from reachgate.coding.clients.config_file import ConfigFile, with_value, write_atomically
from reachgate.importers.mcp.client_files import KeyPath, read_text, value_at
from reachgate.project.layout import STATE_FOLDER
from reachgate.project.problems import ProjectError
from reachgate.store.engine.setup import make_state_folder

FOLDER = Path(STATE_FOLDER, "protect")
BACKUPS = FOLDER / "backups"
_FILE = FOLDER / "journal.json"
_MAX_PLACES_TRIED = 20

EditKind = Literal["server", "hook", "setting"]


class ClientEdit(BaseModel):
    """One value that was set in a client's file."""

    client: str
    file: Path
    keys: KeyPath
    kind: EditKind
    before: Any = None
    after: Any = None
    tool: str | None = None
    new_parents: int = 0
    """How many of the objects around the value were added with it."""
    is_new_file: bool = False
    old_text: str = ""
    new_text: str = ""
    """The part of the file's text that changed. Putting it back restores the layout too."""


class Journal(BaseModel):
    edits: list[ClientEdit] = []
    tools: dict[str, str] = {}
    """The tools that `protect` imported, each with the digest of its server's settings."""
    failures: dict[str, str] = {}
    """Why a server could not be routed last time, by that digest."""

    @classmethod
    def load(cls, project: Path) -> Self:
        try:
            return cls.model_validate(json.loads((project / _FILE).read_bytes()))
        except FileNotFoundError:
            return cls()
        except ValueError:
            advice = f"Restore the clients' files from {project / BACKUPS}, and delete it."
            raise Misuse(f"{project / _FILE} is damaged. {advice}") from None

    def save(self, project: Path) -> None:
        # pydantic's own JSON has no form for half a surrogate pair, which a client's file can hold.
        write_atomically(project / _FILE, json.dumps(self.model_dump(), indent=1, default=str))

    def edit_at(self, file: Path, keys: KeyPath) -> ClientEdit | None:
        return next((e for e in reversed(self.edits) if (e.file, e.keys) == (file, keys)), None)


@contextlib.contextmanager
def locked_journal(project: Path) -> Iterator[Journal]:
    """The journal, while no other `protect` or `unprotect` runs."""
    project.mkdir(mode=0o700, parents=True, exist_ok=True)
    make_state_folder(project / STATE_FOLDER)
    (project / FOLDER).mkdir(mode=0o700, exist_ok=True)
    with (project / FOLDER / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Misuse("Another protect or unprotect is running. Wait for it to end.") from None
        yield Journal.load(project)


class FileEditor:
    """Edits to one file of a client, which `save` writes in one step."""

    def __init__(self, client: str, path: Path, journal: Journal) -> None:
        self.file = self.original = ConfigFile.read(path)
        self.edits = [edit for edit in journal.edits if edit.file == path]
        self._client, self._journal = client, journal
        self._is_ours = not path.exists() or any(edit.is_new_file for edit in self.edits)

    @property
    def has_changed(self) -> bool:
        return self.file.value != self.original.value

    def get(self, keys: KeyPath) -> Any:
        return value_at(self.file.value, keys)

    def edit_at(self, keys: KeyPath) -> ClientEdit | None:
        return next((edit for edit in reversed(self.edits) if edit.keys == keys), None)

    def set(self, kind: EditKind, keys: KeyPath, value: Any, tool: str | None = None) -> None:
        """Set a value, and record how to undo that. Raises Misuse."""
        edited = self.file.holding(with_value(self.file.value, keys, value))
        old_text, new_text = _differing_parts(self.file.text, edited.text)
        edit = ClientEdit(
            client=self._client,
            file=self.file.path,
            keys=keys,
            kind=kind,
            before=self.get(keys),
            after=value,
            tool=tool,
            new_parents=sum(map(self._is_added, (keys[:end] for end in range(1, len(keys))))),
            is_new_file=self._is_ours,
            old_text=old_text,
            new_text=new_text,
        )
        self.file, self.edits = edited, [*(e for e in self.edits if e.keys != keys), edit]

    def restore(self, keys: KeyPath, value: Any) -> None:
        """Give a value back, or remove it if it is None, and forget its edit. Raises Misuse."""
        edit = self.edit_at(keys)
        if value != self.get(keys):
            document = with_value(self.file.value, keys, value)
            for depth in range(1, edit.new_parents + 1 if edit else 0):
                if value_at(document, keys[:-depth]) == {}:
                    document = with_value(document, keys[:-depth], None)
            files = _reverted(self.file, edit) if edit else ()
            exact = next((file for file in files if file.value == document), None)
            self.file = exact or self.file.holding(document)
        self.edits = [edit for edit in self.edits if edit.keys != keys]

    def save(self, project: Path) -> None:
        """Back the file up, and replace it. Raises Misuse or OSError, with the file as it was."""
        path, journal = self.file.path, self._journal
        earlier = journal.edits
        if self.has_changed:
            if path.exists() and not os.access(path, os.W_OK):
                raise Misuse(f"{path} is read-only.")
            self._back_up(project)
            # If this process dies, the journal can undo both the old file and the new one.
            journal.edits = [*earlier, *(edit for edit in self.edits if edit not in earlier)]
            journal.save(project)
            journal.edits = earlier
            try:
                self._write()
            except (Misuse, OSError):
                journal.save(project)
                raise
        journal.edits = [*(edit for edit in earlier if edit.file != path), *self.edits]
        journal.save(project)

    def _is_added(self, parent: KeyPath) -> bool:
        """Whether an object is missing, or was added by an earlier edit."""
        return self.get(parent) is None or any(
            edit.keys[: len(parent)] == parent and len(edit.keys) - len(parent) <= edit.new_parents
            for edit in self.edits
        )

    def _write(self) -> None:
        path = self.file.path
        if (read_text(path) if path.exists() else "") != self.original.text:
            raise Misuse(f"{path} has just changed. Close its client, and try again.")
        if self._is_ours and not self.file.text.strip("{} \t\r\n"):
            path.resolve().unlink()
        else:
            write_atomically(path, self.file.text)

    def _back_up(self, project: Path) -> None:
        if self.original.text:
            time = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
            name = f"{time}-{self._client}-{self.file.path.name.lstrip('.')}"
            write_atomically(project / BACKUPS / name, self.original.text)


def _differing_parts(old: str, new: str) -> tuple[str, str]:
    """Two texts without the start and the end that they share."""
    start = _shared_length(old, new)
    end = _shared_length(old[start:][::-1], new[start:][::-1])
    return old[start : len(old) - end], new[start : len(new) - end]


def _shared_length(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071  These are texts, not paths.


def _reverted(file: ConfigFile, edit: ClientEdit) -> Iterator[ConfigFile]:
    """The file with an edit's old text put back, at each place where its new text stands."""
    places = re.finditer(re.escape(edit.new_text), file.text)
    for found in itertools.islice(places, _MAX_PLACES_TRIED):
        text = file.text[: found.start()] + edit.old_text + file.text[found.end() :]
        with contextlib.suppress(Misuse, ProjectError):
            yield ConfigFile.parse(file.path, text)

"""Which files belong to a project, and whether they have changed."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

PROJECT_FILE = "reachgate.yaml"
STATE_FOLDER = ".reachgate"
ENVIRONMENT_FILES = (".env", "tools.env")
"""Files in which a deployment keeps its keys. The gateway never reads them."""
FOLDERS = ("tools", "agents", "teams", "cases")


class Stamp(NamedTuple):
    """The parts of a file's status that an edit changes."""

    changed_ns: int
    modified_ns: int
    size: int
    inode: int


Stamps = Mapping[str, Stamp | None]
"""By path. None stands for a file that does not exist."""


def walk(folder: Path) -> Iterator[Path]:
    """The marker, the four folders, and each folder and YAML file beneath them.

    Names that start with a dot are left out: editors keep their locks and backups there, and
    Kubernetes a second copy of a mounted volume.
    """
    yield folder / PROJECT_FILE
    seen: set[Path] = set()
    for name in FOLDERS:
        yield folder / name
        yield from _walk_folder(folder / name, seen)


def _walk_folder(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if not folder.is_dir() or folder.resolve() in seen:
        return
    seen.add(folder.resolve())
    # A folder that cannot be read raises: it may hold denies.
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and (path.is_dir() or is_yaml(path)):
            yield path
            yield from _walk_folder(path, seen)


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and not path.is_dir()


def stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116  A Path would double each call's cost.
    except (OSError, ValueError):
        return None
    return Stamp(status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)


def stamps(paths: Iterable[Path | str]) -> dict[str, Stamp | None]:
    return {str(path): stamp(str(path)) for path in paths}


def have_changed(earlier: Stamps) -> bool:
    return any(stamp(path) != known for path, known in earlier.items())

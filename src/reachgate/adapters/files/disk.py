"""File operations on paths that the gateway has already resolved and checked.

A resolved path contains no link. It is opened one folder at a time, without following links, so a
link that was added after the check makes the operation fail.

A replaced file keeps its byte order mark. It is written in place if its owner could not be kept
otherwise, or if the agent may write all its hard links. If the agent may not, only the given name
changes.
"""

import codecs
import contextlib
import errno
import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

TEMPORARY_NAME = re.compile(r"\.reachgate-[0-9a-f]{32}\.tmp")
"""The name of the temporary file that a write fills before the rename."""

_CONTENT_ATTRIBUTES = ("security.capability", "security.ima", "security.evm")
"""The extended attributes that vouch for a file's old content."""

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# With O_PATH, opening a folder on the way does not need permission to list it.
_TRAVERSE = _FOLDER | getattr(os, "O_PATH", 0)


def _changed_since_check() -> OSError:
    return OSError(errno.ELOOP, "It changed while it was being checked. Try again")


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _open(parent: int, name: str, flags: int) -> int:
    try:
        return os.open(name, flags, dir_fd=parent)
    except OSError:
        _status(parent, name)
        raise


def _status(parent: int, name: str) -> os.stat_result | None:
    try:
        status = os.lstat(name, dir_fd=parent)
    except FileNotFoundError:
        return None
    if stat.S_ISLNK(status.st_mode):
        raise _changed_since_check()
    return status


def _existing(parent: int, name: str) -> os.stat_result:
    if status := _status(parent, name):
        return status
    raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))


def _require_file(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "It is a folder")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "It is a pipe, socket or device, not a file")


@contextlib.contextmanager
def folder(path: Path, *, make: bool = False, listed: bool = False) -> Iterator[int]:
    """A descriptor of the folder. With `make`, missing folders on the way are made."""
    current = os.open(path.anchor, _TRAVERSE)
    try:
        for name in path.parts[1:]:
            if make and _status(current, name) is None:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=current)
                _sync(current)
            previous, current = current, _open(current, name, _TRAVERSE)
            os.close(previous)
        if listed:
            previous, current = current, os.open(".", _FOLDER, dir_fd=current)
            os.close(previous)
        yield current
    finally:
        os.close(current)


def _sync(parent: int) -> None:
    with _closing(os.open(".", _FOLDER, dir_fd=parent)) as descriptor:
        os.fsync(descriptor)


def status(path: Path) -> os.stat_result:
    with folder(path.parent) as parent:
        return _existing(parent, path.name or ".")


def entries(path: Path) -> list[tuple[str, os.stat_result]]:
    """A folder's entries, sorted by name. Links are not followed."""
    found = []
    with folder(path, listed=True) as descriptor, os.scandir(descriptor) as scan:
        for entry in scan:
            if not TEMPORARY_NAME.fullmatch(entry.name):
                with contextlib.suppress(FileNotFoundError):
                    found.append((entry.name, entry.stat(follow_symlinks=False)))
    return sorted(found, key=lambda entry: entry[0])


def read(path: Path, maximum: int) -> bytes:
    with folder(path.parent) as parent:
        return _read(parent, path.name or ".", maximum)


def _read(parent: int, name: str, maximum: int) -> bytes:
    _require_file(_existing(parent, name))  # Opening a device can have side effects.
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    with _closing(_open(parent, name, flags)) as descriptor:
        _require_file(os.fstat(descriptor))
        with os.fdopen(descriptor, "rb", closefd=False) as file:
            return file.read(maximum)


def hard_links(root: Path, status: os.stat_result) -> Iterator[Path]:
    """Each name of a file beneath a folder."""
    for parent, _, names in os.walk(root):
        for name in names:
            with contextlib.suppress(OSError):
                if os.path.samestat(os.lstat(f"{parent}/{name}"), status):
                    yield Path(parent, name)


def write(path: Path, data: bytes, linked: os.stat_result | None = None) -> bool:
    """Create or replace a file, keeping its owner and permissions. True if the file is new.

    `linked` is the file's status if all its hard links have been checked, and are to be kept.
    """
    with folder(path.parent, make=True) as parent:
        old = _status(parent, path.name)
        if old is None:
            _replace(parent, path.name, data, None)
            return True
        _require_file(old)
        # A rename checks only the folder, and would replace a file that is marked read-only.
        if not (old.st_mode & 0o222 and os.access(path.name, os.W_OK, dir_fd=parent)):
            raise OSError(errno.EACCES, "It is read-only")
        flags = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        with _closing(_open(parent, path.name, flags)) as original:
            _require_file(os.fstat(original))
            if os.read(original, 3) == codecs.BOM_UTF8:  # `read` does not show it.
                data = codecs.BOM_UTF8 + data.removeprefix(codecs.BOM_UTF8)
            if linked and os.path.samestat(linked, old) and linked.st_nlink == old.st_nlink:
                _overwrite(parent, path.name, data, flags)
                return False
            try:
                _replace(parent, path.name, data, original)
            except PermissionError:
                if old.st_nlink > 1:  # Its other names have not been checked.
                    raise
                _overwrite(parent, path.name, data, flags)
    return False


def _replace(parent: int, name: str, data: bytes, original: int | None) -> None:
    """Rename a new file into place, so that readers and a crash see old or new content."""
    temporary = f".reachgate-{secrets.token_hex(16)}.tmp"
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(temporary, flags, 0o666 if original is None else 0o600, dir_fd=parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if original is not None:
                _copy_metadata(original, descriptor)
            os.fsync(descriptor)
        os.rename(temporary, name, src_dir_fd=parent, dst_dir_fd=parent)
    except BaseException:
        os.unlink(temporary, dir_fd=parent)
        raise
    _sync(parent)


def _overwrite(parent: int, name: str, data: bytes, flags: int) -> None:
    """Write into the file itself, where a new file would lose its owner or its hard links."""
    with os.fdopen(_open(parent, name, os.O_WRONLY | flags), "wb") as file:
        _require_file(os.fstat(file.fileno()))
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())


def _copy_metadata(original: int, new: int) -> None:
    """Copy the owner, the extended attributes (which hold the ACL) and the mode.

    New content gets no set-user-id bit and no capabilities.
    """
    old, made = os.fstat(original), os.fstat(new)
    if (old.st_uid, old.st_gid) != (made.st_uid, made.st_gid):
        os.fchown(new, old.st_uid, old.st_gid)
    wanted, inherited = _attributes(original), _attributes(new)
    for name in inherited.keys() - wanted.keys():
        os.removexattr(new, name)
    for name, value in wanted.items() - inherited.items():
        os.setxattr(new, name, value)
    os.fchmod(new, old.st_mode & 0o777)


def _attributes(descriptor: int) -> dict[str, bytes]:
    try:
        names = os.listxattr(descriptor) if sys.platform == "linux" else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        names = []
    return {
        name: os.getxattr(descriptor, name) for name in names if name not in _CONTENT_ATTRIBUTES
    }


def _is_folder(parent: int, name: str, checked_as_folder: bool) -> bool:
    """Whether an entry is a folder. Fails if the rules were tried on it as a file."""
    is_folder = stat.S_ISDIR(_existing(parent, name).st_mode)
    if is_folder and not checked_as_folder:
        raise _changed_since_check()
    return is_folder


def move(source: Path, destination: Path, *, checked_as_folder: bool) -> None:
    with folder(source.parent) as origin:
        is_folder = _is_folder(origin, source.name, checked_as_folder)
        with folder(destination.parent, make=True) as target:
            # A rename overwrites. So the name is first claimed, which fails if it is taken.
            name = destination.name
            try:
                if is_folder:
                    os.mkdir(name, dir_fd=target)
                else:
                    os.close(os.open(name, os.O_CREAT | os.O_EXCL, 0o600, dir_fd=target))
            except FileExistsError:
                cause = "The destination exists. Delete it first, or give the full new name"
                raise OSError(errno.EEXIST, cause) from None
            try:
                os.rename(source.name, name, src_dir_fd=origin, dst_dir_fd=target)
            except OSError:
                (os.rmdir if is_folder else os.unlink)(name, dir_fd=target)
                raise
            _sync(target)
        _sync(origin)


def _delete_folder(parent: int, name: str) -> None:
    """Delete a folder. This is not atomic, so all permissions are checked first."""
    refusal = OSError(errno.EACCES, "Not all of it can be deleted, so nothing was")

    def refuse(error: OSError) -> None:
        raise refusal from error

    if not os.access(".", os.W_OK, dir_fd=parent):
        raise refusal
    for _, folders, files, inner in os.fwalk(name, onerror=refuse, dir_fd=parent):
        if (folders or files) and not os.access(".", os.W_OK | os.X_OK, dir_fd=inner):
            raise refusal
    try:
        shutil.rmtree(name, dir_fd=parent)
    except OSError as error:
        message = f"{error.strerror or error}. Part of it may have been deleted"
        raise OSError(error.errno, message) from error


def delete(path: Path, *, checked_as_folder: bool) -> None:
    with folder(path.parent) as parent:
        if _is_folder(parent, path.name, checked_as_folder):
            _delete_folder(parent, path.name)
        else:
            os.unlink(path.name, dir_fd=parent)
        _sync(parent)

"""A write, a move or a delete changes only what it names."""

import os
import struct
import sys

import pytest

from reachgate.adapters.files import disk

PROJECT = """\
tool: {name: files, owner: it, adapter: files, root: work}
---
agent: {id: a, policies: [{effect: allow, operation: files.*}]}
"""
ANYONE = 2**32 - 1
# The owner and user 1234 can read and write. The group and others cannot.
ENTRIES = [(1, 6, ANYONE), (2, 6, 1234), (4, 0, ANYONE), (16, 6, ANYONE), (32, 0, ANYONE)]
ACL = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in ENTRIES)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs extended attributes")


@pytest.fixture
def work(folder, write):
    write("old", "work/v1/data")
    return folder / "work"


@pytest.fixture
def call(work, open_gateway):
    run = open_gateway(PROJECT).run("a")
    return lambda name, **arguments: run.call(f"files.{name}", arguments)


def test_no_spelling_of_a_link_deletes_or_moves_its_target(call, work):
    for name in ("current", "cafe\u0301", "../outside"):
        os.symlink(work / "v1", work / name)
    for path in [
        *("current", "current/", "current/.", "./current//", "missing/../current", "caf\u00e9"),
        *("current/x/..", "current/../current", "../outside", f"{work}/current"),
    ]:
        assert "is a link" in call("delete", path=path).message, path
        assert "is a link" in call("move", source=path, destination="v2").message, path
    assert "two dots" in call("delete", path="current/..").message
    assert call("delete", path="current/data").status == "done"


def test_a_name_for_a_folder_is_never_a_file(call, work):
    for ending in ("/", "/."):
        for outcome in [
            call("write", path=f"new{ending}", content=""),
            call("write", path=f"v1/data{ending}", content=""),
            call("read", path=f"v1/data{ending}"),
            call("delete", path=f"v1/data{ending}"),
            call("move", source="v1/data", destination=f"new{ending}"),
        ]:
            assert "names a folder" in outcome.message
    assert call("move", source="v1/", destination="v2/").status == "done"
    assert [path.name for path in work.iterdir()] == ["v2"]
    assert (work / "v2/data").read_text() == "old"


@linux_only
def test_a_write_keeps_the_acl_and_the_attributes(call, work):
    file = work / "v1/data"
    attributes = {"system.posix_acl_access": ACL, "user.origin": b"scanner"}
    for name, value in attributes.items():
        os.setxattr(file, name, value)
    if os.geteuid() == 0:
        os.chown(file, 4321, 4322)
    before = file.stat()
    assert call("write", path="v1/data", content="new").status == "done"
    assert {name: os.getxattr(file, name) for name in attributes} == attributes
    for key in ("st_mode", "st_uid", "st_gid"):
        assert getattr(file.stat(), key) == getattr(before, key)


@linux_only
def test_a_write_does_not_add_the_folders_default_acl(call, work):
    os.setxattr(work / "v1", "system.posix_acl_default", ACL)
    call("write", path="v1/data", content="new")
    call("write", path="v1/other", content="new")
    assert "system.posix_acl_access" not in os.listxattr(work / "v1/data")
    assert "system.posix_acl_access" in os.listxattr(work / "v1/other")


def test_a_file_whose_owner_cannot_be_copied_is_written_in_place(work, monkeypatch):
    def not_permitted(*_):
        raise PermissionError

    monkeypatch.setattr(disk, "_copy_metadata", not_permitted)
    file = work / "v1/data"
    inode = file.stat().st_ino
    disk.write(file, b"n")
    assert (file.read_text(), file.stat().st_ino, len([*file.parent.iterdir()])) == ("n", inode, 1)

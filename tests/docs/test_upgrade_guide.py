"""The upgrade guide, followed on a store that 0.1.0 wrote."""

import contextlib
import json
import sqlite3
from pathlib import Path

from tests.store.released.write import CHAIN_KEY, HERE, copy_project


def test_guides_upgrade(page, folder):
    copy_project(folder)
    (folder / ".reachgate").mkdir()
    (folder / ".reachgate/chain.key").write_text(CHAIN_KEY)
    with contextlib.closing(sqlite3.connect(".reachgate/reach.db")) as database:
        database.executescript((HERE / "0005/sqlite.sql").read_text("utf-8"))
    page.read(until="verify --save")
    page.take()  # This is the old version's command, so its own answer stands in.
    known = json.loads((HERE / "0005/sqlite.json").read_text("utf-8"))
    Path("../backup/checkpoint.json").write_text(json.dumps(known["verification"]))
    page.read(until="verify --checkpoint")
    with contextlib.closing(sqlite3.connect(".reachgate/reach.db")) as database:
        assert database.execute("SELECT * FROM alembic_version").fetchall() == [("0005",)]
    page.read()
    assert " 0 would change" in page.printed[-1]

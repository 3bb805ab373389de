"""Replacing the chain key while gateways run.

One transaction locks every chain, and seals each chain's end with the new key. A gateway notices at
its next write, as that seal is not its own, and then looks for the new key among its own.
"""

from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from reachgate.base.errors import Misuse
from reachgate.base.files import sync_folder
from reachgate.base.variables import CHAIN_KEY_VARIABLE, NEXT_CHAIN_KEY_VARIABLE
from reachgate.store import chain
from reachgate.store.engine import setup
from reachgate.store.engine.keyring import fingerprint
from reachgate.store.engine.setup import KEY_FILE, NEXT_KEY_FILE
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import RotationRecord
from reachgate.store.schema import about, chains


class Rotated(NamedTuple):
    fingerprint: str
    file: Path | None
    """The file that holds the new key. None if the key is only in the environment."""


def rotate(store: Store, by: str) -> Rotated:
    """Make the next key the chain key. After a crash, doing it again finishes the same rotation."""
    store.prepare()
    key = setup.key_in_variable(NEXT_CHAIN_KEY_VARIABLE)
    in_file = setup.key_in_variable(CHAIN_KEY_VARIABLE) is None
    if key is None and not (in_file and store.dialect.is_local):
        raise Misuse(
            f"Every gateway needs the new key first. Set {NEXT_CHAIN_KEY_VARIABLE} to the same "
            "32 or more random characters for each of them and for this command."
        )
    file, next_file = store.state / KEY_FILE, store.state / NEXT_KEY_FILE
    is_resumed = next_file.exists()
    with store.read() as tx:
        tx.refresh_keys()
        if not is_resumed and any(signer.key == key for signer in tx.keys.signers):
            raise Misuse(
                f"The key in {NEXT_CHAIN_KEY_VARIABLE} has been the chain key. Make a new one."
            )
    if in_file:  # It is on disk before anything depends on it.
        written = setup.make_key_file(next_file, key)
        if key not in (None, written):
            raise Misuse(f"A rotation to the key in {next_file} was interrupted. Finish it first.")
        key = written
    assert key is not None
    store.write(lambda tx: _replace_key(tx, key, by))
    if in_file and setup.key_in_file(next_file) == key:
        next_file.replace(file)
        sync_folder(store.state)
    return Rotated(fingerprint(key), file if in_file else None)


def _replace_key(tx: Transaction, key: bytes, by: str) -> None:
    tx.lock(chain.DIRECTORY, chain.CONTROL)  # No chain can begin without the directory.
    names = {name for (name,) in tx.rows(select(chains.c.name))} | tx.heads.keys()
    tx.lock(*names)
    tx.refresh_keys()
    old = tx.keys
    if old.current.key == key:
        return
    for name in sorted(names):  # Each of these is sealed again at the commit.
        tx.heads[name] = chain.head(tx, name)
    tx.keys = old.rotated(key, tx.heads)
    for name, value in tx.keys.rows.items():
        tx.put(about, name=name, value=value)
    record = RotationRecord(
        by=by,
        fingerprint=fingerprint(key),
        previous_fingerprint=fingerprint(old.current.key),
    )
    chain.append(tx, record)

"""Making a store ready: its private folder, its key and its schema."""

import contextlib
import logging
import os
import secrets
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from sqlalchemy import URL, Connection, inspect, select

from reachgate.base.errors import Misuse
from reachgate.base.files import sync_folder
from reachgate.base.variables import CHAIN_KEY_VARIABLE, DATABASE_VARIABLE, NEXT_CHAIN_KEY_VARIABLE
from reachgate.store.engine.dialects import Dialect, SQLite
from reachgate.store.engine.keyring import FINGERPRINT, RETIRED, Keyring, fingerprint
from reachgate.store.schema import about, metadata

log = logging.getLogger("reachgate")

KEY_FILE = "chain.key"
NEXT_KEY_FILE = "chain.key.next"
_MOVED = "moved"
MIGRATIONS = Path(__file__).parent.with_name("migrations")


class WrongStore(Misuse):
    """The database is from a newer version, or is otherwise not one that can be used."""


class WrongChainKey(WrongStore):
    """The database was chained with another key."""


def prepare(connection: Connection, dialect: Dialect, state: Path) -> Keyring:
    """Bring the schema up to date, and return the keys. A store that is ready is only read."""
    versions = _known_versions()
    if _version(connection) != versions[-1]:
        _migrate(connection, dialect, state, versions)
    known = {row.name: row.value for row in connection.execute(select(about))}
    if _MOVED in known:
        raise WrongStore(
            f"This store has moved to {known[_MOVED]}, so changes made here would be lost. "
            f"Name that database in settings.database or {DATABASE_VARIABLE}."
        )
    return open_keyring(known, dialect, state)


def open_keyring(known: Mapping[str, str], dialect: Dialect, state: Path) -> Keyring:
    """The keys of the store whose table `about` has these rows. Raises WrongStore."""
    for key in known_keys(state):
        if known.get(FINGERPRINT) == fingerprint(key):
            if keys := Keyring.open(key, known.get(RETIRED, "")):
                return keys
            raise WrongStore("The earlier chain keys were edited in the database. Restore it.")
    if isinstance(dialect, SQLite):
        hint = f"Put that key back in {state / KEY_FILE}, or in {CHAIN_KEY_VARIABLE}."
    else:
        hint = (
            f"All gateways on one database share one key: set {CHAIN_KEY_VARIABLE} as it is set "
            f"for the first of them, or else to the text of that one's {state.name}/{KEY_FILE}."
        )
    if RETIRED in known:
        hint += " The key has been rotated, and only the newest opens the store."
    raise WrongChainKey(f"The trace was chained with another key. {hint}")


def is_made(connection: Connection) -> bool:
    return inspect(connection).has_table("alembic_version")


def mark_moved(connection: Connection, to: URL) -> None:
    """Mark a store as moved, so that nothing opens it. The new URL's login is not stored."""
    where = URL.create("postgresql", host=to.host, port=to.port, database=to.database)
    connection.execute(about.insert(), {"name": _MOVED, "value": str(where)})


@cache
def _known_versions() -> list[str]:
    return sorted(path.name[:4] for path in MIGRATIONS.glob("versions/[0-9]*.py"))


def _version(connection: Connection) -> str | None:
    return schema_version(connection) if is_made(connection) else None


def schema_version(connection: Connection) -> str | None:
    """The version of a database that has tables. Raises WrongStore if it is too new."""
    versions = _known_versions()
    version = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if version is not None and version not in versions:
        raise WrongStore(
            f"The database was written by a newer reachgate (schema {version}; this one knows "
            f"{versions[-1]}). Upgrade reachgate."
        )
    return version


def _migrate(connection: Connection, dialect: Dialect, state: Path, versions: list[str]) -> None:
    """Create or upgrade the schema, under a lock, as several gateways may start together."""
    dialect.begin_writing(connection, "schema")
    version = _version(connection)
    if version is None:
        _create(connection, dialect, versions[-1])
        key = read_key(state) or _make_key(state, dialect)
        connection.execute(about.insert(), {"name": FINGERPRINT, "value": fingerprint(key)})
    elif version != versions[-1]:
        log.warning(
            "Migrating the store from schema %s to %s. That takes about a minute for a million "
            "calls, and earlier versions of reachgate cannot open it afterwards.",
            *(version, versions[-1]),
        )
        dialect.disable_timeouts(connection)
        upgrade(connection)
    dialect.commit(connection)


def _create(connection: Connection, dialect: Dialect, version: str) -> None:
    """Create the schema that the migrations would make. They are slow to import."""
    if (encoding := dialect.encoding(connection)) != "UTF8":
        raise WrongStore(
            f"The database's encoding is {encoding}. Make it with "
            "CREATE DATABASE … ENCODING 'UTF8' TEMPLATE template0."
        )
    if taken := sorted(metadata.tables.keys() & {*inspect(connection).get_table_names()}):
        raise WrongStore(
            f"The database has another program's table {taken[0]}. Give reachgate a database, or "
            "a schema, of its own."
        )
    metadata.create_all(connection, checkfirst=False)
    connection.exec_driver_sql(
        "CREATE TABLE IF NOT EXISTS alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)"
    )
    connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{version}')")


def upgrade(connection: Connection, version: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, version)


def _make_key(state: Path, dialect: Dialect) -> bytes:
    if not isinstance(dialect, SQLite):
        log.warning(
            "The database's key is new, and only in %s. Keep a copy: no gateway can use the "
            "database without it. Others take it from %s.",
            *(state / KEY_FILE, CHAIN_KEY_VARIABLE),
        )
    make_state_folder(state)
    return make_key_file(state / KEY_FILE)


def read_key(state: Path) -> bytes | None:
    return key_in_variable(CHAIN_KEY_VARIABLE) or key_in_file(state / KEY_FILE)


def known_keys(state: Path) -> list[bytes]:
    """The keys that this process was given. The next is read first, as a rotation renames it."""
    following = key_in_variable(NEXT_CHAIN_KEY_VARIABLE), key_in_file(state / NEXT_KEY_FILE)
    return [key for key in (*following, read_key(state)) if key]


def key_in_variable(name: str) -> bytes | None:
    given = os.environ.get(name, "").strip()
    if 0 < len(given) < 32:
        raise WrongStore(f"{name} must be at least 32 random characters.")
    return given.encode() or None


def key_in_file(path: Path) -> bytes | None:
    try:
        return path.read_bytes().strip()
    except FileNotFoundError:
        return None


def make_key_file(path: Path, key: bytes | None = None) -> bytes:
    """Write a key, by default a random one, unless the file exists. Returns the file's key."""
    # The file is private, and is complete before it gets its name.
    with tempfile.NamedTemporaryFile(dir=path.parent) as file:
        file.write((key or secrets.token_hex(32).encode()) + b"\n")
        file.flush()
        os.fsync(file.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(file.name, path)
    sync_folder(path.parent)
    return path.read_bytes().strip()


def make_state_folder(state: Path) -> None:
    state.mkdir(mode=0o700, exist_ok=True)
    if not (state / ".gitignore").exists():
        (state / ".gitignore").write_text("*\n")

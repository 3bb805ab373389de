"""Which store a project uses."""

import os
from pathlib import Path

from reachgate.base.errors import MissingSecret, Misuse
from reachgate.base.secrets import Secrets
from reachgate.base.variables import DATABASE_VARIABLE, REDIS_VARIABLE
from reachgate.policy.declarations.settings import Settings
from reachgate.project.layout import STATE_FOLDER
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Clock


def open_store(
    folder: Path, settings: Settings, secrets: Secrets, clock: Clock | None = None
) -> Store:
    database = os.environ.get(DATABASE_VARIABLE) or settings.database
    redis = os.environ.get(REDIS_VARIABLE) or settings.redis
    secrets.add(os.environ.get("PGPASSWORD", ""))  # libpq reads it by itself.
    return Store(
        resolved("settings.database", database, secrets),
        folder,
        folder / STATE_FOLDER,
        clock,
        redis and resolved("settings.redis", redis, secrets),
        secrets,
    )


def resolved(name: str, url: str, secrets: Secrets) -> str:
    try:
        return str(secrets.resolve(url))
    except MissingSecret as error:
        raise Misuse(f"{name} cannot be used: {error}.") from None

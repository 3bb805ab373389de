"""Lists an MCP server's definitions for an import, after a login if the server needs one."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from reachgate.adapters.errors import AsksForLogin, LoginNeeded
from reachgate.adapters.login.accounts import Account, ToolLogin
from reachgate.adapters.mcp.config import McpConfig
from reachgate.adapters.mcp.definitions import LISTED, Listing
from reachgate.adapters.mcp.upstream import Upstream
from reachgate.admin.actor import HOST
from reachgate.base.errors import Misuse
from reachgate.base.secrets import Secrets
from reachgate.base.values import Json
from reachgate.gateway.runtime.logins import StoredLogins
from reachgate.gateway.runtime.storage import open_store
from reachgate.policy.declarations.settings import Settings
from reachgate.policy.users import User
from reachgate.project.layout import PROJECT_FILE
from reachgate.project.loading import read_settings
from reachgate.project.validation import validated

MAX_LOGINS = 2
"""After the first login, a server can ask for more scopes or for another provider."""

OfferLogin = Callable[[str], bool]
"""Asks whether to log in to the server of the tool with this name."""


class Listings(NamedTuple):
    lists: list[Listing]
    capabilities: Json
    instructions: str


class LoginDeclined(Misuse):
    """A server needs a login, and none was made."""


def list_server(
    folder: Path, tool: Json, secrets: Secrets, user: str | None, offer: OfferLogin | None
) -> Listings:
    """What a server offers. A login that it asks for is added to the tool's config."""
    name, config = tool["name"], validated(McpConfig, secrets.resolve(tool["config"]))
    if config.login:
        return _list_with_login(folder, name, config, secrets, user, offer)
    try:
        return asyncio.run(_list(Upstream(name, config, folder, secrets)))
    except AsksForLogin:
        if config.headers:  # One of them was meant as the credential.
            raise
    if not (offer and offer(name)):
        raise LoginDeclined(
            f"{name} cannot be imported: its server asks for a login (HTTP 401). Add --login "
            "shared to log in with a browser, or give a token with --header."
        )
    tool["config"]["login"] = "per_user" if user else "shared"
    return list_server(folder, tool, secrets, user, lambda _: True)


def _list_with_login(
    folder: Path,
    name: str,
    config: McpConfig,
    secrets: Secrets,
    user: str | None,
    offer: OfferLogin | None,
) -> Listings:
    assert config.login and config.url
    if config.login.is_per_user and user is None:
        raise Misuse(f"Each user has their own login to {name}. Say whose to use, with --user.")
    login = ToolLogin(name, config.login, config.url, secrets, is_mcp=True)
    user = User(user).id if user else None

    def listed(account: Account) -> Listings:
        return asyncio.run(_list(Upstream(name, config, folder, secrets, account)))

    settings = read_settings(folder) if (folder / PROJECT_FILE).exists() else Settings()
    with contextlib.closing(open_store(folder, settings, secrets, None)) as store:
        store.prepare()
        login.storage = StoredLogins(lambda: store)
        for _ in range(MAX_LOGINS):
            with contextlib.suppress(LoginNeeded):
                return listed(login.account(user))
            if not (offer and offer(name)):
                raise LoginDeclined(f"{name} is not connected. Run `reachgate login {name}` first.")
            asyncio.run(login.connecting(user, HOST.name).connect_locally(0, None))
        return listed(login.account(user))


async def _list(upstream: Upstream) -> Listings:
    try:
        connection = await upstream.connection()
        lists = [await connection.listing(kind) for kind in LISTED]
        return Listings(lists, connection.capabilities, connection.instructions)
    finally:
        await upstream.close()

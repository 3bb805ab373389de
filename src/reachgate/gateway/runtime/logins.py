"""The store as tools' logins use it, and the message for a call whose tool is not connected."""

import shlex
from collections.abc import Callable
from urllib.parse import quote, urlencode

from reachgate.adapters.errors import LoginNeeded, NotConnected
from reachgate.adapters.login.declarations import TokenType, declared_login
from reachgate.adapters.login.storage import LoginEntry
from reachgate.base.text import N_
from reachgate.policy.declarations.settings import Settings
from reachgate.policy.declarations.tools import ToolSpec
from reachgate.policy.operations import Operation
from reachgate.policy.users import User
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import logins

CONNECT_PATH = "/console/connect"


class StoredLogins:
    """The `LoginStorage` of a store. The store is asked for only when a login needs it."""

    def __init__(self, store: Callable[[], Store]) -> None:
        self._store = store

    async def get(self, entry: LoginEntry) -> str | None:
        return await self._store().aread(lambda tx: logins.get(tx, entry))

    async def swap(
        self,
        entry: LoginEntry,
        expected: str | None,
        value: str | None,
        seconds: float | None = None,
        connected_by: str | None = None,
    ) -> bool:
        def swap(tx: Transaction) -> bool:
            is_swapped = logins.swap(tx, entry, expected, value, seconds)
            if is_swapped and connected_by:
                logins.record(tx, "connect", entry.tool, entry.user, connected_by)
            return is_swapped

        return await self._store().awrite(swap)

    async def user_token(self, user: str, type: TokenType) -> str | None:
        return await self._store().aread(lambda tx: logins.user_token(tx, user, type))


def login_link(server_url: str | None, tool: ToolSpec, user: str | None) -> str | None:
    """The page at which a tool is connected. It is no secret: it works only once one signs in."""
    login = declared_login(tool)
    query = {"user": user} if user and login and login.is_per_user else {}
    if login and login.page:
        return f"{login.page}{'&' if '?' in login.page else '?'}" + urlencode(
            {"tool": tool.name, **query}
        )
    if server_url is None:
        return None
    page = f"{server_url.rstrip('/')}{CONNECT_PATH}/{quote(tool.name)}"
    return f"{page}?{urlencode(query)}" if query else page


def not_connected_message(
    settings: Settings, operation: Operation, run_user: User | None, error: NotConnected
) -> str:
    """What the model is told. For a missing login, it says how a person can add it."""
    tool, login = operation.tool, declared_login(operation.tool)
    if not (login and isinstance(error, LoginNeeded)):
        return f"{operation.name} did not run: there is no token for {tool.name}. {error}"
    user = run_user.id if run_user and login.is_per_user else None
    command = shlex.join(["reachgate", "login", tool.name, *(["--user", user] if user else [])])
    link = login_link(settings.server.url, tool, user)
    who = N_("the user") if user else N_("its owner, %(name)s,") % {"name": tool.owner}
    parts = (
        f"{operation.name} did not run: {tool.name} is not connected.",
        str(error),
        f"Ask {who} to open {link} and then call it again."
        if link
        else f"Ask {who} to run `{command}` and then call it again.",
    )
    return " ".join(filter(None, parts))

"""Tools' logins: connecting, listing and revoking them, and users' own tokens.

A host acts for any user, unless its key is only for some agents: all agents share a user's logins.
A person connects only their own account. A tool's owner and an admin also connect its shared
login, and list and revoke all of its logins.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Literal, TypeVar

from reachgate.adapters.errors import ToolError
from reachgate.adapters.login.declarations import LoginSpec, TokenType, declared_login
from reachgate.adapters.login.storage import SHARED
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.admin.models import KeyKind
from reachgate.base.errors import Misuse, NotFound, NotPermitted
from reachgate.base.phrases import phrase
from reachgate.base.text import did_you_mean, quote
from reachgate.base.units import parse_duration
from reachgate.gateway.runtime.adapters import AdapterPool
from reachgate.policy.policy import Policy
from reachgate.policy.users import User
from reachgate.store.tables import logins
from reachgate.store.tables.logins import StoredLogin

if TYPE_CHECKING:
    from reachgate.adapters.login.accounts import ToolLogin

PROVIDER_SECONDS = 20
"""How long a person waits for a tool's provider."""
MAX_TOKEN_LENGTH = 16_000
MAX_TOKEN_LIFE = timedelta(days=1)
_NEEDS_HOST = "permission denied: this needs a host key that is for all agents."

T = TypeVar("T")


@dataclass(frozen=True)
class Login:
    """An account that has tokens for a tool. It holds no secret."""

    tool: str
    user: str | None
    """None for a login that all users share."""
    state: Literal["connected", "expired", "unused"]
    """`unused`: the tool is gone, or has another URL or another type of login."""
    scopes: list[str]
    updated_at: datetime


@dataclass(frozen=True)
class Revocation:
    tool: str
    user: str | None
    at_provider: bool
    """Whether the provider has ended the tokens too. The gateway's copy is gone in any case."""


class Logins:
    """The logins as one actor may use them. These are also the methods of `Gateway`."""

    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def logins(self, tool: str | None = None, *, user: str | None = None) -> list[Login]:
        """The accounts that are connected to tools."""
        actor, user = self._actor, checked_user(user)
        self.require_access()
        with actor.store.read() as tx:
            stored = logins.with_tokens(tx, tool, user)
        policy, sees_all = actor.policy, actor.sees_all
        seen = (each for each in stored if sees_all or self._manages(policy, *each.entry[:2]))
        return list(filter(None, (self._describe(policy, each) for each in seen)))

    def start_login(
        self, tool: str, *, user: str | None = None, session: str, redirect_uri: str
    ) -> str:
        """Begin to connect a tool. Returns the provider's URL, to send the browser to.

        `user` is who is signed in at that browser, and `session` names that sign-in.
        """
        by = self.require_connecting(tool, user)
        return self._ask(tool, lambda it: it.connecting(user, by).start(session, redirect_uri))

    def finish_login(
        self, tool: str, *, user: str | None = None, session: str, callback_url: str
    ) -> None:
        """Connect a tool, with the URL that the provider sent the browser back to.

        Take `user` and `session` from the browser's sign-in, never from that URL.
        """
        by = self.require_connecting(tool, user)
        self._ask(tool, lambda it: it.connecting(user, by).finish(session, callback_url))

    def revoke_login(self, tool: str, *, user: str | None = None) -> Revocation:
        """Delete an account's tokens on every gateway, and ask the provider to end them."""
        actor, owner = self._actor, checked_user(user) or SHARED
        if not self._manages(actor.policy, tool, owner):
            raise NotPermitted(
                phrase("permission denied: this is for its user, or the tool's owner.")
            )
        deleted = actor.store.write(lambda tx: logins.revoke(tx, tool, owner, actor.identity.name))
        if not deleted:
            if user:
                raise NotFound(
                    phrase("%(tool)s has no login of %(user)s.", tool=quote(tool), user=quote(user))
                )
            raise NotFound(phrase("%(tool)s has no shared login.", tool=quote(tool)))

        async def revoke(login: "ToolLogin") -> bool:
            return all([await login.revoke(each.value or "") for each in deleted])

        try:
            at_provider = bool(_login_of(actor.policy, tool)) and self._ask(tool, revoke)
        except Misuse:
            at_provider = False
        return Revocation(tool, user, at_provider)

    def set_user_token(
        self,
        user: str,
        token: str,
        *,
        type: TokenType = "access_token",
        expires_in: float | str = "1h",
    ) -> None:
        """Give the gateway a user's own token, to exchange for tools' tokens until it expires."""
        actor, life = self._actor, timedelta(seconds=checked_token_life(user, token, expires_in))
        if not self._hosts_all:
            raise NotPermitted(_NEEDS_HOST)
        actor.deployment.secrets.add_recent(token)
        actor.store.write(lambda tx: logins.set_user_token(tx, user, type, token, tx.now + life))

    def connect_locally(
        self,
        tool: str,
        user: str | None,
        port: int,
        open_url: Callable[[str], Awaitable[object]] | None = None,
    ) -> None:
        """Connect a tool with a browser on this machine. With port 0, any free one is used."""
        by = self.require_connecting(tool, user)
        self._ask(tool, lambda it: it.connecting(user, by).connect_locally(port, open_url), None)

    def connectable(self) -> list[str]:
        """The tools that the actor can connect in a browser, for themselves or for all users."""
        policy = self._actor.policy
        declared = ((tool, _login_of(policy, tool)) for tool in policy.declarations.tools)
        return [
            tool
            for tool, login in declared
            if login and login.uses_browser and (login.is_per_user or self.manages(tool, None))
        ]

    def manages(self, tool: str, user: str | None) -> bool:
        """Whether the actor may revoke this account's login."""
        return self._manages(self._actor.policy, tool, user or SHARED)

    def require_access(self) -> None:
        """Require a person, even one with no role, or a host of all agents."""
        self._actor.require(KeyKind.PERSON, KeyKind.HOST)
        if self._actor.is_host and not self._hosts_all:
            raise NotPermitted(_NEEDS_HOST)

    def login_of(self, tool: str) -> LoginSpec:
        """The login of a tool that a person connects. Raises Misuse for any other."""
        policy = self._actor.policy
        if (login := _login_of(policy, tool)) is None:
            names = [name for name in policy.declarations.tools if _login_of(policy, name)]
            hint = did_you_mean(tool, names) if self._actor.sees_all else ""
            raise NotFound(
                phrase(
                    "There is no tool %(tool)s with a `login`.%(hint)s", tool=quote(tool), hint=hint
                )
            )
        if not login.uses_browser:
            raise Misuse(
                phrase(
                    "The login of %(tool)s is of the type %(type)s, and needs no browser.",
                    tool=tool,
                    type=login.type,
                )
            )
        return login

    def require_connecting(self, tool: str, user: str | None) -> str:
        """Require that the actor may connect this account, and return their name."""
        actor, user = self._actor, checked_user(user)
        if not self.login_of(tool).is_per_user:
            if user is not None:
                raise Misuse(f"All users share the login of {tool}. Name no user.")
            if not self._manages(actor.policy, tool, SHARED):
                raise NotPermitted(
                    phrase("Only the owner of %(tool)s can connect its shared login.", tool=tool)
                )
        elif user is None:
            raise Misuse(f"Each user has their own login to {tool}. Name the user.")
        elif not self._acts_for(user):
            raise NotPermitted(phrase("This link is for another user. Only they can use it."))
        return actor.identity.name

    @property
    def _hosts_all(self) -> bool:
        limits = self._actor.identity.limits
        return self._actor.is_host and (limits is None or limits.agents is None)

    def _acts_for(self, user: str) -> bool:
        identity = self._actor.identity
        is_self = identity.kind is KeyKind.PERSON and identity.name == user
        return user != SHARED and (is_self or self._hosts_all)

    def _manages(self, policy: Policy, tool: str, user: str) -> bool:
        declared = policy.declarations.tools.get(tool)
        return self._acts_for(user) or self._actor.owns(declared.owner if declared else None)

    def _describe(self, policy: Policy, stored: StoredLogin) -> Login | None:
        from reachgate.adapters.login.accounts import parse_stored

        tool, user = stored.entry[:2]
        if (parsed := parse_stored(stored.value)) is None or parsed.tokens is None:
            return None
        login, state = _login_of(policy, tool), parsed.status.state
        secrets = self._actor.deployment.secrets.of_tool(tool)
        url = login and secrets.peek(str(policy.declarations.tools[tool].config["url"]))
        is_used = login and login.is_per_user == bool(user) and url == parsed.context.server_url
        return Login(
            tool,
            user or None,
            "unused" if not is_used else "connected" if state == "authorized" else "expired",
            list(parsed.tokens.scopes),
            stored.changed_at,
        )

    def _ask(
        self,
        tool: str,
        ask: Callable[["ToolLogin"], Awaitable[T]],
        seconds: float | None = PROVIDER_SECONDS,
    ) -> T:
        """Run `ask` with a tool's live login. Raises Misuse or StoreUnavailable."""
        deployment, project = self._actor.deployment, self._actor.project

        async def run(adapters: AdapterPool) -> T:
            async with asyncio.timeout(seconds), adapters.use(project, tool) as adapter:
                assert adapter.login is not None
                return await ask(adapter.login)

        try:
            return deployment.ask_adapters(project, run)
        except TimeoutError:
            raise Misuse(
                phrase("The provider of %(tool)s did not answer. Try again later.", tool=tool)
            ) from None
        except ToolError as error:
            raise Misuse(
                phrase(
                    "%(tool)s cannot be used: %(error)s",
                    tool=tool,
                    error=deployment.secrets.mask(str(error)),
                )
            ) from None


def checked_user(user: str | None) -> str | None:
    """A user's id, or None for a shared login. Raises Misuse."""
    return None if user is None else User(user).id


def checked_token_life(user: str, token: str, expires_in: float | str) -> float:
    """The seconds for which a user's own token is kept. Raises Misuse for any bad argument."""
    User(user)
    if not (0 < len(token) <= MAX_TOKEN_LENGTH and token.isascii() and token.isprintable()):
        raise Misuse(f"A token is 1 to {MAX_TOKEN_LENGTH:,} printable ASCII characters.")
    try:
        return min(parse_duration(expires_in), MAX_TOKEN_LIFE.total_seconds())
    except ValueError as error:
        raise Misuse(str(error)) from None


async def keep_verified_token(
    deployment: Deployment, policy: Policy, user: str, token: str, expires: float, type: TokenType
) -> None:
    """Keep the token that a user signed in with, if a tool exchanges it. `expires` is Unix time.

    Of a user's tokens, the one that lasts longest is kept. Raises StoreUnavailable.
    """
    declared = filter(None, map(declared_login, policy.declarations.tools.values()))
    if len(token) > MAX_TOKEN_LENGTH or not any(it.exchanged_token == type for it in declared):
        return
    latest = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) + MAX_TOKEN_LIFE
    store, until = deployment.store, datetime.fromtimestamp(min(expires, latest.timestamp()), UTC)
    if not await store.aread(lambda tx: logins.has_user_token(tx, user, type, until)):
        await store.awrite(lambda tx: logins.set_user_token(tx, user, type, token, until))


def _login_of(policy: Policy, tool: str) -> LoginSpec | None:
    declared = policy.declarations.tools.get(tool)
    return declared_login(declared) if declared else None

"""A tool's login, and its accounts: the one that all users share, or one for each user."""

import contextlib
import logging
import ssl
import weakref
from collections.abc import Awaitable, Callable, Iterator

import httpx2
import mcp.client.oauth as oauth
from pydantic import ValidationError

from reachgate.adapters.errors import LoginNeeded, LoginUnavailable, NotConnected
from reachgate.adapters.login.declarations import LoginSpec
from reachgate.adapters.login.provider import Provider, describe
from reachgate.adapters.login.storage import CONNECTION, EXCHANGED, SHARED, LoginEntry, LoginStorage
from reachgate.base.errors import Misuse, NotPermitted, StoreUnavailable
from reachgate.base.phrases import phrase
from reachgate.base.secrets import Secrets

log = logging.getLogger("reachgate")

CLIENT_NAME = "Agent-Reach"
BROWSER_SECONDS = 300
_CHALLENGE_SECONDS = 86400
_UNKNOWN_LOGIN = phrase(
    "This login is unknown or has expired, or someone else started it. Start again."
)
_USED_LOGIN = phrase("This answer from the provider has been used already.")


class ToolLogin:
    def __init__(
        self,
        tool: str,
        spec: LoginSpec,
        url: str,
        secrets: Secrets,
        *,
        is_mcp: bool,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        self.tool, self.spec, self.secrets = tool, spec, secrets
        self.provider = Provider(spec, url, is_mcp=is_mcp, verify=verify)
        self.storage: LoginStorage
        """The gateway sets it before the first call."""
        self._accounts = weakref.WeakValueDictionary[str, Account]()

    def account(self, user: str | None) -> "Account":
        """The account for a run's user. Calls in flight share it. Raises NotConnected."""
        user = self._owner(user)
        account = self._accounts.get(user)
        if account is None:
            account = self._accounts[user] = Account(self, user)
        return account

    def connecting(self, user: str | None, by: str) -> "Account":
        """An account that a person is about to connect. The trace will name them."""
        return Account(self, self._owner(user), by)

    async def probe(self) -> None:
        """Find the provider, which needs no user. Raises NotConnected."""
        with _as_not_connected():
            await Account(self, SHARED).auth.discover()

    async def revoke(self, stored: str) -> bool:
        """Ask the provider to end tokens that were deleted here. Returns whether it did."""
        if (tokens := tokens_in(stored)) is None:
            return False
        context = oauth.StepContext(
            server_url=self.provider.url,
            settings=await Account(self, SHARED).auth.get_settings(),
            client_metadata_url=self.spec.client_metadata_url,
            http_client_factory=self.provider.new_http_client,
        )
        try:
            return await self.provider.revoke(context, tokens)
        except oauth.OAuthError as error:
            log.warning("The provider of %s did not revoke a token. %s", self.tool, describe(error))
            return False

    def _owner(self, user: str | None) -> str:
        if not self.spec.is_per_user:
            return SHARED
        if not user:
            raise NotConnected("It acts for a user, and this run has none.")
        return user


class Account:
    """The tokens of one user of a tool, or of all. This is the SDK's `OAuthStore` for them."""

    def __init__(self, login: ToolLogin, user: str, connected_by: str | None = None) -> None:
        self.user = user
        self._login, self._connected_by = login, connected_by
        self._tokens: list[str] = []
        self.auth = self._new_auth(None)

    async def token(self) -> str:
        """The access token, refreshed if it is about to expire. Raises NotConnected."""
        return await self._token(None, None)

    def is_refusal(self, response: httpx2.Response) -> bool:
        """Whether the tool's server refused the token, and so did nothing."""
        return self._challenge_in(response) is not None

    async def token_after(self, refused: str, response: httpx2.Response) -> str:
        """Another token, in place of one that the server refused. Raises NotConnected."""
        challenge = self._challenge_in(response)
        try:
            return await self._token(refused, challenge)
        except LoginNeeded:
            if challenge and challenge.params:  # It names the scopes for the next login.
                with contextlib.suppress(StoreUnavailable):
                    await self._keep_challenge(challenge.model_dump_json())
            raise

    def refusal(self) -> NotConnected:
        """The error for a server that also refuses the token from `token_after`."""
        kind = LoginNeeded if self._login.spec.uses_browser else NotConnected
        return kind("Its server refuses a new token too.")

    def keep_masked(self) -> None:
        """Call this when an answer arrives, as only the latest tokens are masked."""
        self._login.secrets.add_recent(*self._tokens)

    async def start(self, session: str, redirect_uri: str) -> str:
        """Begin a login that only this browser session can finish. Returns the provider's URL."""
        with _as_misuse():
            request = await self.auth.start_authorization(
                await self._kept_challenge(),
                session_id=session,
                redirect_uri=self._login.provider.redirect_uri(redirect_uri),
            )
        return request.url

    async def finish(self, session: str, callback_url: str) -> None:
        """Check the provider's answer, and store the tokens. Raises Misuse."""
        with _as_misuse():
            result = await self.auth.finish_authorization(callback_url, session_id=session)
        if result.repeated:
            raise NotPermitted(_USED_LOGIN)
        await self._keep_challenge(None)

    async def connect_locally(
        self, port: int, open_url: Callable[[str], Awaitable[object]] | None
    ) -> None:
        """Log in with a browser on this machine, which comes back to a loopback port."""
        with _as_misuse():
            await oauth.authorize_in_browser(
                self._new_auth(f"http://127.0.0.1:{port}/callback"),
                await self._kept_challenge(),
                open_url=open_url,
                timeout=BROWSER_SECONDS,
            )
        await self._keep_challenge(None)

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        value = await self._login.storage.get(self._entry(key.kind, str(key)))
        self._mask(key, value)
        return value

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        self._mask(key, value)
        by = self._connected_by if key.kind == CONNECTION else None
        if by and tokens_in(value) in (None, tokens_in(expected)):
            by = None
        entry = self._entry(key.kind, str(key))
        return await self._login.storage.swap(entry, expected, value, ttl, by)

    def _new_auth(self, redirect_uri: str | None) -> oauth.UserAuth:
        provider = self._login.provider
        settings = provider.settings(self._user_token, redirect_uri)
        app = oauth.OAuthApp(
            CLIENT_NAME,
            store=self,
            client_metadata_url=provider.spec.client_metadata_url,
            server_settings={provider.url: settings},
            steps=provider,
            http_client_factory=provider.new_http_client,
        )
        return app.auth(provider.url, user_id=self.user or "shared")

    async def _token(self, refused: str | None, challenge: oauth.Challenge | None) -> str:
        spec = self._login.spec
        with _as_not_connected(can_log_in=spec.uses_browser):
            # An exchanged token is used no longer than the user's own is valid.
            own = await self._user_token() if spec.exchanged_token else None
            token = await self.auth.get_access_token(rejected_token=refused, challenge=challenge)
        if token == own:
            raise NotConnected("Its provider gave back the user's own token, which is never sent.")
        return token

    async def _user_token(self) -> str:
        kind = self._login.spec.exchanged_token
        assert kind is not None
        if (token := await self._login.storage.user_token(self.user, kind)) is None:
            raise oauth.AuthorizationRequiredError(
                f"The gateway has no valid {kind} of this user. The user must sign in again"
            )
        self._login.secrets.add_recent(token)
        return token

    def _entry(self, kind: str, key: str = "") -> LoginEntry:
        return LoginEntry(self._login.tool, self.user, kind, key)

    def _mask(self, key: oauth.StoreKey, value: str | None) -> None:
        if key.kind in (CONNECTION, EXCHANGED) and (tokens := tokens_in(value)):
            latest = filter(None, (tokens.access_token, tokens.refresh_token))
            # A call in flight may still use the tokens before these.
            self._tokens = list(dict.fromkeys([*latest, *self._tokens]))[:4]
            self.keep_masked()

    def _challenge_in(self, response: httpx2.Response) -> oauth.Challenge | None:
        return oauth.Challenge.from_response(response, self.auth.server_url)

    async def _kept_challenge(self) -> oauth.Challenge | None:
        kept = await self._login.storage.get(self._entry("challenge"))
        challenge = oauth.Challenge.model_validate_json(kept) if kept else None
        return challenge if challenge and challenge.server_url == self.auth.server_url else None

    async def _keep_challenge(self, value: str | None) -> None:
        storage, entry = self._login.storage, self._entry("challenge")
        if (kept := await storage.get(entry)) != value:
            await storage.swap(entry, kept, value, _CHALLENGE_SECONDS)


def parse_stored(stored: str | None) -> oauth.StoredTokens | None:
    with contextlib.suppress(ValidationError):
        return oauth.StoredTokens.model_validate_json(stored or "")
    return None


def tokens_in(stored: str | None) -> oauth.Tokens | None:
    parsed = parse_stored(stored)
    return parsed.tokens if parsed else None


@contextlib.contextmanager
def _as_not_connected(*, can_log_in: bool = False) -> Iterator[None]:
    try:
        yield
    except oauth.OAuthUnavailableError as error:
        raise LoginUnavailable(describe(error)) from None
    except oauth.OAuthError as error:
        if not (can_log_in and isinstance(error, oauth.AuthorizationRequiredError)):
            raise NotConnected(describe(error)) from None
        causes = {"no_tokens": "", "insufficient_scope": "Its server wants more permissions."}
        cause = causes.get(error.reason, "The login has expired or was revoked.")
        raise LoginNeeded(cause) from None
    except StoreUnavailable:
        raise LoginUnavailable("The store is unavailable. Try again later.") from None


@contextlib.contextmanager
def _as_misuse() -> Iterator[None]:
    try:
        yield
    except oauth.OAuthError as error:
        if isinstance(error.__cause__, StoreUnavailable):
            raise error.__cause__ from None
        if error.reason in ("unknown_state", "wrong_session", "wrong_user", "wrong_server"):
            raise NotPermitted(_UNKNOWN_LOGIN) from None
        raise Misuse(describe(error)) from None
    except ValueError as error:  # The SDK's answer to a redirect URI or a session that is no use.
        raise (
            error if isinstance(error, Misuse) else Misuse(phrase("%(error)s.", error=error))
        ) from None

"""The MCP SDK's settings and steps for a declared login, and its errors in our words."""

import contextlib
import ssl
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial

import httpx2
import mcp.client.oauth as oauth

from reachgate.adapters.errors import Misconfigured
from reachgate.adapters.login.declarations import LoginSpec

TOKEN_SECONDS = 10
"""How long a token endpoint may take."""
_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
_TOKEN_TYPE = "urn:ietf:params:oauth:token-type:"
_ASSERTION_SECONDS = 60
_ALGORITHMS = {"RSA": "RS256", "P-256": "ES256", "P-384": "ES384", "P-521": "ES512"}
_HINTS = {
    "issuer_not_listed": "Check the login's issuer.",
    "metadata_not_found": "Give the login an issuer, or its authorize_url and token_url.",
    "pkce_not_advertised": "If it has PKCE, give the login its authorize_url and token_url.",
    "insecure_server_url": "A login needs https:// addresses.",
    "resource_mismatch": "If that is right, give the login its resource.",
    "client_rejected": "Check the login's client_id and its secret or key.",
}

UserToken = Callable[[], Awaitable[str]]


class Provider(oauth.OAuthSteps):
    """The authorization server of one tool."""

    def __init__(
        self, spec: LoginSpec, url: str, *, is_mcp: bool, verify: ssl.SSLContext | bool
    ) -> None:
        self.spec, self.url, self._is_mcp = spec, url, is_mcp
        self.issuer = spec.issuer or (spec.token_url and _origin(spec.token_url))
        self.new_http_client = partial(httpx2.AsyncClient, verify=verify)
        self._client = None
        if spec.client_id and self.issuer:
            self._client = oauth.RegisteredClient(
                issuer=self.issuer,
                client_id=spec.client_id,
                client_secret=spec.client_secret,
                assertion_provider=_signer(spec.client_id, spec.private_key),
            )

    def settings(self, user_token: UserToken, redirect_uri: str | None) -> oauth.ServerSettings:
        """The settings for one account. Raises Misconfigured."""
        spec = self.spec
        # MCP requires `resource`. Many providers of other APIs refuse one that they do not know.
        omits_resource = bool(self.issuer) and not (self._is_mcp or spec.resource)
        omitted: dict[str, str | None] = {"resource": None} if omits_resource else {}
        scopes = " ".join(spec.scope or ()).split()
        try:
            return oauth.ServerSettings(
                client=self._client,
                issuer=self.issuer,
                resource=self.url if omits_resource else spec.resource,
                grant=self._grant(user_token),
                scopes=None if spec.uses_browser and spec.scope is None else scopes,
                redirect_uri=redirect_uri and self.redirect_uri(redirect_uri),
                allow_fixed_redirect_uri=bool(self.issuer),
                authorization_params={**omitted, **spec.params},
                token_params=omitted if spec.uses_browser else {**omitted, **self._grant_params},
                token_timeout=TOKEN_SECONDS,
            )
        except ValueError as error:
            raise Misconfigured(f"its login cannot be used: {error}.") from None

    def redirect_uri(self, address: str) -> str:
        """Where the browser comes back to.

        If the tool's server chooses the provider, each provider gets its own address. Or one could
        have another's code sent to itself (RFC 9700, section 4.4).
        """
        if self.issuer:
            return address
        path, mark, query = address.partition("?")
        return f"{path.rstrip('/')}/{{issuer_hash}}{mark}{query}"

    async def discover(self, ctx: oauth.StepContext, /) -> oauth.Discovery:
        spec = self.spec
        if spec.token_url and self.issuer:
            server = oauth.AuthorizationServerMetadata(
                issuer=self.issuer,
                authorization_endpoint=spec.authorize_url,
                token_endpoint=spec.token_url,
                revocation_endpoint=spec.revoke_url,
                code_challenge_methods_supported=("S256",),
            )
            return oauth.Discovery(authorization_server=server, resource=spec.resource or self.url)
        if not (self._is_mcp or (ctx.challenge and ctx.challenge.resource_metadata_url)):
            # Without the metadata's address, the SDK would send the API an MCP request.
            path = httpx2.URL(self.url).raw_path.decode().rstrip("/")
            address = f"{_origin(self.url)}/.well-known/oauth-protected-resource{path}"
            hint = oauth.Challenge(server_url=self.url, params={"resource_metadata": address})
            ctx = replace(ctx, challenge=hint)
        return await super().discover(ctx)

    @property
    def _grant_params(self) -> dict[str, str]:
        audience = self.spec.audience
        return self.spec.params | ({"audience": audience} if audience else {})

    def _grant(self, user_token: UserToken) -> oauth.Grant | None:
        async def exchange(_: oauth.GrantContext) -> Mapping[str, str]:
            return self._exchange_form(await user_token(), "access_token")

        async def assertion(context: oauth.GrantContext) -> str:
            return await self._identity_assertion(context, await user_token())

        grants = {
            "token_exchange": exchange,
            "enterprise": oauth.jwt_bearer(assertion),
            "client_credentials": oauth.client_credentials,
        }
        return grants.get(self.spec.type)

    def _exchange_form(self, user_token: str, wanted: str) -> dict[str, str]:
        """A request for token exchange (RFC 8693)."""
        return {
            "grant_type": _EXCHANGE,
            "subject_token": user_token,
            "subject_token_type": f"{_TOKEN_TYPE}{self.spec.exchanged_token}",
            "requested_token_type": _TOKEN_TYPE + wanted,
        }

    async def _identity_assertion(self, context: oauth.GrantContext, user_token: str) -> str:
        """Get the company's grant (an ID-JAG) for this user at the tool's provider."""
        company = self.spec.identity_provider
        assert company is not None
        issuer = _origin(company.token_url)
        server = oauth.AuthorizationServerMetadata(issuer=issuer, token_endpoint=company.token_url)
        granted = await self.request_tokens(
            oauth.StepContext(
                server_url=self.url,
                settings=oauth.ServerSettings(token_timeout=TOKEN_SECONDS),
                http_client_factory=self.new_http_client,
            ),
            oauth.Discovery(authorization_server=server, resource=context.resource),
            oauth.RegisteredClient(
                issuer=issuer, client_id=company.client_id, client_secret=company.client_secret
            ),
            context.scopes,
            audience=context.issuer,
            **self._exchange_form(user_token, "id-jag"),
        )
        return granted.access_token


def describe(error: oauth.OAuthError) -> str:
    """An error of the SDK as sentences, with our settings in place of its own."""
    if isinstance(error, oauth.PreRegistrationRequiredError):
        address = error.redirect_uri.replace(f"/{oauth.issuer_hash(error.issuer)}", "")
        return (
            f"{error.issuer} does not register clients by itself. Register one there with the "
            f"redirect URI {address}, and give the login its issuer, "
            "client_id and client_secret."
        )
    said = ". ".join(part for part in str(error).split(". ") if "ServerSettings" not in part)
    said = f"{said.replace('MCP server', 'server') or 'The login failed'}."
    if isinstance(error, oauth.OAuthUnavailableError):
        return f"The provider is unavailable. {said} Try again later."
    return f"{said} {_HINTS.get(error.reason, '')}".rstrip()


def _origin(url: str) -> str:
    parsed = httpx2.URL(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}"


def _signer(client_id: str, private_key: str | None) -> oauth.AssertionProvider | None:
    """The function that signs the client's assertions (RFC 7523). Raises Misconfigured."""
    if private_key is None:
        return None
    from authlib.oauth2.rfc7523 import private_key_jwt_sign
    from joserfc.errors import JoseError
    from joserfc.jwk import ECKey, RSAKey

    key: ECKey | RSAKey | None = None
    for kind in (ECKey, RSAKey):
        with contextlib.suppress(JoseError, ValueError, TypeError):
            key = kind.import_key(private_key)
    algorithm = key and key.is_private and _ALGORITHMS.get(str(key.get("crv", "RSA")))
    if not algorithm:
        raise Misconfigured("its login's private_key is not a private RSA or EC key in PEM.")

    async def sign(audience: str) -> str:
        return private_key_jwt_sign(
            key, client_id, audience, alg=algorithm, expires_in=_ASSERTION_SECONDS
        )

    return sign

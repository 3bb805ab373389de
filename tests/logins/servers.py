"""An HTTP API and an MCP server that ask oidc-provider whose token they were sent."""

import contextlib
import socket
import threading

import httpx2
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, MCPServer
from starlette.responses import Response

from tests.http.servers import Scripted, reply
from tests.support import eventually

BACK = "http://127.0.0.1:1/back"
EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"


def browser(oidc, name):
    """A `webbrowser.open` that signs in as this person."""

    def visit(url):
        with httpx2.Client(trust_env=False) as http:
            http.get(oidc.authorize(http.get(url).headers["location"], name))

    return visit


class Introspection:
    def __init__(self, oidc):
        self._oidc, self._client = oidc, tuple(oidc.register(BACK))

    def __call__(self, token):
        """The claims of a token, or None if it is not valid."""
        url = f"{self._oidc.issuer}/token/introspection"
        claims = self._oidc.http.post(url, data={"token": token}, auth=self._client).json()
        return claims if claims.get("active") else None

    async def verify_token(self, token):
        claims = self(token)
        return claims and AccessToken(
            token=token, client_id=claims["client_id"], scopes=["api"], subject=claims["sub"]
        )


class Api(Scripted):
    """It answers with the token and whose it is. `/to?url=` redirects."""

    def __init__(self, oidc):
        super().__init__()
        self.introspect, self.refused = Introspection(oidc), set()
        self.answer = self._answer

    @property
    def tokens(self):
        """The tokens that it was sent, in order."""
        sent = (seen.headers.get("Authorization") for seen in self.seen)
        return [header.removeprefix("Bearer ") for header in sent if header]

    def _answer(self, seen):
        if seen.path.startswith("/.well-known"):
            return reply(status=404)
        token = seen.headers.get("Authorization", "").removeprefix("Bearer ")
        if {token, "*"} & self.refused or not (claims := self.introspect(token)):
            return reply(status=401, WWW_Authenticate='Bearer error="invalid_token"')
        if seen.path == "/to":
            return reply(status=302, Location=seen.query["url"])
        return reply({"user": claims["sub"], "audience": claims.get("aud"), "token": token})


@contextlib.contextmanager
def mcp_server(oidc, *, is_sse=False):
    """A server on the SDK, in the protocol's version with sessions. `ended` lists closed ones."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{'sse' if is_sse else 'mcp'}"
        auth = AuthSettings(
            issuer_url=oidc.issuer,
            resource_server_url=url,
            required_scopes=["api"],
            validate_token_resource=False,
        )
        server = MCPServer("wiki", token_verifier=Introspection(oidc), auth=auth, log_level="ERROR")

        @server.tool()
        async def whoami(context: Context) -> dict[str, str]:
            access, request = get_access_token(), context.request_context.request
            session = request.headers.get("mcp-session-id") or request.query_params["session_id"]
            running.headers = request.headers
            return {"user": access.subject, "session": session, "token": access.token}

        inner = server.sse_app() if is_sse else server.streamable_http_app()

        async def app(scope, receive, send):
            headers = dict(scope.get("headers", ()))
            if scope.get("method") == "DELETE":
                running.ended.append(headers[b"mcp-session-id"].decode())
            is_newer = headers.get(b"mcp-protocol-version") == b"2026-07-28"
            refuses = is_newer and b"authorization" in headers
            await (Response(status_code=400) if refuses else inner)(scope, receive, send)

        options = {"log_config": None, "interface": "asgi3", "timeout_graceful_shutdown": 1}
        running = uvicorn.Server(uvicorn.Config(app, **options))
        running.url, running.ended = url, []
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        try:
            eventually(lambda: running.started)
            yield running
        finally:
            running.should_exit = True
            thread.join()

"""Declared requests to one HTTP API.

    declarations   what users write
    templates      a binding and the arguments make a request
    client         the fixed URL and the redirects; `credentials` adds their header
    connection     one request and its response, with limits
    responses      the response, as a result or an error

The HTTP library is imported only for a live tool: `check` and `test` do without it.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from reachgate.adapters import identity_headers
from reachgate.adapters.base import Adapter, Invocation, Site
from reachgate.adapters.errors import ToolError, Unusable
from reachgate.adapters.http import declarations, templates
from reachgate.adapters.http.declarations import HttpConfig
from reachgate.adapters.http.templates import Request
from reachgate.base.enums import Action
from reachgate.base.secrets import Secrets
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.base import Declared
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.policy.operations import Operation

if TYPE_CHECKING:
    from reachgate.adapters.http.responses import HttpResponse
    from reachgate.adapters.login.accounts import Account

PROBE_SECONDS = 20

_SCALARS = frozenset({str, int, float, bool})


class HttpAdapter(Adapter):
    Config: ClassVar[type[Declared]] = HttpConfig
    Binding = declarations.Binding
    filters = False

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        check_operations(site.tool.operations)
        for name, spec in site.tool.operations.items():
            headers = declarations.Binding.model_validate(spec.model_extra).headers
            try:
                identity_headers.check_apart(identity_headers.declared(site), headers)
            except ValueError as error:
                raise Unusable(str(error), "operations", name, "headers") from None
        return dict(site.tool.operations)

    @classmethod
    def references(cls, site: Site, operation: Operation) -> Sequence[str]:
        return identity_headers.references(site)

    @classmethod
    def unsent_nulls(cls, operation: Operation, arguments: Mapping[str, Any]) -> Sequence[str]:
        if _SCALARS.issuperset(map(type, arguments.values())):
            return ()
        nulls = {name: list(templates.null_paths(value, name)) for name, value in arguments.items()}
        if not (operation.spec.model_extra and any(nulls.values())):
            return ()
        binding = declarations.Binding.model_validate(operation.spec.model_extra)
        unsent = (name for name in nulls if not templates.is_sent_as_json(binding, name))
        return [path for name in unsent for path in nulls[name]]

    @classmethod
    def guarded(cls, site: Site) -> Sequence[Path]:
        """The `ca_file`. An agent that could add a certificate could pose as the server."""
        ca_file = site.tool.config.get("ca_file")
        return [site.folder / Path(str(ca_file)).expanduser()] if ca_file else []

    def __init__(self, site: Site, config: HttpConfig, secrets: Secrets) -> None:
        from reachgate.adapters.http.client import HttpClient

        super().__init__(site, config, secrets)
        self._client = HttpClient(config, site.folder, secrets)
        if config.login:
            from reachgate.adapters.login.accounts import ToolLogin

            verify = self._client.verify
            self.login = ToolLogin(
                site.tool.name, config.login, config.url, secrets, is_mcp=False, verify=verify
            )

    async def call(self, invocation: Invocation) -> Any:
        spec = invocation.operation.spec
        binding = declarations.Binding.model_validate(spec.model_extra)
        reply = await self.send(
            self._request(binding, invocation),
            invocation.timeout,
            quote_body=not (spec.trim and spec.trim.mask),  # Only a result has its fields masked.
            account=self.account_of(invocation.user),
        )
        try:
            result = reply.value(text_only=bool(spec.trim and (spec.trim.mask or spec.trim.fields)))
        except ToolError as error:
            if invocation.operation.action is Action.READ:
                raise
            # If this write were reported as failed, the model would repeat it.
            result = {"status": reply.status, "note": f"It is done, but {error}"}
        if reply.status == 303:
            result = {"status": reply.status, "location": reply.location}
        if not binding.response_headers:
            return result
        headers = {name: reply.response.headers.get(name) for name in binding.response_headers}
        return {"headers": headers, "body": result}

    def _request(self, binding: declarations.Binding, invocation: Invocation) -> Request:
        """Build a request. An operation can replace the tool's headers, but an argument cannot."""
        request, fixed = (
            templates.build(binding, invocation.arguments),
            set(map(str.lower, self.config.headers)),
        )
        headers = {
            name: value
            for name, value in request.headers.items()
            if name.lower() not in fixed or "{" not in binding.headers.get(name, "")
        }
        declared = fixed | set(map(str.lower, headers))
        tracing = _tracing_headers(request.method, invocation.request_id).items()
        headers |= {name: value for name, value in tracing if name not in declared}
        headers |= identity_headers.render(self.config.identity_headers, invocation)
        return request._replace(headers=headers)

    async def send(
        self,
        request: Request,
        timeout: float,
        *,
        quote_body: bool = True,
        account: "Account | None" = None,
    ) -> "HttpResponse":
        """Send a request and return its successful response. Raises one of `errors`."""
        reply = await self._client.send(request, timeout, account)
        if error := self.vendor_error(reply) or reply.failure(quote_body=quote_body):
            raise error
        return reply

    def vendor_error(self, reply: "HttpResponse") -> ToolError | None:
        """The error that a response means, for an API whose statuses differ from HTTP's."""
        return None

    async def probe(self) -> None:
        if self.login and self.login.spec.is_per_user:
            await self.login.probe()
            return
        account = self.account_of(None)
        if self.config.probe is not None:
            await self.send(Request("GET", self.config.probe), PROBE_SECONDS, account=account)
            return
        # Few APIs serve their bare URL, so only 401 and a server error say that something is wrong.
        reply = await self._client.send(Request("HEAD", ""), PROBE_SECONDS, account)
        if reply.status in (405, 501):  # It does not know HEAD.
            reply = await self._client.send(Request("GET", ""), PROBE_SECONDS, account)
        is_server_error = reply.status >= 500 and reply.status != 501
        if (reply.status == 401 or is_server_error) and (error := reply.failure()):
            raise error

    async def close(self) -> None:
        await self._client.close()


def _tracing_headers(method: str, request_id: str) -> dict[str, str]:
    """The current `traceparent`, and for a write a key that is the same in each of its attempts."""
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    headers.pop("tracestate", None)  # An agent can write any text there, and no rule checks it.
    if method not in declarations.SAFE_METHODS:
        headers["idempotency-key"] = request_id
    return headers


def check_operations(operations: Mapping[str, OperationSpec]) -> None:
    """Check each operation's declared request. Raises Unusable."""
    for name, spec in operations.items():
        binding = declarations.Binding.model_validate(spec.model_extra)
        try:
            if "path" not in binding.model_fields_set:
                raise Unusable('"path" is missing. Write it like /orders/{id}.')
            if spec.action not in (Action.READ, None) and "method" not in binding.model_fields_set:
                raise Unusable('"method" is missing. Only a read is GET by default.')
            templates.check(binding, Shape(spec.parameters or {}))
        except Unusable as error:
            raise Unusable(str(error), "operations", name, *error.at) from None


ADAPTER = HttpAdapter

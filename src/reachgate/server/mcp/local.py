"""The local backend, where each use of a tool, a prompt or a resource is a gateway call."""

import time
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from mcp import InvalidUriTemplate, UriTemplate

from reachgate.adapters.base import Progress
from reachgate.adapters.mcp import definitions
from reachgate.adapters.mcp.call import CLIENT_KEY, Client
from reachgate.adapters.mcp.definitions import (
    COMPLETION,
    LISTED,
    PROMPT,
    RESOURCE,
    TEMPLATE,
    TOOL,
    DefinitionKind,
)
from reachgate.base.large_values import is_huge
from reachgate.base.values import Json
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.transport import Caller, CallRequest
from reachgate.policy.operations import Operation
from reachgate.server.mcp import convert
from reachgate.server.mcp.server import WATCH_SECONDS

Versions = dict[Hashable, tuple[float, Mapping[str, object]]]
"""The latest lists of each agent and user, which their sessions share, and when they were read."""


@dataclass(frozen=True)
class LocalBackend:
    pipeline: Pipeline
    caller: Caller
    known_versions: Versions
    tool: str | None = None
    """The only tool that is served, if it is not all of them."""

    @property
    def owner(self) -> Caller:
        return self.caller

    @property
    def quota_key(self) -> Hashable:
        return self.caller.agent_id, self.caller.run_id, self.caller.user and self.caller.user.id

    @property
    def max_waiting(self) -> int:
        return max(1, self.pipeline.provider.project.policy.settings.max_parallel_calls - 1)

    async def listing(self, kind: DefinitionKind) -> list[Json]:
        offered = await self._offered()
        return [
            self._definition(*pair) for pair in offered.items() if convert.kind_of(pair[0]) is kind
        ]

    async def instructions(self) -> str:
        sites = (await self.pipeline.project()).sites
        if not any(site.tool.instructions for site in sites.values()):
            return ""
        tools = {operation.tool.name: operation.tool for operation in await self._offered()}
        return "\n\n".join(
            tool.instructions if self.tool else f"# {name}\n\n{tool.instructions}"
            for name, tool in sorted(tools.items())
            if tool.instructions
        )

    async def versions(self) -> Mapping[str, object]:
        key = self.caller.agent_id, self.caller.user
        taken, versions = self.known_versions.get(key, (0, None))
        if versions is None or time.monotonic() - taken > WATCH_SECONDS / 2:
            if versions is not None:  # The agent's other sessions reuse the old lists meanwhile.
                self.known_versions[key] = time.monotonic(), versions
            lists: dict[str, list[Json]] = {kind.capability: [] for kind in LISTED}
            for operation, terms in (await self._offered(in_any_run=True)).items():
                if (kind := convert.kind_of(operation)) is not COMPLETION:
                    lists[kind.capability].append(self._definition(operation, terms))
            self.known_versions[key] = time.monotonic(), lists
            return lists
        return versions

    async def call(
        self,
        kind: DefinitionKind,
        params: Mapping[str, Any],
        client: Client,
        progress: Progress | None,
    ) -> Json:
        if kind is TOOL and not self.tool:
            name, arguments = params["name"], params.get("arguments")
        elif kind is COMPLETION:
            if (completing := await self._completing(params)) is None:
                return {"completion": {"values": []}}
            name, arguments = completing
        else:
            name, arguments = await self._find(kind, params[kind.key], params.get("arguments"))
        passing = {CLIENT_KEY: client}
        outcome = await self._send(
            CallRequest(self.caller, name, arguments, progress=progress, passing=passing)
        )
        operation = self.pipeline.provider.project.policy.registry.find(outcome.operation)
        about = {"uri": params["uri"]} if kind is RESOURCE else {}
        converted = partial(convert.result, kind, operation, outcome, **about)
        if not is_huge(outcome.result):
            return converted()
        return await self.pipeline.work_on_result(self.caller.agent_id, outcome.result, converted)

    def input_schema(self, name: str) -> Mapping[str, Any] | None:
        """Return the schema for checking a call's headers, if the agent may see the operation."""
        policy = self.pipeline.provider.project.policy
        operation, agent = policy.registry.find(name), policy.agents.get(self.caller.agent_id)
        is_open = operation and agent and policy.reach(agent, operation).open
        return convert.input_schema(operation)[0] if operation and is_open else None

    async def _send(self, request: CallRequest) -> Outcome:
        return await self.pipeline.call(request)

    async def _offered(self, *, in_any_run: bool = False) -> dict[Operation, str]:
        """Return the operations that the agent is offered, each with its terms."""
        offers = await self.pipeline.offers(self.caller, in_any_run=in_any_run)
        operations = self.pipeline.provider.project.policy.registry.operations
        known = {operations[o.name]: o.terms for o in offers if o.name in operations}
        return {operation: terms for operation, terms in known.items() if self._serves(operation)}

    def _serves(self, operation: Operation) -> bool:
        return self.tool in (None, operation.tool.name)

    def _key(self, operation: Operation) -> str:
        return convert.key_of(operation, alone=bool(self.tool))

    def _definition(self, operation: Operation, terms: str) -> Json:
        policy = self.pipeline.provider.project.policy
        redacts = policy.has_reveal or bool(policy.redaction([self.caller.agent_id], operation))
        return convert.definition(operation, terms, alone=bool(self.tool), redacts=redacts)

    async def _find(self, kind: DefinitionKind, key: str, arguments: object) -> tuple[str, object]:
        """Return the operation and arguments for a name or a URI.

        If there is none, return a name that no operation can have, to be refused and recorded.
        """
        registry = (await self.pipeline.project()).policy.registry
        operations = list(filter(self._serves, registry.operations.values()))
        found = [
            (operation, arguments)
            for operation in operations
            if convert.kind_of(operation) is kind and self._key(operation) == key
        ]
        if kind is RESOURCE:
            # A template must not open a URI that the same server's own resource denies.
            taken = {operation.tool.name for operation, _ in found}
            others = [operation for operation in operations if operation.tool.name not in taken]
            found += _matches(others, key)
        if len({operation.tool.name for operation, _ in found}) > 1:
            offered = await self._offered()
            found.sort(key=lambda pair: pair[0] not in offered)
        return (found[0][0].name, found[0][1]) if found else (f"{kind.name}:{key}", arguments)

    async def _completing(self, params: Mapping[str, Any]) -> tuple[str, Json] | None:
        """Return the completion call for a prompt or a template, if the agent is offered both."""
        offered, reference = await self._offered(), params["ref"]
        kind, key = (PROMPT, "name") if reference["type"] == "ref/prompt" else (TEMPLATE, "uri")
        completers = {op.tool.name: op for op in offered if convert.kind_of(op) is COMPLETION}
        for operation in offered:
            is_match = convert.kind_of(operation) is kind and self._key(operation) == reference[key]
            if is_match and operation.tool.name in completers:
                given = {name: params[name] for name in ("argument", "context") if name in params}
                own = {"type": reference["type"], key: definitions.key_of(operation)}
                return completers[operation.tool.name].name, {"ref": own, **given}
        return None


def _matches(operations: list[Operation], uri: str) -> Iterator[tuple[Operation, object]]:
    for operation in operations:
        if convert.kind_of(operation) is TEMPLATE:
            try:
                variables = UriTemplate.parse(convert.key_of(operation)).match(uri)
            except InvalidUriTemplate:
                continue
            if variables is not None:
                yield operation, variables

"""The registry page: tools, their owners and their health."""

import itertools

from fastapi import Response

from reachgate.server.console.request import SignedInRequest
from reachgate.server.console.routing import Pages

OPERATIONS_SHOWN = 60

pages = Pages()


@pages.get("/registry")
def registry(request: SignedInRequest) -> Response:
    wanted, operations = request.search.text.lower(), request.policy.registry.operations
    check_results = request.state.tool_health.results(request.actor).results
    found = [
        operation
        for operation in map(operations.__getitem__, request.actor.own_operations)
        if wanted in f"{operation.name} {operation.owner} {operation.spec.description}".lower()
    ]
    paginator = request.paginate(found, OPERATIONS_SHOWN)
    by_tool = itertools.groupby(paginator.items, lambda operation: operation.tool.name)
    return request.render(
        "registry",
        paginator=paginator,
        tools=[list(group) for _, group in by_tool],
        health={s.subject: s for s in check_results if s.kind == "tool"},
        drifted={s.subject for s in check_results if s.kind == "schema"},
        stopped={
            suspension.target
            for suspension in request.governance.suspensions()
            if suspension.scope == "operation"
        },
    )

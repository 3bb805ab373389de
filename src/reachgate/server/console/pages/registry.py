"""The registry page: tools, their owners and their health."""

import itertools

from fastapi import Response

from reachgate.server.console import health
from reachgate.server.console.request import SignedInRequest
from reachgate.server.console.routing import Pages

OPERATIONS_SHOWN = 60

pages = Pages()


@pages.get("/registry")
def registry(request: SignedInRequest) -> Response:
    wanted, check_results = request.search.text.lower(), health.check_results(request)
    found = [
        operation
        for operation in request.access.operations.values()
        if wanted in f"{operation.name} {operation.owner} {operation.spec.description}".lower()
    ]
    paginator = request.paginate(found, OPERATIONS_SHOWN)
    by_tool = itertools.groupby(paginator.items, lambda operation: operation.tool.name)
    return request.render(
        "registry",
        paginator=paginator,
        tools=[list(operations) for _, operations in by_tool],
        health={s.subject: s for s in check_results or () if s.kind == "tool"},
        drifted={s.subject for s in check_results or () if s.kind == "schema"},
        stopped={
            suspension.target
            for suspension in request.access.suspensions()
            if suspension.scope == "operation"
        },
    )

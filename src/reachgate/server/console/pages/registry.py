"""The tools, their owners, and how they stand."""

import itertools

from fastapi import Response

from reachgate.server.console import health
from reachgate.server.console.request import SignedInRequest
from reachgate.server.console.routing import Pages

OPERATIONS_SHOWN = 60

pages = Pages()


@pages.get("/registry")
def registry(visit: SignedInRequest) -> Response:
    wanted, symptoms = visit.search.text.lower(), health.symptoms(visit)
    found = [
        operation
        for operation in visit.access.operations.values()
        if wanted in f"{operation.name} {operation.owner} {operation.spec.description}".lower()
    ]
    leaf = visit.leaf(found, OPERATIONS_SHOWN)
    by_tool = itertools.groupby(leaf.items, lambda operation: operation.tool.name)
    return visit.render(
        "registry",
        leaf=leaf,
        tools=[list(operations) for _, operations in by_tool],
        health={s.subject: s for s in symptoms or () if s.kind == "tool"},
        drifted={s.subject for s in symptoms or () if s.kind == "schema"},
        stopped={stop.target for stop in visit.access.suspensions() if stop.scope == "operation"},
    )

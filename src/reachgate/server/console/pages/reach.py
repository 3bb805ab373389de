"""The matrix of agents against operations, "who can reach this?", and trying a call."""

from typing import Any

from fastapi import Response

from reachgate.base.errors import Misuse, NotFound
from reachgate.base.values import parse_json
from reachgate.control.explaining import behind, try_call
from reachgate.server.console.request import SignedInRequest
from reachgate.server.console.routing import Pages
from reachgate.server.console.showing import as_json

ROWS, COLUMNS = 50, 8

pages = Pages()


@pages.get("/reach")
def matrix(visit: SignedInRequest) -> Response:
    access, search = visit.access, visit.search
    names = [name for name in access.operations_in_sight if search.text.lower() in name.lower()]
    named = {name for a in visit.policy.agents.values() for r in a.rules for name in r.operations}
    names.sort(key=lambda name: name not in named)  # Rows of nothing but dashes come last.
    ids = [id for id in access.agents_in_sight if search.agent_id in ("", id)]
    rows, columns = visit.leaf(names, ROWS), visit.leaf(ids, COLUMNS, "agents")
    with visit.read() as tx:
        reach = access.reach_map(tx)
    cells = {
        (id, name): reach.way(id, name).access
        for name in rows.items
        for id in columns.items
        if access.sees(id, name)
    }
    return visit.render("matrix", rows=rows, columns=columns, cells=cells)


@pages.get("/reach/why")
def why(visit: SignedInRequest) -> Response:
    id, policy = visit.query.get("agent", ""), visit.policy
    operation = policy.registry.find(visit.query.get("operation", ""))
    if operation is None or id not in policy.agents or not visit.access.sees(id, operation.name):
        raise NotFound(visit.language.gettext("There is no such agent or operation."))
    with visit.read() as tx:
        way = visit.access.reach_map(tx).way(id, operation.name)
    reach = policy.reach(policy.agents[id], operation)
    return visit.render(
        "why",
        agent_id=id,
        operation=operation,
        way=way,
        rules=[*behind(policy, [id], operation.name, ()), *reach.limits],
        grants=[
            g for g in visit.access.grants() if (g.agent_id, g.operation) == (id, operation.name)
        ],
    )


@pages.get("/reach/who")
def who_can(visit: SignedInRequest) -> Response:
    target, routes, problem = visit.search.text, [], None
    if target:
        try:
            with visit.read() as tx:
                routes = visit.access.who_can(tx, target)
        except Misuse as error:
            problem = str(error)
    return visit.render("who", target=target, routes=visit.leaf(routes), problem=problem)


@pages.get("/reach/try")
def blank(visit: SignedInRequest) -> Response:
    given = {name: visit.query.get(name, "") for name in ("agent", "operation")}
    operation = visit.policy.registry.find(given["operation"])
    if operation and visit.access.sees(given["agent"], operation.name):
        required = dict.fromkeys(operation.schema.get("required", ()), "")
        given["arguments"] = as_json(next(iter(operation.spec.examples), required))
    return visit.render("try", given=given, decision=None, problem=None)


@pages.post("/reach/try")
def attempt(visit: SignedInRequest) -> Response:
    """A form's body, so that what is typed stays out of addresses and their history."""
    form, project = visit.form, visit.gateway.project
    given = dict(form)
    id, name = form.get("agent", ""), form.get("operation", "").strip()
    visit.access.require_sight(id, name)
    if not isinstance(context := _context(form.get("context", "")), dict):
        problem = visit.language.gettext("The context must be a JSON object.")
        return visit.render("try", 422, given=given, decision=None, problem=problem)
    request = [given["request"]] if given.get("request") else []
    with visit.read() as tx:
        tried = try_call(tx, project, id, name, given.get("arguments", ""), request, context)
    return visit.render("try", given=given, problem=None, **tried._asdict())


def _context(text: str) -> Any:
    try:
        return parse_json(text) if text.strip() else {}
    except (ValueError, RecursionError):
        return None

"""The matrix of agents against operations, "who can reach this?", and trying a call."""

from typing import Any

from fastapi import Response

from reachgate.base.errors import Misuse, NotFound
from reachgate.base.values import parse_json
from reachgate.control.explaining import behind, try_call
from reachgate.server.console.filters import as_json
from reachgate.server.console.request import SignedInRequest
from reachgate.server.console.routing import Pages

ROWS, COLUMNS = 50, 8

pages = Pages()


@pages.get("/reach")
def matrix(request: SignedInRequest) -> Response:
    access, search = request.access, request.search
    names = [name for name in access.visible_operations if search.text.lower() in name.lower()]
    named = {name for a in request.policy.agents.values() for r in a.rules for name in r.operations}
    names.sort(key=lambda name: name not in named)  # Rows of nothing but dashes come last.
    ids = [id for id in access.visible_agents if search.agent_id in ("", id)]
    rows, columns = request.paginate(names, ROWS), request.paginate(ids, COLUMNS, "agents")
    with request.read() as tx:
        reach = access.reach_map(tx)
    cells = {
        (id, name): reach.way(id, name).access
        for name in rows.items
        for id in columns.items
        if access.sees(id, name)
    }
    return request.render("matrix", rows=rows, columns=columns, cells=cells)


@pages.get("/reach/why")
def why(request: SignedInRequest) -> Response:
    id, policy = request.query.get("agent", ""), request.policy
    operation = policy.registry.find(request.query.get("operation", ""))
    if operation is None or id not in policy.agents or not request.access.sees(id, operation.name):
        raise NotFound(request.language.gettext("There is no such agent or operation."))
    with request.read() as tx:
        way = request.access.reach_map(tx).way(id, operation.name)
    reach = policy.reach(policy.agents[id], operation)
    return request.render(
        "why",
        agent_id=id,
        operation=operation,
        way=way,
        rules=[*behind(policy, [id], operation.name, ()), *reach.limits],
        grants=[
            g for g in request.access.grants() if (g.agent_id, g.operation) == (id, operation.name)
        ],
    )


@pages.get("/reach/who")
def who_can(request: SignedInRequest) -> Response:
    target, routes, problem = request.search.text, [], None
    if target:
        try:
            with request.read() as tx:
                routes = request.access.who_can(tx, target)
        except Misuse as error:
            problem = str(error)
    return request.render("who", target=target, routes=request.paginate(routes), problem=problem)


@pages.get("/reach/try")
def blank(request: SignedInRequest) -> Response:
    given = {name: request.query.get(name, "") for name in ("agent", "operation")}
    operation = request.policy.registry.find(given["operation"])
    if operation and request.access.sees(given["agent"], operation.name):
        required = dict.fromkeys(operation.schema.get("required", ()), "")
        given["arguments"] = as_json(next(iter(operation.spec.examples), required))
    return request.render("try", given=given, decision=None, problem=None)


@pages.post("/reach/try")
def attempt(request: SignedInRequest) -> Response:
    """Decide a trial call. It is a POST, so that the input stays out of the browser's history."""
    form, project = request.form, request.gateway.project
    given = dict(form)
    id, name = form.get("agent", ""), form.get("operation", "").strip()
    request.access.require_visible(id, name)
    if not isinstance(context := _context(form.get("context", "")), dict):
        problem = request.language.gettext("The context must be a JSON object.")
        return request.render("try", 422, given=given, decision=None, problem=problem)
    user_messages = [given["request"]] if given.get("request") else []
    with request.read() as tx:
        tried = try_call(tx, project, id, name, given.get("arguments", ""), user_messages, context)
    return request.render("try", given=given, problem=None, **tried._asdict())


def _context(text: str) -> Any:
    try:
        return parse_json(text) if text.strip() else {}
    except (ValueError, RecursionError):
        return None

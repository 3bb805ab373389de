"""The matrix of agents against operations, "who can reach this?", and trying a call."""

from typing import Any

from fastapi import Response

from reachgate.admin.explanations import explain
from reachgate.admin.explanations.who_can import WhoCan, who_can
from reachgate.base.errors import Misuse, NotFound
from reachgate.base.values import parse_json
from reachgate.policy.users import read_typed_user
from reachgate.server.console.filters import as_json
from reachgate.server.console.request import SignedInRequest
from reachgate.server.console.routing import Pages

ROWS, COLUMNS = 50, 8

pages = Pages()


@pages.get("/reach")
def matrix(request: SignedInRequest) -> Response:
    actor, search = request.actor, request.search
    names = [name for name in actor.visible_operations if search.text.lower() in name.lower()]
    named = {name for a in request.policy.agents.values() for r in a.rules for name in r.operations}
    names.sort(key=lambda name: name not in named)  # Rows of nothing but dashes come last.
    ids = [id for id in actor.visible_agents if search.agent_id in ("", id)]
    rows, columns = request.paginate(names, ROWS), request.paginate(ids, COLUMNS, "agents")
    reach = explain.reach_map(actor)
    cells = {
        (id, name): reach.way(id, name).access
        for name in rows.items
        for id in columns.items
        if actor.sees(id, name)
    }
    return request.render("matrix", rows=rows, columns=columns, cells=cells)


@pages.get("/reach/why")
def why(request: SignedInRequest) -> Response:
    id, policy = request.query.get("agent", ""), request.policy
    operation = policy.registry.find(request.query.get("operation", ""))
    if operation is None or id not in policy.agents or not request.actor.sees(id, operation.name):
        raise NotFound(request.language.gettext("There is no such agent or operation."))
    way = explain.reach_map(request.actor).way(id, operation.name)
    reach = policy.reach(policy.agents[id], operation)
    return request.render(
        "why",
        agent_id=id,
        operation=operation,
        way=way,
        rules=[*explain.rules_behind(policy, [id], operation.name), *reach.limits],
        grants=[
            g
            for g in request.governance.grants()
            if (g.agent_id, g.operation) == (id, operation.name)
        ],
    )


@pages.get("/reach/who")
def who(request: SignedInRequest) -> Response:
    target, found, problem = request.search.text, WhoCan([], [], []), None
    if target:
        try:
            found = who_can(request.actor, target)
        except Misuse as error:
            problem = str(error)
    return request.render(
        "who", target=target, found=found, routes=request.paginate(found.routes), problem=problem
    )


@pages.get("/reach/try")
def blank(request: SignedInRequest) -> Response:
    given = {name: request.query.get(name, "") for name in ("agent", "operation")}
    operation = request.policy.registry.find(given["operation"])
    if operation and request.actor.sees(given["agent"], operation.name):
        required = dict.fromkeys(operation.schema.get("required", ()), "")
        given["arguments"] = as_json(next(iter(operation.spec.examples), required))
    return request.render("try", given=given, decision=None, problem=None)


@pages.post("/reach/try")
def attempt(request: SignedInRequest) -> Response:
    """Decide a trial call. It is a POST, so that the input stays out of the browser's history."""
    form = request.form
    given = dict(form)
    id, name = form.get("agent", ""), form.get("operation", "").strip()
    if not isinstance(context := _context(form.get("context", "")), dict):
        problem = request.language.gettext("The context must be a JSON object.")
        return request.render("try", 422, given=given, decision=None, problem=problem)
    try:
        user = read_typed_user(typed) if (typed := form.get("user", "").strip()) else None
    except Misuse as error:
        return request.render("try", 422, given=given, decision=None, problem=str(error))
    arguments, asked = form.get("arguments", "").strip() or None, form.get("request")
    tried = explain.try_call(
        request.actor, id, name, arguments, request=asked, context=context, user=user
    )
    return request.render("try", given=given, problem=None, **tried._asdict())


def _context(text: str) -> Any:
    try:
        return parse_json(text) if text.strip() else {}
    except (ValueError, RecursionError):
        return None

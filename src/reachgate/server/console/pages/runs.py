"""Runs, and stepping through one."""

from fastapi import Response

from reachgate.admin import queries
from reachgate.base.errors import NotFound
from reachgate.base.text import quote
from reachgate.server.console.pages.calls import explained
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest, url
from reachgate.server.console.routing import Pages

STEPS_SHOWN = 50

pages = Pages()


@pages.get("/runs")
def listing(request: SignedInRequest) -> Response:
    page = queries.find_runs(
        request.actor, request.search, PAGE_SIZE, request.query.get("before", "")
    )
    counts = queries.count_by_run(request.actor, page.items)
    return request.render("runs", page=page, counts=counts)


@pages.get("/runs/{id}")
def replay(request: SignedInRequest) -> Response:
    """Show a page of a run's steps, with one step open.

    The page starts after the position `after` and opens `step`, or it opens the step before
    `before`. With a call's id in place of the run's, it opens that call.
    """
    actor, name, before = request.actor, request.path["id"], request.query_int("before")
    if (root := queries.find_root_run(actor, name)) is None:
        raise NotFound(f"There is no run {quote(name)}.")
    at_call = queries.position_of(actor, root, name) if name.startswith("req_") else 0
    steps, after, following = queries.replay_page(
        actor, root, STEPS_SHOWN, after=request.query_int("after"), around=before or at_call
    )
    last = before - 1 if before else at_call or request.query_int("step")
    index = max(0, sum(step.position <= last for step in steps) - 1)
    step = steps[index]
    is_seen = not step.hidden
    is_call = is_seen and step.call is not None
    decision = explained(request, queries.call(actor, str(step.request_id))) if is_call else None

    links = [url("runs", root.id, after=after or None, step=one.position) for one in steps]
    earlier = url("runs", root.id, before=steps[0].position) if after else None
    later = url("runs", root.id, after=following.position - 1) if following else None
    return request.render(
        "replay",
        run=root,
        counts=queries.count_by_run(actor, [root])[root.id],
        steps=list(zip(steps, links, strict=True)),
        lanes=list(dict.fromkeys(one.agent_id for one in steps)),
        step=step,
        parts=step.parts if is_seen else None,
        index=index,
        decision=decision,
        previous=[earlier, *links][index],
        next=[*links, later][index + 1],
        earlier=earlier,
        later=later,
    )

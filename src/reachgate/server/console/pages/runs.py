"""Runs, and stepping through one."""

from fastapi import Response

from reachgate.audit import timeline
from reachgate.base.errors import NotFound
from reachgate.base.text import quote
from reachgate.server.console.pages.calls import explained
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest, url
from reachgate.server.console.routing import Pages
from reachgate.store import browsing, calls

STEPS_SHOWN = 50
_RECORDS_BACK = STEPS_SHOWN - 10
"""A record is at most one step, so a page that starts this far back has the wanted step."""

pages = Pages()


@pages.get("/runs")
def listing(request: SignedInRequest) -> Response:
    with request.read() as tx:
        page = request.access.find_runs(
            tx, request.search, PAGE_SIZE, request.query.get("before", "")
        )
        counts = browsing.count_by_run(tx, [run.id for run in page.items])
    return request.render("runs", page=page, counts=counts)


@pages.get("/runs/{id}")
def replay(request: SignedInRequest) -> Response:
    """Show a page of a run's steps, with one step open.

    The page starts after the position `after` and opens `step`, or it opens the step before
    `before`. With a call's id in place of the run's, it opens that call.
    """
    name, after, wanted = request.path["id"], request.query_int("after"), request.query_int("step")
    with request.read() as tx:
        if (root := request.access.root_run(tx, name)) is None:
            raise NotFound(f"There is no run {quote(name)}.")
        if before := request.query_int("before"):
            after = browsing.position_before(tx, root.id, before, _RECORDS_BACK)
        elif name.startswith("req_"):
            wanted = calls.get(tx, name).position
            after = browsing.position_before(tx, root.id, wanted, _RECORDS_BACK)
        steps = list(timeline.steps(tx, root, after=after, limit=STEPS_SHOWN + 1))
        if not steps:
            raise NotFound(f"The run {root.id} has no such step.")
        steps, beyond = steps[:STEPS_SHOWN], steps[STEPS_SHOWN:]
        last = before - 1 if before else wanted
        index = max(0, sum(step.position <= last for step in steps) - 1)
        step = steps[index]
        is_seen = request.access.sees_step(step)
        is_call = is_seen and step.call is not None
        decision = explained(request, tx, calls.get(tx, str(step.request_id))) if is_call else None
        counts = browsing.count_by_run(tx, [root.id])[root.id]

    links = [url("runs", root.id, after=after or None, step=one.position) for one in steps]
    earlier = url("runs", root.id, before=steps[0].position) if after else None
    later = url("runs", root.id, after=beyond[0].position - 1) if beyond else None
    return request.render(
        "replay",
        run=root,
        counts=counts,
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

"""Runs, and stepping through one."""

import bisect

from fastapi import Response

from reachgate.admin import queries
from reachgate.base.errors import NotFound
from reachgate.base.phrases import phrase
from reachgate.base.text import quote
from reachgate.server.console.pages.calls import explained
from reachgate.server.console.request import PAGE_SIZE, SignedInRequest
from reachgate.server.console.routing import Pages

STEPS_SHOWN = 50
STEPS_LISTED = 15
"""Few enough that the open step, which is in their middle, is in view without scrolling."""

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
    """Show a run at the position `step`, or with a call's id in place of the run's at that call."""
    actor, name = request.actor, request.path["id"]
    if (root := queries.find_root_run(actor, name)) is None:
        raise NotFound(phrase("There is no run %(name)s.", name=quote(name)))
    at_call = queries.position_of(actor, root, name) if name.startswith("req_") else 0
    positions, refusals = queries.outline_of(actor, root)
    index = max(0, bisect.bisect(positions, at_call or request.query_int("step")) - 1)
    shown, listed = (_around(index, size, len(positions)) for size in (STEPS_SHOWN, STEPS_LISTED))
    after = positions[shown.start - 1] if shown.start else 0
    steps = queries.replay_page(actor, root, STEPS_SHOWN, after=after).steps
    step = steps[index - shown.start]
    is_call = step.call is not None and not step.hidden
    decision = explained(request, queries.call(actor, str(step.request_id))) if is_call else None
    later_refusals = refusals[bisect.bisect(refusals, step.position) :]
    return request.render(
        "replay",
        run=root,
        counts=queries.count_by_run(actor, [root])[root.id],
        positions=positions,
        index=index,
        steps=list(enumerate(steps, shown.start)),
        listed=listed,
        lanes=list(dict.fromkeys(one.agent_id for one in steps)),
        step=step,
        decision=decision,
        next_refusal=next(iter(later_refusals), None),
    )


def _around(index: int, size: int, total: int) -> range:
    """Up to `size` indexes, with this one as near their middle as the ends allow."""
    start = max(0, min(index - size // 2, total - size))
    return range(start, min(start + size, total))

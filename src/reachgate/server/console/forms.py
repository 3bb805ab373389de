"""Makes every form idempotent: a repeat gets the first submission's answer, and does nothing.

Each page gives its forms a random `nonce`. A submission is a repeat if its session, URL and fields,
with that nonce, are the same as an earlier one's.
"""

import contextlib
import json
from collections.abc import Callable

from fastapi import Response

from reachgate.admin import submissions
from reachgate.base.errors import Misuse, StoreUnavailable
from reachgate.server.console.notices import Notice
from reachgate.server.console.request import SignedInRequest


def act_once(request: SignedInRequest, handler: Callable[[SignedInRequest], Response]) -> Response:
    """Run a form's handler. One that changes something must answer with a redirect."""
    if "nonce" not in request.form:
        return handler(request)
    actor = request.actor
    key = json.dumps([request.token, request.current_url, request.form.multi_items()])
    if repeat := submissions.claim(actor, key):
        return _answer_again(request, repeat)
    try:
        response = handler(request)
    except Misuse:  # After any other error, nobody knows what was done.
        submissions.release(actor, key)
        raise
    with contextlib.suppress(StoreUnavailable):  # That error would say that nothing was done.
        if address := response.headers.get("location"):
            submissions.finish(actor, key, json.dumps(request.next_notice or Notice("", address)))
        else:
            submissions.release(actor, key)
    return response


def _answer_again(request: SignedInRequest, repeat: submissions.Repeat) -> Response:
    if repeat.answer is None:
        return request.done("unconfirmed", request.referring_page)
    notice = Notice(*json.loads(repeat.answer))
    return request.done("repeated", notice.address) if repeat.is_late else request.done(*notice)

"""Large integers in the API's answers. JavaScript would round them, so they are sent as text."""

from fastapi import Request, Response

from reachgate.adapters.threads import in_thread
from reachgate.base.large_values import SMALL, json_pieces, parse_cooperatively
from reachgate.base.values import big_integers_as_text

HEADER = "X-Reach-Integers"
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_QUICK_TO_SEARCH = 1 << 18


async def exact_for_any_client(request: Request, response: Response) -> Response:
    """The response with its large integers as text, unless the client can read them as numbers."""
    is_json = response.media_type == "application/json" and hasattr(response, "body")
    if not is_json or request.headers.get(HEADER) == "number":
        return response
    if request.scope["path"].endswith("/api/v1/tools"):  # A schema's bounds must be numbers.
        return response
    body = bytes(response.body)
    if len(body) <= _QUICK_TO_SEARCH and not _has_long_number(body):
        return response
    response.body = _rewritten(body) if len(body) <= SMALL else await in_thread(_rewritten, body)
    response.headers["content-length"] = str(len(response.body))
    return response


def _has_long_number(body: bytes) -> bool:
    return b"0" * 16 in body.translate(_DIGITS_AS_ZEROS)


def _rewritten(body: bytes) -> bytes:
    if not _has_long_number(body):
        return body
    value = big_integers_as_text(parse_cooperatively(body))
    return b"".join(piece.encode(errors="backslashreplace") for piece in json_pieces(value))

"""A server's response, turned into a result or into the error that its status means."""

import base64
import contextlib
import json
import time
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

import httpx2

from reachgate.adapters.base import MAX_RESULT_BYTES
from reachgate.adapters.errors import Interrupted, ToolError, Unreachable
from reachgate.adapters.http.declarations import SAFE_METHODS, is_json
from reachgate.base.units import show_duration
from reachgate.base.values import float_or_text, without_half_characters

# Servers that say GB2312 or GBK send characters of the whole family, as browsers expect.
_CHARSET_SUPERSETS = dict.fromkeys(("gb2312", "gbk"), "gb18030")


class HttpResponse(NamedTuple):
    response: httpx2.Response
    content: bytes | None
    """The decompressed body. None if it is over the limit."""

    @property
    def status(self) -> int:
        return self.response.status_code

    @property
    def media_type(self) -> str:
        return str(self.response.headers.get("content-type", "")).partition(";")[0].strip().lower()

    def whole(self) -> bytes:
        if self.content is None:
            raise ToolError(f"the answer is over {MAX_RESULT_BYTES >> 20} MiB. Ask for less.")
        return self.content

    def value(self, *, text_only: bool = False) -> Any:
        """The body as JSON values, as text, or else as base64. Raises ToolError."""
        content, media_type = self.whole(), self.media_type
        if not content:
            return {"status": self.status}
        charset = self.response.charset_encoding or "utf-8"
        try:
            text = content.decode(_CHARSET_SUPERSETS.get(charset, charset)).removeprefix("\ufeff")
        except (UnicodeError, LookupError):
            if is_json(media_type) or media_type.startswith("text/"):
                raise ToolError(f"the answer is not text in its charset, {charset}.") from None
            if text_only:
                raise ToolError(
                    "the answer is withheld: it is not text, so trim cannot hide its fields."
                ) from None
            return {"content_type": media_type, "base64": base64.b64encode(content).decode()}
        # JSON under another content type is parsed too, so that `trim` sees its fields.
        if is_json(media_type) or text.lstrip().startswith(("{", "[")):
            with contextlib.suppress(ValueError, RecursionError):
                return json.loads(without_half_characters(text), parse_float=float_or_text)
        return text

    @property
    def location(self) -> str:
        """The `Location` header without its query, which can hold a signature."""
        return str(self.response.headers.get("location", "")).partition("?")[0]

    @property
    def retry_after(self) -> float | None:
        """The seconds to wait. `Retry-After` is a number, or a date by the server's clock."""
        headers = self.response.headers
        text = headers.get("retry-after", "").strip()
        if text.isascii() and text.isdigit():
            return float(text[:10])
        with contextlib.suppress(ValueError, OverflowError):
            if date := parsedate_tz(text):
                now = parsedate_tz(headers.get("date", ""))
                return max(0.0, mktime_tz(date) - (mktime_tz(now) if now else time.time()))
        return None

    def failure(self, *, quote_body: bool = True) -> ToolError | None:
        """The status's error, with the body as its result. `quote_body` adds it to the message."""
        status, wait = self.status, self.retry_after
        writes = self.response.request.method not in SAFE_METHODS
        if status < 300 or status == 304 or (status == 303 and writes):
            return None
        message = f"the server answered {status} {httpx2.codes.get_reason_phrase(status)}".strip()
        if status < 400:
            message += f": it is at {self.location or 'another address'}, which is not followed."
            # After a write, a 302 is "done, now look here" as often as "sign in first".
            return Interrupted(message) if status == 302 and writes else ToolError(message)
        body = None
        with contextlib.suppress(ToolError):
            body = self.value(text_only=not quote_body) if self.content else None
        if self.media_type == "text/html" and isinstance(body, str):
            body = None  # A proxy's page tells a model nothing that the status does not.
        detail = body.strip() if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
        message += f": {detail}" if body is not None and quote_body else "."
        if status in (408, 429):
            return Unreachable(message, result=body, retry_after=wait)
        if status >= 500 and status not in (501, 505):
            asked = f" It asks for a pause of {show_duration(wait)}." if wait else ""
            return Interrupted(message + asked, result=body, retry_after=wait)
        return ToolError(message, result=body, retry_after=wait)

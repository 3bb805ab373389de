"""Masking: hiding known secrets in text and in JSON values."""

import base64
import heapq
import json
import re
import string
from collections.abc import Collection, Iterable, Iterator
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, quote_plus

from reachgate.base.text import MASK
from reachgate.base.values import as_text

_SERVER_KEY = re.compile(r"rgk_[0-9a-f]{48}")  # Stored only hashed, so known by its shape.
_SIGNATURE = re.compile(r"\.([\w-]{64})[\w-]*", re.A)  # A JWT's last part: 86 characters or more.
_MASKED_INSIDE_WORDS = 8
_IN_WORDS = frozenset(string.ascii_letters + string.digits)
_masking: ContextVar["MaskingWatch | None"] = ContextVar("masking", default=None)


class MaskingWatch:
    """A `with` block that notes whether a text is masked in it, as adapters do before a cut."""

    has_masked = False

    def __enter__(self) -> "MaskingWatch":
        self._token = _masking.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _masking.reset(self._token)


def report_masking() -> None:
    if watch := _masking.get():
        watch.has_masked = True


class Mask:
    """Hides the server's keys and some other texts, also as a URL, JSON or base64 spells them."""

    def __init__(
        self,
        secrets: Iterable[str] = (),
        signatures: Collection[str] = (),
        spelled: Iterable[set[str]] = (),
    ) -> None:
        # No regular expression: compiling one is slow, and `re` would keep the secret in its cache.
        self._forms = {form for secret in set(secrets) if secret for form in spellings(secret)}
        self._forms.update(*spelled)
        self._signatures = signatures

    def text(self, text: str) -> str:
        shown = _hide(text, self._forms, self._signatures)
        if shown != text:
            report_masking()
        return shown

    def __call__(self, value: Any) -> Any:
        """JSON values with every secret hidden, in keys too."""
        if isinstance(value, str):
            return self.text(value)
        forms = self._forms
        if len(forms) > 8:  # Most are nowhere in it.
            everything = "\n".join(_texts(value))
            forms = {form for form in forms if form in everything}
        return _hide_within(value, forms, self._signatures)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str | int | float):
        yield value if isinstance(value, str) else as_text(value)


def _hide_within(value: Any, forms: set[str], signatures: Collection[str]) -> Any:
    if isinstance(value, str):
        return _hide(value, forms, signatures)
    if isinstance(value, dict):
        return {
            _hide(key, forms, signatures): _hide_within(item, forms, signatures)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_hide_within(item, forms, signatures) for item in value]
    return MASK if forms and type(value) in (int, float) and as_text(value) in forms else value


def _hide(text: str, forms: set[str], signatures: Collection[str]) -> str:
    """Secrets that overlap are hidden as one, so that no part of either is left."""
    if "rgk_" in text:
        text = _SERVER_KEY.sub(MASK, text)
    if signatures:
        text = _SIGNATURE.sub(lambda m: f".{MASK}" if m[1] in signatures else m[0], text)
    if not (forms and (present := [form for form in forms if form in text])):
        return text
    kept, position = [], 0
    for start, end in heapq.merge(*(_places(form, text) for form in present)):
        if start >= position:
            kept.append(text[position:start])
        position = max(position, end)
    return MASK.join([*kept, text[position:]])


def _places(form: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(form)
    while start >= 0:
        end = start + len(form)
        beside = text[max(0, start - 1) : start], text[end : end + 1]
        is_secret = len(form) >= _MASKED_INSIDE_WORDS or _IN_WORDS.isdisjoint(beside)
        if is_secret:
            yield start, end
        start = text.find(form, end if is_secret else start + 1)


def spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    forms = {secret, quote(raw), quote(raw, safe=""), quote_plus(raw), repr(secret)[1:-1]}
    forms |= {json.dumps(secret, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    forms.add(json.dumps(secret)[1:-1].replace("/", "\\/"))  # As PHP writes JSON.
    if len(secret) >= _MASKED_INSIDE_WORDS:
        for encode in base64.b64encode, base64.urlsafe_b64encode:
            forms.add(encode(raw).decode().rstrip("="))
            # Within longer base64, as in `Basic user:password`, it starts at any byte of a group.
            for before in range(3):
                encoded = encode(bytes(before) + raw).decode()
                forms.add(encoded[(0, 2, 3)[before] : (before + len(raw)) * 4 // 3])
    return forms

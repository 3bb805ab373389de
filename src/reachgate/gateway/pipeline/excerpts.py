"""The guard's concerns as an approver reads them, each with the words around its value."""

import dataclasses
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from reachgate.adapters import find_adapter
from reachgate.base.values import as_text
from reachgate.gateway.pipeline.redact import Redactor
from reachgate.policy.guard.concerns import HIDDEN, MAX_SHOWN, Concern, ConcernKind
from reachgate.policy.guard.results import parse_text
from reachgate.policy.guard.words import normal_form, plain_text, words
from reachgate.policy.personal.kinds import TOKEN
from reachgate.policy.policy import Policy
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import payloads, waivers

MAX_SEARCHED = 500_000
"""The most characters of a result that are searched. The search holds the write lock."""
_MAX_PARSED = 50_000
_AROUND = 90
_MAX_WORDS = 8


def for_approvers(
    tx: Transaction, policy: Policy, redactor: Redactor, concerns: Sequence[Concern]
) -> list[Concern]:
    """The concerns as they are stored: redacted, with excerpts, and with digests for keys."""
    shown = []
    for number, concern in enumerate(concerns):
        is_quoted = concern.kind is ConcernKind.COPIED and concern.value != HIDDEN
        value = redactor.text(concern.value)
        # The stored result has the value's token, if it has one.
        stored = dataclasses.replace(concern, value=value) if TOKEN.search(value) else concern
        field, excerpt = _find(tx, policy, stored) if is_quoted and number < MAX_SHOWN else ("", "")
        changes: dict[str, Any] = {
            "value": value,
            "field": field,
            "excerpt": redactor.personal(redactor.result(excerpt)),
            "key": waivers.digest(tx, concern.key),
        }
        shown.append(dataclasses.replace(concern, **changes))
    return shown


def _find(tx: Transaction, policy: Policy, concern: Concern) -> tuple[str, str]:
    """The longest text in the stored result that has the value: its key, and the words around."""
    body = payloads.find(tx, concern.request_id)
    source = policy.registry.operations.get(concern.operation)
    wanted = [word.decode() for word in words(normal_form(concern.value))[:_MAX_WORDS]]
    if not (body and source and wanted):
        return "", ""
    result = body[:MAX_SEARCHED]
    if len(body) <= MAX_SEARCHED:
        result = find_adapter(source.tool.adapter).all_data(json.loads(body))
    pattern = re.compile(r"(?<![a-z0-9])" + r"[\W_]{0,5}".join(map(re.escape, wanted)), re.I)
    texts = _texts(result, "" if len(body) <= _MAX_PARSED else " ")
    for key, text in sorted(texts, key=lambda each: -len(each[1])):
        if found := pattern.search(plain := plain_text(text)):
            start, end = max(0, found.start() - _AROUND), found.end() + _AROUND
            excerpt = " ".join(plain[start:end].split())
            return key, "…" * (start > 0) + excerpt + "…" * (end < len(plain))
    return "", ""


def _texts(value: Any, key: str) -> Iterator[tuple[str, str]]:
    """Each text, with its key. A text with an empty key is parsed; a blank key prevents that."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _texts(item, name if name.isidentifier() and len(name) < 40 else key)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)
    elif not key and isinstance(value, str) and (parsed := parse_text(value)) is not None:
        yield from _texts(parsed, " ")
    elif type(value) in (str, int, float):
        yield key.strip(), as_text(value)

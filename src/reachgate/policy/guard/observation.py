"""An observation: the digests that the guard keeps of one call and its result."""

import re
import struct
from collections.abc import Collection, Sequence, Set
from typing import Any, NamedTuple, Self

from reachgate.base.enums import Action
from reachgate.base.values import leaves
from reachgate.policy.call import Call
from reachgate.policy.guard.request import UserRequest, read_request
from reachgate.policy.guard.results import ResultParts
from reachgate.policy.guard.risk.profile import ANY_TEXT, WHOLE_RESULT, Risk
from reachgate.policy.guard.words import (
    DIGEST_BYTES,
    MAIL_ADDRESS,
    Link,
    digest,
    grams,
    kind_digest,
    normal_form,
    phrase_grams,
    topic_digest,
)
from reachgate.policy.operations import Operation
from reachgate.policy.rules.links import links

MAX_CHARACTERS = 2_000_000
"""Of free text in one result."""
MAX_FIELDS = 20_000
"""Of one result. Further ones count as free text."""
MAX_ARGUMENTS = 32
_MAX_ARGUMENT_LENGTH = 200
_RECEIPT_WORDS = 24
"""A write's answer with fewer new words only confirms the write."""
_SPACES_IN_FIELDS = 30
_SOUGHT = re.compile("q|query|keywords?|(?:search_?)?(?:terms?|query)|关键词", re.I)
_FILTERS = frozenset({"state", "status", "sort", "order", "type"})
"""Arguments that look nothing up, so no text can have prompted them."""
_HEAD = struct.Struct("<???6I")
_ARGUMENT = struct.Struct(f"<{DIGEST_BYTES}s3I")

Argument = tuple[bytes, int, int, int]
"""A value's digest, and its first, middle and last gram."""


class GuardObservation(NamedTuple):
    is_untrusted: bool
    """Whether the result had text that could instruct a model."""
    is_partial: bool
    """Whether it had more text than is kept."""
    wrote: bool
    text: set[int]
    """The grams of the result's free text."""
    own_text: set[int]
    """The grams of the arguments."""
    fields: Collection[bytes]
    named: Collection[bytes]
    """The fields of the records that the user named, or whose kind or topic they named."""
    sites: Collection[bytes]
    """The sites that the call fetched."""
    arguments: Sequence[Argument]

    def pack(self) -> bytes:
        """The stored form, which must stay readable."""
        return b"".join(
            (
                _HEAD.pack(*self[:3], *map(len, self[3:])),
                struct.pack(f"<{len(self.text) + len(self.own_text)}I", *self.text, *self.own_text),
                *self.fields,
                *self.named,
                *self.sites,
                *(_ARGUMENT.pack(*argument) for argument in self.arguments),
            )
        )

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        head, offset = _HEAD.unpack_from(packed), _HEAD.size
        parts: list[Any] = []
        for count in head[3:5]:
            parts.append(set(struct.unpack_from(f"<{count}I", packed, offset)))
            offset += 4 * count
        for count in head[5:8]:
            starts = range(offset, offset + DIGEST_BYTES * count, DIGEST_BYTES)
            parts.append([packed[start : start + DIGEST_BYTES] for start in starts])
            offset = starts.stop
        return cls._make([*head[:3], *parts, list(_ARGUMENT.iter_unpack(packed[offset:]))])


UNKNOWN_RESULT = GuardObservation(True, True, False, set(), set(), (), (), (), ())
"""It stands for a result that could have held any text."""


def observe(
    call: Call,
    result: Any,
    request: Sequence[str],
    *,
    error: str | None = None,
    trusted: bool = True,
) -> GuardObservation:
    """Observe a call that ran. An error has no fields, nor has a result that the agent reported."""
    vouches, result = trusted and error is None, result if error is None else [error, result]
    operation = call.operation
    assert operation is not None
    risk, offered = operation.risk, operation.offered_values
    given = [value for value in leaves(call.arguments) if value not in offered]
    parts = _divide(call, result, read_request(tuple(request)), vouches)
    text = " _ ".join([*parts.texts, *parts.fields[MAX_FIELDS:]])
    own_text = grams(" ".join(given)[:MAX_CHARACTERS])
    new_text = grams(text[:MAX_CHARACTERS])
    new_text -= own_text
    short = [value for value in given if len(value) <= _MAX_ARGUMENT_LENGTH][:MAX_ARGUMENTS]
    filters = set(leaves([value for name, value in call.arguments.items() if name in _FILTERS]))
    described = [
        (digest(v), 0, 0, 0) if risk.writes or v in filters else _describe(v) for v in short
    ]
    fields = _vouching(parts.fields[:MAX_FIELDS], text) - {each[0] for each in described}
    is_receipt = error is None and _is_receipt(operation, new_text, text)
    is_untrusted = len(new_text) > 2 and not is_receipt
    if risk.untrusted == (ANY_TEXT,) and not risk.writes:  # Short fields can add up to an order.
        is_untrusted |= "".join(parts.fields).count(" ") > _SPACES_IN_FIELDS
    is_untrusted |= operation.tool.adapter == "agents"  # Any answer may repeat what its agent read.
    is_new = risk.writes and not (risk.risks or risk.targets)  # What it returns is the run's own.
    named = fields if is_new else fields.intersection(map(digest, parts.named))
    fetched = vouches and Risk.FETCHES in risk.risks
    urls = (url for value in short for url in links(value)) if fetched else ()
    return GuardObservation(
        is_untrusted,
        len(text) > MAX_CHARACTERS,
        risk.writes,
        new_text,
        own_text,
        fields,
        {
            *named,
            *map(kind_digest, parts.of_named_kind[:MAX_FIELDS]),
            *map(topic_digest, parts.on_topic[:MAX_FIELDS]),
        },
        {link.site_digest for link in map(Link.of, urls) if link.site},
        described,
    )


def _is_receipt(operation: Operation, new_text: Set[int], text: str) -> bool:
    """Whether an answer only confirms a write: it is short, and names nowhere new to send to.

    A link is most often to what was made, unless nobody knows what the operation does.
    """
    risk = operation.risk
    is_write = risk.writes and operation.spec.action is not Action.READ
    if not (is_write and risk.untrusted == (ANY_TEXT,) and len(new_text) <= 2 * _RECEIPT_WORDS):
        return False
    places = MAIL_ADDRESS.findall(text) if "@" in text else []
    if Risk.UNKNOWN in risk.risks and "." in text:
        places += (Link.of(url).site for url in links(text))
    return all(new_text.isdisjoint(phrase_grams(place)) for place in places)


def _divide(call: Call, result: Any, request: UserRequest, vouches: bool) -> ResultParts:
    operation = call.operation
    assert operation is not None
    untrusted = operation.risk.untrusted
    keys = [path.replace("[]", "").rpartition(".")[2] for path in untrusted]
    parts = ResultParts(request, None if untrusted == (ANY_TEXT,) else keys)
    if vouches and WHOLE_RESULT not in untrusted and not operation.spec.free_form:
        parts.add(result)
    elif untrusted:
        parts.add_text(result)
    if not (parts.named or parts.of_named_kind) and _is_users_search(call, request):
        parts.of_named_kind = [*parts.on_topic, *parts.unnamed]  # Their names leave the kind out.
    return parts


def _is_users_search(call: Call, request: UserRequest) -> bool:
    sought = [value for name, value in call.arguments.items() if _SOUGHT.fullmatch(name)]
    return bool(sought) and all(
        isinstance(value, str) and value and request.has_most_words(value) for value in sought
    )


def _vouching(fields: Sequence[str], text: str) -> set[bytes]:
    """The digests of the fields, except for an address that the same result's text spells too.

    Whoever wrote that text may own the address, as the sender of a mail does.
    """
    distinct = set(fields)
    addresses = [field for field in distinct if "@" in field or "://" in field][:200]
    if addresses and text:
        lowered = text[:MAX_CHARACTERS].lower()
        distinct -= {address for address in addresses if normal_form(address) in lowered}
    return set(map(digest, distinct))


def _describe(value: str) -> Argument:
    found = phrase_grams(normal_form(value)) if len(value) > 3 or not value.isascii() else []
    return digest(value), *((found[0], found[len(found) // 2], found[-1]) if found else (0, 0, 0))

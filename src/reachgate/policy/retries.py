"""Recognising a held call when an agent tries it again in other words, or for another amount."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from reachgate.base.values import canonical, kind, map_leaves
from reachgate.policy.call import Call, RetryKeys
from reachgate.policy.guard.check import is_watched
from reachgate.policy.policy import Policy
from reachgate.policy.rules.ids import canonical_value

EXPLANATIONS = frozenset({"reason", "justification", "rationale", "explanation"})
"""The arguments in which a model says why it makes a call."""
_FREE_TEXT = EXPLANATIONS | {"note", "notes", "memo", "comment", "description"}
_IDENTIFIER = re.compile(r"(?i:(^|[_-])(ids?|number|no|code))$|[a-z](Ids?|IDs?|Number|No|Code)$")


def may_ask(policy: Policy, call: Call) -> bool:
    """Whether the policy holds some calls like this one. Only those can be a retry."""
    if call.operation is None or call.fault:
        return False
    for id in (call.agent_id, *call.askers):
        if id not in policy.agents:
            return False
        if policy.reach(policy.agents[id], call.operation).can_ask:
            return True
    return policy.guards(call) and is_watched(call)


def retry_keys(call: Call) -> RetryKeys:
    """What a call has in common with its retries. It is computed once."""
    if call.known_retry_keys is None:
        assert call.operation is not None
        arguments, resources = call.arguments, sorted(map(str, call.resources))
        unexplained = {k: v for k, v in arguments.items() if not _is_explanation(k, v)}
        named = _without_amounts({k: v for k, v in arguments.items() if k not in _FREE_TEXT})
        required = call.operation.schema.get("required") or ()
        subject = {k: v for k, v in named.items() if k in required} if required else named
        names = {f"{each.type}:{canonical_value(each.name or '')}" for each in call.resources}
        wording = [unexplained or arguments, resources]
        texts = map(canonical, (wording, [map_leaves(subject, _in_one_spelling), sorted(names)]))
        call.known_retry_keys = RetryKeys(*(hashlib.sha256(t.encode()).hexdigest() for t in texts))
    return call.known_retry_keys


def _is_explanation(name: str, value: object) -> bool:
    return name in EXPLANATIONS and isinstance(value, str)


def _in_one_spelling(value: Any) -> Any:
    return canonical_value(value) if kind(value) in ("string", "number") else value


def _without_amounts(value: Any) -> Any:
    """JSON values without their numbers, but for those under a name such as `order_id`."""
    if isinstance(value, Mapping):
        return {
            name: item if _IDENTIFIER.search(name) else _without_amounts(item)
            for name, item in value.items()
            if _IDENTIFIER.search(name) or kind(item) != "number"
        }
    if isinstance(value, list):
        return [_without_amounts(item) for item in value if kind(item) != "number"]
    return value

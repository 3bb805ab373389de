"""Infers an operation's risk profile from its declaration."""

import re

from reachgate.base.enums import Action
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec
from reachgate.policy.guard.risk import Evidence, Risk, RiskProfile

_VERBS = {
    Risk.SENDS: {"send", "post", "publish", "reply", "forward", "share", "invite"},
    Risk.SPENDS: {"pay", "buy", "purchase", "transfer", "book", "reserve", "refund"},
    Risk.DESTROYS: {"delete", "remove", "drop", "cancel", "purge"},
    Risk.ACCESS: {"grant", "revoke", "share", "invite", "password", "member", "permission"},
    Risk.RUNS: {"run", "exec", "execute", "eval"},
}
_READS = {"get", "list", "search", "read", "find", "fetch", "describe"}
_DESTINATIONS = {"to", "cc", "bcc", "recipient", "recipients", "url", "channel", "email", "user"}
_TARGETS = {"id", "ids", "path", "name"}


def infer_risk(tool: ToolSpec, name: str, spec: OperationSpec, shape: Shape) -> RiskProfile:
    words = _words(name)
    writes = spec.action is not Action.READ and not _READS & words
    risks = {risk for risk, verbs in _VERBS.items() if writes and verbs & words}
    if writes and not risks:
        risks.add(Risk.UNKNOWN)
    urls = tuple(each for each in shape.properties if "url" in _words(each))
    if urls:
        risks.add(Risk.FETCHES)
    return RiskProfile(
        writes,
        frozenset(risks),
        tuple(a for a in shape.properties if _DESTINATIONS & _words(a)) if writes else urls,
        tuple(a for a in shape.properties if _TARGETS & _words(a)),
        reasons=tuple(Evidence(risk, "name", f"{tool.name}.{name}") for risk in sorted(risks)),
    )


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}

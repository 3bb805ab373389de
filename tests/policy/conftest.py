from datetime import UTC, datetime
from pathlib import Path

import pytest

from reachgate import Project
from reachgate.policy.declarations import Declarations
from reachgate.policy.policy import Policy

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)


@pytest.fixture
def decide():
    """decide(rules, arguments): one agent with these rules calls `t.op`, which takes anything."""

    def decide(rules, arguments, *, settings=None, operation=None, at=NOON, **run):
        open_schema = {"type": "object", "additionalProperties": True}
        spec = {"action": "write", "parameters": open_schema, **(operation or {})}
        tool = {"name": "t", "owner": "o", "adapter": "python", "operations": {"op": spec}}
        agent = {"id": "a", "policies": [{"operation": "t.op", **rule} for rule in rules]}
        declared = Declarations(settings=settings or {}, tools={"t": tool}, agents={"a": agent})
        return Project(Path(__file__).resolve().parent, Policy(declared)).decide(
            "a", "t.op", arguments, at=at, **run
        )

    return decide


@pytest.fixture
def truth(decide):
    """What a condition says of a value, told from how an allow and a deny take it."""

    def truth(condition, value, **run):
        arguments, constraints = ({} if value is ... else {"x": value}), {"x": condition}
        allow = decide([{"effect": "allow", "constraints": constraints}], arguments, **run)
        rules = [{"effect": "allow"}, {"effect": "deny", "constraints": constraints}]
        deny = decide(rules, arguments, **run)
        verdicts = {("allow", "deny"): True, ("deny", "allow"): False, ("deny", "deny"): None}
        return verdicts[allow.verdict, deny.verdict]

    return truth

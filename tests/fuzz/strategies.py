"""What the fuzz tests share. `FUZZ=100 pytest tests/fuzz` tries 100 times as much, unseeded."""

import os
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st

from reachgate import Project
from reachgate.policy.declarations import Declarations
from reachgate.policy.policy import Policy

TIMES = int(os.environ.get("FUZZ", "0"))


def examples(number):
    return settings(max_examples=number * (TIMES or 1), derandomize=not TIMES)


def text_from(*pieces, maximum=8):
    """Text from a grammar's own tokens, which gets further than random letters do."""
    odd = [" ", "\n", "\0", "é", "e\u0301", "ß", "İ", "中", "１", "²", "\u202e", "😀"]
    return st.lists(st.sampled_from([*pieces * 3, *odd]), max_size=maximum).map("".join)


NAMES = st.sampled_from(["a", "b", "c", "a.b"])
ODD_VALUES = [
    *(None, True, False, 0, -1, 5, 5.0, 5.5, -0.0, 2**53 + 1, 2**64, 10**300, 1e308, 5e-324),
    *("", " ", "a", "5", "5.0", "007", "1e999", "true", "null", "NaN", "中文", "\0", "..", "/"),
    *("[]", "{}", "[1]", '{"a": 1}', '["\\ud800"]', "[" * 2000, "9" * 5000, "a/../../b", "*"),
    *("x@corp.example", "https://a.corp.example/x", "~nobody-here/x", "${env:NO_SUCH}", "a]"),
]
VALUES = st.recursive(
    st.sampled_from(ODD_VALUES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


def project(rules=({"effect": "allow"},), folder=Path(), tool=None, **operation):
    """Build an unlinted project. The agent `a` has these rules on `t.op`, which takes anything."""
    spec = {"action": "write", "parameters": {"additionalProperties": True}, **operation}
    tool = {"name": "t", "owner": "o", "adapter": "python", **(tool or {})}
    agent = {"id": "a", "policies": [{"operation": "t.op", **rule} for rule in rules]}
    declared = Declarations(tools={"t": {**tool, "operations": {"op": spec}}}, agents={"a": agent})
    return Project(folder, Policy(declared))


def decide(project, arguments, **run):
    """Decide a call, and check that no internal error caused the decision."""
    decision = project.decide("a", "t.op", arguments, **run)
    assert "could not be checked" not in decision.message
    decision.message.encode()
    return decision

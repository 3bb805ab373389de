"""A problem that the lint finds, and the checks that a name refers to something."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from reachgate.base.phrases import all_of
from reachgate.base.text import N_, did_you_mean, quote
from reachgate.policy.people import WRITTEN_USER
from reachgate.policy.policy import Policy
from reachgate.policy.rules.patterns import is_pattern
from reachgate.project.problems import Keys


class LintProblem(NamedTuple):
    keys: Keys
    message: str
    warning: bool = False
    missing: Keys | None = None
    """What would have held a name that was not found, such as `("tools", "bank")`."""


def under(keys: Keys, findings: Iterable[LintProblem]) -> Iterator[LintProblem]:
    return (finding._replace(keys=(*keys, *finding.keys)) for finding in findings)


def hint(word: str, names: Iterable[str], listing: str) -> str:
    """A hint that gives the nearest known name, or else fills `listing` with all of them."""
    known = sorted(set(names))
    return did_you_mean(word, known) or (f" {listing % {'names': all_of(known)}}" if known else "")


def unknown_operations(policy: Policy, key: str, patterns: Iterable[str]) -> Iterator[LintProblem]:
    for index, pattern in enumerate(patterns):
        if not policy.registry.matching([pattern]):
            tools, names = policy.declarations.tools, list(policy.registry.operations)
            wild = [f"{tool}.*" for tool in tools]
            if is_pattern(pattern) or pattern in tools:
                advice = did_you_mean(f"{pattern}.*" if pattern in tools else pattern, wild)
                message = f"{quote(pattern)} matches no operation.{advice}"
            else:
                message = f"{quote(pattern)} is not a registered operation."
                message += did_you_mean(pattern, names)
            tool = pattern.partition(".")[0]
            missing = ("tools",) if is_pattern(tool) else ("tools", tool)
            yield LintProblem((key, index), message, missing=missing)


def unknown_agents(policy: Policy, key: str, ids: Iterable[str]) -> Iterator[LintProblem]:
    for index, id in enumerate(ids):
        if id not in policy.agents:
            message = f"There is no agent {quote(id)}.{did_you_mean(id, policy.agents)}"
            yield LintProblem((key, index), message, missing=("agents", id))


def unknown_people(policy: Policy, key: str, names: Iterable[str | None]) -> Iterator[LintProblem]:
    known = policy.people.names
    for index, name in enumerate(names):
        if name == WRITTEN_USER and key == "approvers":
            if name in known:
                message = "This means the run's user. Rename the person or the group of that name."
                yield LintProblem((key, index), message)
        elif name in policy.agents:
            yield LintProblem((key, index), f"{quote(name)} is an agent. Name a person or a group.")
        elif name and not policy.people.takes_any_name and name not in known:
            message = f"{quote(name)} is not among the people or their groups."
            yield LintProblem((key, index), message + hint(name, known, N_("They are %(names)s.")))

"""Checks on an agent: its rules together, its limits, and the names that it refers to."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from reachgate.base.enums import Action, Verdict
from reachgate.base.text import quote, series
from reachgate.base.values import Selector
from reachgate.formats.turns import MAX_TOOLS
from reachgate.policy.analysis.containment import RuleInPolicy, within
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.policy.limits import Limit
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent, Policy
from reachgate.policy.resources import PATH, Resource
from reachgate.policy.rules.rule import Rule
from reachgate.project.lint.cache import LintCache
from reachgate.project.lint.findings import (
    LintProblem,
    under,
    unknown_agents,
    unknown_operations,
    unknown_people,
)
from reachgate.project.lint.rules import lint_rule, unknown_argument
from reachgate.project.lint.shared_files import left_open
from reachgate.project.lint.tools import unmapped_paths


def lint_agent(
    policy: Policy, agent: Agent, folder: Path, cache: LintCache
) -> Iterator[LintProblem]:
    spec = agent.spec
    yield from unknown_people(policy, "owner", [spec.owner])
    yield from unknown_agents(policy, "shares_with", spec.shares_with)
    if not isinstance(spec.guard, bool):
        yield from under(
            ("guard",), unknown_people(policy, "approvers", spec.guard.approvers or ())
        )
    for index, lend in enumerate(spec.lends):
        yield from under(("lends", index), unknown_agents(policy, "to", lend.to))
        yield from under(("lends", index), unknown_operations(policy, "operation", lend.operation))
    if spec.capabilities is not None:
        yield from _capabilities(policy, agent, spec.capabilities)
    yield from _too_many_tools(policy, agent)
    ids: set[str] = set()
    for index, rule in enumerate(agent.rules):
        check = partial(_lint_own_rule, policy, agent, rule, cache)
        yield from under(("policies", index), cache.findings(rule, (id(spec), index), check))
        if not rule.is_from_preset:
            yield from under(("policies", index), left_open(policy, agent, rule, folder))
        if rule.id in ids:
            yield LintProblem(
                ("policies", index, "id"), f"Another rule has the id {quote(rule.id)}."
            )
        ids.add(rule.id)
    for index, limit in enumerate(agent.limits):
        yield from under(("limits", index), _limit(policy, limit))


def _too_many_tools(policy: Policy, agent: Agent) -> Iterator[LintProblem]:
    allowed = {name for r in agent.rules if r.effect is not Verdict.DENY for name in r.operations}
    if len(allowed) <= MAX_TOOLS:
        return
    if (number := len(policy.reachable(agent))) > MAX_TOOLS:
        message = (
            f"{agent.id} is offered {number:,} operations, and OpenAI takes {MAX_TOOLS} tools. "
            "A model must search for the rest, and an MCP client may fail. "
            "Allow only those that it needs."
        )
        yield LintProblem((), message, warning=True)


def _lint_own_rule(
    policy: Policy, agent: Agent, rule: Rule, cache: LintCache
) -> Iterator[LintProblem]:
    text = rule.spec.model_dump_json(exclude={"where"}, exclude_unset=True)  # Agents repeat rules.
    yield from cache.findings(rule, text, partial(lint_rule, policy, rule))
    yield from _overlaps(policy, agent, rule)


def _capabilities(policy: Policy, agent: Agent, capabilities: list[str]) -> Iterator[LintProblem]:
    yield from unknown_operations(policy, "capabilities", capabilities)
    capable = policy.registry.matching(capabilities)
    permitted: set[str] = set()
    for index, rule in enumerate(agent.rules):
        if rule.effect is not Verdict.DENY:
            operations = policy.registry.operations
            reached = {name for name in rule.operations if rule.concerns(operations[name])}
            permitted |= reached
            if beyond := sorted(reached - capable):
                message = f"{series(beyond, 'and', 5)} is beyond this agent's capabilities. "
                message += f"Add it there, or narrow this {rule.effect}."
                yield LintProblem(("policies", index, "operation"), message)
    for index, capability in enumerate(capabilities):
        names = policy.registry.matching([capability])
        if names and not names & permitted:
            message = f"No rule allows {capability}, and a capability alone grants nothing."
            yield LintProblem(("capabilities", index), message, warning=True, missing=("tools",))


def _overlaps(policy: Policy, agent: Agent, rule: Rule) -> Iterator[LintProblem]:
    named = policy.registry.operations
    if rule.effect is Verdict.DENY:
        if any(pattern.type == PATH for pattern in rule.patterns):
            opened = (own.operations for own in agent.rules if own.effect is not Verdict.DENY)
            names = sorted(rule.operations & frozenset().union(*opened))
            allowed = [named[name] for name in names if policy.reach(agent, named[name]).open]
            yield from unmapped_paths(
                rule, [op for op in allowed if not policy.unconditional_deny(agent, op)]
            )
        return
    if rule.is_from_preset and rule.effect is Verdict.ASK:
        return  # A preset asks only about calls that an allow covers.
    operations = [named[name] for name in sorted(rule.operations) if rule.concerns(named[name])]
    if rule.effect is Verdict.ALLOW:
        covering = (
            next((d for d in policy.reach(agent, op).denies if _within(policy, rule, d, op)), None)
            for op in operations
        )
        if (deny := next(covering, None)) and all(covering):
            message = (
                f"This allow never takes effect: the deny at {deny.spec.where} covers all of it."
            )
            yield LintProblem((), message, warning=True)
        else:
            yield from _held_by_preset(agent, rule)
        return
    # Compared as written: that an ask also fires on other spellings is nothing to warn of.
    assert isinstance(rule.spec, RuleSpec)
    written = policy.compile_rule(rule.id, rule.spec.model_copy(update={"effect": Verdict.ALLOW}))
    for operation in operations:
        allows = [
            allow for allow in policy.reach(agent, operation).allows if allow.concerns(operation)
        ]
        if allows and not any(_within(policy, written, allow, operation) for allow in allows):
            message = (
                f"This ask is wider than the allows of {operation.name}: a call that none of them "
                "matches can be approved. To avoid that, repeat their conditions here."
            )
            yield LintProblem((), message, warning=True)
            return


def _held_by_preset(agent: Agent, allow: Rule) -> Iterator[LintProblem]:
    """Warn of an allow that was written to lift one of a preset's asks or denies."""
    rules = [r for r in agent.rules if r.is_from_preset and r.effect is not Verdict.ALLOW]
    for index, pattern in enumerate(allow.patterns):
        # The pattern stands for an example of itself, and a command has each of its starts.
        words = (pattern.pattern or "").split(" ")
        starts = [words[:size] for size in range(1, len(words) + 1)]
        starts += [[*start, flag] for start in starts for flag in words if flag.startswith("-")]
        names = [" ".join(start) for start in starts]
        for rule, action in itertools.product(rules, Action):
            parts = tuple(Resource(pattern.type, name, action) for name in names)
            example = Resource(pattern.type, pattern.pattern or "*", action, parts=parts)
            if (
                allow.operations & rule.operations
                and allow.selects(action)
                and rule.touched(example)
            ):
                message = (
                    f"An allow never overrides the preset's {rule.effect} {quote(rule.preset_id)}. "
                    f"In preset, write except: {{{rule.preset_id}: {quote(pattern.text)}}}."
                )
                yield LintProblem(("resource", index), message, warning=True)
                break


def _within(policy: Policy, inner: Rule, outer: Rule, operation: Operation) -> bool:
    return within(RuleInPolicy(inner, policy), [RuleInPolicy(outer, policy)], operation)


def _limit(policy: Policy, limit: Limit) -> Iterator[LintProblem]:
    yield from unknown_operations(policy, "operation", limit.spec.operation)
    operations = [policy.registry.operations[name] for name in sorted(limit.operations)]
    yield from unknown_people(policy, "approvers", limit.spec.approvers or ())
    if not operations:
        return
    for operation in operations if limit.per_argument else ():
        assert limit.per_argument
        yield from _per_argument(limit.per_argument, operation)
    if limit.measure == "cost" and not any(operation.spec.cost for operation in operations):
        yield LintProblem(("sum",), "None of these operations has a cost. Give one a cost.")
    for operation in operations if limit.summed else ():
        assert limit.summed
        shape = operation.parameters.shape.at(limit.summed)
        if shape is None:
            yield LintProblem(("sum",), unknown_argument(limit.summed.text, [operation]) or "")
        elif "integer" not in (shape.items if shape.types == {"array"} else shape).types:
            yield LintProblem(
                ("sum",), f"{quote(limit.summed.text)} of {operation.name} is no number."
            )
    if limit.spec.on_exceeded == "cache" and all(op.action is not Action.READ for op in operations):
        yield LintProblem(("on_exceeded",), "Only a read can be answered from the cache.")


def _per_argument(per: Selector, operation: Operation) -> Iterator[LintProblem]:
    shape, name = operation.parameters.shape.at(per), f"{quote(per.text)} of {operation.name}"
    if shape is None:
        yield LintProblem(("per",), unknown_argument(per.text, [operation]) or "")
    elif Selector.EACH in per.steps or {"string", "integer"}.isdisjoint(shape.types):
        yield LintProblem(("per",), f"{name} is not one text or number.")
    elif any(Selector(secret).steps[0] == per.steps[0] for secret in operation.spec.secret):
        yield LintProblem(("per",), f"{name} is secret, and a counter would show it.")

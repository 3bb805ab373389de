"""Checks that the groups in a condition are ones that a signed-in user can have."""

import re
from collections.abc import Iterator

from reachgate.base.enums import Verdict
from reachgate.base.text import did_you_mean, quote
from reachgate.policy.declarations.rules import WhenSpec
from reachgate.policy.policy import Policy
from reachgate.project.lint.findings import LintProblem
from reachgate.project.problems import Keys

_IN_GROUPS = re.compile(r"""(["'])([^"']+)\1\s+in\s+user\.groups\b""")


def lint_groups(policy: Policy) -> Iterator[LintProblem]:
    groups = _TokenGroups(policy)
    if not groups.specs:
        return
    for id, agent in policy.agents.items():
        by_token = id in groups.agents
        for index, rule in enumerate(agent.rules):
            keys, spec = ("agents", id, "policies", index), rule.spec
            restricts = rule.effect is not Verdict.ALLOW
            yield from groups.problems(keys, spec.when, spec.expr, restricts, by_token)
        for index, limit in enumerate(agent.spec.limits):
            keys = ("agents", id, "limits", index)
            yield from groups.problems(keys, limit.when, None, True, by_token)
    agents = [agent for id, agent in policy.agents.items() if id in groups.agents]
    for name, operation in policy.registry.operations.items():
        for index, rule in enumerate(policy.owner_rules[name]):
            at = ("tools", operation.tool.name, "operations", operation.short_name, "policies")
            by_token = any(policy.reach(agent, operation).open for agent in agents)
            yield from groups.problems((*at, index), rule.spec.when, rule.spec.expr, True, by_token)


class _TokenGroups:
    """What the settings say of the groups of users whom a token names."""

    def __init__(self, policy: Policy) -> None:
        server, sign_in = policy.settings.server, policy.settings.server.sign_in
        entries = [entry for entry in server.jwt if entry.user]
        self.specs = [spec for spec in (sign_in, *(entry.user for entry in entries)) if spec]
        self.agents = {sign_in.mcp.agent} if sign_in and sign_in.mcp else set()
        """The agents whose runs can have such a user."""
        for entry in entries:
            self.agents |= {*(policy.agents if entry.names is None else entry.names.values())}
        self._mapped = {given: own for spec in self.specs for given, own in spec.groups.items()}
        self._own = {own for spec in self.specs for own in spec.groups.values()}
        self._providers = {
            name
            for spec in self.specs
            for name in (*spec.provider_groups, *spec.require.get(spec.groups_claim, ()))
        }

    def problems(
        self, keys: Keys, when: WhenSpec | None, expr: str | None, restricts: bool, by_token: bool
    ) -> Iterator[LintProblem]:
        """A name that no token gives is an error where that would allow more, else a warning."""
        named: list[tuple[str, Keys, bool]] = []
        if groups := when and when.user and when.user.groups:
            at = (*keys, "when", "user", "groups")
            named += [(name, at, restricts) for name in groups.in_ or ()]
            named += [(name, at, not restricts) for name in groups.not_ or ()]
        named += [(name, (*keys, "expr"), restricts) for _, name in _IN_GROUPS.findall(expr or "")]
        for name, where, allows_more in named:
            if name not in self._own and (by_token or name in self._providers):
                is_error = allows_more or name in self._providers
                yield LintProblem(where, self._message(name), warning=not is_error)

    def _message(self, name: str) -> str:
        if name in self._mapped:
            own = quote(self._mapped[name])
            return f"{quote(name)} is the provider's name for the group {own}. Write {own}."
        return (
            f"No signed-in user has the group {quote(name)}: a token's groups count only if "
            f"`groups` in the sign-in settings maps them. Add {{{name}: {name}}} there."
            f"{did_you_mean(name, self._own)}"
        )

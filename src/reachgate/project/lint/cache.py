"""Lint results of agents' rules, kept so that an edit checks again only the rules it affects."""

from collections.abc import Callable, Hashable, Iterable

from reachgate.policy.policy import Policy
from reachgate.policy.rules.rule import Rule
from reachgate.project.lint.findings import LintProblem


class LintCache:
    """The results for one policy.

    Keys name declarations by `id()`, since the loader reuses the object of an unchanged one. Each
    cache keeps its policy alive, so no id can stand for two declarations.
    """

    def __init__(self, policy: Policy, previous: "LintCache | None" = None) -> None:
        self._policy = policy
        self._results: dict[Hashable, list[LintProblem]] = {}
        self._earlier = previous._results if previous else {}
        people = policy.people
        self._names = frozenset(people.names), people.takes_any_name, frozenset(policy.agents)
        self._all_tools = frozenset(map(id, policy.declarations.tools.values()))
        self._tools_by_pattern: dict[str, frozenset[int]] = {}

    def findings(
        self, rule: Rule, subject: Hashable, check: Callable[[], Iterable[LintProblem]]
    ) -> list[LintProblem]:
        """The result of `check`, which may read `subject` and whatever the rule refers to."""
        key = subject, self._tools_used(rule), self._names if rule.spec.approvers else None
        if (found := self._results.get(key)) is None:
            found = self._earlier.get(key)
            found = self._results[key] = list(check()) if found is None else found
        return found

    def _tools_used(self, rule: Rule) -> Hashable:
        if rule.spec.when or any(condition.from_ for condition in rule.conditions()):
            # These can name any operation or label.
            return self._all_tools, self._policy.widest_redaction.all_labels
        return tuple(map(self._tools_matching, getattr(rule.spec, "operation", ())))

    def _tools_matching(self, pattern: str) -> frozenset[int]:
        if pattern not in self._tools_by_pattern:
            registry = self._policy.registry
            tools = (id(registry.operations[name].tool) for name in registry.matching([pattern]))
            self._tools_by_pattern[pattern] = frozenset(tools) or self._all_tools
        return self._tools_by_pattern[pattern]

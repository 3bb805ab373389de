"""A rule, compiled: which resources it selects, and the checks that it makes."""

from collections.abc import Iterator
from functools import lru_cache

from reachgate.base.enums import Action, Verdict
from reachgate.base.text import series
from reachgate.policy.declarations.rules import ConditionSpec, OwnerRuleSpec
from reachgate.policy.facts import Facts
from reachgate.policy.operations import Operation
from reachgate.policy.resources import Resource, ResourcePattern
from reachgate.policy.rules.checks import Arguments, Check, Compiler
from reachgate.policy.rules.exceptions import not_excepted
from reachgate.policy.rules.index import PatternIndex

_pattern = lru_cache(maxsize=8192)(ResourcePattern)
"""Compiles each pattern once, as a preset gives the same hundreds to every agent."""


class Rule:
    """One compiled allow, ask or deny."""

    __slots__ = (
        *(
            "_actions",
            "_indexes",
            "_failing",
            "_types",
            "by_owner",
            "checks",
            "effect",
            "exceptions",
        ),
        *("hint", "id", "operations", "otherwise", "patterns", "spec"),
    )

    def __init__(
        self,
        id: str,
        spec: OwnerRuleSpec,
        operations: frozenset[str],
        compiler: Compiler,
        *,
        by_owner: bool = False,
    ) -> None:
        self.id = spec.id or id
        self.spec = spec
        self.effect = spec.effect
        self.otherwise = spec.otherwise
        self.hint = spec.hint and spec.hint.strip()
        self.operations = operations
        self.by_owner = by_owner
        self.patterns = tuple(
            _pattern(text, restricts=spec.effect is not Verdict.ALLOW)
            for text in spec.resource or ()
        )
        self._types = frozenset(pattern.type for pattern in self.patterns)
        self.exceptions = tuple(map(_pattern, spec.except_ or ()))
        self.checks = tuple(compiler.checks(spec))
        self._actions = spec.action
        self._indexes = [
            PatternIndex(self.patterns, lambda pattern: [pattern], loose=loose)
            for loose in ((False, True) if self.patterns else ())
        ]
        self._failing = (False, None) if spec.effect is Verdict.ALLOW else (False,)

    @property
    def title(self) -> str:
        """The rule's title, such as `helper#2, deny notes.delete`."""
        operations = series(getattr(self.spec, "operation", self.operations), "and", 3)
        return f"{self.id}, {self.effect} {operations}"

    @property
    def is_from_preset(self) -> bool:
        return (self.spec.where or "").startswith("coding preset:")

    @property
    def preset_id(self) -> str:
        """The name by which `without` and `except` know a preset's rule."""
        return self.id.partition("#")[2].partition(":")[0]

    @property
    def is_from_repository(self) -> bool:
        """Whether a repository's file added the rule. Such a rule is named by its file and line."""
        return self.by_owner and self.id == self.spec.where

    @property
    def is_conditional(self) -> bool:
        """Whether the rule may not apply to something that its `resource` and `action` select."""
        return bool(self.checks or self.exceptions)

    @property
    def subjects(self) -> frozenset[str]:
        """The `subject` of each of the rule's checks."""
        return frozenset(check.subject for check in self.checks if check.subject is not None)

    @property
    def context_conditions(self) -> frozenset[str]:
        """The rule's comparisons of arguments with the context, as texts that can be compared."""
        parts = ((name, spec.context_part()) for name, spec in self.spec.constraints.items())
        found = {f"{name} {part.model_dump_json()}" for name, part in parts if part}
        return frozenset(found | ({self.spec.expr or ""} if "" in self.subjects else set()))

    def selects(self, action: Action, *, opening: Operation | None = None) -> bool:
        """Whether the rule selects a resource that is touched with this action.

        To open a derived `execute` of an operation, such as SQL's DROP, a rule must name it.
        """
        if self._actions:
            return action in self._actions
        return opening is None or not opening.is_derived_execute(action)

    def actions_on(self, operation: Operation, *, opening: bool = False) -> set[Action]:
        """The actions that the rule selects, among those that the operation's calls can have."""
        opened = operation if opening else None
        return {action for action in operation.actions if self.selects(action, opening=opened)}

    def acts_on(self, operation: Operation) -> bool:
        return any(map(self.selects, operation.actions))

    def concerns(self, operation: Operation) -> bool:
        """Whether the rule's `action` and `resource` can select what the operation touches."""
        types = {template.type for template in operation.templates}
        return self.acts_on(operation) and (
            not self.patterns or any(pattern.type in types for pattern in self.patterns)
        )

    def covers(self, resource: Resource) -> bool:
        """Whether this allow selects all of the resource."""
        if self._actions and resource.action not in self._actions:
            return False
        if not self.patterns:
            return True
        return any(pattern.covers(resource) for pattern in self._indexes[0].candidates(resource))

    def touched(self, resource: Resource) -> Resource | None:
        """The resource, or its first part, that this deny or ask selects."""
        if not (self.patterns or self._actions or self.exceptions):
            return resource
        parts = (resource, *resource.parts)
        selected = (
            part
            for part in parts
            if (not self.patterns or part.type in self._types)
            and (not self._actions or part.action in self._actions)
            and (
                not self.patterns
                or any(pattern.touches(part) for pattern in self._indexes[1].candidates(part))
            )
        )
        first = next(selected, None)
        if first is None or not self.exceptions:
            return first
        excepted = {p for p in parts if any(each.covers(p) for each in self.exceptions)}
        if not excepted:
            return first
        return not_excepted(parts, [first, *selected], excepted, self.patterns)

    def unmet(self, arguments: Arguments, facts: Facts) -> list[Check]:
        """The checks that stop the rule from applying. Unknown stops only an allow."""
        unmet = []
        for check in self.checks:
            if check.test(arguments, facts) in self._failing:
                unmet.append(check)
        return unmet

    def conditions(self) -> Iterator[ConditionSpec]:
        """Every condition in the rule, nested ones too."""
        stack = [*self.spec.constraints.values()]
        if when := self.spec.when:
            stack += [
                *when.context.values(),
                *(when.user.conditions().values() if when.user else ()),
            ]
        while stack:
            condition = stack.pop()
            yield condition
            stack += filter(None, (condition.not_, condition.links))

"""Example calls that reach a target of `who-can`."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from reachgate.base.enums import Action, Verdict
from reachgate.control.confirm import ExampleSearch
from reachgate.control.targets import Target, filtering_read
from reachgate.policy.analysis.access import AgentRules, Extent
from reachgate.policy.analysis.examples import Example, Goal
from reachgate.policy.analysis.patterns import example_names
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent
from reachgate.policy.resources import PATH, Resource, ResourcePattern

_MAX_EXAMPLE_FILES = 5


class TargetExamples:
    def __init__(
        self, search: ExampleSearch, rules: Callable[[Agent, Operation], AgentRules]
    ) -> None:
        self._search, self._policy, self._rules = search, search.project.policy, rules

    def find(
        self, chain: Sequence[str], operation: Operation, target: Target, access: Extent
    ) -> Example | None:
        """An allowed call that reaches the target, or else a held one."""
        held = None
        for example in self._proposals(chain, operation, target):
            verdict = self._search.verdict(example)
            if verdict is Verdict.ALLOW or (verdict is Verdict.ASK and access is Extent.ASK):
                return replace(example, verdict=verdict)
            if verdict is Verdict.ASK and held is None:
                held = replace(example, verdict=verdict)
        return held

    def _proposals(
        self, chain: Sequence[str], operation: Operation, target: Target
    ) -> Iterator[Example]:
        """Calls that reach the target if they are allowed."""
        search, read = self._search, filtering_read(self._policy, operation)
        if not target.is_resource:
            yield from search.proposals(chain, operation, Goal())
        files = target.files(operation.tool.name) if operation.action is Action.READ else ()
        for wanted in (
            *self._covered(files, chain, operation),
            *target.patterns(operation.tool.name),
        ):
            if read and wanted.type == PATH:
                proposals = self._listings(chain, operation, read, wanted)
            else:
                aimed = search.proposals(chain, operation, Goal(on=[wanted]))
                proposals = (each for each in aimed if target.is_reached_by(search.prepared(each)))
            # If the target has files, a read of a path that is not there proves nothing.
            yield from (
                each
                for each in proposals
                if not files or all(map(os.path.exists, search.paths(each)))
            )

    def _covered(
        self, files: Sequence[Resource], chain: Sequence[str], operation: Operation
    ) -> Iterator[ResourcePattern]:
        """A few of the files that the rules of the agent which makes the call may cover."""
        rules = self._rules(self._policy.agents[chain[-1]], operation)
        opening = [*rules.allows, *rules.grants, *rules.asks]
        patterns = [pattern for rule in opening for pattern in rule.patterns]
        denied = [
            pattern for rule in rules.denies if not rule.is_conditional for pattern in rule.patterns
        ]
        is_any = rules.observed or not all(rule.patterns for rule in opening)
        covered = (f for f in files if is_any or any(pattern.covers(f) for pattern in patterns))
        left = (f for f in covered if not any(pattern.touches(f) for pattern in denied))
        return (ResourcePattern(str(file)) for file in itertools.islice(left, _MAX_EXAMPLE_FILES))

    def _listings(
        self, chain: Sequence[str], operation: Operation, read: Operation, wanted: ResourcePattern
    ) -> Iterator[Example]:
        """Calls on a folder that show a wanted file in it."""
        search, own = self._search, self._policy.agents[chain[-1]]
        allows = [*self._rules(own, read).allows, *self._rules(own, operation).allows]
        mixes = [[wanted], *([wanted, pattern] for rule in allows for pattern in rule.patterns)]
        files = dict.fromkeys(name for mix in mixes[:8] for name in example_names(mix))
        for file in map(PurePosixPath, files):
            folders = [file.parent] if operation.short_name == "list" else [file, *file.parents]
            for folder in map(str, folders):
                goal = Goal(on=[ResourcePattern(f"{PATH}:{folder}")])
                item = {"path": str(file)}
                for example in search.proposals(chain, operation, goal):
                    if example.arguments.get("path") == folder and search.shows(
                        example, read, item
                    ):
                        yield example

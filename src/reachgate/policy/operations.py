"""The registry: every operation, under each of its names."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from reachgate.base.enums import Action
from reachgate.base.values import leaves
from reachgate.policy.arguments.bound import without_arguments
from reachgate.policy.arguments.dialects import with_null_types
from reachgate.policy.arguments.normalise import Parameters
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.arguments.wire_names import pick_identifiers, pick_wire_names, wire_path
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec
from reachgate.policy.guard.risk.profile import RiskProfile
from reachgate.policy.personal.redaction import Redaction
from reachgate.policy.personal.reveal import schema_with_tokens
from reachgate.policy.resources import PATH, PROGRAM, Resource, ResourcePattern, Template
from reachgate.policy.rules.index import PatternIndex
from reachgate.policy.rules.patterns import is_pattern, name_glob

MAX_WIRE_NAME = 64


class Operation:
    """One registered operation of a tool, with its compiled schema."""

    def __init__(self, tool: ToolSpec, short_name: str, spec: OperationSpec) -> None:
        self.tool = tool
        self.spec = spec
        self.short_name = short_name
        self.name = f"{tool.name}.{short_name}"
        self.wire_name = self.name
        """The operation's name for models and MCP clients. The registry picks it."""
        self.description = spec.description
        """The description for models. It starts with the name if `wire_name` cannot spell it."""
        self.action = spec.action or Action.EXECUTE
        self.owner = spec.owner or tool.owner
        self.active = spec.status == "active"
        self.idempotent = self.action is Action.READ if spec.idempotent is None else spec.idempotent
        self._whole = with_null_types({"type": "object", **(spec.parameters or {"properties": {}})})
        unbound = without_arguments(self._whole, spec.bind) if spec.bind else self._whole
        self.schema = schema_with_tokens(unbound, spec.reveal)
        """The schema that a model sees. `parameters` has the bound arguments too."""
        self.templates = [Template(text) for text in spec.resources or [tool.name]]

    @property
    def actions(self) -> Sequence[Action]:
        """The actions that a call's resources can have."""
        return list(Action) if self.spec.derived else [self.action]

    def is_derived_execute(self, action: Action) -> bool:
        """Whether a resource's action is an `execute` that the call brought, such as SQL's DROP."""
        return action is Action.EXECUTE and self.action is not Action.EXECUTE

    @property
    def has_parts(self) -> bool:
        """Whether a call can touch more than its templates say, as a column or a program's file."""
        return self.spec.derived or self.tool.adapter == "command"

    @cached_property
    def fixed_resources(self) -> tuple[Resource, ...] | None:
        """What every call touches, if that depends neither on its arguments nor on the disk."""
        if self.spec.derived or any(
            t.selectors or t.type in (PATH, PROGRAM) for t in self.templates
        ):
            return None
        return tuple(r for template in self.templates for r in template.resources({}, self.action))

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(
            self._whole,
            self.spec.parameter_aliases,
            secret=bool(self.spec.secret),
            bind=self.spec.bind,
            wire_names=self.wire_names,
            identifiers=self.identifiers,
        )

    @cached_property
    def wire_names(self) -> Mapping[str, str]:
        """The name for models of each argument whose own name providers refuse."""
        return pick_wire_names(self._whole, self.spec.parameter_aliases)

    @cached_property
    def identifiers(self) -> Mapping[str, str]:
        """`wire_names` for a provider that takes no `-`, `.` or leading digit either."""
        return pick_identifiers(self._whole, self.spec.parameter_aliases, self.wire_names)

    @cached_property
    def redaction(self) -> Redaction:
        return Redaction.of(self.tool.redact).refined_by(Redaction.of(self.spec.redact))

    @cached_property
    def risk(self) -> RiskProfile:
        """What harm a call can do. It follows from the revision alone, at first use."""
        from reachgate.policy.guard.risk.inference import infer_risk  # Its word lists are long.

        return infer_risk(self.tool, self.short_name, self.spec, Shape(self._whole))

    @cached_property
    def offered_values(self) -> frozenset[str]:
        """The choices and defaults in the schema, as text. No untrusted text is needed for them."""
        return frozenset(leaves(list(_offered(self.schema))))

    @cached_property
    def labelled(self) -> list[tuple[ResourcePattern, list[str]]]:
        """The tool's labelled resources, each with its labels."""
        return [
            (ResourcePattern(text, restricts=True), labels)
            for text, labels in self.tool.labels.items()
        ]

    @cached_property
    def _resource_labels(self) -> PatternIndex[tuple[ResourcePattern, list[str]]]:
        return PatternIndex(self.labelled, lambda entry: [entry[0]], loose=True)

    def labels(self, resources: Sequence[Resource]) -> frozenset[str]:
        """What a run has seen once this operation touches these resources."""
        labels = frozenset(self.spec.labels)
        for whole in resources if self.tool.labels else ():
            for part in (whole._replace(parts=()), *whole.parts):
                for pattern, marks in self._resource_labels.candidates(part):
                    if not labels.issuperset(marks) and pattern.touches(part):
                        labels |= set(marks)
        return labels


def _offered(schema: object) -> Iterator[object]:
    if isinstance(schema, dict):
        for key, item in schema.items():
            is_value = key in ("enum", "const", "default") and not isinstance(item, dict)
            yield from [item] if is_value else _offered(item)
    elif isinstance(schema, list):
        for item in schema:
            yield from _offered(item)


class Registry:
    """All operations, found by name, alias or pattern."""

    def __init__(self, tools: Iterable[ToolSpec]) -> None:
        operations = [
            Operation(tool, name, spec) for tool in tools for name, spec in tool.operations.items()
        ]
        self.operations: Mapping[str, Operation] = {op.name: op for op in operations}
        _pick_wire_names(operations)
        meant: dict[str, set[Operation]] = {}
        for op in operations:
            for name in (op.name, *(f"{op.tool.name}.{alias}" for alias in op.spec.aliases)):
                for spelling in (name, name.replace(".", "__")):
                    meant.setdefault(spelling, set()).add(op)
        # `a.b.c` and `a.b__c` are spelt alike, and the order of files must not pick between them.
        self._by_any_name = {name: ops.pop() for name, ops in meant.items() if len(ops) == 1}
        self._by_any_name |= {op.wire_name: op for op in operations} | dict(self.operations)
        self._matches: dict[str, frozenset[str]] = {}

    def reuse(self, previous: "Registry") -> None:
        """Take over the compiled schemas and pattern matches that an edit left valid."""
        for name, operation in self.operations.items():
            old = previous.operations.get(name)
            if old and old.tool is operation.tool and "parameters" in vars(old):
                operation.parameters = old.parameters
        if self.operations.keys() == previous.operations.keys():
            matches = previous._matches.copy()  # Calls may be adding to it.
            self._matches |= {text: names for text, names in matches.items() if is_pattern(text)}

    def find(self, name: object) -> Operation | None:
        """Find an operation by its name or an alias, also in the spelling for models."""
        return self._by_any_name.get(name) if isinstance(name, str) else None

    def secret_arguments(self, operation: Operation | None) -> Sequence[str]:
        """The operation's secret arguments; for an unknown name, those of every operation."""
        return operation.spec.secret if operation else self._all_secret

    @cached_property
    def _all_secret(self) -> list[str]:
        names = set[str]()
        for operation in (each for each in self.operations.values() if each.spec.secret):
            spec = operation.spec
            names.update(wire_path(path, operation.wire_names) for path in spec.secret)
            aliases = spec.parameter_aliases.items()
            names.update(spec.secret, (wrong for wrong, right in aliases if right in spec.secret))
        return sorted(names)

    def matching(self, patterns: Iterable[str]) -> frozenset[str]:
        """The full names of the operations that these names and patterns stand for."""
        found = [self._match(pattern) for pattern in patterns]
        return found[0] if len(found) == 1 else frozenset().union(*found)

    def _match(self, pattern: str) -> frozenset[str]:
        if pattern not in self._matches:
            if is_pattern(pattern):
                start = re.split(r"[*?/]", pattern)[0]
                names = [name for name in self.operations if name.startswith(start)]
                self._matches[pattern] = frozenset(filter(name_glob(pattern), names))
            else:
                operation = self.find(pattern)
                self._matches[pattern] = frozenset([operation.name] if operation else [])
        return self._matches[pattern]


def _pick_wire_names(operations: Sequence[Operation]) -> None:
    """Name operations for models, with `__` for a dot. An unusable name gets a digest."""
    wanted = [
        (op.name if op.tool.prefix else op.short_name).replace(".", "__") for op in operations
    ]
    taken = Counter(wanted)
    for operation, name in zip(operations, wanted, strict=True):
        safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if not re.match(r"[A-Za-z_]", safe):  # Gemini takes no other first character.
            safe = f"_{safe}"
        if safe != name or len(name) > MAX_WIRE_NAME or taken[name] > 1:
            digest = hashlib.sha256(operation.name.encode()).hexdigest()[:10]
            safe = f"{safe[: MAX_WIRE_NAME - len(digest) - 1]}_{digest}"
            operation.description = f"{operation.name}: {operation.description}".removesuffix(": ")
        operation.wire_name = safe

"""Checks on a tool's operations, and on the names that they refer to."""

from collections.abc import Iterable, Iterator

from reachgate.adapters import find_adapter
from reachgate.adapters.python import UNKNOWN_PARAMETERS
from reachgate.base.enums import Verdict
from reachgate.base.paths import is_path_argument
from reachgate.base.secrets import REFERENCE
from reachgate.base.text import N_, quote
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.tools import ToolSpec
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.resources import PATH, ResourcePattern
from reachgate.policy.rules.rule import Rule
from reachgate.project.lint.findings import LintProblem, hint, under, unknown_people
from reachgate.project.lint.rules import lint_rule, unknown_argument
from reachgate.project.lint.settings import lint_secrets
from reachgate.project.problems import Keys


def path_arguments(shape: Shape, prefix: str = "", depth: int = 3) -> Iterator[str]:
    """Selectors of the arguments that look like paths, by their names."""
    for name, field in shape.properties.items():
        is_list = field.types - {"null"} == {"array"}
        inner = field.items if is_list else field
        if "string" in inner.types and not inner.choices and is_path_argument(name):
            yield prefix + name
        elif depth:
            yield from path_arguments(inner, f"{prefix}{name}{'[]' * is_list}.", depth - 1)


def unmapped_paths(rule: Rule, operations: Iterable[Operation]) -> Iterator[LintProblem]:
    """Report path arguments that map to no resource, since a deny would miss them."""
    for operation in operations:
        if find_adapter(operation.tool.adapter).takes_files:
            continue  # Denies are tried on its file arguments, mapped or not.
        acts = rule.selects(operation.action)
        mapped = {s.text.removesuffix("[]") for t in operation.templates for s in t.selectors}
        for name in path_arguments(operation.parameters.shape) if acts else ():
            if name not in mapped and not operation.spec.derived:
                yield LintProblem(
                    ("resource",),
                    f"This deny would miss {quote(name)} of {operation.name}, which is mapped to "
                    f'no resource. Add "path:{{{name}}}" to its resources, or do not allow it.',
                )


def lint_tool(policy: Policy, tool: ToolSpec) -> Iterator[LintProblem]:
    yield from unknown_people(policy, "owner", [tool.owner])
    yield from under(("config",), lint_secrets(tool.config))
    operations = [policy.registry.operations[f"{tool.name}.{name}"] for name in tool.operations]
    types = {template.type for operation in operations for template in operation.templates}
    if not find_adapter(tool.adapter).has_root:
        if tool.root is not None:
            yield LintProblem(("root",), "This tool follows the agent's workspace. Leave root out.")
    elif PATH in types and tool.root is None:
        yield LintProblem(
            (), "This tool touches paths, so it needs a root: the folder they stay in."
        )
    if find_adapter(tool.adapter).takes_files:
        types.add(PATH)
    if tool.root is not None and REFERENCE.search(tool.root):
        yield LintProblem(("root",), "A root cannot use ${…}. Write the folder, or a link to it.")
    if tool.root is not None and PATH not in types:
        message = 'This root has no effect: no operation has a resource such as "path:{path}".'
        yield LintProblem(("root",), message, warning=True)
    for text in tool.labels:
        if (type_ := ResourcePattern(text).type) not in types:
            message = f"No operation here touches a {quote(type_)}."
            yield LintProblem(
                ("labels", text), message + hint(type_, types, N_("They touch %(names)s."))
            )
    names = set(tool.operations)
    for operation in operations:
        keys = ("operations", operation.short_name)
        yield from under(keys, _operation(policy, operation))
        for index, alias in enumerate(operation.spec.aliases):
            if alias in names:
                yield LintProblem(
                    (*keys, "aliases", index), f"{quote(alias)} is taken in this tool."
                )
            names.add(alias)


def _operation(policy: Policy, operation: Operation) -> Iterator[LintProblem]:
    spec = operation.spec
    if spec.action is None:
        yield LintProblem((), '"action" is missing. Say whether this is a read, write or execute.')
    if spec.parameters is UNKNOWN_PARAMETERS:
        message = "Its arguments cannot be checked here: write its parameters, or name a module."
        yield LintProblem((), message, warning=True)
    yield from unknown_people(policy, "owner", [spec.owner])
    named: list[tuple[Keys, str]] = [
        *(
            (("resources", i), s.text)
            for i, t in enumerate(operation.templates)
            for s in t.selectors
        ),
        *(
            (("risk", key, i), name)
            for key in ("destinations", "targets")
            for i, name in enumerate(getattr(spec.risk, key, None) or ())
        ),
        *((("secret", i), name) for i, name in enumerate(spec.secret)),
        *((("reveal", i), name) for i, name in enumerate(spec.reveal)),
        *((("parameter_aliases", wrong), right) for wrong, right in spec.parameter_aliases.items()),
    ]
    for keys, name in named:
        if unknown := unknown_argument(name, [operation]):
            yield LintProblem(keys, unknown)
    for name in spec.bind:
        if problem := _unbindable(operation, name):
            yield LintProblem(("bind", name), problem)
    for wrong in spec.parameter_aliases:
        if wrong in operation.parameters.shape.properties:
            message = f"{quote(wrong)} is an argument itself. Write {{wrong name: right name}}."
            yield LintProblem(("parameter_aliases", wrong), message)
    for index, rule in enumerate(policy.owner_rules[operation.name]):
        keys = ("policies", index)
        if rule.effect is Verdict.ALLOW:
            message = "An owner's rule is a deny or an ask. Put an allow in the agent's policies."
            yield LintProblem((*keys, "effect"), message)
        if rule.effect is Verdict.DENY and any(p.type == PATH for p in rule.patterns):
            yield from under(keys, unmapped_paths(rule, [operation]))
        yield from under(keys, lint_rule(policy, rule))


def _unbindable(operation: Operation, name: str) -> str | None:
    if operation.tool.adapter in ("claude_code", "coding"):
        return "A coding agent runs its own tools, so nothing can be bound. Use constraints."
    if name in Shape(operation.schema).properties:
        return f"{quote(name)} cannot be hidden. List it in the parameters' own properties."
    if name not in operation.parameters.shape.properties and ("." in name or "[" in name):
        return "Only a whole argument can be bound. For a part of one, use constraints."
    return unknown_argument(name, [operation])

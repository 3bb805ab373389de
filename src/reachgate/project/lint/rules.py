"""Checks on one rule. Each name in it must fit an operation that the rule could concern."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence

from reachgate.adapters import find_adapter
from reachgate.base.enums import Verdict
from reachgate.base.secrets import references
from reachgate.base.text import N_, did_you_mean, quote, series
from reachgate.base.values import Selector
from reachgate.policy.declarations.rules import ALL_ARGUMENTS, ConditionSpec, RuleSpec, WhenSpec
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.resources import PATH
from reachgate.policy.rules.expressions import FUNCTIONS, VARIABLES, Expression
from reachgate.policy.rules.rule import Rule
from reachgate.policy.users import FIELDS
from reachgate.project.lint.conditions import bad_sources, type_problems
from reachgate.project.lint.findings import (
    LintProblem,
    hint,
    under,
    unknown_operations,
    unknown_people,
)
from reachgate.project.lint.tables import lint_tables


def lint_rule(policy: Policy, rule: Rule) -> Iterator[LintProblem]:
    spec = rule.spec
    if isinstance(spec, RuleSpec):
        yield from unknown_operations(policy, "operation", spec.operation)
    if spec.otherwise and rule.effect is not Verdict.ALLOW:
        yield LintProblem(("otherwise",), "Only an allow has an otherwise.")
    elif spec.otherwise and not (spec.constraints or spec.expr):
        yield LintProblem(("otherwise",), "otherwise needs constraints or an expr that can fail.")
    if spec.approvers and not (rule.effect is Verdict.ASK or spec.otherwise):
        yield LintProblem(
            ("approvers",), "This rule asks nobody. Use effect: ask, or otherwise: ask."
        )
    yield from unknown_people(policy, "approvers", spec.approvers or ())
    written = spec.model_dump(include={"resource", "constraints", "when"})
    if rule.effect is Verdict.ALLOW:  # A call's exact arguments can hold any text.
        written["constraints"].pop(ALL_ARGUMENTS, None)
    if any(references(written)):
        yield LintProblem(
            (), "A rule cannot use ${…}. Secrets belong in settings or a tool's config."
        )

    operations = [policy.registry.operations[name] for name in sorted(rule.operations)]
    if not operations:
        return
    if spec.except_:
        yield from _exceptions(rule, operations)
    selection = list(_selection(rule, operations))
    yield from selection
    yield from lint_tables(rule, operations)
    if all(finding.warning for finding in selection):
        operations = [op for op in operations if rule.concerns(op) or restricts_files(rule, op)]
    for name, condition in spec.constraints.items():
        yield from under(
            ("constraints", name), _constraint(policy, rule, name, condition, operations)
        )
    if spec.expr:
        yield from under(("expr",), _expression(Expression(spec.expr), operations))
    if spec.when:
        yield from under(("when",), _when(policy, spec.when, operations))


def restricts_files(rule: Rule, operation: Operation) -> bool:
    """Whether a deny or an ask is on the files of a command, which need no `path` resource."""
    return (
        rule.effect is not Verdict.ALLOW
        and any(pattern.type == PATH for pattern in rule.patterns)
        and find_adapter(operation.tool.adapter).takes_files
    )


def _exceptions(rule: Rule, operations: Sequence[Operation]) -> Iterator[LintProblem]:
    """Check a rule's `except`, which only coding tools and the `files` preset take."""
    if others := [op for op in operations if op.tool.adapter != "coding"]:
        if rule.is_from_preset:  # Its rules for these tools have only exceptions for files.
            return
        yield LintProblem(("except",), f"except is for coding tools, not for {_names(others)}.")
        return
    types = {template.type for operation in operations for template in operation.templates}
    for pattern in rule.exceptions:
        if pattern.type not in types:
            message = f"{_names(operations)} touches no {quote(pattern.type)}."
            yield LintProblem(
                ("except",), message + hint(pattern.type, types, N_("It touches %(names)s."))
            )


def _names(operations: Sequence[Operation]) -> str:
    return series((operation.name for operation in operations), "or", maximum=3)


def _selection(rule: Rule, operations: Sequence[Operation]) -> Iterator[LintProblem]:
    acted = [op for op in operations if rule.acts_on(op) or restricts_files(rule, op)]
    if not acted:
        actions = series(sorted({operation.action for operation in operations}))
        message = f"{_names(operations)} is a {actions}, never a {series(rule.spec.action or ())}."
        yield LintProblem(("action",), message)
        return
    templates = [template for operation in acted for template in operation.templates]
    types = dict.fromkeys(template.type for template in templates)
    is_derived = any(operation.spec.derived for operation in acted)
    named = {template.type for template in templates if template.named or is_derived}
    is_on_files = any(restricts_files(rule, operation) for operation in acted)
    for index, pattern in enumerate(rule.patterns):
        if pattern.type not in types and not (pattern.type == PATH and is_on_files):
            message = f"{_names(acted)} touches no {quote(pattern.type)}."
            message += hint(pattern.type, types, N_("It touches %(names)s."))
            yield LintProblem(("resource", index), message)
        elif rule.effect is Verdict.ALLOW and not (pattern.everything or pattern.type in named):
            message = (
                f"{_names(acted)} does not say which {pattern.type} it touches, so this never "
                f"holds. Write {pattern.type}."
            )
            yield LintProblem(("resource", index), message)
        if mistake := _joined_patterns(pattern.pattern or "", types):
            yield LintProblem(("resource", index), mistake, warning=rule.effect is Verdict.ALLOW)


def _joined_patterns(pattern: str, types: Iterable[str] = ()) -> str | None:
    """The problem with a pattern that joins several, and so matches none of them."""
    if not re.search(r"[,，、;；|]", pattern):
        return None
    others = (rf"[,，、;；|] ?{re.escape(type_)}[:：]" for type_ in types)
    if found := re.search("|".join([r"\{[^{}]*[,，][^{}]*\}", *others]), pattern):
        return (
            f"{quote(found[0])} is matched as text. Write a list of patterns, as [a, b]. "
            "For a name that contains a comma, write ? for the comma."
        )
    return None


def unknown_argument(name: str, operations: Sequence[Operation]) -> str | None:
    shapes = [operation.parameters.shape for operation in operations]
    if any(name in shape.properties for shape in shapes):
        return None
    with contextlib.suppress(ValueError):  # An alias or an expr can name what no selector can.
        if any(shape.at(Selector(name)) for shape in shapes):
            return None
    aliases = {k: v for op in operations for k, v in op.spec.parameter_aliases.items()}
    known = {
        way
        for shape in shapes
        for top, field in shape.properties.items()
        for way in (
            top,
            *(f"{top}.{inner}" for inner in field.properties),
            *(f"{top}[].{inner}" for inner in field.items.properties),
        )
    }
    advice = hint(aliases.get(name, name), known, N_("It takes %(names)s.")) or " It takes none."
    return f"{_names(operations)} has no argument {quote(name)}.{advice}"


def _constraint(
    policy: Policy, rule: Rule, name: str, condition: ConditionSpec, operations: Sequence[Operation]
) -> Iterator[LintProblem]:
    if name == ALL_ARGUMENTS:
        yield from _all_arguments(condition, operations)
        return
    if unknown := unknown_argument(name, operations):
        yield LintProblem((), unknown)
        return
    selector = Selector(name)
    shapes = [shape for op in operations if (shape := op.parameters.shape.at(selector))]
    if all(found := [list(type_problems(name, condition, shape)) for shape in shapes]):
        yield from (LintProblem((), message) for message in found[0])
    yield from (LintProblem((), m, missing=("tools",)) for m in bad_sources(policy, condition))
    if rule.effect is not Verdict.ALLOW:
        yield from (LintProblem((), message) for message in _patterns_as_text(condition))
    for pattern in condition.glob or ():
        if mistake := _joined_patterns(pattern):
            yield LintProblem((), mistake, warning=rule.effect is Verdict.ALLOW)
        elif rule.effect is not Verdict.ALLOW and re.fullmatch(r"\*[^*/]+\*", pattern):
            message = (
                f"A * does not match a slash. For any text that contains it, write *{pattern}*."
            )
            yield LintProblem((), f"{message} For one segment, write a regex.")
    says_nothing = condition.if_absent is None and not condition.absent
    optional = [op for op in operations if _may_be_absent(op, selector)]
    if optional and rule.effect is not Verdict.ALLOW and says_nothing:
        yield LintProblem(
            (),
            f"{quote(name)} can be left out of {_names(optional)}, and then this {rule.effect} "
            "applies. Say which you mean with if_absent: true or false, or give it a default.",
            warning=True,
        )


def _patterns_as_text(condition: ConditionSpec) -> Iterator[str]:
    for option in condition.in_ or ():
        if isinstance(option, str) and "*" in option:
            yield (
                f"This would match only the text {quote(option)}. For a pattern, write "
                f"{{glob: {quote(option)}}}; for a star, use equals."
            )


def _all_arguments(
    condition: ConditionSpec, operations: Sequence[Operation]
) -> Iterator[LintProblem]:
    assert isinstance(condition.equals, dict)
    shapes = [operation.parameters.shape for operation in operations]
    for name in (*condition.equals, *(condition.except_ or ())):
        is_known = any(shape.field(name) for shape in shapes)
        if not is_known and (unknown := unknown_argument(name, operations)):
            yield LintProblem((), unknown)
    for name, value in condition.equals.items():
        fields = [field for shape in shapes if (field := shape.field(name))]
        if fields and value is not None and value != []:
            exact = ConditionSpec.model_validate({"equals": value})
            if all(found := [list(type_problems(name, exact, field)) for field in fields]):
                yield from (LintProblem((), message) for message in found[0])


def _may_be_absent(operation: Operation, selector: Selector) -> bool:
    shape = operation.parameters.shape
    for step in selector.steps:
        if step == Selector.EACH:
            shape = shape.items
        elif step in shape.properties and (
            step in shape.required or shape.defaults.get(step) not in (None, [])
        ):
            shape = shape.properties[step]
        else:
            return True
    return False


def _expression(expression: Expression, operations: Sequence[Operation]) -> Iterator[LintProblem]:
    for name in expression.arguments:
        if unknown := unknown_argument(name, operations):
            yield LintProblem((), unknown)
    bound = re.findall(r"\.\w+\(\s*(\w+)\s*,(?:\s*(\w+)\s*,)?", expression.text)
    known = {*VARIABLES, *(name for names in bound for name in names)}
    known |= {"int", "uint", "double", "string", "bool", "bytes", "list", "map"}  # As in type(x).
    for name in sorted(set(expression.program.variables()) - known):
        arguments = (f"args.{p}" for op in operations for p in op.parameters.shape.properties)
        advice = did_you_mean(name, [*VARIABLES, *arguments])
        yield LintProblem(
            (), f"An expr sees args, context, user and now, not {quote(name)}.{advice}"
        )
    for name in expression.unknown_user_fields:
        yield LintProblem(
            (), f"A user has no {quote(name)}." + hint(name, FIELDS, N_("It has %(names)s."))
        )
    for name in expression.unknown_functions:
        yield LintProblem(
            (),
            f"An expr cannot call {quote(name)}." + hint(name, FUNCTIONS, N_("It has %(names)s.")),
        )


def _when(policy: Policy, when: WhenSpec, operations: Sequence[Operation]) -> Iterator[LintProblem]:
    for name, condition in when.context.items():
        for message in bad_sources(policy, condition):
            yield LintProblem(("context", name), message, missing=("tools",))
    for name, condition in when.user.conditions().items() if when.user else ():
        for message in (*bad_sources(policy, condition), *_patterns_as_text(condition)):
            yield LintProblem(("user", name), message)
    if when.seen:
        labels = {label for op in policy.registry.operations.values() for label in op.spec.labels}
        labels |= policy.widest_redaction.all_labels
        for tool in policy.declarations.tools.values():
            labels.update(*tool.labels.values())
        for index, label in enumerate(when.seen):
            if label not in labels:
                message = f"Nothing is labelled {quote(label)}." + hint(
                    label, labels, N_("There are %(names)s.")
                )
                yield LintProblem(("seen", index), message, missing=("tools",))
    yield from unknown_operations(policy, "after", (after.operation for after in when.after or ()))
    for index, after in enumerate(when.after or ()):
        names = sorted(policy.registry.matching([after.operation]))
        for side in filter(None, (operations, [policy.registry.operations[n] for n in names])):
            for name in after.same:
                if not any(op.parameters.shape.field(name) for op in side):
                    message = f"{_names(side)} has no argument {quote(name)} to compare."
                    known = (p for op in side for p in op.parameters.shape.properties)
                    yield LintProblem(
                        ("after", index, "same"),
                        message + hint(name, known, N_("It takes %(names)s.")),
                    )

"""Whether a rule can be tried again on a recorded call, whose redacted values are lost."""

from collections.abc import Iterator

from reachgate.base.text import quote
from reachgate.policy.declarations.rules import ALL_ARGUMENTS, OwnerRuleSpec
from reachgate.policy.resources import ResourcePattern
from reachgate.policy.rules.expressions import Expression
from reachgate.store.records.kinds import CallRecord


def redacted_input(call: CallRecord, rule: OwnerRuleSpec) -> str | None:
    """Describe a redacted field that the rule reads. None if the record has all that it needs."""
    if not call.redactions:
        return None
    for name in _arguments_read(call, rule):
        return f"the argument {quote(name)}"
    by_name = any(not ResourcePattern(text).everything for text in rule.resource or ())
    return "the name of a resource" if by_name and "resources" in call.redacted else None


def _arguments_read(call: CallRecord, rule: OwnerRuleSpec) -> Iterator[str]:
    """The redacted arguments among those that the rule's conditions read."""
    names = [name for name in rule.constraints if name != ALL_ARGUMENTS]
    names += (name for after in (rule.when and rule.when.after) or () for name in after.same)
    if rule.expr:
        names += Expression(rule.expr).arguments or call.arguments
    yield from filter(call.is_redacted, names)
    if exact := rule.constraints.get(ALL_ARGUMENTS):
        left_open = exact.except_ or ()
        yield from (name for name in call.arguments if call.is_redacted(name, besides=left_open))

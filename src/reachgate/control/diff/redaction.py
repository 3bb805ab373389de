"""The widenings from a change of `redact` or `reveal`."""

from collections.abc import Iterator

from reachgate.base.enums import Verdict
from reachgate.base.phrases import phrase
from reachgate.control.diff.widening import Widening
from reachgate.policy.personal.kinds import RedactStyle
from reachgate.policy.personal.redaction import Redaction
from reachgate.policy.policy import Policy


def redaction_widenings(old: Policy, new: Policy) -> Iterator[Widening]:
    for name, operation in new.registry.operations.items():
        if operation.active and (was := old.registry.operations.get(name)):
            for argument in sorted({*operation.spec.reveal} - {*was.spec.reveal}):
                yield Widening("reveal", argument, operation=name)
            for each in _changes(new, was.redaction, operation.redaction):
                yield each._replace(operation=each.operation or name)
    for id, agent in new.agents.items():
        if id in old.agents:
            for each in _changes(new, old.agents[id].redaction, agent.redaction):
                names = (
                    [each.operation] if each.operation else [o.name for o in new.reachable(agent)]
                )
                yield from (each._replace(agent_id=id, operation=n) for n in names or [""])


def _changes(new: Policy, before: Redaction, after: Redaction) -> Iterator[Widening]:
    """The widenings between two redactions.

    A token can be used and a partial mask can be read, so only a mask is safe to change to.
    """
    for kind, style in before.styles.items():
        if after.styles.get(kind) not in (style, RedactStyle.MASK):
            yield Widening("redact", f"{kind} ({style})")
    for kind, pattern in sorted(before.patterns - after.patterns):
        if kind in after.styles:
            yield Widening("redact", f"{kind} ({pattern})")
    for kind, name in sorted(after.exempt - before.exempt):
        if kind in before.styles:
            yield Widening("redact", f"{kind} ({name})")
    for kind, label in sorted(before.labels - after.labels):
        yield Widening("label", None, label_on(label, kind))
    for kind, label in sorted(after.labels - before.labels):
        for rule in (r for r in new.rules if r.effect is not Verdict.DENY and not r.by_owner):
            if rule.spec.when and label in (rule.spec.when.seen or ()):
                for name in sorted(rule.operations):
                    yield Widening("seen", rule.id, None, label_on(label, kind), operation=name)


def label_on(label: str, data: str) -> str:
    """A label that only some resources, or one kind of personal data, give a run."""
    return phrase("%(label)s on %(data)s", label=label, data=data)

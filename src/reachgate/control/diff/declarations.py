"""What changed in the settings, the people, the tools and the operations themselves."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from reachgate.adapters import find_adapter
from reachgate.base.enums import Verdict
from reachgate.base.masking import Mask
from reachgate.base.secrets import literal_credentials, references
from reachgate.base.values import canonical
from reachgate.control.diff.redaction import label_on, redaction_widenings
from reachgate.control.diff.widening import Widening
from reachgate.policy.analysis.access import agents_operation
from reachgate.policy.analysis.examples import Goal
from reachgate.policy.declarations.tools import CodeFile, ToolSpec
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.resources import PATH, ResourcePattern
from reachgate.project.project import Project

# A key that is in none of these lists may widen: so does any that a later version adds.
_HARMLESS_SETTINGS = {
    *("max_parallel_calls", "function_timeout", "max_retries"),
    *("context_token_limit", "payload_retention"),
}
_HARMLESS_IN_TOOL = {"version", "description", "instructions"}
_HARMLESS_IN_OPERATION = {"description", "examples", "timeout"}
_HARMLESS_IN_AGENT = {"name", "description", "model", "instructions", "capabilities", "trace"}
_ANALYSED_IN_TOOL = {"operations", "labels", "owner", "prefix", "code", "redact"}
_ANALYSED_IN_OPERATION = {
    *("policies", "rate_limit", "status", "labels"),
    *("aliases", "cost", "owner", "risk", "redact", "reveal"),
}
_ANALYSED_IN_AGENT = {"policies", "limits", "lends", "shares_with", "observe_until", "redact"}


def declared_widenings(before: Policy, after: Policy) -> Iterator[Widening]:
    yield from _values("setting", "settings.", before.settings, after.settings, _HARMLESS_SETTINGS)
    yield from _files("keys", before.declarations.key_sets, after.declarations.key_sets)
    yield from _people(before, after)
    tools = {
        name: list(_tool(before.declarations.tools[name], tool))
        for name, tool in after.declarations.tools.items()
        if name in before.declarations.tools
    }
    for name, operation in after.registry.operations.items():
        if operation.active:
            found = (*_operation(before, after, operation), *tools.get(operation.tool.name, ()))
            yield from (each._replace(operation=each.operation or name) for each in found)
    yield from _agents(before, after)
    yield from redaction_widenings(before, after)


def harmless_changes(old: Policy, new: Policy) -> Iterator[Widening]:
    def edited(
        kind: str, prefix: str, a: BaseModel, b: BaseModel, keys: set[str]
    ) -> Iterator[Widening]:
        others = {*type(a).model_fields, *(a.model_extra or ()), *(b.model_extra or ())} - keys
        return _values(kind, prefix, a, b, others)

    before, after = old.declarations, new.declarations
    yield from edited("setting", "settings.", old.settings, new.settings, _HARMLESS_SETTINGS)
    yield from edited("setting", "", before, after, {"teams", "scheduler"})
    for name in sorted(after.tools.keys() & before.tools.keys()):
        yield from edited(
            "setting", f"{name}.", before.tools[name], after.tools[name], _HARMLESS_IN_TOOL
        )
        if _gets_first_filters(before.tools[name], after.tools[name]):
            filters = _shown(after.tools[name].config["row_filters"])
            yield Widening("setting", f"{name}.config.row_filters", None, filters)
    for name, operation in new.registry.operations.items():
        if was := old.registry.operations.get(name):
            found = edited("definition", "", was.spec, operation.spec, _HARMLESS_IN_OPERATION)
            yield from (each._replace(operation=name) for each in found)
    for id in sorted(after.agents.keys() & before.agents.keys()):
        found = edited("definition", "", before.agents[id], after.agents[id], _HARMLESS_IN_AGENT)
        yield from (each._replace(agent_id=id) for each in found)


def _values(
    kind: str, prefix: str, old: BaseModel, new: BaseModel, ignored: set[str]
) -> Iterator[Widening]:
    """A widening for each key whose value differs as JSON, where `true` is not `1`."""
    if old.model_dump_json(exclude=ignored) == new.model_dump_json(exclude=ignored):
        return
    a, b = (spec.model_dump(mode="json", exclude=ignored) for spec in (old, new))
    mask = Mask(secret for each in (a, b) for _, secret in literal_credentials(each))
    for each in (a, b):
        each.update({f"config.{key}": value for key, value in each.pop("config", {}).items()})
    for key in a | b:
        if canonical(a.get(key)) != canonical(b.get(key)):
            yield Widening(kind, prefix + key, _shown(mask(a.get(key))), _shown(mask(b.get(key))))


def _shown(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value and value.rstrip("\n")
    line = json.dumps(value, ensure_ascii=False)
    return line if len(line) < 100 else json.dumps(value, ensure_ascii=False, indent=2)


def _files(
    kind: str, old: Mapping[str, CodeFile] | None, new: Mapping[str, CodeFile] | None
) -> Iterator[Widening]:
    """A widening for each file whose digest differs. A binary file is shown by its digest."""
    before, after = old or {}, new or {}
    for name in sorted(before.keys() | after.keys()):
        a, b = before.get(name), after.get(name)
        if not (a and b and a.digest == b.digest):
            # Two texts are equal where only a masked credential changed.
            has_texts = not (a and b and a.text == b.text)
            was, is_now = (
                _shown((has_texts and f.text) or f.digest) if f else None for f in (a, b)
            )
            yield Widening(kind, name, was, is_now)


def _tool(old: ToolSpec, new: ToolSpec) -> Iterator[Widening]:
    for change in _values("tool", "", old, new, _HARMLESS_IN_TOOL | _ANALYSED_IN_TOOL):
        is_on_rows = change.subject in ("config.row_filters", "config.shared_tables")
        if not is_on_rows or not _gets_first_filters(old, new):
            yield change
    yield from _files("code", old.code, new.code)


def _gets_first_filters(old: ToolSpec, new: ToolSpec) -> bool:
    """Whether a `sql` tool gets its first row filters, which always narrow reach.

    A later filter can open a table that was refused without it.
    """
    is_sql = old.adapter == new.adapter == "sql"
    had_none = not (old.config.get("row_filters") or old.config.get("shared_tables"))
    same_shared = not (old.config.get("session") and new.config.get("shared_tables"))
    return is_sql and bool(new.config.get("row_filters")) and had_none and same_shared


def _agents(old: Policy, new: Policy) -> Iterator[Widening]:
    ask, read = (
        op.name if op else None for op in (agents_operation(new, n) for n in ("ask", "read_output"))
    )
    ignored = _HARMLESS_IN_AGENT | _ANALYSED_IN_AGENT
    for id, agent in new.agents.items():
        if was := old.agents.get(id):
            is_switched = bool(was.spec.guard) != bool(agent.spec.guard)
            skipped = ignored | {"guard"} if is_switched else ignored
            yield from _values("setting", f"{id}.", was.spec, agent.spec, skipped)
            if is_switched and was.spec.guard:
                watched = (op for op in new.reachable(agent) if op.risk.writes or op.risk.risks)
                names: Sequence[str | None] = [operation.name for operation in watched] or [None]
                yield from (Widening("guard", agent_id=id, operation=name) for name in names)
        else:
            yield Widening("agent", agent_id=id, operation=ask)
        for reader in sorted({*agent.spec.shares_with} - {*(was.spec.shares_with if was else ())}):
            chain = [reader] if reader in new.agents else []
            goal = Goal(on=[ResourcePattern(f"output:{id}")])
            yield Widening("share", reader, None, None, id, read, chain, goal)


def _people(old: Policy, new: Policy) -> Iterator[Widening]:
    before, after = old.declarations.people, new.declarations.people
    if new.people.takes_any_name and not old.people.takes_any_name:
        yield Widening("people")
    for name, person in after.items():
        was = before.get(name)
        if was is None:
            yield Widening("person", name)
        if person.admin and not (was and was.admin):
            yield Widening("admin", name)
        if person.auditor and not (was and was.auditor):
            yield Widening("auditor", name)
        for group in sorted({*person.groups} - {*(was.groups if was else ())}):
            yield Widening("group", name, after=group)


def _operation(old: Policy, new: Policy, operation: Operation) -> Iterator[Widening]:
    was = old.registry.operations.get(operation.name)
    if was is None:
        yield Widening("operation")
        return
    if not was.active:
        yield Widening("status")
    if was.owner != operation.owner:
        yield Widening("owner", None, was.owner, operation.owner)
    ignored = _HARMLESS_IN_OPERATION | _ANALYSED_IN_OPERATION
    yield from _values("definition", "", was.spec, operation.spec, ignored)
    aliases = (f"{operation.tool.name}.{alias}" for alias in operation.spec.aliases)
    for alias in (operation.wire_name, *aliases):
        spellings = (
            s for s in (alias, alias.replace(".", "__")) if new.registry.find(s) is operation
        )
        if any(old.registry.find(spelling) is not was for spelling in spellings):
            yield Widening("alias", alias)
    if operation.spec.cost < was.spec.cost:
        yield Widening("cost", None, str(was.spec.cost), str(operation.spec.cost))
    if (was.spec.labels, was.tool.labels) != (operation.spec.labels, operation.tool.labels):
        yield from _labels(new, was, operation)
    if was.tool.adapter != operation.tool.adapter or _basis(was) != _basis(operation):
        yield from (Widening("risk", lost) for lost in operation.risk.lost_from(was.risk))


def _basis(operation: Operation) -> str:
    """What its risk profile is inferred from. Inference is too slow to repeat for every one."""
    return operation.spec.model_dump_json(exclude={"policies"})


def _labels(new: Policy, was: Operation, operation: Operation) -> Iterator[Widening]:
    def labels_of(of: Operation) -> set[tuple[str, str]]:
        on_some = (
            (label, label_on(label, text))
            for text, some in of.tool.labels.items()
            for label in some
        )
        return {*((label, label) for label in of.spec.labels), *on_some}

    before, after = labels_of(was), labels_of(operation)
    for _, text in sorted(before - after):
        yield Widening("label", None, text)
    for label, text in sorted(after - before):
        opening = (r for r in new.rules if r.effect is not Verdict.DENY and not r.by_owner)
        for rule in opening:
            if rule.spec.when and label in (rule.spec.when.seen or ()):
                for name in sorted(rule.operations):
                    yield Widening("seen", rule.id, None, text, operation=name)


def unprotected_files(old: Project, new: Project) -> Iterator[Widening]:
    """Widenings from a changed tool, whose files are protected only while it declares them."""
    for name in old.sites:
        site, kept = old.sites[name], new.sites.get(name)
        if kept and kept.tool.config == site.tool.config:
            continue
        adapter = find_adapter(site.tool.adapter)
        has_secret_file = any(kind == "file" for kind, _ in references(site.tool.config))
        # Asking the adapter can read a file or a secret, which an uploaded project may not name.
        if has_secret_file or not old.is_trusted or adapter.sources(site) or adapter.guarded(site):
            for operation in new.policy.registry.operations.values():
                if any(template.type == PATH for template in operation.templates):
                    yield Widening("protection", name, operation=operation.name)

"""Whether a recorded call meets other protected files under a candidate than it did then."""

from functools import lru_cache
from pathlib import PurePosixPath

from reachgate.adapters import find_adapter
from reachgate.adapters.base import Adapter
from reachgate.base.enums import Reason
from reachgate.base.values import canonical, leaves
from reachgate.policy.call import Call
from reachgate.policy.policy import Policy
from reachgate.policy.references import Resolver
from reachgate.policy.resources import PATH, PROGRAM
from reachgate.policy.rules.patterns import fold
from reachgate.project.project import Project


@lru_cache(maxsize=32)
def protection_inputs(policy: Policy) -> frozenset[str]:
    """The declarations that can name a protected file, each as text."""
    declared = policy.declarations
    found = {canonical([declared.settings.database, sorted(declared.key_sets or ())])}
    texts = [declared.settings.model_dump(mode="json")]
    for tool in declared.tools.values():
        adapter = find_adapter(tool.adapter)
        texts.append(tool.config)
        if tool.code or any(_overrides(adapter, name) for name in ("sources", "guarded")):
            bindings = [
                spec.model_extra for spec in tool.operations.values() if adapter.takes_files
            ]
            found.add(canonical([tool.root, tool.config, bindings, sorted(tool.code or ())]))
    return frozenset(found | {str(text) for text in leaves(texts) if "${file:" in str(text)})


def _overrides(adapter: type[Adapter], method: str) -> bool:
    return any(method in vars(each) for each in adapter.__mro__ if each is not Adapter)


def protection_doubt(
    past: Project, candidate: Project, call: Call, resolve: Resolver
) -> str | None:
    """Why the call may gain or lose a `protected` refusal. Paths are resolved as they are now."""
    before, after = protection_inputs(past.policy), protection_inputs(candidate.policy)
    if before == after or call.operation is None:
        return None
    if call.fault and call.fault.reason is Reason.PROTECTED:
        is_kept = (
            _is_protected(candidate, call, resolve) if candidate.is_trusted else before <= after
        )
        return None if is_kept else "it named a protected file, which may no longer be protected"
    site = candidate.sites[call.operation.tool.name]
    adapter = find_adapter(site.tool.adapter)
    names_files = adapter.takes_files or any(r.type in (PATH, PROGRAM) for r in call.resources)
    if call.fault:
        return None
    if candidate.is_trusted:
        is_new = (names_files or adapter.local_folders(site)) and _is_protected(
            candidate, call, resolve
        )
        is_new = is_new and not _is_protected(past, call, resolve)
    else:
        is_new = _may_be_named(call, after - before)
    return "it touched a file that may now be protected" if is_new else None


def _is_protected(project: Project, call: Call, resolve: Resolver) -> bool:
    fault = project.prepare(call.agent_id, call.name, call.checked, resolve).fault
    return fault is not None and fault.reason is Reason.PROTECTED


def _may_be_named(call: Call, declarations: frozenset[str]) -> bool:
    """Whether new declarations may protect a path of the call, judged with no look at a file."""
    paths = (p for each in call.resources for p in (each, *each.parts) if p.type == PATH)
    text = fold(" ".join(declarations))
    for path in paths if declarations else ():
        name = PurePosixPath(fold(path.name or "."))
        is_named = any(PurePosixPath(part).stem in text for part in name.parts)
        if path.subtree or is_named or name.suffix == ".py":
            return True
    return False

"""A project: a policy, and the folder that its tools work in."""

import copy
import itertools
import logging
import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from reachgate.adapters import find_adapter
from reachgate.adapters.base import Functions, Site
from reachgate.base.enums import Action, Reason, Verdict
from reachgate.base.errors import Misuse, Refused
from reachgate.base.secrets import Secrets, references, secret_file
from reachgate.base.text import quote
from reachgate.base.values import Selector, as_text, leaves, plain
from reachgate.base.variables import DATABASE_VARIABLE
from reachgate.policy.arguments.normalise import read_arguments
from reachgate.policy.call import Call
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.inputs import build_call, new_run_facts
from reachgate.policy.operations import Operation
from reachgate.policy.personal.echoes import HiddenValue
from reachgate.policy.personal.reveal import normalise_revealed, tokens_in
from reachgate.policy.policy import Policy
from reachgate.policy.references import Resolver, in_empty_run
from reachgate.policy.resources import PATH, PROGRAM, Resource, ResourcePattern, Template, bounded
from reachgate.policy.rules.patterns import fold
from reachgate.policy.users import GivenUser, read_user
from reachgate.project.arguments import refuse_protected
from reachgate.project.code import ReviewedCode, key_sets, root_target, tool_code
from reachgate.project.documents import Case
from reachgate.project.links import Segments, near_root, split_patterns
from reachgate.project.loading import Loader
from reachgate.project.paths import Root, only_lists
from reachgate.project.problems import Problem
from reachgate.project.protection import Protection, protected_refusal
from reachgate.project.rechecking import load_errors
from reachgate.project.snapshot import (
    is_earlier_format,
    read_positions,
    read_snapshot,
    revision_of,
    write_snapshot,
)

log = logging.getLogger("reachgate")

MAX_SECRET_VALUES = 256
"""The most secret values in one call. Its record and result are searched for each."""
_PUBLISH_AGAIN = (
    "An earlier version published this policy, and a part that this operation depends on is no "
    "longer accepted as safe. Its owner must correct what `reachgate check` reports, and publish "
    "again."
)


class Project:
    """A loaded policy with its folder. It prepares calls, and can decide one with no store."""

    is_trusted = True
    """False for a project that was uploaded and has not been reviewed."""

    def __init__(
        self,
        folder: Path,
        policy: Policy,
        functions: Functions | None = None,
        cases: Sequence[tuple[Case, str]] = (),
        warnings: Sequence[Problem] = (),
        files: Sequence[Path] = (),
    ) -> None:
        self.folder = folder
        self.policy = policy
        self.cases = cases
        """The test cases, each with its `FILE:LINE`."""
        self.warnings = warnings
        tools = policy.declarations.tools
        self.sites = {name: Site(tool, folder, functions or {}) for name, tool in tools.items()}
        self.load_errors: Mapping[str, str] = {}
        """By operation, why a published revision would no longer load. Its calls are refused."""
        self.positions: Mapping[str, str] = {}
        """The `FILE:LINE` of each agent and limit by its id, and of each `ID#shares_with`."""
        self._files = files
        self._references: dict[str, Sequence[str]] = {}
        self._reviewed_code: dict[str, ReviewedCode] = {}
        self._has_reviewed_roots = False
        self._reviewed_keys: ReviewedCode | None = None

    @classmethod
    def load(cls, folder: str | os.PathLike[str] = ".", functions: Functions | None = None) -> Self:
        """Read and check a project folder. Raises ProjectError with every problem in it."""
        loader = Loader(Path(folder).resolve(), functions or {})
        loader.load()
        return cls.from_loader(loader)

    @classmethod
    def from_loader(cls, loader: Loader) -> Self:
        """The project of a finished load. Raises the load's ProjectError, if it had one."""
        if loader.error:
            raise loader.error
        assert loader.policy is not None
        policy, files = loader.policy, list(map(Path, loader.stamps))
        project = cls(loader.folder, policy, loader.functions, loader.cases, loader.problems, files)
        project.positions = dict(loader.positions())
        return project

    def decide(
        self,
        agent: str,
        operation: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        request: str | None = None,
        context: Mapping[str, Any] | None = None,
        user: GivenUser = None,
        at: datetime | None = None,
    ) -> Decision:
        """The decision on the first call of a new run. It calls no tool and reads no store.

        Raises Misuse only for a request, a context or a user that no run could be opened with.
        """
        if at is not None and at.tzinfo is None:
            at = at.replace(tzinfo=self.policy.zone)
        facts = new_run_facts(at or datetime.now(UTC))
        if request is not None or context is not None or user is not None:
            facts = new_run_facts(facts.now, *run_inputs(request, context), read_user(user))
        return decide(self.policy, self.prepare(agent, operation, arguments, facts.resolve), facts)

    def prepare(
        self,
        agent_id: str,
        name: str,
        given: object,
        resolve: Resolver = in_empty_run,
        tokens: Mapping[str, HiddenValue] | None = None,
    ) -> Call:
        """Find the operation, normalise the arguments and derive the resources. Never raises.

        `resolve` gives the run's values for the bound arguments, and `tokens` for revealed ones.
        """
        call = build_call(self.policy, agent_id, name, {})
        operation = call.operation
        try:
            call.arguments = call.checked = arguments = read_arguments(given)
            if operation is not None:
                if operation.name in self.load_errors:
                    raise Refused(_PUBLISH_AGAIN, Reason.DISABLED)
                call.references = self.references(operation)
                arguments = operation.parameters.with_own_names(arguments)
                call.arguments = call.checked = arguments
                adapter, nulls = find_adapter(operation.tool.adapter), call.dropped_nulls
                nulls += adapter.unsent_nulls(operation, arguments)
                if operation.spec.reveal:
                    used = tokens_in(operation, arguments)
                    call.revealed = {t: value for t, value in (tokens or {}).items() if t in used}
                    arguments = normalise_revealed(
                        operation, arguments, resolve, call.revealed, nulls
                    )
                else:
                    arguments = operation.parameters.normalise(arguments, resolve, nulls)
                call.arguments = call.checked = arguments
                self._derive_resources(call, operation)
        except Refused as fault:
            call.fault = fault
        except Exception as error:  # Such a call must still be refused, and recorded.
            # Only the error's type is logged: its text can quote a secret argument.
            log.error("A call of %s could not be checked: %s", quote(name), type(error).__name__)
            call.fault = Refused(f"They could not be checked ({type(error).__name__}).")
        if operation and (changed := self.unreviewed_code(operation.tool.name)):
            cause = f"Its file {quote(changed[0])} is not the one that was reviewed. Tell the user."
            call.fault = Refused(cause, Reason.DEFINITION_CHANGED)
        if call.secret:
            _limit_secret_values(call)
        return call

    def references(self, operation: Operation) -> Sequence[str]:
        """What a call of this operation needs of its run, such as `context.tenant`."""
        if operation.name not in self._references:
            adapter, site = find_adapter(operation.tool.adapter), self.sites[operation.tool.name]
            self._references[operation.name] = [
                *operation.spec.bind.values(),
                *adapter.references(site, operation),
            ]
        return self._references[operation.name]

    def can_prepare(self, name: str) -> bool:
        """Whether `prepare` can tell what a call of this operation touches."""
        return True

    def needs_thread_to_prepare(self, name: str) -> bool:
        """Whether preparing may parse a statement or look at many files, and so needs a thread."""
        operation = self.policy.registry.find(name)
        if operation is None:
            return False
        adapter, paths = find_adapter(operation.tool.adapter), _path_templates(operation)
        if operation.spec.derived or adapter.takes_files:
            return True
        if paths and (not adapter.filters or self._path_patterns[operation.tool.name]):
            return True
        return any(
            t.subtree or operation.action is not Action.READ or _takes_a_list(operation, t)
            for t in paths
        )

    @cached_property
    def snapshot(self) -> str:
        """The declarations as text, to store."""
        return write_snapshot(self.policy.declarations, self.positions)

    @cached_property
    def revision(self) -> str:
        return revision_of(self.snapshot)

    @classmethod
    def from_snapshot(cls, folder: Path, snapshot: str, functions: Functions | None = None) -> Self:
        """Rebuild a stored revision. It was checked when it was made, and needs no live system."""
        project = cls(folder, Policy(read_snapshot(snapshot)), functions)
        project.snapshot, project.positions = snapshot, read_positions(snapshot)
        return project

    @classmethod
    def to_enforce(cls, folder: Path, snapshot: str, functions: Functions | None = None) -> Self:
        """Rebuild a stored revision for new calls. The parts that no longer load will not run."""
        project = cls.from_snapshot(folder, snapshot, functions)
        project.load_errors = load_errors(project.policy, folder)
        return project

    def with_policy(self, policy: Policy) -> Self:
        """A copy with other rules. Its tools, and all that was reviewed of them, stay the same."""
        project = copy.copy(self)
        for name, member in vars(Project).items():
            if isinstance(member, cached_property):
                vars(project).pop(name, None)
        project.policy = policy
        return project

    def require_reviewed_code(self) -> None:
        """From now on, refuse the calls of a tool whose code or root is not this revision's."""
        self._has_reviewed_roots = not is_earlier_format(self.snapshot)
        for name, site in self.sites.items():
            if site.tool.code is not None:
                self._reviewed_code[name] = ReviewedCode(site.tool.code, partial(tool_code, site))
        if (reviewed := self.policy.declarations.key_sets) is not None:
            read = partial(key_sets, self.folder, self.policy.settings)
            self._reviewed_keys = ReviewedCode(reviewed, read)

    def unreviewed_code(self, tool: str) -> Sequence[str]:
        """The tool's files that must not be used, as they differ from the live revision's."""
        site = self.sites.get(tool)
        if site and self._has_reviewed_roots and root_target(site) != site.tool.root_target:
            return [str(site.tool.root)]
        reviewed = self._reviewed_code.get(tool)
        return reviewed.changed() if reviewed else ()

    def unreviewed_key_sets(self) -> Sequence[str]:
        """The JWKS files that must not be used, as they differ from the live revision's."""
        return self._reviewed_keys.changed() if self._reviewed_keys else ()

    def root(self, tool: str) -> Root:
        site = self.sites[tool]
        adapter, patterns = find_adapter(site.tool.adapter), self._path_patterns[tool]
        protection = self.protection.for_commands if adapter.takes_files else self.protection
        return Root(adapter.root(site), protection, patterns, unconfined=not adapter.filters)

    @cached_property
    def _path_patterns(self) -> dict[str, Segments]:
        """The path patterns of each tool's denies, asks and labels."""
        found = {
            name: split_patterns(ResourcePattern(text, restricts=True) for text in s.tool.labels)
            for name, s in self.sites.items()
        }
        operations = self.policy.registry.operations
        for rule in self.policy.rules:
            if rule.effect is not Verdict.ALLOW and (patterns := split_patterns(rule.patterns)):
                for tool in {operations[name].tool.name for name in rule.operations}:
                    found[tool] |= near_root(patterns) if rule.is_from_preset else patterns
        return found

    @cached_property
    def protection(self) -> Protection:
        settings = self.policy.settings
        secrets = references([settings.model_dump(), *(s.tool.config for s in self.sites.values())])
        files = [secret_file(name) for kind, name in secrets if kind == "file"]
        urls = settings.database, os.environ.get(DATABASE_VARIABLE, "")
        for url in map(Secrets(self.folder).peek, urls):
            if url.startswith("sqlite:///"):
                database = os.path.expanduser(url.removeprefix("sqlite:///"))  # noqa: PTH111
                files += [Path(database + suffix) for suffix in ("", "-wal", "-shm", "-journal")]
        modules: list[Path] = []
        scripts: list[Path] = []
        repositories: dict[Path, str] = {}
        for site in self.sites.values():
            adapter = find_adapter(site.tool.adapter)
            modules += adapter.sources(site)
            scripts += map(Path, site.tool.code or ())
            if site.tool.adapter == "git":
                repositories |= dict.fromkeys(adapter.guarded(site), site.tool.name)
            else:
                (scripts if adapter.takes_files else files).extend(adapter.guarded(site))
        files += [*self._files, *map(Path, self.policy.declarations.key_sets or ())]
        files = [self.folder / path for path in files]
        scripts = [self.folder / path for path in (*scripts, *modules)]
        return Protection(self.folder, files, scripts, modules, repositories)

    def _derive_resources(self, call: Call, operation: Operation) -> None:
        adapter, site = find_adapter(operation.tool.adapter), self.sites[operation.tool.name]
        given = call.arguments
        adapter.vet(site, operation, given)
        resources = operation.fixed_resources or self._resolved_resources(call, operation)
        if files := adapter.file_arguments(site, operation, given):
            look_inside = self.policy.depends_on_folder_contents(operation)
            parts = self.root(site.tool.name).operands(files, look_inside=look_inside)
            first = resources[0]._replace(parts=(*resources[0].parts, *parts))
            resources = (first, *resources[1:])
        if folders := adapter.local_folders(site):
            unmapped = call.arguments
            for selector in filter(None, (t.whole for t in _path_templates(operation))):
                unmapped = selector.rewrite(unmapped, lambda _: None)
            refuse_protected(unmapped, folders, self.protection)
        call.resources = resources

    def _resolved_resources(self, call: Call, operation: Operation) -> tuple[Resource, ...]:
        """What a call touches. The paths among its arguments are replaced by resolved ones."""
        tool, action = operation.tool, operation.action
        if operation.spec.derived and not (adapter := find_adapter(tool.adapter)).has_root:
            rules = self.policy.restrictions(tool.name)
            found = adapter.rootless_resources(
                operation, call.arguments, self.protection.refuse, rules
            )
            return tuple(bounded(found))
        if operation.spec.derived:
            site = self.sites[tool.name]
            resources = find_adapter(tool.adapter).resources(site, operation, call.arguments)
        else:
            templates = operation.templates
            resources = bounded(r for t in templates for r in t.resources(call.arguments, action))
        if any(resource.type in (PATH, PROGRAM) for resource in resources):
            root = self.root(tool.name)
            for program in (resource for resource in resources if resource.type == PROGRAM):
                _check_program(root, program)
            resources = root.resolve_all(
                resources,
                look_inside=self.policy.depends_on_folder_contents(operation),
                only_lists=only_lists(operation),
            )
            for selector in filter(None, (t.whole for t in _path_templates(operation))):
                call.checked = selector.rewrite(call.checked, lambda path: root.name(as_text(path)))
                call.arguments = selector.rewrite(
                    call.arguments, lambda path: root.argument(as_text(path), action)
                )
        return tuple(resources) if len(resources) == 1 else tuple(dict.fromkeys(resources))


def _check_program(root: Root, program: Resource) -> None:
    """Refuse the gateway's own program, and a program that is given a protected file."""
    name = fold((program.name or "").replace("\\", "/").rpartition("/")[2])
    if name.removesuffix(".exe") == "reachgate":
        raise Refused("No agent can run the gateway's own program.", Reason.PROTECTED)
    for part in program.parts:
        if part.type == PATH and root.protects(part):
            raise protected_refusal(part.name)


def _path_templates(operation: Operation) -> list[Template]:
    return [template for template in operation.templates if template.type == PATH]


def run_inputs(request: object, context: object) -> tuple[list[str], dict[str, Any]]:
    """The messages and the context that a run starts with, as plain values. Raises Misuse."""
    if not isinstance(request, str | None) or not isinstance(context, Mapping | None):
        raise Misuse("A run's request is text, and its context a mapping.")
    try:
        return plain([request] if request else []), plain(context or {})
    except ValueError as error:
        raise Misuse(f"What was given for the run is {error}.") from None


def _takes_a_list(operation: Operation, template: Template) -> bool:
    shapes = (operation.parameters.shape.at(selector) for selector in template.selectors)
    return "[]" in template.text or any(shape and "array" in shape.types for shape in shapes)


def _limit_secret_values(call: Call) -> None:
    found = [Selector(name).select(call.arguments) for name in call.secret]
    if next(itertools.islice(leaves(found), MAX_SECRET_VALUES, None), None) is not None:
        call.arguments = call.checked = {}
        call.resources = ()
        call.fault = Refused(f"One call can hold at most {MAX_SECRET_VALUES} secret values.")

"""A project: a policy, and the folder that its tools stand in."""

import hashlib
import itertools
import json
import logging
import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from reachgate.adapters import find_adapter
from reachgate.adapters.base import Functions, Site
from reachgate.base.enums import Action, Reason
from reachgate.base.errors import Misuse, Refused
from reachgate.base.secrets import Mask, Secrets, references, secret_file, written_out
from reachgate.base.text import quote
from reachgate.base.values import Selector, as_text, leaves, plain
from reachgate.policy.arguments.normalise import read_arguments
from reachgate.policy.call import Call
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.declarations import Declarations
from reachgate.policy.facts import Facts
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.resources import PATH, PROGRAM, Resource, Template, bounded
from reachgate.policy.rules.patterns import fold
from reachgate.project.documents import Case
from reachgate.project.layout import DATABASE_VARIABLE
from reachgate.project.loading import Loader
from reachgate.project.paths import Root
from reachgate.project.problems import Problem
from reachgate.project.protection import Protection

log = logging.getLogger("reachgate")

MAX_SECRET_VALUES = 256
"""Each is looked for in all that the call records and returns."""


class Project:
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
        """Each with its `FILE:LINE`."""
        self.warnings = warnings
        tools = policy.declarations.tools
        self.sites = {name: Site(tool, folder, functions or {}) for name, tool in tools.items()}
        self._files = files

    @classmethod
    def load(cls, folder: str | os.PathLike[str] = ".", functions: Functions | None = None) -> Self:
        """Read and check a project folder. Raises ProjectError with every problem in it."""
        return cls.load_with(Loader(Path(folder).resolve(), functions or {}))

    @classmethod
    def load_with(cls, loader: Loader) -> Self:
        policy = loader.load()
        files = list(map(Path, loader.stamps))
        return cls(loader.folder, policy, loader.functions, loader.cases, loader.problems, files)

    def decide(
        self,
        agent: str,
        operation: str,
        arguments: Mapping[str, Any] | str | None = None,
        *,
        request: str | None = None,
        context: Mapping[str, Any] | None = None,
        at: datetime | None = None,
    ) -> Decision:
        """The decision on the first call of a new run. It calls no tool and reads no store.

        Raises Misuse only for a request or a context that no run could be opened with.
        """
        if at is not None and at.tzinfo is None:
            at = at.replace(tzinfo=self.policy.zone)
        facts = Facts(at or datetime.now(UTC))
        if request is not None or context is not None:
            facts.request, facts.context = opening(request, context)
        return decide(self.policy, self.prepare(agent, operation, arguments), facts)

    def prepare(self, agent_id: str, name: str, given: object) -> Call:
        """Find the operation, normalise the arguments and derive the resources. Never raises."""
        operation = self.policy.registry.find(name)
        call = Call(agent_id, operation.name if operation else str(name), operation, {}, {})
        try:
            call.arguments = call.checked = arguments = read_arguments(given)
            if operation is not None:
                call.arguments = call.checked = operation.parameters.normalise(arguments)
                self._derive_resources(call, operation)
        except Refused as fault:
            call.fault = fault
        except Exception as error:  # Such a call must still be refused, and recorded.
            # Only the kind is told: an error's own text can quote an argument that is secret.
            log.error("A call of %s could not be checked: %s", quote(name), type(error).__name__)
            call.fault = Refused(f"They could not be checked ({type(error).__name__}).")
        call.secret = self.policy.registry.secret_arguments(operation)
        if call.secret:
            _bound_secrets(call)
        return call

    def prepares_slowly(self, name: str) -> bool:
        """Whether preparing may parse a statement or look at many files, and so needs a thread."""
        operation = self.policy.registry.find(name)
        return operation is not None and (
            operation.spec.derived
            or any(
                t.type == PATH
                and (
                    t.subtree or operation.action is not Action.READ or _takes_a_list(operation, t)
                )
                for t in operation.templates
            )
        )

    @cached_property
    def snapshot(self) -> str:
        """The declarations as JSON text, to store. A credential that is written out is masked."""
        declared = self.policy.declarations.model_dump(mode="json", exclude_unset=True)
        holders = [
            (declared, "settings"),
            *((tool, "config") for tool in declared["tools"].values()),
        ]
        for holder, key in holders:
            if key in holder:
                holder[key] = Mask(secret for _, secret in written_out(holder[key]))(holder[key])
        return json.dumps(declared, ensure_ascii=False)

    @cached_property
    def revision(self) -> str:
        return revision_of(self.snapshot)

    @classmethod
    def from_snapshot(cls, folder: Path, snapshot: str, functions: Functions | None = None) -> Self:
        """A stored revision. It was checked when it was made, and needs no live system."""
        project = cls(folder, Policy(Declarations.model_validate_json(snapshot)), functions)
        project.snapshot = snapshot
        return project

    def root(self, tool: str) -> Root:
        return Root(self.sites[tool].root or self.folder, self.protection)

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
        for site in self.sites.values():
            adapter = find_adapter(site.tool.adapter)
            modules += adapter.sources(site)
            files += adapter.guarded(site)
        files += [*self._files, *modules]
        return Protection(self.folder, [self.folder / path for path in files], modules)

    def _derive_resources(self, call: Call, operation: Operation) -> None:
        tool = operation.tool
        adapter, site = find_adapter(tool.adapter), self.sites[tool.name]
        adapter.vet(site, operation, call.arguments)
        if operation.fixed_resources:
            call.resources = operation.fixed_resources
            return
        if operation.spec.derived:
            resources = adapter.resources(site, operation, call.arguments)
        else:
            resources = bounded(
                resource
                for template in operation.templates
                for resource in template.resources(call.arguments, operation.action)
            )
        for resource in resources:
            if resource.type == PROGRAM:
                self._vet_program(tool.name, resource)
        if any(resource.type == PATH for resource in resources):
            root = self.root(tool.name)
            resources = root.settle(resources, look_inside=self.policy.looks_inside(operation))
            given = call.arguments
            for template in operation.templates:
                if template.type == PATH and (selector := template.whole):
                    call.arguments = selector.rewrite(
                        call.arguments, lambda path: str(root.resolve(as_text(path)))
                    )
                    given = selector.rewrite(given, lambda path: root.name(as_text(path)))
            call.checked = given
        call.resources = (
            tuple(resources) if len(resources) == 1 else tuple(dict.fromkeys(resources))
        )

    def _vet_program(self, tool: str, program: Resource) -> None:
        """Its parts can be the paths that its operands name."""
        name = fold((program.name or "").replace("\\", "/").rpartition("/")[2])
        if name.removesuffix(".exe") == "reachgate":
            raise Refused("No agent can run the gateway's own program.", Reason.PROTECTED)
        if operands := [p for p in program.parts if p.type == PATH and p.action is Action.READ]:
            self.root(tool).settle(operands, look_inside=False)


def opening(request: object, context: object) -> tuple[list[str], dict[str, Any]]:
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


def _bound_secrets(call: Call) -> None:
    found = [Selector(name).select(call.arguments) for name in call.secret]
    if next(itertools.islice(leaves(found), MAX_SECRET_VALUES, None), None) is not None:
        call.arguments = call.checked = {}
        call.resources = ()
        call.fault = Refused(f"One call can hold at most {MAX_SECRET_VALUES} secret values.")


def revision_of(snapshot: str) -> str:
    """A revision is named by its content."""
    return hashlib.sha256(snapshot.encode()).hexdigest()[:20]

"""A project that was sent to a server, which must not trust it until it has been reviewed.

An upload is a revision's snapshot: data, with every schema already derived. The server imports
none of its code, resolves none of its secrets, and opens no file or folder that only it names.
"""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from reachgate.adapters import BUILT_IN, find_adapter
from reachgate.adapters.base import Site
from reachgate.adapters.errors import Unusable
from reachgate.base.errors import Misuse, Refused
from reachgate.base.text import clip, quote
from reachgate.policy.call import Call
from reachgate.policy.declarations import Declarations
from reachgate.policy.declarations.tools import CodeFile, OperationSpec, ToolSpec
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.resources import PATH, PROGRAM
from reachgate.project.code import code_file, digest_of, key_set_file, read_code, tool_code
from reachgate.project.lint import lint
from reachgate.project.lint.cache import LintCache
from reachgate.project.project import Project
from reachgate.project.protection import Protection
from reachgate.project.snapshot import read_positions, read_snapshot
from reachgate.project.validation import validated, validation_messages

MAX_UPLOAD_BYTES = 16 << 20
_PREPARED_IN_MEMORY = {"python", "http", "sql", "git", "github", "gitlab", "jira", "agents"}
"""The adapters that name no folder of their own to prepare a call in."""
_CHECKED_WHEN_LIVE = {"python", "command"}
"""The adapters that open a module or look for a program, to check a declared operation."""
_FREELY_EDITED = {"agents", "claude_code", "coding", "github", "gitlab", "jira"}
_FIXED_KEYS = {"parameters", "resources", "derived"}


@dataclass(frozen=True)
class Upload:
    """A project, as it is sent."""

    snapshot: str
    files: dict[str, str] = field(default_factory=dict)
    """By digest and in Base64, each file of code or keys whose text in the snapshot is masked."""

    @staticmethod
    def of(project: Project) -> "Upload":
        declared = project.policy.declarations
        masked = {file.digest for _, file, _ in _code_files(declared) if not _is_whole(file)}
        paths = [project.folder / name for name in declared.key_sets or ()]
        paths += (Path(path) for site in project.sites.values() for path in tool_code(site).stamps)
        contents = {digest_of(content): content for content in filter(None, map(read_code, paths))}
        files = {key: base64.b64encode(contents[key]).decode() for key in masked & contents.keys()}
        return Upload(project.snapshot, files)

    def checked(self, in_force: Project) -> "UploadedProject":
        """Check all that needs no file. Raises Misuse with the first problem."""
        if len(self.snapshot) + sum(map(len, self.files.values())) > MAX_UPLOAD_BYTES:
            raise Misuse(f"An uploaded project is at most {MAX_UPLOAD_BYTES >> 20} MiB.")
        try:
            declared = read_snapshot(self.snapshot)
            for problem in _problems(declared, self.files):
                raise Misuse(problem)
            project = UploadedProject(in_force.folder, Policy(declared), in_force)
            project.positions = read_positions(self.snapshot)
            for finding in lint(project.policy, project.folder, LintCache(project.policy)):
                if not finding.warning:
                    raise Misuse(f"{'.'.join(map(str, finding.keys))}: {finding.message}")
            _ = project.revision
        except ValidationError as error:
            keys, message = next(validation_messages(Declarations, error))
            cause = f"{'.'.join(map(str, keys))}: {message}"
        except (Misuse, Unusable) as error:
            cause = str(error)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            cause = f"It is not a revision that this version can read ({type(error).__name__})."
        else:
            return project
        raise Misuse(f"The server refuses this project. {clip(cause, 1000)}")


class UploadedProject(Project):
    """A project that looks only at those folders of the server that the one in force names too."""

    is_trusted = False

    def __init__(self, folder: Path, policy: Policy, in_force: Project | None = None) -> None:
        super().__init__(folder, policy)
        self._in_force = in_force or Project(folder, Policy(Declarations()))

    @cached_property
    def protection(self) -> Protection:
        return self._in_force.protection

    def can_prepare(self, name: str) -> bool:
        operation = self.policy.registry.find(name)
        if operation is None or _is_prepared_in_memory(operation):
            return True
        known = self._in_force.policy.registry.operations.get(operation.name)
        if known is None or not self._is_in_force(operation.tool):
            return False
        return known.spec.model_extra == operation.spec.model_extra

    @property
    def names_nothing_new(self) -> bool:
        """Whether a gateway can decide calls under it with no file or secret of its own naming."""
        declared = self.policy.declarations
        return (
            declared.settings == self._in_force.policy.settings
            and all(map(self._is_in_force, declared.tools.values()))
            and all(map(self.can_prepare, self.policy.registry.operations))
        )

    def _is_in_force(self, tool: ToolSpec) -> bool:
        known = self._in_force.policy.declarations.tools.get(tool.name)
        keys = {"adapter", "root", "config"}
        return known is not None and known.model_dump(include=keys) == tool.model_dump(include=keys)

    def _derive_resources(self, call: Call, operation: Operation) -> None:
        if not self.can_prepare(operation.name):
            raise Refused("Its files are not looked at until this revision has been reviewed.")
        super()._derive_resources(call, operation)


def _is_prepared_in_memory(operation: Operation) -> bool:
    tool = operation.tool
    is_remote_server = tool.adapter == "mcp" and "url" in tool.config
    return (
        (tool.adapter in _PREPARED_IN_MEMORY or is_remote_server)
        and tool.root is None
        and not any(template.type in (PATH, PROGRAM) for template in operation.templates)
    )


def _problems(declared: Declarations, files: Mapping[str, str]) -> Iterator[str]:
    """What loading the files would have refused, or would never have made."""
    names = [(name, tool.name) for name, tool in declared.tools.items()]
    names += ((id, spec.id) for id, spec in declared.agents.items())
    names += ((id, spec.id) for id, spec in declared.teams.items())
    yield from (f"{quote(own)} is listed as {quote(key)}." for key, own in names if key != own)
    for name, tool in declared.tools.items():
        yield from (f"tools.{name}: {problem}" for problem in _tool_problems(tool))
    for name, file, is_key_set in _code_files(declared):
        if is_key_set or not _is_whole(file):
            content = base64.b64decode(files.get(file.digest, ""))
            if file.text is not None and file != (key_set_file if is_key_set else code_file)(
                content
            ):
                yield f"The text of {quote(name)} is not that of the file which its digest names."


def _tool_problems(tool: ToolSpec) -> Iterator[str]:
    try:
        adapter = find_adapter(tool.adapter)
    except LookupError as error:
        raise Misuse(str(error)) from None
    validated(adapter.Config, tool.config)
    for name, spec in tool.operations.items():
        if spec.model_extra:
            validated(adapter.Binding, spec.model_extra)
        if tool.adapter == "python" and not spec.parameters:
            yield f"{name} has no parameters, and only its code could tell them."
    for name, own in _as_the_adapter_makes(tool).items():
        sent = tool.operations.get(name)
        if sent and sent.model_dump(include=_FIXED_KEYS) != own.model_dump(include=_FIXED_KEYS):
            yield f"{name} is not what its adapter makes. Use the server's version of reachgate."


def _as_the_adapter_makes(tool: ToolSpec) -> dict[str, OperationSpec]:
    """The tool's operations from its adapter, as far as that opens no file."""

    def complete(operations: dict[str, OperationSpec]) -> dict[str, OperationSpec]:
        site = Site(tool.model_copy(update={"operations": operations}), Path())
        return find_adapter(tool.adapter).operations(site)

    if tool.adapter == "command":
        from reachgate.adapters.command import EXEC

        return {"exec": EXEC}
    if tool.adapter not in {*BUILT_IN} - _CHECKED_WHEN_LIVE - _FREELY_EDITED:
        return {}
    built_in = complete({})

    def as_written(spec: OperationSpec) -> OperationSpec:
        """A declared statement without the `table` and `column` that loading puts first."""
        return spec.model_copy(update={"resources": spec.resources[2:], "derived": False})

    return complete(
        {
            name: as_written(spec) if spec.derived else spec
            for name, spec in tool.operations.items()
            if name not in built_in
        }
    )


def _code_files(declared: Declarations) -> Iterator[tuple[str, CodeFile, bool]]:
    """Each file besides YAML: its name, what is kept of it, and whether it is a key set."""
    for tool in declared.tools.values():
        yield from ((name, file, False) for name, file in (tool.code or {}).items())
    yield from ((name, file, True) for name, file in (declared.key_sets or {}).items())


def _is_whole(file: CodeFile) -> bool:
    """Whether a file's text needs no proof: it has none, or its digest is the text's."""
    return file.text is None or digest_of(file.text.encode()) == file.digest

"""The interface between the gateway and a kind of system."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from reachgate.base.enums import Action
from reachgate.base.secrets import Secrets
from reachgate.base.tool_results import MAX_RESULT_BYTES as MAX_RESULT_BYTES
from reachgate.policy.declarations.base import Declared
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec
from reachgate.policy.operations import Operation
from reachgate.policy.references import resolve
from reachgate.policy.resources import Resource
from reachgate.policy.rules.rule import Rule
from reachgate.policy.users import User

if TYPE_CHECKING:
    from reachgate.adapters.login.accounts import Account, ToolLogin

tool_log = logging.getLogger("reachgate.tools")
"""The log for text that a tool wrote. The gateway redacts the personal data in it."""

Functions = Mapping[str, Callable[..., Any]]
Progress = Callable[[float, float | None, str | None], Awaitable[None]]
"""A callback that gets a call's progress, its total and a message."""


@dataclass(frozen=True)
class Site:
    """A tool and its project's folder: all that an adapter knows without contacting anything."""

    tool: ToolSpec
    folder: Path
    """The project's folder. Relative paths start here."""
    functions: Functions = field(default_factory=dict)
    """What the host program passed to `Gateway.open`, by the operation's full name."""

    @property
    def root(self) -> Path | None:
        """The tool's root folder with links followed, or None if it has no root."""
        root = self.tool.root
        return None if root is None else (self.folder / Path(root).expanduser()).resolve()

    def folders(self, working: Path) -> list[Path]:
        """The tool's working folder, its root and the project's folder, each once."""
        return list(dict.fromkeys(filter(None, (working, self.root, self.folder))))


class Standing(Enum):
    """What the rules of one operation say about one resource."""

    ALLOWED = auto()
    BARRED = auto()
    """A deny or an ask fires on it, or it is protected."""
    UNCOVERED = auto()
    """The agent may use the operation, but no allow covers this."""
    UNMENTIONED = auto()
    """The agent has no allow, ask or grant on the operation at all."""


@dataclass(frozen=True)
class FileLimits:
    """What a program that runs for one call must not reach. All paths are absolute."""

    protected: Sequence[Path] = ()
    """The project's policy, secrets and databases."""
    policy: Sequence[Path] = ()
    """Those of them that hold the policy, which is often committed."""
    code: Sequence[Path] = ()
    """The protected modules and scripts."""
    code_folders: Sequence[Path] = ()
    """The folders in which a new file could be imported by a tool's module."""
    reserved: Mapping[Path, bool] = field(default_factory=dict)
    """The project's own names, which may not exist yet, and whether each is a folder."""
    denied: Mapping[Path, Action] = field(default_factory=dict)
    """What the agent's rules keep it from reading, or only from writing."""
    repositories: Mapping[Path, Action] = field(default_factory=dict)
    """The same, for the Git folders of `git` tools that the agent may not use freely."""
    denies_reading: Callable[[Path], bool] | None = None
    """The test behind `denied`, for a path that need not exist. None if no rule denies a read."""
    editable: Sequence[Path] = ()
    """The folders in which an agent can write files by another operation."""


class May(Protocol):
    """An adapter's way to ask the rules about more resources while a call runs."""

    def __call__(
        self,
        resource: str | Resource,
        action: Action = Action.READ,
        *,
        operation: str | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> bool:
        """Whether the agent may touch `type:name` without approval, to filter a listing.

        A `path` is named from the root, with links already followed. The rules are those of the
        running call, or of a sibling `operation` (its short name) with these `arguments`.
        A yes marks the run with the resource's labels. Safe to call from any thread.
        """

    def require(self, resource: Resource, operation: str | None = None) -> None:
        """Like a call of `may`, but raises `errors.Denied` with the rules' message for a no."""

    def standing(
        self,
        resource: Resource,
        operation: str | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> Standing:
        """The same question, answered in more detail. It marks nothing."""

    def allows_whole_folder(
        self, resource: Resource, operation: str, arguments: Mapping[str, Any]
    ) -> bool:
        """Whether a resource is allowed as part of the folder that the argument `path` names.

        It is not if the allow has a pattern for `path`, which each name must then match itself.
        """

    def restricting_rules(
        self, resource: Resource, operation: str, arguments: Mapping[str, Any]
    ) -> set[str]:
        """The ids of all the rules that deny the resource, or hold it for approval."""

    def protects(self, path: Path, *, subtree: bool = False) -> bool:
        """Whether a resolved path is, or with `subtree` holds, a file of the gateway's own."""

    def file_limits(self) -> FileLimits:
        """What to keep from a program that opens files itself. This can look at many files."""


@dataclass(frozen=True)
class Invocation:
    """One admitted call, as its adapter sees it."""

    operation: Operation
    arguments: Mapping[str, Any]
    """Normalised. An argument that is a whole `path` resource is absolute, with no links."""
    resources: Sequence[Resource]
    may: May
    timeout: float
    """Seconds for all attempts together. The gateway then cancels `call`."""
    request_id: str
    run_id: str
    progress: Progress | None = None
    caller_loop: asyncio.AbstractEventLoop | None = None
    """Where the host awaits the call, and so where its own async functions belong."""
    passing: Mapping[str, Any] = field(default_factory=dict)
    """What a server hands to the adapter of its own protocol, such as MCP's `_meta`."""
    paused: Callable[[], AbstractContextManager[object]] = nullcontext
    """A block in which the timeout stops, as while a person answers. Limit that wait yourself."""
    restrictions: Sequence[Rule] = ()
    """Every deny and ask on the tool's operations, for checking the names in them."""
    function_loop: Callable[[], asyncio.AbstractEventLoop] = asyncio.get_running_loop
    """Gives the loop for a tool's own async functions, when there is no `caller_loop`."""
    not_started: Callable[[], None] = lambda: None
    """Call it if the timeout comes while the call still waits for its turn. It is then refunded."""
    user: User | None = None
    """The person whom the run acts for."""
    context: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The run's context, with nothing masked."""
    restart_timeout: Callable[[], None] | None = None
    """Call it when the tool reports progress. None if the operation has its own `timeout`."""

    def resolve(self, reference: str) -> Any:
        """The value of a reference that the adapter's `references` lists, such as `user.id`."""
        return resolve(reference, self.context, self.user)


class Adapter(ABC):
    """The class methods describe a tool, and need no secret or connection. An instance is live.

    The gateway makes the instance at the tool's first call, uses it on one event loop only, and
    closes it when it stops or when the tool's `config`, `root` or sources change.
    """

    Config: ClassVar[type[Declared]] = Declared
    """The tool's `config`. It is checked with references as written, and again with secrets."""
    Binding: ClassVar[type[Declared]] = Declared
    """The keys that this adapter adds to an operation: `spec.model_extra`."""
    filters: ClassVar[bool] = True
    """False if it never asks `may`, which saves each call a look at the grants."""
    has_root: ClassVar[bool] = True
    """False if its derived operations reach files anywhere: see `rootless_resources`."""
    takes_files: ClassVar[bool] = False
    """True if it has `file_arguments`, so that preparing a call can look at many files."""
    direct_reads: ClassVar[Mapping[str, str]] = {}
    """For each search or diff, the operation that reads the same content. Its mask applies too."""
    masks_before_cutting: ClassVar[bool] = False
    """True if it applies `trim.mask` to a whole text before it returns only a part."""
    cancels_promptly: ClassVar[bool] = False
    """True if `call` ends as soon as it is cancelled, which saves each call a task."""
    drifts: ClassVar[bool] = False
    """True if an upstream can change its definitions: `changed` is then asked before each call."""
    checks_live: ClassVar[bool] = False
    """True if it has a `check` that asks the live system."""
    login: "ToolLogin | None" = None
    """An instance's OAuth login, to which the gateway gives its storage."""

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        """Every operation, with its action and parameters. Raises Unusable."""
        return dict(site.tool.operations)

    @classmethod
    def resources(
        cls, site: Site, operation: Operation, arguments: Mapping[str, Any]
    ) -> Sequence[Resource]:
        """What a call of a `derived` operation touches. Raises Refused if that cannot be told."""
        raise NotImplementedError

    @classmethod
    def rootless_resources(
        cls,
        operation: Operation,
        arguments: Mapping[str, Any],
        check_path: Callable[[Path, bool], None],
        restrictions: Sequence[Rule],
    ) -> Iterable[Resource]:
        """Like `resources`, for an adapter that has no root and so resolves paths itself.

        `check_path` raises Refused if a path is (or, with True, holds) a file of the gateway's.
        `restrictions` are the denies and asks that say which files in a folder matter.
        """
        raise NotImplementedError

    @classmethod
    def references(cls, site: Site, operation: Operation) -> Sequence[str]:
        """What a call needs of its run, such as `context.tenant`. A run without it is refused."""
        return ()

    @classmethod
    def unsent_nulls(cls, operation: Operation, arguments: Mapping[str, Any]) -> Sequence[str]:
        """The paths of the nulls that a request has no way to write. The model is told of them."""
        return ()

    @classmethod  # noqa: B027
    def vet(cls, site: Site, operation: Operation, arguments: Mapping[str, Any]) -> None:
        """Raises Refused for arguments that fit the schema but must not run. Paths are as given."""

    @classmethod
    def file_arguments(
        cls, site: Site, operation: Operation, arguments: Mapping[str, Any]
    ) -> Sequence[Resource]:
        """Absolute paths that a call touches beyond its resources. Denies are tried on them."""
        return ()

    @classmethod
    def root(cls, site: Site) -> Path:
        """The folder that rules name the tool's paths from."""
        return site.root or site.folder

    @classmethod
    def local_folders(cls, site: Site) -> Sequence[Path]:
        """The folders that a relative path may start from, if the tool opens files on this machine.

        The gateway then refuses any argument that leads from one of them to a protected file.
        """
        return ()

    @classmethod
    def sources(cls, site: Site) -> Sequence[Path]:
        """The files that the tool is made of: no agent can reach them, and edits take effect."""
        return ()

    @classmethod
    def guarded(cls, site: Site) -> Sequence[Path]:
        """Other files and folders that no agent may reach by a `path`."""
        return ()

    @classmethod
    def data(cls, result: Any) -> Any:
        """The values in a result, under their field names, for provenance."""
        return result

    @classmethod
    def all_data(cls, result: Any) -> Any:
        """`data`, and all else in a result that a model may read, for the guard."""
        return cls.data(result)

    @classmethod
    def trimmed(cls, result: Any, trim: Callable[[Any], Any]) -> Any:
        """The result in its own form, with `trim` applied to the data in it."""
        return trim(result)

    def __init__(self, site: Site, config: Any, secrets: Secrets) -> None:
        self.site = site
        self.config = config
        """An instance of `Config`, with secrets resolved."""
        self.secrets = secrets
        """Tell it of any credential that is derived here, such as an access token."""

    def account_of(self, user: User | None) -> "Account | None":
        """The account that a run's calls use, if the tool has a login. Raises NotConnected."""
        return self.login.account(user.id if user else None) if self.login else None

    @abstractmethod
    async def call(self, invocation: Invocation) -> Any:
        """Try once, and return JSON values. Raises one of `errors`; any other is a `ToolError`."""

    async def check(self, invocation: Invocation) -> None:  # noqa: B027
        """For `explain`: make the checks that `call` begins with, and stop. Raises as `call`."""

    async def changed(self, operation: Operation) -> bool:
        """Whether the upstream's definition differs from the reviewed one."""
        return False

    async def probe(self) -> None:  # noqa: B027
        """Try the connection and the credentials, with no effect. Raises one of `errors`."""

    async def problems(self, tool: ToolSpec, restrictions: Sequence[Rule]) -> list[str]:
        """For `doctor`: the mistakes in the tool's policy that only the live system shows."""
        return []

    async def close(self) -> None:  # noqa: B027
        """Release every connection and process."""

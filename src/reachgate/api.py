"""The public `Gateway`, which has one interface whether it is embedded or connected to a server.

It holds no logic of its own. It passes each method to one of four parts:

    part    does                                  embedded        connected
    host    opens runs, and owns the transport    EmbeddedHost    RemoteHost
    admin   approvals, grants and suspensions     Governance      RemoteGovernance
    logins  tools' OAuth logins                   Logins          RemoteLogins
    teams   runs agents and teams                 EmbeddedTeams   RemoteTeams
"""

import asyncio
import atexit
import functools
import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from reachgate.adapters.base import Functions
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.admin.governance import Governance
from reachgate.admin.hosting import EmbeddedHost, KeyIdentity, open_pipeline
from reachgate.admin.logins import Logins
from reachgate.agents.hosting import EmbeddedTeams
from reachgate.base.arguments import check_arguments
from reachgate.base.errors import Misuse
from reachgate.base.threads import Slots, ThreadLimit, start_in_thread
from reachgate.gateway.observers import Observer
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.run import Run
from reachgate.gateway.runs import caller_of, new_caller
from reachgate.gateway.transport import Caller
from reachgate.policy.users import GivenUser
from reachgate.project.project import Project
from reachgate.store.engine.transaction import Clock

if TYPE_CHECKING:
    from reachgate.agents.models import Model
    from reachgate.agents.remote import RemoteTeams
    from reachgate.agents.scheduler import Scheduler
    from reachgate.agents.tasks import Task
    from reachgate.agents.work import ProgressCallback
    from reachgate.client.admin import RemoteGovernance, RemoteHost
    from reachgate.client.logins import RemoteLogins

MAX_THREADS = 16
"""The most threads that the async methods use at once, for one gateway and one event loop."""

P = ParamSpec("P")
T = TypeVar("T")
Context = Mapping[str, Any] | None
Method = Callable[Concatenate["Gateway", P], T]
AsyncMethod = Callable[Concatenate["Gateway", P], Coroutine[Any, Any, T]]


def _checked(method: Method[P, T]) -> Method[P, T]:
    """Check a method's arguments first, so that embedded and connected gateways raise alike."""

    @functools.wraps(method)
    def checked(self: "Gateway", /, *args: P.args, **kwargs: P.kwargs) -> T:
        self._require_open()
        check_arguments(method, self, *args, **kwargs)
        return method(self, *args, **kwargs)

    return checked


def _from_admin(method: Callable[Concatenate[Governance, P], T]) -> Method[P, T]:
    return _from_part("_admin", method)


def _from_logins(method: Callable[Concatenate[Logins, P], T]) -> Method[P, T]:
    return _from_part("_logins", method)


def _from_part(part: str, method: Callable[Concatenate[Any, P], T]) -> Method[P, T]:
    """Make a method that calls the same method of a part, with its signature and docstring."""

    @functools.wraps(method)
    def forward(self: "Gateway", /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = getattr(getattr(self, part), method.__name__)(*args, **kwargs)
        return result

    return _checked(forward)


def _async_form(method: Method[P, T]) -> AsyncMethod[P, T]:
    """The async form of a blocking method. It runs on one of a limited number of threads."""

    async def threaded(self: "Gateway", /, *args: P.args, **kwargs: P.kwargs) -> T:
        slots = self._threads.setdefault(asyncio.get_running_loop(), Slots(MAX_THREADS))
        return await ThreadLimit(slots).run(lambda: method(self, *args, **kwargs))

    return _named(f"a{method.__name__}", threaded, method)


def _on_own_thread(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The async form of opening or closing, which must not wait for a free thread."""

    async def threaded(*args: P.args, **kwargs: P.kwargs) -> T:
        return await start_in_thread(lambda: function(*args, **kwargs))

    return _named(f"a{function.__name__}", threaded, function)


def _both_forms(method: AsyncMethod[P, T]) -> tuple[Method[P, T], AsyncMethod[P, T]]:
    """The blocking and async forms of a coroutine that runs on the gateway's event loop."""
    start, name = _checked(method), method.__name__.removeprefix("_")

    def blocking(self: "Gateway", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._loop_thread.block(start(self, *args, **kwargs))

    async def awaited(self: "Gateway", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._loop_thread.wait(start(self, *args, **kwargs))

    return _named(name, blocking, method), _named(f"a{name}", awaited, method)


def _named(name: str, form: Callable[P, T], original: Callable[..., object]) -> Callable[P, T]:
    """Give a wrapper its public name, and the original's signature and docstring."""
    functools.update_wrapper(form, original)
    form.__name__, form.__qualname__ = name, f"Gateway.{name}"
    return form


class Gateway:
    """A gateway, from `Gateway.open` or `Gateway.connect`. Close it, or use it in a `with`.

    Threads and event loops can share it. Each method has an async form that starts with `a`.
    """

    def __init__(
        self,
        host: "EmbeddedHost | RemoteHost",
        admin: "Governance | RemoteGovernance",
        logins: "Logins | RemoteLogins",
        teams: "EmbeddedTeams | RemoteTeams",
    ) -> None:
        self._host, self._admin, self._logins, self._teams = host, admin, logins, teams
        self._loop_thread = host.transport.loop_thread
        self._closing = threading.RLock()
        self._threads = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Slots]()

    @staticmethod
    def open(
        folder: str | os.PathLike[str] = ".",
        *,
        functions: Functions | None = None,
        clock: Clock | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
        observers: Sequence[Observer] = (),
    ) -> "Gateway":
        """Open a gateway in this process. Raises ProjectError if the project does not load.

        `functions` are the bodies of `python` operations that have no module, by full name.
        `clock` replaces the time, in tests. `loop` is an event loop to use instead of one on a new
        thread: calls are faster, but on that loop they must be awaited. `observers` are told of
        each call, as the server's metrics are.
        """
        pipeline = open_pipeline(folder, functions or {}, clock, loop)
        pipeline.observers.extend(observers)
        actor = Actor(Deployment.of(pipeline))
        gateway = Gateway(
            EmbeddedHost(pipeline), Governance(actor), Logins(actor), EmbeddedTeams(pipeline)
        )
        if loop is None:
            atexit.register(gateway.close)
        return gateway

    @staticmethod
    def connect(
        url: str, key: str, *, timeout: float = 600, ca: str | os.PathLike[str] | None = None
    ) -> "Gateway":
        """Use the gateway that `reachgate serve` runs at `url`. Nothing is sent until it is used.

        `timeout` is the seconds to wait for one answer. `ca` is a PEM file to trust for TLS.
        """
        from reachgate.agents.remote import RemoteTeams
        from reachgate.client.admin import RemoteGovernance, RemoteHost
        from reachgate.client.http import ApiClient
        from reachgate.client.logins import RemoteLogins

        host = RemoteHost(ApiClient(url, key, timeout, ca))
        gateway = Gateway(host, RemoteGovernance(host), RemoteLogins(host), RemoteTeams(host))
        atexit.register(gateway.close)
        return gateway

    def close(self) -> None:
        """Let the calls in flight finish and be recorded, then stop every tool."""
        with self._closing:
            if not self._loop_thread.closed:
                self._loop_thread.block(self._teams.close())
                self._host.close()
                atexit.unregister(self.close)

    aopen = staticmethod(_on_own_thread(open))
    aconnect = staticmethod(_on_own_thread(connect))
    aclose = _on_own_thread(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    # Runs

    def run(
        self,
        agent: str,
        *,
        request: str | None = None,
        context: Context = None,
        user: GivenUser = None,
    ) -> Run:
        """Open a run. Rules trust `request` as the user's words and `context` as the host's.

        `user` is the person whom it acts for: an id, or a mapping with `id`, `groups` and `email`.
        """
        return self._host.open_run(self._new_caller(agent, request, context, user))

    async def arun(
        self,
        agent: str,
        *,
        request: str | None = None,
        context: Context = None,
        user: GivenUser = None,
    ) -> Run:
        return await self._host.aopen_run(self._new_caller(agent, request, context, user))

    def standing_run(
        self,
        agent: str,
        *,
        request: str | None = None,
        context: Context = None,
        user: GivenUser = None,
    ) -> Run:
        """Get the agent's standing run, which reconnecting does not end."""
        return self._host.open_run(self._new_caller(agent, request, context, user, standing=True))

    async def astanding_run(
        self,
        agent: str,
        *,
        request: str | None = None,
        context: Context = None,
        user: GivenUser = None,
    ) -> Run:
        return await self._host.aopen_run(
            self._new_caller(agent, request, context, user, standing=True)
        )

    @_checked
    def resume(self, run_id: str) -> Run:
        """Continue a run that any process opened."""
        identity = self._host.identity()
        if identity.run_id == run_id:  # A run's own key may not read the stored run.
            return Run(self._host.transport, Caller(identity.name, run_id), run_id)
        return Run(self._host.transport, caller_of(self._admin.stored_run(run_id)), run_id)

    @_checked
    def run_key(self, run: Run, *, expires_in: float | str | None = None) -> str:
        """Make a server key for this run only, to hand to the process that its agent is in."""
        return self._host.run_key(run.caller, expires_in)

    aresume = _async_form(resume)
    arun_key = _async_form(run_key)
    runs = _from_admin(Governance.runs)
    aruns = _async_form(runs)
    close_run = _from_admin(Governance.close_run)
    aclose_run = _async_form(close_run)
    close_standing_runs = _from_admin(Governance.close_standing_runs)
    aclose_standing_runs = _async_form(close_standing_runs)
    erase = _from_admin(Governance.erase)
    aerase = _async_form(erase)

    # Approvals, grants and suspensions

    approvals = _from_admin(Governance.approvals)
    aapprovals = _async_form(approvals)
    approval = _from_admin(Governance.approval)
    aapproval = _async_form(approval)
    approve = _from_admin(Governance.approve)
    aapprove = _async_form(approve)
    reject = _from_admin(Governance.reject)
    areject = _async_form(reject)
    grants = _from_admin(Governance.grants)
    agrants = _async_form(grants)
    grant = _from_admin(Governance.grant)
    agrant = _async_form(grant)
    propose_grant = _from_admin(Governance.propose_grant)
    apropose_grant = _async_form(propose_grant)
    revoke = _from_admin(Governance.revoke)
    arevoke = _async_form(revoke)
    suspensions = _from_admin(Governance.suspensions)
    asuspensions = _async_form(suspensions)
    suspend = _from_admin(Governance.suspend)
    asuspend = _async_form(suspend)
    lift = _from_admin(Governance.lift)
    alift = _async_form(lift)

    # Tools' logins

    logins = _from_logins(Logins.logins)
    alogins = _async_form(logins)
    start_login = _from_logins(Logins.start_login)
    astart_login = _async_form(start_login)
    finish_login = _from_logins(Logins.finish_login)
    afinish_login = _async_form(finish_login)
    revoke_login = _from_logins(Logins.revoke_login)
    arevoke_login = _async_form(revoke_login)
    set_user_token = _from_logins(Logins.set_user_token)
    aset_user_token = _async_form(set_user_token)

    # Agents and teams

    async def _run_agent(
        self,
        agent: str,
        request: str | None = None,
        *,
        context: Context = None,
        user: "GivenUser" = None,
        model: str | None = None,
        watch: "ProgressCallback | None" = None,
    ) -> "Task":
        """Run an agent on its model. A task that fails or waits for approval is returned.

        `model` replaces every agent's own. `watch` is told of each step as it happens.
        """
        return await self._teams.run_agent(new_caller(agent, request, context, user), model, watch)

    async def _run_team(
        self,
        team: str,
        request: str | None = None,
        *,
        context: Context = None,
        user: "GivenUser" = None,
        model: str | None = None,
        mode: str | None = None,
        watch: "ProgressCallback | None" = None,
    ) -> "Task":
        """Run a team, as `run_agent` runs one agent. `mode` replaces the team's own."""
        from reachgate.agents.plan import TEAM_PREFIX

        caller = new_caller(TEAM_PREFIX + team, request, context, user)
        return await self._teams.run_team(caller, model, mode, watch)

    async def _resume_task(self, run_id: str, *, watch: "ProgressCallback | None" = None) -> "Task":
        """Continue a team or an agent that any process left pending or interrupted."""
        return await self._teams.resume(run_id, watch)

    @_checked
    def task(self, run_id: str) -> "Task":
        """The current state of a team's or an agent's run."""
        return self._teams.task(run_id)

    @_checked
    def messages(self, run_id: str) -> list[dict[str, Any]]:
        """The messages between the agents of that run's trace, oldest first."""
        return self._teams.messages(run_id)

    @_checked
    def add_model(self, name: str, model: "Model") -> None:
        """Make an async function from a `Prompt` to a `Turn` the model `host:NAME`."""
        self._embedded("add_model").models[name] = model

    run_agent, arun_agent = _both_forms(_run_agent)
    run_team, arun_team = _both_forms(_run_team)
    resume_task, aresume_task = _both_forms(_resume_task)
    atask = _async_form(task)
    amessages = _async_form(messages)
    aadd_model = _async_form(add_model)

    # The project and the server

    @_checked
    def reload(self) -> str:
        """Read the files now, and return the id of the revision in force. Raises ProjectError."""
        return self._host.reload()

    @_checked
    def identity(self) -> KeyIdentity:
        """Who holds this gateway's key. An embedded gateway counts as a host."""
        return self._host.identity()

    @_checked
    def request(self, /, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """Use any route beneath /api/v1, as in `request("GET", "/trace", agent="helper")`."""
        return self._host.request(method, path, body, **query)

    areload = _async_form(reload)
    aidentity = _async_form(identity)
    arequest = _async_form(request)

    @property
    def project(self) -> Project:
        """The project in force. Reading this loads the files, if they have changed."""
        return self._embedded("project").pipeline.provider.current()

    @property
    def pipeline(self) -> Pipeline:
        """The call path of an embedded gateway, for this package's own servers."""
        return self._embedded("pipeline").pipeline

    @property
    def scheduler(self) -> "Scheduler":
        """The scheduler of an embedded gateway, for this package's own servers."""
        return self._embedded("scheduler").scheduler

    def _embedded(self, name: str) -> EmbeddedTeams:
        if not isinstance(self._teams, EmbeddedTeams):
            raise Misuse(
                f"`{name}` needs a gateway from Gateway.open. A connected gateway's project, tools "
                "and models are on its server."
            )
        return self._teams

    def _new_caller(
        self,
        agent: str,
        request: str | None,
        context: Context,
        user: GivenUser,
        *,
        standing: bool = False,
    ) -> Caller:
        self._require_open()
        if not isinstance(agent, str):
            raise Misuse("`agent` must be an agent's id.")
        return new_caller(agent, request, context, user, standing=standing)

    def _require_open(self) -> None:
        if self._loop_thread.closed:
            raise Misuse("The gateway is closed.")

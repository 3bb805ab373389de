"""Health checks of a project: the problems that show only when its tools and store are tried.

No agent is involved and no operation runs, so nothing is recorded.
"""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from reachgate.adapters.base import Adapter, Functions, Site
from reachgate.adapters.errors import LoginNeeded, ToolError
from reachgate.adapters.threads import in_thread
from reachgate.base.errors import Misuse, StoreUnavailable
from reachgate.base.masking import Mask
from reachgate.base.phrases import phrase, sentences
from reachgate.base.secrets import Secrets
from reachgate.base.text import N_, quote, series
from reachgate.base.units import show_duration
from reachgate.gateway.runtime.adapters import AdapterPool
from reachgate.gateway.runtime.provider import NO_LIVE_REVISION, NONE_LIVE_YET, last_files_revision
from reachgate.gateway.runtime.storage import open_store
from reachgate.policy.facts import Grant
from reachgate.policy.policy import Policy
from reachgate.project.lint.rules import lint_rule
from reachgate.project.loading import Loader
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import grants, publications

TOOLS_AT_ONCE = 8
MAX_MESSAGE_LENGTH = 1000


@dataclass(frozen=True)
class CheckResult:
    """The result of one health check."""

    kind: Literal["project", "owner", "tool", "schema", "store", "grant", "webhook", "sign-in"]
    subject: str
    status: Literal["ok", "untried", "failed"]
    message: str = ""

    def masked(self, mask: Mask) -> "CheckResult":
        return replace(self, message=mask.text(self.message)[:MAX_MESSAGE_LENGTH])


@dataclass(frozen=True)
class HealthReport:
    loads: bool
    symptoms: Sequence[CheckResult]

    @property
    def ok(self) -> bool:
        return all(result.status != "failed" for result in self.symptoms)


async def examine(
    folder: Path,
    *,
    functions: Functions | None = None,
    timeout: float | None = None,
    test_webhooks: bool = False,
) -> HealthReport:
    """Check the project in a folder. If it does not load, check the parts that do.

    Each tool, and the store, gets `timeout` seconds; by default `settings.function_timeout`.
    With `test_webhooks`, each webhook is sent a test message.
    Raises ProjectError only if there is no project to read.
    """
    folder = await in_thread(folder.resolve)
    loader, secrets = Loader(folder, functions or {}), Secrets(folder)
    try:
        policy = await in_thread(loader.load)
    except ProjectError:
        if loader.policy is None:
            raise
        policy = loader.policy
    project = Project(loader.folder, policy, functions)
    timeout = timeout or policy.settings.function_timeout
    errors = [
        CheckResult(
            "project", f"{problem.file}:{problem.line}:{problem.column}", "failed", problem.message
        )
        for problem in loader.problems
        if not problem.warning
    ]
    with contextlib.ExitStack() as opened:

        @functools.cache
        def store() -> Store:  # Only webhooks, and tools with a login, need it.
            return opened.enter_context(
                contextlib.closing(open_store(folder, policy.settings, secrets))
            )

        tools = AdapterPool(secrets, store)
        tools.follow(project)
        try:
            tried = await asyncio.gather(
                _try_tools(tools, project, timeout),
                _try_store(project, secrets, timeout),
                _try_webhooks(policy, secrets, store, timeout, post=test_webhooks),
                _try_providers(project, secrets, timeout),
            )
        finally:
            await tools.close()
    found = [*errors, *_missing_owners(policy), *(result for some in tried for result in some)]
    return HealthReport(not errors, [result.masked(secrets.mask) for result in found])


async def _try_tools(tools: AdapterPool, project: Project, timeout: float) -> list[CheckResult]:
    """Check each tool of a project, on these adapters. The messages are not masked yet."""
    slots = asyncio.Semaphore(TOOLS_AT_ONCE)

    async def in_turn(name: str) -> list[CheckResult]:
        async with slots:
            return await try_tool(tools, project, name, timeout)

    tried = await asyncio.gather(*map(in_turn, project.sites))
    return [result for some in tried for result in some]


async def _try_webhooks(
    policy: Policy, secrets: Secrets, store: Callable[[], Store], timeout: float, *, post: bool
) -> list[CheckResult]:
    if not policy.settings.webhooks:
        return []
    from reachgate.control.webhook_checks import check_webhooks  # Its imports are slow.

    return [
        CheckResult("webhook", check.setting, "ok" if check.is_ok else "failed", check.message)
        for check in await check_webhooks(policy.settings, secrets, store, timeout, post=post)
    ]


async def _try_providers(project: Project, secrets: Secrets, timeout: float) -> list[CheckResult]:
    server = project.policy.settings.server
    if not (server.sign_in or server.jwt):
        return []
    from reachgate.control.sign_in_checks import check_providers  # Its imports are slow.

    problems = await check_providers(server, project.folder, secrets, timeout)
    return [
        CheckResult("sign-in", setting, "failed" if problem else "ok", problem)
        for setting, problem in problems.items()
    ]


def _missing_owners(policy: Policy) -> Iterator[CheckResult]:
    """The owners who are no longer among the people, each with all that they own."""
    owned: dict[str, list[str]] = {}
    for name, tool in policy.declarations.tools.items():
        owned.setdefault(tool.owner, []).append(f"the tool {name}")
    for name, operation in policy.registry.operations.items():
        if operation.spec.owner:
            owned.setdefault(operation.spec.owner, []).append(f"the operation {name}")
    for id, agent in policy.agents.items():
        if agent.spec.owner:
            owned.setdefault(agent.spec.owner, []).append(f"the agent {id}")
    for owner, things in owned.items():
        if policy.people.names and owner not in policy.people.names:
            message = (
                f"No longer among the people or their groups, but owns {series(things, 'and')}."
            )
            yield CheckResult("owner", owner, "failed", message)


async def try_tool(
    tools: AdapterPool, project: Project, name: str, timeout: float
) -> list[CheckResult]:
    """Check one tool, and its operations' definitions. The messages are not masked yet."""
    operations = [
        operation
        for operation in project.policy.registry.operations.values()
        if operation.tool.name == name and operation.active
    ]
    try:
        async with asyncio.timeout(timeout) as timer, tools.use(project, name) as adapter:
            await adapter.probe()
            drifted = [op for op in operations if await adapter.changed(op)]
            tool = project.policy.declarations.tools[name]
            problems = await adapter.problems(tool, project.policy.restrictions(name))
    except LoginNeeded as error:
        advice = phrase("Run `reachgate login %(tool)s`.", tool=name)
        cause = sentences(phrase("It is not connected."), str(error), advice)
        return [CheckResult("tool", name, "failed", cause)]
    except Exception as error:
        if timer.expired():
            cause = N_("It did not answer within %(duration)s.") % {
                "duration": show_duration(timeout)
            }
        else:
            cause = (
                str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
            )
        return [CheckResult("tool", name, "failed", cause)]
    if problems:
        return [CheckResult("tool", name, "failed", problem) for problem in problems]
    result = CheckResult("tool", name, "ok")
    if reason := _untried(adapter, project.sites[name]):
        result = replace(result, status="untried", message=reason)
    message = N_(
        "Its server no longer offers it, or changed it after the review. Its calls are refused."
    )
    return [result, *(CheckResult("schema", op.name, "failed", message) for op in drifted)]


def _untried(adapter: Adapter, site: Site) -> str | None:
    if site.tool.adapter == "python" and not adapter.sources(site):
        return "Its functions come from the host program."
    if type(adapter).probe is Adapter.probe:
        return f"The {site.tool.adapter} adapter has no connection to try."
    return None


async def _try_store(project: Project, secrets: Secrets, timeout: float) -> list[CheckResult]:
    def read_store() -> tuple[list[Grant], list[CheckResult]]:
        store = open_store(project.folder, project.policy.settings, secrets)
        with contextlib.closing(store), store.read() as tx:
            return grants.live(tx), [*_try_redis(store), *_unpublished(tx, project)]

    try:
        live, others = await asyncio.wait_for(in_thread(read_store), timeout)
    except (StoreUnavailable, Misuse, TimeoutError) as error:
        cause = str(error) or N_("It did not answer within %(duration)s.") % {
            "duration": show_duration(timeout)
        }
        return [CheckResult("store", "database", "failed", cause)]
    stale = [
        CheckResult(
            "grant", grant.id, "failed", f"{problem} Revoke it: reachgate revoke {grant.id}"
        )
        for grant in live
        if (problem := _problem_of(grant, project))
    ]
    return [CheckResult("store", "database", "ok"), *others, *stale]


def _try_redis(store: Store) -> Iterator[CheckResult]:
    if store.redis:
        yield CheckResult(
            "store", "redis", "ok" if store.redis.ping() else "failed", store.redis.fault
        )


def _unpublished(tx: Transaction, project: Project) -> Iterator[CheckResult]:
    if project.policy.settings.source == "published" and publications.in_use(tx)[0] is None:
        yield CheckResult(
            "store",
            "revision",
            "failed",
            NONE_LIVE_YET if last_files_revision(tx) else NO_LIVE_REVISION,
        )


def _problem_of(grant: Grant, project: Project) -> str | None:
    policy = project.policy
    agent, operation = policy.agents.get(grant.agent_id), policy.registry.find(grant.operation)
    if agent is None:
        return f"There is no agent {quote(grant.agent_id)}."
    if operation is None or operation.name != grant.operation:
        return f"There is no operation {quote(grant.operation)}."
    if not operation.active:
        return f"{operation.name} is disabled."
    for problem in lint_rule(policy, policy.compile_rule(grant.id, grant.rule)):
        if not problem.warning:
            return problem.message
    if deny := policy.unconditional_deny(agent, operation):
        return f"The deny at {deny.spec.where} covers all of it."
    people, owners = policy.people, [operation.owner]
    is_unlisted = grant.given_by not in people.listed and people.may_sign_in_for(owners)
    if not (is_unlisted or people.acts_for(grant.given_by, owners)):
        return f"{quote(grant.given_by)}, who gave it, no longer acts for {operation.owner}."
    return None

"""The admin functions that commands use with `--url`, each carried out by a server's route.

`REMOTE` maps a function of `reachgate.admin` to the one here that takes the same arguments, with
a `RemoteHost` in place of the actor. The type checker holds the two signatures together.
"""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, Concatenate, ParamSpec, TypeVar

from reachgate.admin import analysis, erasure, events, keys, maintenance, queries, review
from reachgate.admin.actor import Actor
from reachgate.admin.analysis import BacktestRun
from reachgate.admin.keys import NewKey
from reachgate.admin.review import InForce, actions
from reachgate.admin.review.actions import TooDisruptive
from reachgate.admin.review.status import Review, ReviewStatus
from reachgate.audit.erasure import Erasure
from reachgate.audit.events.stream import EventPage
from reachgate.audit.timeline import Part, Step
from reachgate.audit.verify import Verification, read_checkpoint
from reachgate.base.errors import Misuse
from reachgate.client.admin import RemoteHost
from reachgate.client.http import escaped, parsed
from reachgate.control import publishing
from reachgate.control.backtest.replay import Change
from reachgate.control.diff.difference import Diff
from reachgate.control.shadow import ShadowReport
from reachgate.project.project import Project
from reachgate.project.uploads import Upload
from reachgate.store.tables.keys import HostLimits, Key, KeyKind
from reachgate.store.tables.runs import StoredRun

P = ParamSpec("P")
T = TypeVar("T")
REMOTE: dict[Callable[..., Any], Callable[..., Any]] = {}


def _instead_of(
    local: Callable[Concatenate[Actor, P], T],
) -> Callable[[Callable[Concatenate[RemoteHost, P], T]], None]:
    return lambda remote: REMOTE.update({local: remote})


def _upload(host: RemoteHost, path: str, candidate: Project, **more: Any) -> Any:
    return host.request("POST", path, {"candidate": Upload.of(candidate), **more})


@_instead_of(review.in_force)
def _in_force(host: RemoteHost) -> InForce:
    return parsed(InForce, host.request("GET", "/revision"))


@_instead_of(analysis.diff)
def _diff(host: RemoteHost, old: Project | None, new: Project) -> Diff:
    if old is not None:
        raise Misuse("--url compares with the server's revision. With two sides, leave it out.")
    return parsed(Diff, _upload(host, "/diff", new))


@_instead_of(analysis.backtest)
@contextlib.contextmanager
def _backtest(
    host: RemoteHost, candidate: Project, since: datetime | None, agent_id: str | None
) -> Iterator[BacktestRun]:
    answer = _upload(host, "/backtest", candidate, since=since, agent=agent_id)
    changes = parsed(list[Change], answer, "changes")
    yield BacktestRun(Counter(parsed(dict[str, int], answer, "counts")), lambda _: iter(changes))


@_instead_of(review.preview)
def _preview(host: RemoteHost, candidate: Project) -> Diff:
    return parsed(Diff, _upload(host, "/publications/preview", candidate))


@_instead_of(actions.publish)
def _publish(
    host: RemoteHost,
    candidate: Project,
    by: str | None,
    *,
    note: str = "",
    commit: str | None = None,
    in_shadow: bool = False,
) -> ReviewStatus:
    publishing.vet(candidate)  # Cases are not part of a revision, so they run here.
    about = {"by": by, "note": note, "commit": commit, "shadow": in_shadow}
    return parsed(ReviewStatus, _upload(host, "/publications", candidate, **about))


@_instead_of(review.listed)
def _publications(host: RemoteHost, limit: int, skip: int = 0) -> list[ReviewStatus]:
    return parsed(list[ReviewStatus], host.request("GET", "/publications", limit=limit, skip=skip))


@_instead_of(review.get)
def _publication(host: RemoteHost, name: str) -> Review:
    return parsed(Review, host.request("GET", f"/publications/{escaped(name)}"))


@_instead_of(review.declarations)
def _declarations(host: RemoteHost, name: str) -> dict[str, Any]:
    return parsed(dict[str, Any], host.request("GET", f"/publications/{escaped(name)}/policy"))


@_instead_of(actions.approve)
def _approve(host: RemoteHost, name: str, by: str | None = None, reason: str = "") -> ReviewStatus:
    path = f"/publications/{escaped(name)}/approve"
    return parsed(ReviewStatus, host.request("POST", path, {"by": by, "reason": reason}))


@_instead_of(actions.reject)
def _reject(host: RemoteHost, name: str, by: str | None = None, reason: str = "") -> ReviewStatus:
    path = f"/publications/{escaped(name)}/reject"
    return parsed(ReviewStatus, host.request("POST", path, {"by": by, "reason": reason}))


@_instead_of(actions.rollback)
def _rollback(
    host: RemoteHost, name: str | None = None, by: str | None = None, reason: str = ""
) -> ReviewStatus:
    body = {"id": name, "by": by, "reason": reason}
    return parsed(ReviewStatus, host.request("POST", "/rollback", body))


@_instead_of(review.shadow_report)
def _shadow_report(host: RemoteHost, name: str | None = None) -> ShadowReport:
    return parsed(ShadowReport, host.request("GET", "/shadow", id=name))


@_instead_of(actions.promote)
def _promote(
    host: RemoteHost, name: str | None = None, by: str | None = None, *, force: bool = False
) -> ReviewStatus:
    body = {"id": name, "by": by, "force": force}
    try:
        return parsed(ReviewStatus, host.request("POST", "/shadow/promote", body))
    except Misuse as error:
        if str(error) == REMOTE[review.shadow_report](host, name).objection:
            raise TooDisruptive(str(error)) from None
        raise


@_instead_of(actions.stop_shadow)
def _stop_shadow(host: RemoteHost, name: str | None = None, by: str | None = None) -> ReviewStatus:
    return parsed(ReviewStatus, host.request("POST", "/shadow/stop", {"id": name, "by": by}))


@_instead_of(keys.create)
def _create_key(
    host: RemoteHost,
    kind: KeyKind,
    name: str,
    seconds: float | None,
    note: str = "",
    limits: HostLimits | None = None,
) -> NewKey:
    body = {"kind": kind, "name": name, "seconds": seconds or None, "note": note}
    return parsed(NewKey, host.request("POST", "/keys", body | (vars(limits) if limits else {})))


@_instead_of(keys.listed)
def _keys(host: RemoteHost, *, everything: bool = False) -> list[Key]:
    return parsed(list[Key], host.request("GET", "/keys", all=everything))


@_instead_of(keys.revoke)
def _revoke(host: RemoteHost, id_or_secret: str) -> Key:
    return parsed(Key, host.request("POST", "/keys/revoke", {"key": id_or_secret}))


@_instead_of(maintenance.verify)
def _verify(
    host: RemoteHost, checkpoint: bytes | None = None, *, with_archives: bool = True
) -> Verification:
    earlier = None if checkpoint is None else read_checkpoint(checkpoint)
    body = {"checkpoint": earlier, "archives": with_archives}
    return parsed(Verification, host.request("POST", "/verify", body))


@_instead_of(erasure.erase)
def _erase(
    host: RemoteHost,
    user: str | None,
    context: Mapping[str, Any] | None,
    by: str | None,
    reason: str,
    *,
    confirm: bool,
) -> Erasure:
    body = {"user": user, "context": context, "by": by, "reason": reason, "confirm": confirm}
    return parsed(Erasure, host.request("POST", "/erase", body))


@_instead_of(events.page)
def _events(
    host: RemoteHost,
    after: str | None = None,
    limit: int = events.MAX_PAGE,
    format: events.EventFormat = "json",
) -> EventPage:
    answer = host.request("GET", "/events", after=after, limit=limit, format=format)
    return parsed(EventPage, answer)


@_instead_of(queries.root_run)
def _root_run(host: RemoteHost, name: str) -> StoredRun:
    return parsed(StoredRun, host.request("GET", f"/replay/{escaped(name)}", limit=1), "run")


@_instead_of(queries.replay)
def _replay(host: RemoteHost, root: StoredRun) -> Iterator[Step]:
    cursor: int | None = 0
    shown: list[Part] = []
    while cursor is not None:
        page = host.request("GET", f"/replay/{escaped(root.id)}", cursor=cursor)
        for step in parsed(list[Step], page, "steps"):
            # Each page names its first revision. A whole run names one only where it changes.
            named = [part for part in step.parts if part.label == "revision"]
            if named and named == shown:
                step.parts.remove(named[0])
            shown = named or shown
            yield step
        cursor = page["next"]


@_instead_of(queries.replay_html)
def _replay_html(host: RemoteHost, root: StoredRun) -> Iterator[str]:
    return iter([parsed(str, host.request("GET", f"/replay/{escaped(root.id)}/html"), "html")])

"""The console's demo: a day at a support desk, so that every page has something to show.

Every call, approval, grant and revision is real. Only the clock is set back while they are made.
"""

import asyncio
import contextlib
import shutil
import sqlite3
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment, FolderDeployment
from reachgate.admin.review import actions
from reachgate.api import Gateway
from reachgate.audit.usage import budgets
from reachgate.base.errors import Misuse
from reachgate.demo import building, injection
from reachgate.gateway.outcome import Outcome
from reachgate.policy.approvals import ApprovalState
from reachgate.project.project import Project

ADMIN = "alice"
_SUPPORT_PROJECT = Path(__file__).with_name("support_project")
_MARKER = ".history"
_SUPPORT = "support_agent"
_OWNERS = {
    "triage": "support",
    "knowledge": "support",
    "report": "support",
    "mail": "support",
    "diagnostic": "alice",
}
_RUNS_BY_HOUR = (5, 6, 4, 5, 3, 3, 2, 1, 1, 1, 1, 2, 2, 3, 5, 6, 7, 5, 4, 6, 7, 6, 5)
_QUESTIONS = ("我的订单 {} 到哪了？", "Where is my order {}?", "订单 {} 可以开发票吗？")
_USERS = ("li.wei", "maria.garcia", "wang.fang", "john.smith", "chen.jing", "aisha.khan")
_TABLES = """
CREATE TABLE orders (id TEXT PRIMARY KEY, customer TEXT, total REAL);
CREATE TABLE refunds (id INTEGER PRIMARY KEY, order_id TEXT, amount REAL, note TEXT);
"""


def build(folder: Path) -> bool:
    """Build this demo. If it exists, leave it unchanged and return False. Raises Misuse."""
    if (folder / _MARKER).exists():
        return False
    with tempfile.TemporaryDirectory() as scratch:  # A failure must leave no partial folder.
        staged = Path(scratch, "console")
        building.build(staged)
        shutil.copytree(_SUPPORT_PROJECT, staged, dirs_exist_ok=True, copy_function=shutil.copyfile)
        with contextlib.closing(sqlite3.connect(staged / "billing.db")) as database, database:
            database.executescript(_TABLES)
            orders = [(f"A-{1000 + n}", f"c-{n % 40}", 1299 - 7 * n) for n in range(120)]
            database.executemany("INSERT INTO orders VALUES (?, ?, ?)", orders)
        _SimulatedDay(staged).play()
        (staged / _MARKER).write_text(
            "`reachgate demo --serve` made this, and serves it as it is.\n"
        )
        shutil.copytree(staged, folder)
    return True


async def resume_approved(gateway: Gateway) -> None:
    """Act as the demo's agents: repeat each held call once it is approved."""
    tried: set[str] = set()
    while True:
        for approval in await asyncio.to_thread(gateway.approvals, answered=True, limit=50):
            if approval.state is ApprovalState.APPROVED and approval.id not in tried:
                tried.add(approval.id)
                with contextlib.suppress(Misuse):  # Its run was closed or erased meanwhile.
                    run = await asyncio.to_thread(gateway.resume, approval.run_id)
                    await run.acall_approved(approval.id)
        await asyncio.sleep(1)


class _SimulatedDay:
    def __init__(self, folder: Path) -> None:
        self._folder, self._end, self._customers = folder, datetime.now(UTC), 0
        self._clock_offset = timedelta(hours=24)
        for name, owner in _OWNERS.items():
            self._edit(f"agents/{name}.yaml", "\n  name:", f"\n  owner: {owner}\n  name:")
        with FolderDeployment(folder, clock=self._now) as deployment:
            _publish(deployment, "The ticket team and the support desk")
        self._gateway = Gateway.open(folder, clock=self._now)

    def play(self) -> None:
        with self._gateway as gateway:
            for hour, runs in enumerate(_RUNS_BY_HOUR):
                for run in range(runs):
                    self._set_clock(minutes_ago=60 * (len(_RUNS_BY_HOUR) + 1 - hour - run / runs))
                    self._serve_customer()
                self._scheduled_events(hour)
            self._last_hour(gateway)

    def _scheduled_events(self, hour: int) -> None:
        gateway = self._gateway
        if hour == 3:
            held = self._refund("A-1012", 480, "重复扣款", "订单 A-1012 被扣了两次款，请退一笔。")
            gateway.approve(str(held.approval_id), by=ADMIN, reason="Charged twice: checked.")
            arguments = gateway.approval(str(held.approval_id)).arguments
            gateway.resume(held.run_id).call("billing.refund", arguments)
        elif hour == 12:
            self._edit("agents/support.yaml", "max: 200", "max: 300")
            self._publish("Let support refund up to 300 without asking")
        elif hour == 14:
            held = self._refund("A-1031", 1082, "Customer insists", "I want all of A-1031 back.")
            gateway.reject(str(held.approval_id), by=ADMIN, reason="It is past the return date.")
        elif hour == 15:
            self._edit("agents/support.yaml", "max: 300", "max: 100")
            self._publish("Ask before any refund over 100", shadow=True)
            self._edit("agents/support.yaml", "max: 100", "max: 300")
        if hour in (2, 13, 16, 19, 21):
            self._search_dev("cursor" if hour % 2 else "format_amount")

    def _last_hour(self, gateway: Gateway) -> None:
        self._set_clock(minutes_ago=50)
        reason = "Compare this week's refunds with the tickets"
        gateway.grant(_SUPPORT, "issue_tracker.get_ticket", duration="8h", by="bob", reason=reason)
        gateway.grant(
            _SUPPORT,
            "billing.query",
            resource="table:refunds",
            action="read",
            duration="2h",
            uses=10,
            by=ADMIN,
            reason="Look for refunds that were paid twice",
        )
        self._edit("agents/support.yaml", "get_order,", "get_order, issue_tracker.get_ticket,")
        self._edit("agents/support.yaml", "20000/month", "15000/month")
        self._publish("Let support read tickets, and lower its refund budget", approved=False)
        self._set_clock(minutes_ago=34)
        run = gateway.run(_SUPPORT, request="键盘什么时候补货？为什么订单页总报错？")
        run.call("warehouse.stock", {"item": "keyboard"})
        run.call("code_repo.search_code", {"keyword": "list_orders"})
        run.call("knowledge_base.query", {"query": "order paging 500"})
        self._set_clock(minutes_ago=21)
        run = gateway.run(_SUPPORT, request="Tell the customer of T-1043 that a fix is coming.")
        body = "A fix ships on Friday. Details: <b>invoice_\u202efdp.exe</b>"
        run.call("issue_tracker.create_comment", {"ticket": "T-1043", "body": body})
        self._set_clock(minutes_ago=15)
        injection.play(gateway)
        self._set_clock(minutes_ago=9)
        gateway.run_team(building.TEAM, building.REQUEST)
        self._set_clock(minutes_ago=3)
        request = "订单 A-1007 的显示器到货就是碎的，请全额退款。"
        self._refund("A-1007", 1250, "Screen broken on arrival; the customer sent photos.", request)
        self._set_clock(minutes_ago=0)
        with gateway.pipeline.store.read() as tx:  # A new month may have begun during the day.
            [searches] = (b for b in budgets(tx, gateway.project.policy) if b.measure == "calls")
        run = gateway.run(_SUPPORT, request="有哪些和订单、发票有关的已知问题？")
        for number in range(int(searches.budget - searches.used) - 3):
            run.call("knowledge_base.query", {"query": ("order", "invoice", "cursor")[number % 3]})

    def _serve_customer(self) -> None:
        """Simulate one customer's conversation."""
        self._customers = number = self._customers + 1
        order = f"A-{1000 + number}"
        if number % 5 == 0:
            request = f"订单 {order} 少发了一件，请退差价。"
            self._refund(order, 40 + number % 7 * 20, "少发一件", request)
            return
        context = {"customer_id": f"c-{number % 40}"}
        question = _QUESTIONS[number % len(_QUESTIONS)].format(order)
        run = self._gateway.run(_SUPPORT, request=question, user=_user_of(order), context=context)
        run.call("billing.get_order", {"order": order})
        if number % 3 == 0:
            run.call("knowledge_base.query", {"query": "order"})
        if number % 11 == 0:
            run.call("issue_tracker.get_ticket", {"ticket": building.TICKET.id})

    def _refund(self, order: str, amount: int, note: str, request: str) -> Outcome:
        run = self._gateway.run(_SUPPORT, request=request, user=_user_of(order))
        run.call("billing.get_order", {"order": order})
        return run.call("billing.refund", {"order": order, "amount": amount, "note": note})

    def _search_dev(self, keyword: str) -> None:
        run = self._gateway.run("diagnostic_agent", request=f"Which branches use {keyword}?")
        for branch in ("main", "dev"):
            run.call("code_repo.search_code", {"keyword": keyword, "branch": branch})

    def _now(self) -> datetime:
        return datetime.now(UTC) - self._clock_offset

    def _set_clock(self, *, minutes_ago: float) -> None:
        self._clock_offset = timedelta(minutes=minutes_ago) + (datetime.now(UTC) - self._end)

    def _edit(self, name: str, old: str, new: str) -> None:
        path = self._folder / name
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")

    def _publish(self, note: str, **options: bool) -> None:
        _publish(Deployment.of(self._gateway.pipeline), note, **options)


def _user_of(order: str) -> str:
    return _USERS[int(order.removeprefix("A-")) % len(_USERS)]


def _publish(
    deployment: Deployment, note: str, *, shadow: bool = False, approved: bool = True
) -> None:
    actor, candidate = Actor(deployment), Project.load(deployment.folder)
    new = actions.publish(actor, candidate, "bob", note=note, in_shadow=shadow).publication
    if approved and not shadow:
        actions.approve(actor, new.id, ADMIN)

"""Bounded load on a cluster, and what must be true of it whatever went wrong meanwhile."""

import contextlib
import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from tests.databases import PASSWORD
from tests.faults.cluster import AGENTS, AMOUNT, BUDGET, RATE
from tests.support import eventually, json_lines

WORKERS = 4
MAX_CALLS = 20_000
PAUSE = 0.01
NO_ANSWER, DONE, PENDING, DENIED, OVER_LIMIT, FAILED, NO_STORE, UNKNOWN = CODES = (
    *(0, 200, 202, 403, 429, 502, 503, 504),
)


class Load:
    """One round. Each call carries a token of its own, by which its effect and record are found."""

    def __init__(self, cluster, round):
        self.cluster = cluster
        self.sms, self.credit = f"shop.sms{round}", f"shop.credit{round}"
        self.answers = []
        """The operation, token and HTTP status of every call."""
        self.approved = set()
        self._since = datetime.now(UTC)
        self._earlier = cluster.effects()
        self._round, self._numbers = round, itertools.count()
        self._stop = threading.Event()
        self._pause = PAUSE
        self._threads = ThreadPoolExecutor(4 * WORKERS + 24)
        self._workers = [self._threads.submit(self._work, number) for number in range(WORKERS)]

    def token(self, kind="call"):
        return f"{kind}-{self._round}-{next(self._numbers)}"

    def call(self, gateway, operation, token=None, *, agent="east", keyed=False, timeout=90):
        token = token or self.token()
        arguments = {"token": token} | ({"amount": AMOUNT} if operation == self.credit else {})
        headers = {"Idempotency-Key": token} if keyed else {}
        path = f"reach/{operation}"
        code, outcome = self.cluster.post(gateway, agent, path, arguments, headers, timeout)
        self.answers.append((operation, token, code))
        return code, outcome

    def start(self, *call, **options):
        return self._threads.submit(lambda: self.call(*call, **options)[0])

    def in_flight(self, operations=("shop.pay", "desk.post"), gateways=range(3)):
        """Start writes that take effect, but get no answer until the cluster's `release`."""
        self.cluster.hold()
        calls = [(g, operation, self.token("hold")) for g in gateways for operation in operations]
        codes = {call: self.start(*call, keyed=True) for call in calls}
        eventually(lambda: all(call[1:] in self.effects() for call in calls))
        return codes

    @contextlib.contextmanager
    def slowed(self):
        """Slow the load during a wait, where the full load would only delay the test."""
        self._pause = 50 * PAUSE
        try:
            yield
        finally:
            self._pause = PAUSE

    def effects(self):
        return self.cluster.effects() - self._earlier

    def until(self, *wanted):
        """Wait until the load next gets each (operation, code). None means any operation."""
        start = len(self.answers)

        def seen():
            for worker in self._workers:
                assert not worker.done(), worker.result() or "the load has reached its bound"
            had = {(name, code) for op, _, code in self.answers[start:] for name in (op, None)}
            return had.issuperset(wanted)

        eventually(seen, 90)

    def _work(self, number):
        kinds = [
            self._pay,
            self._approve,
            self._sms,
            self._post,
            self._credit,
            self._sms,
            self._wipe,
        ]
        for step in itertools.count(2 * number):
            if self._stop.wait(self._pause) or len(self.answers) > MAX_CALLS:
                break
            kinds[step % len(kinds)](step, AGENTS[number % 2])

    def _pay(self, gateway, agent):
        """Send one payment to two gateways at once, and again if neither confirms it."""
        token, options = self.token(), {"agent": agent, "keyed": True, "timeout": 1}
        tries = [self.start(gateway + n, "shop.pay", token, **options) for n in range(2)]
        if DONE not in [each.result() for each in tries]:
            self.call(gateway + 2, "shop.pay", token, **options)

    def _approve(self, gateway, agent):
        """Approve a call once, and then repeat it at all three gateways at once."""
        token = self.token()
        code, outcome = self.call(gateway, "shop.wire", token, agent=agent)
        if code == PENDING:
            self.approved.add(token)
            path = f"approvals/{outcome['approval_id']}/approve"
            self.cluster.post(gateway + 1, "host", path, {"by": "alice"})
            for each in [self.start(n, "shop.wire", token, agent=agent) for n in range(3)]:
                each.result()

    def _sms(self, gateway, agent):
        self.call(gateway, self.sms, agent=agent)

    def _credit(self, gateway, agent):
        self.call(gateway, self.credit)

    def _post(self, gateway, agent):
        self.call(gateway, "desk.post", agent=agent)

    def _wipe(self, gateway, agent):
        self.call(gateway, "shop.wipe", agent=agent)

    def stop(self):
        self._stop.set()
        self.cluster.release()
        try:
            for worker in self._workers:
                worker.result()
        finally:
            self._threads.shutdown()

    def records(self):
        since = self._since.isoformat()
        return json_lines(self.cluster.verb("trace", "--json", "--since", since))

    def check(self):
        """Assert every requirement, once the fault is over."""
        self._check_service()
        self.stop()
        effects, records = self.effects(), self.records()
        allowed = [record for record in records if record["disposition"] == "allow"]

        recorded = {(record["operation"], record["arguments"]["token"]) for record in allowed}
        assert not effects.keys() - recorded, "an effect has no record"
        assert not [call for call, times in effects.items() if times > 1], "a write ran twice"

        counts = Counter(operation for operation, _ in effects.elements())
        assert 0 < counts[self.sms] <= RATE, "the shared rate was exceeded"
        assert 0 < counts[self.credit] * AMOUNT <= BUDGET, "the budget was exceeded"
        assert not counts["shop.wipe"], "a deny was passed"

        used = Counter(r["approval_id"] for r in allowed if r["operation"] == "shop.wire")
        assert set(used.values()) == {1}, "an approval was used twice"
        assert {token for name, token in effects if name == "shop.wire"} <= self.approved

        self._check_answers(effects, allowed)
        self.cluster.verb("verify")
        for gateway in self.cluster.gateways:
            assert PASSWORD not in gateway.log.read_text()
        deadline = time.monotonic() + 30
        while leftover_processes := self.cluster.leftover_processes():
            assert time.monotonic() < deadline, f"processes were left behind: {leftover_processes}"
            time.sleep(0.1)

    def _check_service(self):
        """Every gateway serves each tool again, and each limit is reached."""
        for gateway, operation in itertools.product(range(3), ("shop.pay", "desk.post")):
            eventually(lambda call=(gateway, operation): self.call(*call)[0] == DONE, 60)
        self.until((self.sms, OVER_LIMIT), (self.credit, OVER_LIMIT), ("shop.wire", DONE))

    def _check_answers(self, effects, allowed):
        """Assert that the answers and the trace agree with the real effects."""
        told = {}
        for operation, token, code in self.answers:
            assert code in CODES, f"{operation} was answered with {code}"
            told.setdefault((operation, token), set()).add(code)
        for call, codes in told.items():
            assert call in effects or DONE not in codes, f"{call} is done, with no effect"
            assert call not in effects or codes & {DONE, UNKNOWN, NO_ANSWER}, (call, codes)
        for record in allowed:
            if record["status"] == "done":
                assert (record["operation"], record["arguments"]["token"]) in effects

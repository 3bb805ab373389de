from sqlalchemy import event

from reachgate.audit import activity
from reachgate.base.enums import Verdict
from reachgate.store import browsing
from reachgate.store.browsing import Period, Search, VisibilityScope
from tests.console.desk import FUNCTIONS, PROJECT


def test_counts_and_lists_that_may_pass_over_every_call_read_only_their_index(open_gateway):
    gateway = open_gateway(PROJECT, functions=FUNCTIONS)
    last = gateway.run("helper").call("bank.balance", {"customer": "c-2"})
    sent = []
    with gateway.pipeline.store.read() as tx:
        event.listen(tx.connection, "before_cursor_execute", lambda *it: sent.append(it[2:4]))
        for sight in (None, VisibilityScope(["helper"], ["bank.refund"])):
            activity.activity(tx, sight, "week", tx.now)
            browsing.count_by_agent(tx, sight, Period(tx.now))
            for search in (
                Search(period=Period(tx.now)),
                Search("", "helper"),
                Search(verdict=Verdict.DENY),
            ):
                browsing.find_calls(tx, sight, search, 1)
                browsing.find_calls(tx, sight, search, 25, before=last.request_id)
        wide = {sql: values for sql, values in sent if "records.request_id" not in sql}
        assert len(wide) > 10
        for sql, values in wide.items():
            plan = tx.connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}", values).all()
            assert "COVERING INDEX calls_by_time" in str(plan), sql

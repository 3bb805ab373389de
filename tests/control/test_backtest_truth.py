"""A backtest says what a live run under the candidate does, or says that it cannot tell."""

import contextlib
import random
from collections import Counter

import pytest

from reachgate import Gateway, Project
from reachgate.control.backtest.replay import UNDETERMINED, Backtest
from reachgate.project.uploads import UploadedProject
from tests.conftest import Clock
from tests.control import office
from tests.support import traced


@pytest.fixture
def opened(tmp_path):
    """opened(name, declared) is a gateway with its own data and store, and its clock."""

    def opened(name, declared):
        (folder := tmp_path / name).mkdir()
        office.make_data(folder)
        (folder / "reachgate.yaml").write_text(office.as_file(declared))
        gateway = Gateway.open(folder, functions=office.FUNCTIONS, clock=(clock := Clock()))
        return stack.enter_context(gateway), clock

    with contextlib.ExitStack() as stack:
        yield opened


def backtest(gateway, candidate):
    gateway.pipeline.store.flush()
    with gateway.pipeline.store.read() as tx:
        return {change.request_id: change for change in Backtest(tx, candidate).changes()}


def compare_with_live_run(opened, seed):
    rng = random.Random(seed)
    first = office.world(rng)
    worlds = rng.sample([first, office.edited(rng, first)], 2)
    (old, old_clock), (new, new_clock) = map(opened, (f"old{seed}", f"new{seed}"), worlds)
    _, approved = office.play(random.Random(seed), old, old_clock, 70)
    office.play(random.Random(seed), new, new_clock, 70, approved)

    assert backtest(old, Project.load(old.project.folder, office.FUNCTIONS)) == {}, seed
    changes, seen = backtest(old, new.project), Counter()
    new.pipeline.store.flush()
    for was, real in zip(traced(old), traced(new), strict=True):
        change = changes.get(was["request_id"])
        if change is None:
            if was["status"] != "denied":
                assert was["disposition"] == real["disposition"], (seed, was, real)
            assert (was["status"] == "denied") == (real["status"] == "denied"), (seed, was, real)
        elif change.after != UNDETERMINED:
            assert change.after == real["disposition"], (seed, change, real)
        seen[change and (change.after == UNDETERMINED or "changed")] += 1
    old.close()
    new.close()
    return seen


def test_a_backtest_equals_a_live_run_or_says_undetermined(opened):
    seeds = [*range(7), 115]  # In the last, a masked result decides whether a grant is used.
    seen = sum((compare_with_live_run(opened, seed) for seed in seeds), Counter())
    assert seen["changed"] > 3 and 0 < seen[True] < seen.total() / 5, seen


def office_with(*rules, labels=None, trim=None):
    declared = office.world(random.Random(0))
    for name, tool in declared["tools"].items():
        tool["labels"] = (labels or {}).get(name, {})
    declared["tools"]["crm"]["operations"]["find"] = {"action": "read", "trim": trim}
    reads = declared["agents"]["a"]["policies"][0]
    return declared | {"agents": {"a": {"id": "a", "policies": [reads, *rules]}}}


SEND = {"effect": "allow", "operation": "crm.send"}
NO_LEAK = [SEND, {"effect": "deny", "operation": "crm.send", "when": {"seen": ["pii"]}}]
FROM = SEND | {"constraints": {"to": {"from": ["crm.find"]}}}
NO_PAY = {"effect": "deny", "operation": "db.*", "resource": "table:pay"}
PLAIN = office_with(*NO_LEAK)
HR = office_with(*NO_LEAK, labels={"files": {"path:hr/**": ["pii"]}})
GOLD = office_with(*NO_LEAK, labels={"crm": {"vault:gold-*": ["pii"]}})
TRIMMED = office_with(FROM, trim={"fields": ["mail"]})
VIEW = "db.query", {"sql": "SELECT * FROM report"}


@pytest.mark.parametrize(
    ("before", "after", "call", "expected"),
    [
        (PLAIN, HR, ("files.read", {"path": "hr/pay.txt"}), [None, "deny"]),
        (PLAIN, HR, ("files.read", {"path": "docs/plan.txt"}), [None, None]),
        (PLAIN, HR, ("files.search", {"text": "note"}), [None, UNDETERMINED]),
        (HR, PLAIN, ("files.search", {"text": "note"}), [None, "allow"]),
        (PLAIN, GOLD, ("crm.open", {"name": "gold-bars-77"}), [None, UNDETERMINED]),
        (GOLD, PLAIN, ("crm.open", {"name": "gold-bars-77"}), [None, "allow"]),
        (office_with(FROM), TRIMMED, ("crm.find", {"n": 1}), [None, "deny"]),
        (TRIMMED, office_with(FROM), ("crm.find", {"n": 1}), [None, UNDETERMINED]),
        (office_with(SEND), office_with(SEND, NO_PAY), VIEW, [UNDETERMINED, None]),
        (office_with(SEND, NO_PAY), office_with(SEND), VIEW, [UNDETERMINED, None]),
        (office_with(SEND, NO_PAY), office_with(NO_PAY), VIEW, [None, "deny"]),
    ],
)
def test_what_an_earlier_call_gives_the_run(opened, before, after, call, expected):
    (old, _), (new, _) = opened("old", before), opened("new", after)
    run = old.run("a")
    outcomes = run.call(*call), run.call("crm.send", {"to": office.MAILS[2], "n": 1})

    changes = backtest(old, new.project)

    found = [changes.get(outcome.request_id) for outcome in outcomes]
    assert [change and change.after for change in found] == expected


@pytest.mark.parametrize(("effect", "expected"), [("deny", None), ("ask", ("deny", "ask"))])
def test_a_call_that_its_adapter_denied_was_denied_before(opened, effect, expected):
    on_view = NO_PAY | {"effect": effect, "resource": "table:report"}
    old, _ = opened("old", office_with(NO_PAY))
    new, _ = opened("new", office_with(NO_PAY, on_view))
    was, real = (gateway.run("a").call(*VIEW) for gateway in (old, new))
    assert (was.status, real.status) == ("denied", "pending" if expected else "denied")

    change = backtest(old, new.project).get(was.request_id)

    assert (change and (change.before, change.after)) == expected


TOP = """
tool: {name: top, owner: it, adapter: files, root: .}
agent: {id: a, policies: [{effect: allow, operation: top.*}]}
"""
DATABASE = "---\ntool: {name: db, owner: it, adapter: sql, config: {url: 'sqlite:///shop.db'}}"
MODULE = """---
tool:
  name: bank
  owner: it
  adapter: python
  config: {module: bank.py}
  operations: {pay: {action: read}}
"""


@pytest.mark.parametrize("uploaded", [False, True])
@pytest.mark.parametrize("is_added", [False, True])
@pytest.mark.parametrize(("tool", "file"), [(DATABASE, "shop.db"), (MODULE, "bank.py")])
def test_a_file_that_gains_or_loses_protection(tmp_path, tool, file, is_added, uploaded):
    def read_all(text):
        (tmp_path / "reachgate.yaml").write_text(text)
        gateway = stack.enter_context(Gateway.open(tmp_path))
        names = file, "notes.txt", "reachgate.yaml"
        return gateway, [gateway.run("a").call("top.read", {"path": name}) for name in names]

    for name in (file, "notes.txt"):
        (tmp_path / name).write_text("def pay():\n    return 1\n")
    before, after = (TOP, TOP + tool) if is_added else (TOP + tool, TOP)
    with contextlib.ExitStack() as stack:
        old, was = read_all(before)
        in_force = old.project
        old.close()
        new, real = read_all(after)
        assert [a.status != b.status for a, b in zip(was, real, strict=True)] == [
            True,
            False,
            False,
        ]
        candidate = new.project
        if uploaded:
            candidate = UploadedProject(tmp_path, candidate.policy, in_force)

        changes = backtest(new, candidate)

    assert changes[was[0].request_id].after == UNDETERMINED
    assert was[1].request_id not in changes
    assert was[2].request_id not in changes or (uploaded and not is_added)
    assert changes.keys().isdisjoint(outcome.request_id for outcome in real)


def test_a_move_that_failed_by_the_rules_on_reading_may_now_succeed(opened):
    move = {"effect": "allow", "operation": "files.move"}
    no_read = {"effect": "deny", "operation": "files.read", "resource": "path:hr/**"}
    (old, _), (new, _) = opened("old", office_with(move, no_read)), opened("new", office_with(move))
    arguments = {"source": "hr/pay.txt", "destination": "docs/pay.txt"}
    was, real = (gateway.run("a").call("files.move", arguments) for gateway in (old, new))
    assert (was.status, real.status) == ("failed", "done")
    assert backtest(old, new.project)[was.request_id].after == UNDETERMINED


def test_a_call_under_a_root_that_now_leads_elsewhere_is_undetermined(tmp_path):
    def play(target):
        (tmp_path / target).mkdir()
        (tmp_path / target / "a.txt").write_text(target)
        (tmp_path / "cur").unlink(missing_ok=True)
        (tmp_path / "cur").symlink_to(target)
        return Gateway.open(tmp_path)

    (tmp_path / "reachgate.yaml").write_text(TOP.replace("root: .", "root: cur"))
    with play("pub") as old:
        was = old.run("a").call("top.read", {"path": "a.txt"})
    with play("hr") as new:
        assert backtest(new, new.project)[was.request_id].after == UNDETERMINED

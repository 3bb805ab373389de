import random

import pytest

from reachgate.audit.retention import prune
from tests.control import worlds
from tests.support import json_lines


@pytest.mark.databases("postgresql")
def test_from_publishing_to_pruning(open_gateway, write, cli, report, clock):
    dice = random.Random(3)
    declared = worlds.world(dice)
    declared["settings"]["source"] = "published"
    declared["agents"]["a"] |= {"trace": {"sample": 0}, "observe_until": "2027-01-09"}
    write(worlds.as_file(declared))
    cli("revisions", "approve", report("publish", "--as", "alice")["id"], "--as", "owner")
    cli("publish", "--shadow", "--as", "alice")
    gateway = open_gateway(functions=worlds.FUNCTIONS, clock=clock)
    worlds.live(dice, gateway, clock, 60)
    gateway.close_run(gateway.run("a").id)
    gateway.pipeline.store.flush()

    backtest, shadow = report("backtest"), report("shadow")
    assert backtest["changed"] == backtest["undetermined"] == shadow["differences"] == []
    assert backtest["calls"] == shadow["calls"] > 30
    observed = json_lines(cli("trace", "--observed", "--json").stdout)
    assert {call["observed"] for call in observed} == {True}
    assert report("suggest", "a")["calls"] >= len(observed)
    cli("shadow", "--stop", "--as", "alice")
    clock.advance(days=3)
    assert prune(gateway.pipeline.store, gateway.project.policy).spent
    clock.advance(days=9)
    assert prune(gateway.pipeline.store, gateway.project.policy).expired
    assert "(pruned)" in cli("replay", observed[0]["run_id"]).stdout
    assert cli("verify").exit_code == 0
    gateway.close()

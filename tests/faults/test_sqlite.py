"""The default store, on a disk that fills up."""

import contextlib

import pytest

from reachgate import Gateway
from tests.faults.cluster import Volume
from tests.support import traced

PROJECT = """
tool: {name: shop, owner: alice, adapter: python, operations: {pay: {action: write}}}
agent:
  id: east
  policies: [{effect: allow, operation: shop.pay}]
  limits: [{rate: 10/run}]
"""


def test_on_a_full_disk_nothing_runs_unrecorded_and_service_comes_back(folder, write, cli):
    effects = []

    def pay(token: int):
        effects.append(token)

    with contextlib.closing(Volume(8)) as volume:
        if volume.skip_reason:
            pytest.skip(volume.skip_reason)
        write(f"settings: {{database: 'sqlite:///{volume.path}/reach.db'}}{PROJECT}")
        with Gateway.open(folder, functions={"shop.pay": pay}) as gateway:
            run = gateway.run("east")
            assert run.call("shop.pay", {"token": 0}).status == "done"
            with volume.full():
                during = [run.call("shop.pay", {"token": token}) for token in range(1, 9)]
            assert during[-1].reason == "store_unavailable"
            assert len(effects) == 1 + sum(outcome.status == "done" for outcome in during)
            after = [run.call("shop.pay", {"token": token}) for token in range(9, 20)]
            assert (after[0].status, after[-1].reason) == ("done", "rate_limited")
            allowed = [call for call in traced(gateway) if call["disposition"] == "allow"]
        assert [call["arguments"]["token"] for call in allowed] == effects
        assert len(effects) == 10
        assert cli("verify").exit_code == 0

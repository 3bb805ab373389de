"""Two servers on one PostgreSQL database act as one: neither keeps state of its own."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.serving import serving
from tests.server.shop import PROJECT


@pytest.mark.databases("postgresql")
def test_keys_runs_and_repeats_hold_across_servers(folder, write, tools, cli):
    write(PROJECT)
    with (
        serving(folder, functions=tools.functions) as first,
        serving(folder, functions=tools.functions) as second,
    ):
        host = cli("key", "create", "--host").stdout.strip()
        key = first.post("/api/v1/runs", host, {"agent": "helper"}).json()["key"]

        def count(server):
            headers = {"Idempotency-Key": "same"}
            return server.post("/api/v1/reach/lab.count", key, {"name": "a"}, headers=headers)

        with ThreadPoolExecutor(12) as pool:
            results = [r.json()["result"] for r in pool.map(count, [first, second] * 6)]
        assert (results, tools.counted) == ([1] * 12, ["a"])
        assert len(second.get("/api/v1/trace", host).json()["calls"]) == 1

        assert cli("key", "revoke", host).exit_code == 0
        assert [count(server).status_code for server in (first, second)] == [401, 401]
        assert cli("verify").exit_code == 0

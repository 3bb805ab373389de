import asyncio
import json

import pytest

from reachgate import Project
from reachgate.adapters import find_adapter
from reachgate.base.secrets import Secrets
from tests.http.servers import Scripted


@pytest.fixture
def server():
    with Scripted() as server:
        yield server


@pytest.fixture
def elsewhere():
    """A second server, on another origin."""
    with Scripted() as server:
        yield server


@pytest.fixture
def declare(write, server):
    """declare(config, NAME=operation…) writes the tool `api`, and the agent `helper`."""

    def declare(config=(), *, adapter="http", policies=None, **operations):
        tool = {"name": "api", "owner": "alice", "adapter": adapter, "operations": operations}
        tool["config"] = {"url": server.url, **dict(config)}
        agent = {
            "id": "helper",
            "policies": policies or [{"effect": "allow", "operation": "api.*"}],
        }
        write(json.dumps({"tool": tool, "agent": agent}, ensure_ascii=False, indent=1))

    return declare


@pytest.fixture
def connect(declare, open_gateway):
    """connect(…) declares the tool, opens a gateway, and gives call(operation, **arguments)."""

    def connect(*args, **keys):
        declare(*args, **keys)
        gateway = open_gateway()
        run = gateway.run("helper")

        def call(name, /, **arguments):
            return run.call(f"api.{name}", arguments)

        call.gateway = gateway
        return call

    return connect


@pytest.fixture
def probe(folder):
    """Try the tool's connection, as `doctor` does."""

    async def probe():
        site, secrets = Project.load(folder).sites["api"], Secrets(folder)
        kind = find_adapter(site.tool.adapter)
        adapter = kind(site, kind.Config.model_validate(secrets.resolve(site.tool.config)), secrets)
        try:
            await adapter.probe()
        finally:
            await adapter.close()

    return lambda: asyncio.run(probe())

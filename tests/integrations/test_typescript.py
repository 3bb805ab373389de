"""What a program in another language needs: tools in a provider's format, and the example."""

import json
import os
import shutil
import subprocess

import pytest

from reachgate.formats.providers import FORMATS
from tests.http.servers import Scripted, reply
from tests.integrations.frameworks import SHOP
from tests.server.serving import serving
from tests.support import ROOT, SERVERS, missing, program, traced

INSTALL = ".ci/servers/typescript"


def test_the_api_lists_tools_in_each_providers_format(open_gateway, write, folder):
    write("", "files/a.txt")
    run = open_gateway(SHOP).run("clerk")
    with serving(folder) as server:
        key = server.key("agent", "clerk")
        for name in FORMATS:
            assert server.get(f"/api/v1/tools?format={name}", key).json() == run.tools(name)
        assert server.get("/api/v1/tools", key).json()[0]["wire_name"] == "shop__refund"
        wrong = server.get("/api/v1/tools?format=claude", key)
        assert wrong.is_client_error
        assert "anthropic" in wrong.text


@pytest.fixture
def example(tmp_path):
    """A copy of the example, with its packages."""
    packages = SERVERS / "typescript/node_modules"
    if not packages.exists():
        missing("the example's packages", INSTALL)
    ignored = shutil.ignore_patterns("node_modules", ".reachgate")
    copy = shutil.copytree(ROOT / "examples/typescript", tmp_path / "example", ignore=ignored)
    (copy / "node_modules").symlink_to(packages)
    return copy


def node(folder, *words, **settings):
    command = [program("node", INSTALL, SERVERS / "node/bin"), *words]
    env = {"PATH": os.environ["PATH"], **settings}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def test_the_example_has_no_type_errors(example):
    assert node(example, "node_modules/typescript/bin/tsc") == ""


def completion(**message):
    choice = {"message": {"role": "assistant", "content": None, **message}}
    return reply({"choices": [choice], "usage": {"total_tokens": 120}})


def refund(amount):
    arguments = json.dumps({"order_id": 7, "amount": amount})
    return {"id": f"call_{amount}", "function": {"name": "shop__refund", "arguments": arguments}}


def test_the_example_resumes_after_an_approval(example):
    asking = completion(tool_calls=[refund(500), refund(5)], reasoning_content="It was broken.")
    with serving(example) as server, Scripted() as model:
        model.says(asking, completion(content="Refunded."))
        key = server.key("host")
        settings = {"REACHGATE_URL": server.url, "REACHGATE_KEY": key, "MODEL_URL": model.url}

        def agent(*words):
            return node(example, "agent.ts", *words, MODEL="scripted", **settings).split(": ")

        run_id, waiting = agent("start", "Refund order 7.")
        [request] = server.gateway.approvals()
        assert (waiting, request.request) == (f"Waiting for {request.id}", ["Refund order 7."])
        assert agent("resume", run_id) == [run_id, waiting]
        server.gateway.approve(request.id, by="alice")
        assert agent("resume", run_id) == agent("resume", run_id) == [run_id, "Refunded."]
        assert len(model.seen) == 2

        done = [call["arguments"] for call in traced(server.gateway) if call["status"] == "done"]
        assert sorted(arguments["amount"] for arguments in done) == [5, 500]
        assert "It was broken." in server.get(f"/api/v1/replay/{run_id}", key).text

        model.says(completion(tool_calls=[refund(600)]))
        closed_id, _ = agent("start", "Refund more.")
        server.gateway.close_run(closed_id)
        assert agent("resume", closed_id) == [closed_id, "The run is closed."]
    last = model.seen[1].json
    assert last["tools"][0]["function"]["name"] == "shop__refund"
    small, large = (message["content"] for message in last["messages"][2:])
    assert small == "Refunded 5 for order 7."
    assert json.loads(large)["result"] == "Refunded 500 for order 7."

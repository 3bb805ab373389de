"""Every example in the manual runs as it is written: see reader.py.

A page is followed from an empty folder. If it takes something for granted, or holds a fragment,
the test named after it sets that up, and tries what the page says of it. What a test leaves
unread is followed when it ends, so a new example runs with no change here.
"""

import asyncio
import json
import os
import re
import shlex
import shutil
import time
import webbrowser
from pathlib import Path

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from reachgate import Gateway, Project
from tests.docs.pages import NOT_RUN, examples, pages_with_no_test, text_of
from tests.docs.reader import expect
from tests.http import vendors
from tests.http.servers import Scripted, reply
from tests.logins.servers import browser, mcp_server
from tests.mcp.support import direct, node_program
from tests.server.serving import serving
from tests.support import ROOT, json_lines, program


def agent_with(*rules, id="helper"):
    """An agent's file, with a line for each rule."""
    return f"agent:\n  id: {id}\n  policies:\n" + "".join(f"    {rule}\n" for rule in rules)


def allow(operation):
    return f"- {{effect: allow, operation: '{operation}'}}"


@pytest.fixture
def shop(folder):
    shutil.copytree(Path(__file__).parent / "shop", folder, dirs_exist_ok=True)


@pytest.fixture
def upstream():
    with Scripted() as server:
        yield server


@pytest.fixture
def openai(page, upstream):
    """Return says(*messages), which makes a fake OpenAI server answer with those messages."""
    os.environ.update(OPENAI_BASE_URL=upstream.url, OPENAI_API_KEY="not-a-real-key")

    def completion(message):
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
        head = {"id": "c", "object": "chat.completion", "created": 1, "model": "m"}
        return reply(head | {"choices": [choice]})

    return lambda *messages: upstream.says(*map(completion, messages))


def statuses(page):
    return [call["status"] for call in json_lines(page.run("reachgate trace --json"))]


def in_one_run(*calls, agent="helper", **run):
    """Make the calls in one run, and return the status of each."""
    with Gateway.open(".") as gateway:
        opened = gateway.run(agent, **run)
        return [opened.call(*call).status for call in calls]


def listed_for_a_client(config):
    [server] = json.loads(config)["mcpServers"].values()

    async def client():
        async with direct([server["command"], *server["args"]], env=dict(os.environ)) as front:
            return {tool.name for tool in (await front.list_tools()).tools}

    return asyncio.run(client())


def test_readme(page, shop):
    page.read(until="reachgate init")
    fetch = "web.fetch", {}
    calls = fetch, ("orders.get", {}), fetch, ("bank.refund", {"amount": 101})
    made = in_one_run(*calls, agent="support", context={"customer_id": "c-1"})
    assert made == ["done", "done", "denied", "pending"]


def test_policy(page, shop):
    page.read(until="expr:")
    rule = "- effect: allow", "  operation: bank.statement", "  HERE"
    page.save_within(agent_with(*rule), "agents/helper.yaml")
    weeks = [{"start": "2027-01-01T00:00:00Z", "end": f"2027-01-0{d}T00:00:00Z"} for d in (8, 9)]
    assert in_one_run(*(("bank.statement", week) for week in weeks)) == ["done", "denied"]
    page.read()
    assert json.loads(page.run("reachgate test --json"))["passed"] == 1


def test_approvals(page):
    page.read()
    assert statuses(page) == ["pending", "done", "pending", "pending"]
    assert "As alice edited it" in "".join(page.printed)


@pytest.fixture
def standing_run(page, shop):
    page.save(agent_with(allow("*")), "agents/helper.yaml")
    with Gateway.open(".") as gateway:
        gateway.standing_run("helper").call("mail.send", {"to": "bob@a.example"})


def test_runs(page, standing_run):
    page.read()
    assert "run_" in page.printed[-2]


def test_grants(page, standing_run):
    page.read()
    assert "grt_" in page.printed[-2]


def test_suspensions(page, standing_run):
    fetch = "web.fetch", {}
    page.read(until="reachgate resume helper")
    assert in_one_run(fetch) == ["denied"]
    page.read()
    assert in_one_run(fetch) == ["done"]


def test_limits(page, shop):
    page.save_within(agent_with(allow("*")) + "  HERE", "agents/helper.yaml")
    sms = "sms.send", {"to": "555-0100"}
    assert in_one_run(sms, sms, sms) == ["done", "done", "denied"]


def test_provenance(page, shop):
    def save_beside_allows_on(*operations):
        page.save_within(agent_with(*map(allow, operations), "HERE"), "agents/helper.yaml")

    save_beside_allows_on("web.fetch", "orders.get")
    fetch, order = ("web.fetch", {}), ("orders.get", {"order_id": 7})
    assert in_one_run(fetch, order, fetch) == ["done", "done", "denied"]

    save_beside_allows_on("orders.get")
    this, other = (("bank.refund", {"order_id": id, "amount": 5}) for id in (7, 8))
    assert in_one_run(this, order, this, other) == ["denied", "done", "done", "denied"]

    save_beside_allows_on("mail.list", "contacts.search")
    bob, eve = (("mail.send", {"to": to}) for to in ("bob@a.example", "eve@b.example"))
    assert in_one_run(("mail.list", {}), bob, eve) == ["done", "done", "pending"]


def test_webhooks(page, shop, upstream):
    page.substitute("https://ops.corp.example", upstream.url)
    chats = ("slack", "feishu", "dingtalk", "wecom")
    os.environ.update({f"{chat.upper()}_WEBHOOK": f"{upstream.url}/{chat}" for chat in chats})
    for name in ("FEISHU", "DINGTALK", "WEBHOOK"):
        os.environ[f"{name}_SECRET"] = f"only-for-{name}"
    page.read()
    posted = sorted(seen.path for seen in upstream.seen if seen.method == "POST")
    assert posted == sorted(f"/{name}" for name in (*chats, "approvals"))


def test_trace(page):
    page.run("reachgate init")
    page.run("reachgate call helper notes.move", status=1)
    page.read()
    assert all("notes.move" in printed for printed in page.printed[2:4])
    assert len(Path("calls.csv").read_text("utf-8").splitlines()) == 1 + 1


def test_events(page):
    page.run("reachgate init")
    page.run("reachgate call helper notes.move", status=1)
    page.read(until="CURSOR=")
    page.run("reachgate call helper notes.list")
    page.read()
    stored = json_lines(Path("events.jsonl").read_text("utf-8"))
    assert stored == json_lines(page.run("reachgate events --json"))
    assert stored[-1]["type"] == "call.outcome"


def test_troubleshooting(page):
    """Run the read-only commands in this page's tables and sentences."""
    page.run("reachgate init")
    looking = r"`(reachgate (?:trace|explain A|doctor|matrix|check|grants|runs).*?)`"
    commands = re.findall(looking, text_of(page.path))
    assert commands
    for line in commands:
        page.run(line.replace("AGENT OPERATION JSON", "helper notes.list {}"))
    assert "revision" in json.loads(page.run("reachgate check --json"))


def test_replay(page):
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns(".*"))


def allow_refunds(page, most):
    declared = """
        agent:
          id: helper
          shares_with: [reporter]
          lends: [{to: front, operation: bank.statement}]
          policies:
            - {effect: allow, operation: bank.statement}
            - {effect: allow, operation: bank.refund, constraints: {amount: {max: MOST}}}
    """
    page.save(declared.replace("MOST", str(most)), "agents/helper.yaml")


@pytest.fixture
def three_agents(page, shop):
    page.save(
        "agent: {id: front, policies: [{effect: allow, operation: agents.ask}]}\n---\n"
        "agent: {id: reporter, policies: [{effect: allow, operation: agents.read_output}]}",
        "agents/others.yaml",
    )
    allow_refunds(page, 100)


def test_analysis(page, three_agents):
    page.read(until="reachgate diff")
    shutil.copytree(".", "../main")
    allow_refunds(page, 500)


def test_publishing(page, three_agents):
    Path("agents/people.yaml").unlink()
    page.follow()
    page.run("reachgate publish --as alice", status=3)
    page.run("reachgate revisions approve pub_… --as bob")
    allow_refunds(page, 600)
    page.read(until="reachgate rollback")
    refund = "bank.refund", {"amount": 600}
    assert in_one_run(refund) == ["done"]
    page.read(until="reachgate shadow")
    assert in_one_run(refund) == ["denied"]


def test_upstream_login(page, oidc, monkeypatch):
    oidc.set(opaque=True)
    monkeypatch.setattr(webbrowser, "open", browser(oidc, "alice"))
    os.environ.update(GITEA_CLIENT_ID="an-id", GITEA_CLIENT_SECRET="k3y", CLIENT_SECRET="k3y")
    page.substitute("https://wiki.example/mcp", page.enter_context(mcp_server(oidc)).url)


def test_mcp(page):
    files = shlex.join(map(str, node_program("mcp-server-filesystem")))
    page.substitute("npx -y @modelcontextprotocol/server-filesystem", files)
    page.run("mkdir -p ~/work/docs ~/.cursor")
    page.follow()
    assert "path:{path}" in Path("tools/files.yaml").read_text()

    command, *arguments = shlex.split(files)
    config = {"mcpServers": {"docs": {"command": command, "args": [*arguments, "../work/docs"]}}}
    page.save(json.dumps(config), "../.cursor/mcp.json")
    page.follow()

    page.save(
        """
        tool:
          name: wiki
          owner: alice
          adapter: mcp
          config: {command: [wiki-server]}
          operations:
            resources.page:
              action: read
              kind: template
              definition: {name: page, uriTemplate: "wiki://pages/{id}"}
              parameters: {properties: {id: {type: string}}, required: [id]}
        """,
        "tools/wiki.yaml",
    )
    page.save_within(agent_with("HERE"), "agents/helper.yaml")
    decide = Project.load(".").decide
    pages = [decide("helper", "wiki.resources.page", {"id": id}) for id in ("public-faq", "pay")]
    assert [decision.verdict for decision in pages] == ["allow", "deny"]


def test_sign_in(page, oidc):
    people = "people: {me: {groups: [platform], admin: true}}\n"
    client = oidc.register("https://gate.corp.example/console/sign-in/callback")
    os.environ["SIGN_IN_SECRET"] = client.secret
    oidc.set(accounts={"ann": {"groups": ["Platform Team", "Finance Approvers"]}})
    page.substitute("https://login.corp.example/keys", "cluster-keys.json")
    page.substitute("https://login.corp.example", oidc.issuer)
    page.substitute("client_id: reachgate", f"client_id: '{client.id}'")
    page.run("reachgate init")
    page.save(people + page.take(), "reachgate.yaml")
    page.run("reachgate serve")
    server = f"http://127.0.0.1:{page.port}"
    with httpx2.Client(base_url=server, trust_env=False) as browser:
        response = browser.get("/console/sign-in/start")
        for path in (
            httpx2.URL(oidc.authorize(response.headers["location"], "ann")).raw_path,
            b"/console",
        ):
            cookie = response.headers.get_list("set-cookie")[0].partition(";")[0]
            response = browser.get(path.decode(), headers={"Cookie": cookie})
        assert "<b>ann</b> <small>Admin" in response.text

    page.save(people + page.take(), "reachgate.yaml")
    token = oidc.tokens("ann", "https://gate.corp.example/mcp")["access_token"]
    with Gateway.connect(server, token) as gateway:
        assert gateway.run("helper").call("notes.read", {"path": "welcome.md"}).status == "done"

    key = Ed25519PrivateKey.generate()
    public = jwt.algorithms.OKPAlgorithm.to_jwk(key.public_key(), as_dict=True)
    page.save(json.dumps({"keys": [public]}), "cluster-keys.json")
    page.save(people + page.take(), "reachgate.yaml")
    holders = {
        "me": {"iss": oidc.issuer, "sub": "00u1a2b3c4"},
        "helper": {
            "iss": "https://kubernetes.default.svc",
            "sub": "system:serviceaccount:support:helper",
        },
    }
    for name, claims in holders.items():
        token = jwt.encode(claims | {"aud": "reachgate", "exp": time.time() + 600}, key, "EdDSA")
        whoami = f"curl -H 'Authorization: Bearer {token}' 127.0.0.1:{page.port}/api/v1/whoami"
        assert json.loads(page.run(whoami))["name"] == name


def test_http_api(page):
    page.run("reachgate init")
    with serving(Path.cwd(), page.port):
        page.read()


def test_function_calling(page, openai, upstream):
    page.run("reachgate demo")
    search = {"name": "code_repo__search_code", "arguments": '{"keyword": "page"}'}
    calls = [{"id": "1", "type": "function", "function": search}]
    openai({"tool_calls": calls}, {"content": "It is off by one."})
    page.follow()
    assert page.printed[-1] == "It is off by one.\n"
    asked = upstream.seen[-1].json
    assert json.loads(asked["messages"][-1]["content"])["status"] == "done"
    expect(page.take(), "".join(tool["function"]["description"] for tool in asked["tools"]))


def test_teams(page, openai, upstream):
    openai({"content": "It will come."}, {"content": "Sorry: it will come today."})
    page.read(until="providers:")
    assert "Sorry: it will come today." in page.printed[-1]
    assert "It will come." in upstream.seen[-1].body.decode()
    page.run("reachgate demo")


def test_frameworks(page, tmp_path_factory):
    from agents import set_tracing_disabled
    from langgraph.graph import START, MessagesState, StateGraph
    from pydantic_ai import Agent as PydanticAgent
    from pydantic_ai.models.test import TestModel

    from tests.docs.frameworks import follow_the_pausing_examples
    from tests.integrations import frameworks

    set_tracing_disabled(True)
    follow_the_pausing_examples(page, tmp_path_factory.mktemp("shop"))
    app = (
        "from agents import Agent, function_tool\n"
        "def refund(amount: int): return 'refunded'\n"
        "agent = Agent('clerk', tools=[function_tool(refund)])"
    )
    page.save(app, "app.py")
    page.execute(app)
    page.read(until="Runner.run")
    refund, calls = page.names["refund"], [("refund", {"amount": 500})]

    def follow_with(**names):
        page.names |= names
        page.follow()

    with Gateway.open(".") as gateway:
        page.names |= {"run": gateway.run("clerk"), "request": "Refund it."}
        follow_with(agent=page.names["agent"].clone(model=frameworks.openai_model(calls)))

        model = frameworks.ChatModel(messages=iter([frameworks.tool_call_message(calls), "Done."]))
        graph = StateGraph(MessagesState)
        follow_with(model=model, tools=frameworks.langchain_tools([refund]), graph=graph)
        page.names["agent"].invoke({"messages": ["Refund it."]})
        graph.add_edge(START, "tools").compile().invoke(
            {"messages": [frameworks.tool_call_message(calls)]}
        )

        follow_with(agent=PydanticAgent(TestModel(), tools=[refund]))
        follow_with(arguments={"amount": "20"})
    assert statuses(page) == ["denied", "denied", "denied", "done", "done"]


def test_hooks(page):
    page.read(until="migrations")
    Path(".reachgate.yaml").write_text(page.take())
    call = {"tool_name": "Bash", "tool_input": {"command": "npm ci"}, "tool_use_id": "2"}
    event = {"hook_event_name": "PreToolUse", "session_id": "2", "cwd": str(Path.cwd()), **call}
    answer = page.run(f"echo {shlex.quote(json.dumps(event))} | reachgate hook claude-code")
    assert "uses pnpm" in answer


def test_adapters_claude_code(page):
    page.follow()
    assert "PreToolUse" in Path(".claude/settings.local.json").read_text()
    page.run("cd ~/reach")
    page.save_within(agent_with("HERE", id="claude"), "agents/claude.yaml")
    for line, status in {"git log > build/log": 0, "git push": 1, "cat .env": 1}.items():
        arguments = shlex.quote(json.dumps({"command": line, "cwd": "."}))
        page.run(f"reachgate explain claude claude_code.Bash {arguments}", status)


def test_deployment(page, postgresql):
    for name in ("createdb", "pg_dump", "sqlite3", "openssl"):
        program(name, ".ci/servers/debian")
    address = "postgresql://reachgate@db.corp.example/reachgate?sslmode=verify-full"
    page.substitute(address, postgresql.url("reachgate"))
    page.substitute("createdb", f"createdb --maintenance-db {postgresql.url(postgresql.home)}")
    page.substitute("--workers 4", "--workers 2")
    page.run("reachgate init")
    page.run(
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=gate"
        " -addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem"
    )
    page.read(until="reachgate move")
    page.run(f"curl --cacert cert.pem https://127.0.0.1:{page.port}/readyz")

    del os.environ["REACHGATE_DATABASE"]
    page.run("reachgate call helper notes.list")
    os.environ["NEW_DATABASE"] = postgresql.new_database()
    page.follow()
    os.environ["REACHGATE_DATABASE"] = os.environ["NEW_DATABASE"]
    page.read()

    os.environ["REACHGATE_DATABASE"] = postgresql.new_database()
    page.run('pg_restore --no-owner --dbname "$REACHGATE_DATABASE" ../backups/reachgate.dump')
    page.run("reachgate verify --checkpoint ../backups/checkpoint.json")
    assert statuses(page) == ["done"]

    del os.environ["REACHGATE_DATABASE"]
    page.run("""sqlite3 ../backups/reach.db "DELETE FROM about WHERE name = 'moved'" """)
    page.run("sqlite3 .reachgate/reach.db '.restore ../backups/reach.db'")
    assert statuses(page) == ["done"]


def test_masking(page):
    Path("reachgate.yaml").write_text(page.take())  # It loads once its module is there.
    page.read()
    assert "Trimmed: left out 2 more items; the field city." in "".join(page.printed)


def test_adapters_command(page):
    program("bwrap", "apt install bubblewrap")
    page.substitute("/opt/toolchain", "./logs")
    page.read(until="sandbox:")
    page.run("mkdir workspace cache")
    builder = """
        agent: {id: builder, policies: [{effect: allow, operation: build.exec}]}
        tool:
          name: build
          owner: sre
          adapter: command
          HERE
    """
    page.save_within(builder, "tools/build.yaml")
    touching = [("build.exec", {"argv": ["touch", f"../{to}/made"]}) for to in ("cache", "logs")]
    assert in_one_run(*touching, agent="builder") == ["done", "failed"]


def test_adapters_http(page, upstream):
    os.environ["SHOP_TOKEN"] = vendors.TOKEN
    page.substitute("https://shop.example.com", upstream.url)
    page.read(until="import openapi")
    [seen] = upstream.seen
    assert (seen.target, seen.json) == ("/v1/orders/7/refunds", {"amount": 20, "source": "agent"})

    page.run("mkdir ../imported && cd ../imported")
    paths = {"/orders": {"get": {"tags": ["orders"]}}, "/products": {"get": {}, "post": {}}}
    document = {"openapi": "3.1.0", "servers": [{"url": upstream.url}], "paths": paths}
    Path("shop.yaml").write_text(json.dumps(document))
    page.read()
    assert Path("tools/shop.yaml").read_text().count("action:") == 2


def test_adapters_trackers(page, upstream):
    os.environ.update(GITHUB_TOKEN=vendors.TOKEN, JIRA_TOKEN=vendors.TOKEN)
    with Scripted() as jira:
        upstream.answer, jira.answer = vendors.github, vendors.jira(cloud=True)
        page.substitute("https://api.github.com", upstream.url)
        page.substitute("https://example.atlassian.net", f"{jira.url}\n    deployment: cloud")
        page.read()
    assert all("并发下单失败" in printed for printed in page.printed[-2:])


def test_adapters_writing(page, monkeypatch):
    page.read(until="adapter: flags")
    page.run("python -m hatchling build --target wheel")
    monkeypatch.syspath_prepend(*Path("dist").resolve().glob("*.whl"))


@pytest.mark.parametrize("page", pages_with_no_test(), indirect=True)
def test_a_page_that_needs_nothing(page):
    page.read()


@pytest.mark.parametrize(("path", "start"), NOT_RUN)
def test_what_is_not_run_is_still_in_its_page(path, start):
    assert any(example.text.startswith(start) for example in examples(path))

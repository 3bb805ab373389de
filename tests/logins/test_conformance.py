"""The `auth/` scenarios of the official MCP conformance suite, with the gateway as the client."""

import contextlib
import json
import re
import subprocess
import sys
import threading
import webbrowser

import httpx2
import pytest

import reachgate
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.admin.logins import Logins
from reachgate.importers.mcp.importing import ImportOptions, import_server
from tests.http.servers import Scripted, reply
from tests.mcp.support import allow, node_program
from tests.support import ROOT

pytestmark = pytest.mark.timeout(300)

# The suite starts a client for each scenario. This one only hands its scenario to the test.
RELAY = """
import http.client, json, os, sys
given = [os.environ.get(f"MCP_CONFORMANCE_{name}", "{}") for name in ("SCENARIO", "CONTEXT")]
test = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
test.request("POST", "/", json.dumps([*given, sys.argv[2]]))
test.getresponse()
"""
MAX_LOGINS = 2
MUST_GIVE_UP = {"resource-mismatch", "metadata-issuer-mismatch", "scope-retry-limit"}
MUST_GIVE_UP |= {"iss-supported-missing", "iss-wrong-issuer", "iss-unexpected", "iss-normalized"}


def listed_as_failing():
    page = (ROOT / "docs" / "upstream-login.md").read_text().partition("## Conformance")[2]
    rows = (row.split("|")[1] for row in page.splitlines() if row.startswith("|"))
    return {name for row in rows for name in re.findall(r"`auth/([\w.-]+)`", row)}


def provider_of(url):
    with httpx2.Client(trust_env=False) as http:
        metadata = http.get(url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp"))
        return metadata.json()["authorization_servers"][0]


def login_for(scenario, context, url):
    """What the owner of the tool would write."""
    login = {"type": "shared"}
    if scenario == "basic-cimd":
        document = "https://conformance-test.local/client-metadata.json"
        return login | {"client_metadata_url": document, "issuer": provider_of(url)}
    if "client_id" not in context:
        return login
    login |= {"issuer": provider_of(url), "client_id": context["client_id"]}
    login |= {"client_secret": context.get("client_secret")}
    if "idp_id_token" in context:
        company = {"token_url": context["idp_token_endpoint"]}
        company["client_id"] = context["idp_client_id"]
        return login | {"type": "enterprise", "identity_provider": company}
    if scenario == "pre-registration":
        return login
    return login | {"type": "client_credentials", "private_key": context.get("private_key_pem")}


def use_server(folder, scenario, context, url):
    """Import the server and call each of its tools, with a login whenever one is asked for."""
    login = login_for(scenario, context, url)
    tool = {"name": "up", "owner": "olga", "adapter": "mcp", "config": {"url": url, "login": login}}
    (folder / "tools").mkdir(parents=True)
    (folder / "reachgate.yaml").write_text("people: {olga: {}}")
    (folder / "tools" / "up.yaml").write_text(json.dumps({"tool": tool}))
    user = "alice" if login["type"] == "enterprise" else None
    with reachgate.Gateway.open(folder) as gateway:
        if user:
            gateway.set_user_token(user, context["idp_id_token"], type="id_token")
        import_server(folder, ImportOptions("up", offer_login=lambda _: True, user=user))
        allow(folder, "up.*")
        gateway.reload()
        run = gateway.run("helper", user=user)
        for operation in gateway.project.policy.registry.operations:
            for _ in range(MAX_LOGINS):
                if "reachgate login" not in run.call(operation).message:
                    break
                Logins(Actor(Deployment.of(gateway.pipeline))).connect_locally("up", None, 0)


def test_all_pass_but_those_that_the_manual_lists(tmp_path, monkeypatch):
    one_at_a_time, errors = threading.Lock(), {}

    def answer(seen):
        name, context, url = seen.json
        if (scenario := name.removeprefix("auth/")) != name:
            with one_at_a_time:
                try:
                    use_server(tmp_path / scenario, scenario, json.loads(context), url)
                except Exception as error:
                    errors[scenario] = repr(error)
        return reply()

    def visit(url):
        with contextlib.suppress(httpx2.HTTPError):
            httpx2.get(url, follow_redirects=True, trust_env=False)

    monkeypatch.setattr(webbrowser, "open", visit)
    (tmp_path / "relay.py").write_text(RELAY)
    with Scripted() as test:
        test.answer = answer
        client = f"{sys.executable} -S {tmp_path / 'relay.py'} {test.server_port}"
        options = ["--suite", "all", "--timeout", "250000", "-o", tmp_path / "results"]
        command = [*node_program("conformance"), "client", "--command", client, *options]
        subprocess.run(command, capture_output=True)

    problems = {
        re.fullmatch(r"(.*)-\d{4}-\d\d-\d\dT.*", path.parent.name)[1]: [
            f"{check['id']}: {check.get('errorMessage') or check['description']}"
            for check in json.loads(path.read_text())
            if check["status"] in ("FAILURE", "WARNING")
        ]
        for path in (tmp_path / "results" / "auth").glob("*/checks.json")
    }
    failed = {name: [errors.get(name), *found] for name, found in problems.items() if found}
    assert len(problems) == 33
    assert failed.keys() == listed_as_failing(), json.dumps(failed, indent=1)
    assert all(error.startswith("Misuse(") for error in errors.values()), errors
    assert errors.keys() - failed.keys() == MUST_GIVE_UP, errors

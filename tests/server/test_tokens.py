"""JWTs, from a provider that the test runs."""

import contextlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from reachgate.server.auth import signatures
from tests.server.serving import serving
from tests.support import eventually, stored_bytes

PROJECT = """
settings:
  server:
    url: https://gate.example
    jwt:
      - {issuer: "https://id.example", audience: reachgate, jwks: PLACE, kind: agent}
      - issuer: "https://id.example"
        audience: [console, reachgate]
        jwks: PLACE
        kind: person
        claim: email
        names: {alice@corp.example: alice}
people: {alice: {}, root: {admin: true}}
agent: {id: helper}
"""
KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}


def jwks(*names):
    keys = [
        jwt.get_algorithm_by_name(name).to_jwk(KEYS[name].public_key(), as_dict=True)
        | {"kid": name}
        for name in names
    ]
    return json.dumps({"keys": keys})


def token(algorithm="ES256", key=..., kid=..., **claims):
    usual = {"iss": "https://id.example", "aud": "reachgate", "sub": "helper"}
    claims = {**usual, "exp": time.time() + 3600, **claims}
    claims = {name: value for name, value in claims.items() if value is not None}
    headers = {} if kid is None else {"kid": algorithm if kid is ... else kid}
    return jwt.encode(claims, KEYS[algorithm] if key is ... else key, algorithm, headers)


def whoami(server, token):
    response = server.get("/api/v1/whoami", token)
    return response.json()["name"] if response.is_success else response.status_code


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    (folder / "reachgate.yaml").write_text(PROJECT.replace("PLACE", "jwks.json"))
    (folder / "jwks.json").write_text(jwks(*KEYS), encoding="utf-8-sig")
    with serving(folder) as server:
        yield server


@pytest.mark.parametrize("algorithm", KEYS)
@pytest.mark.parametrize("kid", [..., None])
def test_a_token_stands_for_an_agent(server, algorithm, kid):
    outcome = server.post("/api/v1/reach/x", token(algorithm, kid=kid)).json()
    assert outcome["reason"] == "not_registered"
    assert server.gateway.resume(outcome["run_id"]).agent_id == "helper"


def test_a_token_stands_for_a_person_only_by_the_mapping(server):
    assert whoami(server, token(sub="u-1", email="alice@corp.example")) == "alice"
    assert whoami(server, token(aud=["console", "x"], email="alice@corp.example")) == "alice"
    assert whoami(server, token(sub="root", email="root")) == 401
    assert whoami(server, token(sub="u", email="alice@corp.example", email_verified=False)) == 401


@pytest.mark.parametrize(
    "wrong",
    [
        {"exp": 1000},
        {"exp": None},
        {"exp": "soon"},
        {"exp": float("inf")},
        {"nbf": time.time() + 36000},
        {"aud": "another-service"},
        {"aud": "console"},
        {"aud": None},
        {"iss": "https://id.example.org"},
        {"sub": "stranger"},
        {"sub": None},
        {"key": ec.generate_private_key(ec.SECP256R1())},
        {"kid": "RS256"},
        {"kid": "unknown"},
        {"algorithm": "none", "key": None, "kid": None},
        {"algorithm": "HS256", "key": jwks("RS256")[1:], "kid": "RS256"},
    ],
    ids=lambda wrong: "-".join(wrong),
)
def test_a_token_that_is_wrong_in_any_way_is_refused(server, wrong):
    assert whoami(server, token(**wrong)) == 401


def test_a_key_file_that_was_not_reviewed_lets_nobody_in(serve, write, cli):
    def publish():
        waiting = json.loads(cli("publish", "--as", "alice", "--json").stdout)
        assert cli("revisions", "approve", waiting["id"], "--as", "root").exit_code == 0

    write(PROJECT.replace("PLACE", "k.json").replace("settings:", "settings:\n  source: published"))
    write(jwks("ES256"), "k.json")
    publish()
    server = serve()
    assert whoami(server, token("ES256")) == "helper"

    write(jwks("RS256"), "k.json")
    assert whoami(server, token("RS256")) == 503
    publish()
    server.gateway.reload()
    assert [whoami(server, token(name)) for name in ("ES256", "RS256")] == [401, "helper"]


def test_a_refusal_says_where_to_sign_in(server):
    metadata = "https://gate.example/.well-known/oauth-protected-resource/mcp"
    assert f'resource_metadata="{metadata}"' in server.post("/mcp").headers["WWW-Authenticate"]


@pytest.mark.parametrize("host", [b"[", b'a"b', b"\xff:x"])
def test_an_odd_host_header_does_not_break_the_refusal(serve, host):
    server = serve(PROJECT.replace("url: https://gate.example", ""))
    response = server.post("/mcp", headers={"Host": host})
    assert (response.status_code, response.headers["WWW-Authenticate"].count('"')) == (401, 4)


@contextlib.contextmanager
def provider():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            found.fetches += 1
            found.answering.wait(60)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(found.text.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as found:
        found.fetches, found.text, found.answering = 0, jwks("ES256"), threading.Event()
        found.answering.set()
        threading.Thread(target=found.serve_forever, args=(0.01,), daemon=True).start()
        yield found
        found.shutdown()


def test_keys_are_cached_rotated_and_kept_during_a_short_outage(serve, monkeypatch):
    monkeypatch.setattr(signatures, "RETRY_SECONDS", 3600)
    with provider() as found:
        monkeypatch.setenv("JWKS", f"http://127.0.0.1:{found.server_port}/keys")
        server = serve(PROJECT.replace("PLACE", '"${env:JWKS}"'))
        assert [whoami(server, token(name)) for name in KEYS] == [401, "helper", 401]
        assert found.fetches == 1

        monkeypatch.setattr(signatures, "RETRY_SECONDS", 0)
        found.text = jwks("RS256")
        assert [whoami(server, token(name)) for name in KEYS] == ["helper", 401, 401]

        found.text = "<h1>Down for maintenance</h1>"
        monkeypatch.setattr(signatures, "FRESH_SECONDS", 0)
        assert whoami(server, token("RS256")) == "helper"
        monkeypatch.setattr(signatures, "USABLE_SECONDS", 0)
        assert whoami(server, token("RS256")) == 503


def test_a_provider_that_hangs_is_asked_once_and_blocks_no_other_request(serve, monkeypatch):
    monkeypatch.setattr(signatures, "RETRY_SECONDS", 0)
    monkeypatch.setattr(signatures, "FETCH_SECONDS", 60)
    with provider() as found, ThreadPoolExecutor(3) as pool:
        found.answering.clear()
        monkeypatch.setenv("JWKS", f"http://127.0.0.1:{found.server_port}/keys")
        server = serve(PROJECT.replace("PLACE", '"${env:JWKS}"'))
        first = pool.submit(whoami, server, token())
        eventually(lambda: found.fetches)

        monkeypatch.setattr(signatures, "FETCH_SECONDS", 0)
        assert [whoami(server, token()) for _ in range(3)] == [503] * 3

        found.answering.set()
        assert (first.result(), found.fetches) == ("helper", 1)


def test_keys_cannot_be_fetched_over_plain_http(write, cli):
    write(PROJECT.replace("PLACE", '"http://id.example/keys"'))
    assert "neither an https URL" in cli("check").output


def test_a_callers_own_token_is_masked_and_no_other(write, folder):
    tool = """---
tool:
  name: lab
  owner: alice
  adapter: python
  operations:
    echo: {action: write, parameters: {type: object, properties: {text: {type: string}}}}
"""
    rules = "{id: helper, policies: [{effect: allow, operation: lab.echo}]}"
    write(PROJECT.replace("PLACE", "jwks.json").replace("{id: helper}", rules) + tool)
    write(jwks(*KEYS), "jwks.json")
    own, foreign = [token(name) for name in KEYS], token(aud="elsewhere")
    with serving(folder, functions={"lab.echo": lambda text: text}) as server:
        for mine in own:
            said = {"text": f"Bearer%20{mine}_x, {foreign}"}
            answer = server.post("/api/v1/reach/lab.echo", mine, said).json()
            assert answer["result"] == f"Bearer%20{mine.rpartition('.')[0]}.***, {foreign}"
            server.post(f"/api/v1/reach/{mine}", mine, {mine: mine})
            server.post("/api/v1/reach/lab.echo", mine, content=f'{{"text": "{mine}')
            server.post("/api/v1/runs/current/events", mine, {"model": {"text": mine}})
    held = stored_bytes(folder)
    assert not [mine for mine in own if mine.rpartition(".")[2][:20].encode() in held]

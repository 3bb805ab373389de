"""The routes that agents use."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.serving import serving
from tests.server.shop import unique
from tests.support import ACCEPTANCE, program, traced


def reach(shop, operation, arguments=None, key="helper", **options):
    return shop.post(f"/api/v1/reach/{operation}", shop.keys.get(key, key), arguments, **options)


def open_run(shop, **opening):
    return shop.post("/api/v1/runs", shop.keys["host"], {"agent": "helper", **opening}).json()


def test_the_acceptance_calls_with_curl(tmp_path):
    curl = program("curl", "apt install curl")
    folder = shutil.copytree(ACCEPTANCE / "project", tmp_path / "project")
    functions = {"weather_api.get_forecast": lambda question="": "晴"}
    with serving(folder, functions=functions) as server:
        key = server.key("agent", "agent_001")

        def call(operation, *headers, body="{}"):
            headers = [f"Authorization: Bearer {key}", f"X-Reach-Resource: {operation}", *headers]
            words = [curl, "-s", "--noproxy", "*", "-w", "\n%{http_code}", "-d", body]
            words += [word for header in headers for word in ("-H", header)]
            output = subprocess.check_output([*words, f"{server.url}/api/v1/reach"])
            text, code = output.decode().rsplit("\n", 1)
            answer = json.loads(text)
            return int(code), answer.get("detail") or answer["result"]

        def refused(words, *given, **options):
            code, detail = call(*given, **options)
            return code == 403 and words in detail

        assert call("weather_api.get_forecast", body='{"question": "明天？"}') == (200, "晴")
        assert call("weather_api.get_forecast", "X-Agent-ID: agent_001") == (200, "晴")
        assert refused("resource not registered", "database.user_table.read")
        assert refused("action read not allowed", "sms_gateway.send", "X-Reach-Action: read")
        refund = {"body": '{"amount": 5}'}
        assert refused("permission denied", "bank.refund", **refund)
        assert refused("permission denied", "bank.refund", "X-Agent-ID: support_agent", **refund)
        assert refused("permission denied", "weather_api.get_forecast", "X-Agent-ID: idle_agent")

        calls = traced(server.gateway)
        assert [call["agent_id"] for call in calls] == ["agent_001"] * 7
        assert "support_agent" in calls[-2]["message"]


@pytest.mark.parametrize(
    ("operation", "arguments", "code", "status"),
    [
        ("lab.echo", {"text": "你好"}, 200, "done"),
        ("lab__echo", None, 200, "done"),
        ("lab.查询", {}, 200, "done"),
        ("bank.refund", {"amount": 101}, 202, "pending"),
        ("lab.send", {"to": "eve"}, 403, "denied"),
        ("no/such.thing", {}, 403, "denied"),
        ("bank.refund", {"amount": "much"}, 422, "denied"),
        ("lab.echo", [1], 422, "denied"),
        ("lab.fail", {}, 502, "failed"),
        ("lab.hang", {}, 504, "unknown"),
    ],
)
def test_each_outcome_has_its_code_and_its_record(shop, operation, arguments, code, status):
    response = reach(shop, operation, arguments)
    outcome = response.json()
    assert (response.status_code, outcome["status"]) == (code, status)
    assert outcome.get("detail", "") == outcome["message"]
    assert [c["status"] for c in traced(shop.gateway, request_id=outcome["request_id"])] == [status]


def test_a_limit_says_when_to_come_back(shop):
    key = open_run(shop, context={"customer": unique()})["key"]
    assert reach(shop, "lab.once", key=key).status_code == 200
    response = reach(shop, "lab.once", key=key)
    assert response.status_code == 429
    assert 3000 < int(response.headers["Retry-After"]) <= 3600


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ('\ufeff{\r\n"text": "你好"}\r\n'.encode(), 200, "你好"),
        ('{"text": "你好"}'.encode("gbk"), 422, "not valid Unicode"),
        (b"{'text': 1}", 422, "not valid JSON"),
        (b'{"text": NaN}', 422, "finite"),
        (b'{"extra": ' + b'{"a":' * 64 + b"1" + b"}" * 65, 200, "done"),
        (b"[" * 200_000, 422, "nested more than"),
        (b'{"text": "' + b"a" * (4 << 20) + b'"}', 200, "done"),
        (b'{"text": "' + b"a" * (9 << 20) + b'"}', 413, "larger than 8 MiB"),
    ],
    ids=range(8),
)
def test_bodies_are_read_in_the_forms_that_clients_send(shop, body, code, words):
    response = reach(shop, "lab.echo", content=body)
    assert response.status_code == code
    assert words in response.text


def test_chinese_names_in_headers_are_utf8_or_percent_encoded(shop):
    for agent in ("助手".encode(), b"%E5%8A%A9%E6%89%8B"):
        headers = {"X-Agent-ID": agent, "X-Reach-Resource": "lab.查询".encode()}
        assert shop.post("/api/v1/reach", shop.keys["助手"], headers=headers).status_code == 200


def test_the_operation_is_named_once(shop):
    assert shop.post("/api/v1/reach", shop.keys["helper"]).status_code == 422
    assert reach(shop, "lab.echo", headers={"X-Reach-Resource": "lab.fail"}).status_code == 422


def test_concurrent_repeats_run_once_and_all_get_the_first_outcome(shop):
    name = unique()

    def send(_):
        return reach(shop, "lab.count", {"name": name}, headers={"Idempotency-Key": name}).json()

    with ThreadPoolExecutor(16) as pool:
        outcomes = list(pool.map(send, range(32)))
    assert {(o["status"], o["result"], o["request_id"]) for o in outcomes} == {
        ("done", 1, outcomes[0]["request_id"])
    }
    assert shop.tools.counted.count(name) == 1
    other = reach(shop, "lab.count", {"name": "other"}, headers={"Idempotency-Key": name})
    assert (other.status_code, "another call" in other.text) == (422, True)


def test_an_idempotency_key_gives_nothing_to_another_agent_or_to_a_false_claim(shop):
    headers = {"Idempotency-Key": unique()}
    first = reach(shop, "lab.echo", headers=headers).json()
    assert reach(shop, "lab.echo", key="助手", headers=headers).json() != first
    assert reach(shop, "lab.echo", headers=headers | {"X-Agent-ID": "idle"}).status_code == 403


def test_concurrent_admissions_under_one_key_give_one_ticket(shop):
    headers = {"Idempotency-Key": unique()}

    def admit(_):
        return shop.post("/api/v1/admit/lab.echo", shop.keys["helper"], headers=headers).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(admit, range(8))) == [201] + [504] * 7


def test_every_key_of_an_agent_works_in_its_standing_run(shop):
    keys = shop.keys["helper"], shop.key("agent", "helper")
    assert len({reach(shop, "lab.echo", key=key).json()["run_id"] for key in keys}) == 1


def test_a_run_key_carries_the_hosts_request_and_context(shop):
    run = open_run(shop, request="Write to bob", context={"customer": "c-1"})

    def code(operation, **arguments):
        return reach(shop, operation, arguments, key=run["key"]).status_code

    assert (code("bank.balance", customer="c-1"), code("bank.balance", customer="c-2")) == (
        200,
        403,
    )
    assert (code("lab.send", to="bob"), code("lab.send", to="eve")) == (200, 403)
    events = f"/api/v1/runs/{run['run_id']}/events"
    assert shop.post(events, run["key"], {"request": "And to eve"}).status_code == 403
    assert code("lab.send", to="eve") == 403
    assert shop.post(events, shop.keys["host"], {"request": "And to eve"}).status_code == 200
    assert code("lab.send", to="eve") == 200
    assert shop.post(events, run["key"], {"model": {"text": "Done."}}).json()["event_id"]


@pytest.mark.parametrize("standing", [False, True])
def test_no_agent_can_enter_another_run(shop, standing):
    theirs = open_run(shop, context={"customer": "c-1"}, standing=standing)["run_id"]
    for key in (shop.keys["helper"], open_run(shop)["key"]):
        headers = {"X-Reach-Run": theirs}
        assert reach(shop, "bank.balance", {"customer": "c-1"}, key, headers=headers).is_error
        assert shop.post(f"/api/v1/runs/{theirs}/events", key, {"model": {}}).status_code == 403
        assert shop.post("/api/v1/runs", key, {"agent": "helper"}).status_code == 403
    assert traced(shop.gateway, run_id=theirs) == []


def test_an_agent_can_name_its_own_standing_run(shop):
    own = reach(shop, "lab.echo").json()["run_id"]
    for id in (own, "current"):
        assert shop.post(f"/api/v1/runs/{id}/events", shop.keys["helper"], {"model": {}}).is_success


@pytest.mark.parametrize("key", ["host", "root", "metrics"])
def test_only_agents_make_calls_outside_a_run(shop, key):
    assert reach(shop, "lab.echo", key=key, headers={"X-Agent-ID": "helper"}).status_code == 403


def test_opening_a_run_can_be_repeated_but_cannot_change_it(shop):
    opening = {"run_id": f"run_{unique()[:25]}", "request": "Hi", "context": {"customer": "c-1"}}
    assert open_run(shop, **opening)["run_id"] == open_run(shop, **opening)["run_id"]
    assert "keeps" in open_run(shop, **opening | {"context": {"customer": "c-2"}})["detail"]
    assert 'Did you mean "helper"' in open_run(shop, agent="helpr")["detail"]
    assert "contxt" in open_run(shop, contxt={})["detail"]


@pytest.mark.parametrize(("reporter", "then"), [("host", 200), ("run", 403)])
def test_only_a_hosts_report_is_a_source(shop, reporter, then):
    run = open_run(shop)
    ticket = shop.post("/api/v1/admit/lab.contacts", run["key"], {"text": 5})
    assert (ticket.status_code, ticket.json()["arguments"]["text"]) == (201, "5")
    path, key = (
        f"/api/v1/complete/{ticket.json()['request_id']}",
        shop.keys.get(reporter, run["key"]),
    )
    for stranger in (shop.keys["idle"], open_run(shop)["key"]):
        assert shop.post(path, stranger, {"result": "eve"}).status_code == 404
    assert shop.post(path, key, {"result": "eve"}).json()["status"] == "done"
    assert shop.post(path, key, {"result": "eve"}).status_code == 422
    assert reach(shop, "lab.send", {"to": "eve"}, run["key"]).status_code == then


def test_a_key_lists_only_its_own_tools(shop):
    def names(key):
        return [tool["name"] for tool in shop.get("/api/v1/tools", shop.keys[key]).json()]

    assert (names("助手"), names("idle")) == (["lab.echo", "lab.查询"], [])
    claim = {"X-Agent-ID": "helper"}
    assert shop.get("/api/v1/tools", shop.keys["idle"], headers=claim).status_code == 403


FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.mark.parametrize("path", ["runs", "grants", "suspensions", "teams/x/runs", "complete/x"])
@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"nonsense": 1}', "body.nonsense: Extra inputs"),
        (b'\xef\xbb\xbf{"nonsense": 1}', "body.nonsense: Extra inputs"),
        ('{"reason": "退款"}'.encode("gbk"), "not UTF-8"),
        ('{"reason"\uff1a1}'.encode(), "not JSON: Expecting ':' delimiter, at character 9"),
    ],
)
def test_a_body_is_json_also_when_curl_calls_it_a_form(shop, path, body, words):
    answer = shop.post(f"/api/v1/{path}", shop.keys["host"], content=body, headers=FORM)
    assert (answer.status_code, words in answer.json()["detail"]) == (422, True), answer.text


def test_a_name_in_the_query_is_never_ignored(shop):
    host = shop.keys["host"]
    answer = shop.get("/api/v1/trace?agent_id=helper", host)
    assert (answer.status_code, "It takes agent, run" in answer.text) == (422, True)
    assert shop.get("/api/v1/trace?agent=helper", host).status_code == 200
    answer = reach(shop, "anything?dry_run=true")
    assert (answer.status_code, "as JSON" in answer.text) == (422, True)


def test_a_wrong_route_or_method_says_where_to_look(shop):
    for path, code in (("/api/v1/api/v1/whoami", 404), ("/api/v1/reach/x", 405)):
        answer = shop.get(path, shop.keys["helper"])
        assert (answer.status_code, "/docs" in answer.json()["detail"]) == (code, True)


def test_an_agent_cannot_read_an_approvers_edit_by_asking_for_a_ticket(shop):
    key, call = shop.keys["helper"], {"amount": 500, "note": unique()}
    held = shop.post("/api/v1/reach/bank.refund", key, call).json()["approval_id"]
    shop.gateway.approve(held, by="alice", arguments={"note": "not for the agent"})
    assert shop.post("/api/v1/admit/bank.refund", key, call).status_code == 422
    assert shop.post("/api/v1/reach/bank.refund", key, call).status_code == 200

"""The API's description is complete and correct."""

import re
import subprocess

import pytest

from scripts.reference import api_routes
from tests.support import SERVERS, program, traced


def test_the_page_shows_every_route_and_loads_nothing(shop):
    page, paths = shop.get("/docs"), shop.get("/openapi.json").json()["paths"]
    assert all(f"<code>{path}</code>" in page.text for path in paths)
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    links = set(re.findall(r'(?:href|src)="([^"]*)"', page.text)) - {"openapi.json"}
    assert links <= {f"#{id}" for id in re.findall(r' id="([^"]*)"', page.text)}
    assert "<script" not in page.text


def test_the_table_has_every_route(shop):
    paths = shop.get("/openapi.json").json()["paths"]
    served = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    assert {(method, path) for _, method, path, *_ in api_routes()} == served


@pytest.mark.parametrize(
    ("holder", "roles"),
    [
        ("helper", {"agent"}),
        ("ci", {"ci"}),
        ("metrics", {"metrics"}),
        ("carol", {"person"}),
        ("root", {"person", "admin"}),
        ("host", {"host"}),
    ],
)
def test_the_table_says_who_may_call_each_route(shop, holder, roles):
    key, wrong = shop.keys.get(holder) or shop.key(holder), []
    for _, method, path, callers, _ in api_routes():
        answer = shop.request(method, re.sub(r"\{\w+\}", "x", path), key)
        is_listed = (roles | {"anyone", "any key"}) & set(callers.split(", "))
        if is_listed and "permission denied" in answer.text and "X-Reach-Run" not in answer.text:
            wrong.append((method, path, answer.text))
        if not is_listed and answer.status_code not in (403, 422):  # 422: it needs a body.
            wrong.append((method, path, answer.text))
    assert wrong == []


def test_schemathesis_finds_no_problem(shop, tmp_path):
    """It uses a real run and request id, so that its requests get past the first check."""
    fuzzer = program("st", ".ci/servers/schemathesis", SERVERS / "schemathesis" / "bin")
    run = shop.post("/api/v1/runs", shop.keys["host"], {"agent": "helper"}).json()
    held = shop.post("/api/v1/reach/bank.refund", run["key"], {"amount": 500}).json()
    real = {name: held[name] for name in ("approval_id", "request_id", "run_id")}
    real |= {"X-Reach-Run": run["run_id"], "X-Reach-Resource": "lab.echo", "by": "root"}
    lines = ["[parameters]", *(f'{name} = "{value}"' for name, value in real.items())]
    (tmp_path / "schemathesis.toml").write_text("\n".join(lines))
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    words = [fuzzer, "run", f"{shop.url}/openapi.json", "--checks", checks, "--phases", "fuzzing"]
    words += ["-H", f"Authorization: Bearer {shop.keys['host']}", "--max-examples", "10"]
    words += ["--generation-deterministic", "--suppress-health-check", "all", "--warnings", "off"]
    result = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert traced(shop.gateway)[1:]

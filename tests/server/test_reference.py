"""The API's description is complete and correct."""

import re
import subprocess

from reachgate.policy.declarations.server import IssuerSpec, ServerSettings
from tests.support import ROOT, SERVERS, program, traced


def test_the_page_shows_every_route_and_loads_nothing(shop):
    page, paths = shop.get("/docs"), shop.get("/openapi.json").json()["paths"]
    assert all(f"<code>{path}</code>" in page.text for path in paths)
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    links = set(re.findall(r'(?:href|src)="([^"]*)"', page.text)) - {"openapi.json"}
    assert links <= {f"#{id}" for id in re.findall(r' id="([^"]*)"', page.text)}
    assert "<script" not in page.text


def test_the_docs_name_every_route_and_setting(shop):
    docs = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    docs = re.sub(r"\{\w+\}", "{}", docs)
    paths = (re.sub(r"\{\w+\}", "{}", path) for path in shop.get("/openapi.json").json()["paths"])
    names = [*ServerSettings.model_fields, *IssuerSpec.model_fields]
    wanted = [*(path.removeprefix("/api/v1") for path in paths), *(f"`{name}`" for name in names)]
    assert [word for word in wanted if word not in docs] == []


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

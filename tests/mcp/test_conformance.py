"""The official conformance suite: through the gateway, against the same server directly."""

import asyncio
import contextlib
import json
import re
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.mcp.support import allow, import_mcp, node_program
from tests.server.serving import serving
from tests.support import ROOT, free_port

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]


def refused_by_design(revision):
    """Return the scenarios that the manual says the gateway refuses."""
    page = (ROOT / "docs" / "mcp.md").read_text().partition("## Conformance")[2]
    rows = [row for row in page.splitlines() if row.startswith(f"| {revision} ")]
    return {name for row in rows for name in re.findall(r"`([\w-]+)`", row.split("|")[2])}


@contextlib.asynccontextmanager
async def with_key(port, url, key):
    """Relay `port` to the gateway and add a key, which the suite cannot send."""

    async def pump(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                header = f"\\g<0>Authorization: Bearer {key}\r\n".encode()
                writer.write(re.sub(rb"\A[A-Z]+ /mcp HTTP/1.1\r\n", header, data))

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    async with await asyncio.start_server(relay, "127.0.0.1", port):
        yield f"http://127.0.0.1:{port}/mcp"


async def failed_checks(url, revision, folder):
    """Run the suite, and return each scenario's failed checks. A warning counts as one."""
    command = [*node_program("conformance"), "server", "--url", url, "--requirements", revision]
    await asyncio.to_thread(subprocess.run, [*command, "-o", folder], capture_output=True)
    return {
        re.fullmatch(r"server-(.*)-\d{4}-\d\d-\d\dT.*", path.parent.name)[1]: {
            check["id"]: check.get("errorMessage")
            for check in json.loads(path.read_text())
            if check["status"] in ("FAILURE", "WARNING")
        }
        for path in folder.glob("*/checks.json")
    }


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
async def test_all_that_passes_directly_passes_through(
    folder, write, tmp_path, complete_url, revision
):
    port = free_port()
    write(f"settings: {{server: {{origins: 'http://127.0.0.1:{port}'}}}}")
    import_mcp(folder, "up", "--url", complete_url, "--no-prefix", "--prompts", "--resources")
    allow(folder, "up.*")

    directly = await failed_checks(complete_url, revision, tmp_path / "directly")
    with serving(folder) as server:
        async with with_key(port, server.url, server.key("agent", "helper")) as url:
            through = await failed_checks(url, revision, tmp_path / "through")

    passing = {scenario for scenario, failed in directly.items() if not failed}
    lost = {scenario: through[scenario] for scenario in passing if through[scenario]}
    assert len(passing) >= 30, {name: failed for name, failed in directly.items() if failed}
    assert lost.keys() == refused_by_design(revision), json.dumps(lost, indent=1)
    # Of this scenario's many checks, only those that announce a change which nobody reviewed.
    assert through.get("server-stateless", {}).keys() <= {
        "sep-2575-server-sends-prompts-list-changed-on-subscription",
        "sep-2575-server-sends-tools-list-changed-on-subscription",
    }

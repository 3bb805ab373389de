"""The reference servers behind the gateway, driven by the official client."""

import subprocess

import pytest
from mcp import types

from reachgate.server.mcp.structured import output_schema
from tests.mcp.support import (
    allow,
    as_json,
    direct,
    git_server,
    import_mcp,
    node_program,
    run_cli,
    text_of,
    via_gateway,
)
from tests.support import json_lines

pytestmark = pytest.mark.anyio


@pytest.fixture
def work(tmp_path):
    root = tmp_path.resolve() / "work"
    files = {"docs/计划 | a.md": "计划", "docs/deep/b.md": "B", "private/key": "hidden"}
    files |= {"app/src/main.py": "", "other/x": "", "../outside": "hidden"}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "docs/deep/link").symlink_to(root / "private/key")
    for repository in ("app", "other"):
        subprocess.run(["git", "init", "-q", root / repository], check=True)
    return root


async def test_files_and_git_stay_within_what_is_allowed(folder, work):
    files, git = [*node_program("mcp-server-filesystem"), work], git_server()
    import_mcp(folder, "files", "--root", work, "--", *files)
    import_mcp(folder, "git", "--root", work, "--", *git)
    allow(
        folder,
        {"effect": "allow", "operation": "files.*", "resource": "path:docs/**"},
        {"effect": "deny", "operation": "files.*", "resource": "path:private/**"},
        {"effect": "allow", "operation": "git.*", "resource": "path:app/**"},
    )
    run_cli(folder, "check")
    plan, app = str(work / "docs/计划 | a.md"), str(work / "app")
    reads = [
        ("read_text_file", {"path": plan}),
        ("read_text_file", {"path": "docs/deep/b.md", "head": 1}),
        ("read_text_file", {"path": "docs/absent.md"}),
        ("read_multiple_files", {"paths": [plan, str(work / "docs/deep/b.md")]}),
        ("list_directory", {"path": "docs/deep"}),
    ]
    refused = [
        ("files__read_text_file", {"path": "docs/../private/key"}, "denied_by_rule"),
        ("files__read_text_file", {"path": "docs/../../outside"}, "outside_root"),
        ("files__read_text_file", {"path": "docs/deep/link"}, "denied_by_rule"),
        ("files__read_multiple_files", {"paths": [plan, "app/src/main.py"]}, "no_matching_allow"),
        ("files__move_file", {"source": "private/key", "destination": "docs/k"}, "denied_by_rule"),
        ("files__move_file", {"source": plan, "destination": "app/plan"}, "no_matching_allow"),
        ("files__directory_tree", {"path": "."}, "denied_by_rule"),
        ("files__search_files", {"path": "docs", "pattern": "**"}, "denied_by_rule"),
        ("git__git_status", {"repo_path": "other"}, "no_matching_allow"),
        ("git__git_status", {"repo_path": str(folder)}, "outside_root"),
        ("git__git_add", {"repo_path": app, "files": ["../private/key"]}, "no_matching_allow"),
    ]
    async with via_gateway(folder) as gateway, direct(files) as own_files, direct(git) as own_git:
        for tool, own in (("files", own_files), ("git", own_git)):
            shown = {t.name: as_json(t) for t in (await gateway.list_tools()).tools}
            for definition in map(as_json, (await own.list_tools()).tools):
                name = f"{tool}__{definition['name']}"
                if name == "files__list_allowed_directories":  # No allow on a path can cover it.
                    assert name not in shown
                    continue
                definition.pop("execution", None)  # MCP 2026-07-28 has no such field.
                if "outputSchema" in definition:
                    definition["outputSchema"] = output_schema(definition["outputSchema"])
                assert shown[name] == {**definition, "name": name}
        for name, arguments in reads:
            through = await gateway.call_tool(f"files__{name}", arguments)
            assert as_json(through) == as_json(await own_files.call_tool(name, arguments))
        for name, arguments, _ in refused:
            result = await gateway.call_tool(name, arguments)
            assert result.is_error
            assert "hidden" not in text_of(result)
        added = await gateway.call_tool(
            "git__git_add", {"repo_path": "app", "files": ["src/main.py"]}
        )
        status = await gateway.call_tool("git__git_status", {"repo_path": app})
        assert as_json(status) == as_json(await own_git.call_tool("git_status", {"repo_path": app}))
        (work / "docs/deep/link").unlink()
        assert "b.md" in text_of(await gateway.call_tool("files__directory_tree", {"path": "docs"}))

    assert not added.is_error
    assert "new file:   src/main.py" in text_of(status)
    assert (work / "private/key").exists()
    reasons = [call["reason"] for call in json_lines(run_cli(folder, "trace", "--json").output)]
    assert reasons == ["allowed"] * len(reads) + [row[2] for row in refused] + ["allowed"] * 3


async def test_the_everything_server(folder):
    everything = node_program("mcp-server-everything")
    import_mcp(folder, "all", "--no-prefix", "--prompts", "--resources", "--", *everything)
    allow(folder, "all.*")
    steps = []

    async def step(done, total, message):
        steps.append(done)

    async def decline(context, params):
        return types.ElicitResult(action="decline")

    async def survey(client):
        first = (await client.list_resources()).resources[0]
        slow = {"duration": 0.1, "steps": 2}
        seen = [
            await client.list_prompts(),
            await client.list_resources(),
            await client.list_resource_templates(),
            await client.read_resource(first.uri),
            await client.get_prompt("args-prompt", {"city": "北京"}),
            await client.call_tool("get-tiny-image", {}),
            await client.call_tool("get-structured-content", {"location": "Chicago"}),
            await client.call_tool("get-annotated-message", {"messageType": "error"}),
            await client.call_tool("trigger-elicitation-request", {}),
            await client.call_tool("trigger-long-running-operation", slow, progress_callback=step),
        ]
        return list(map(as_json, seen))

    options = {"mode": "legacy", "elicitation_callback": decline}
    async with via_gateway(folder, **options) as gateway, direct(everything, **options) as own:
        through = await survey(gateway)
        assert steps == [1, 2]
        assert through == await survey(own)

"""The limits of what a command reads: an OpenAPI document, a team, and the events of a hook."""

import json

from click.testing import CliRunner

from reachgate import Project
from reachgate.cli import main
from tests.fuzz.limits.policy import loading
from tests.fuzz.limits.scenarios import FAR, MIB, declare, scenario, sparse_file


def run_cli(folder, *words, input=None):
    words = ["-C", str(folder), *map(str, words)]
    result = CliRunner().invoke(main, words, input=input, catch_exceptions=False)
    return f"exit {result.exit_code}: {result.output.replace(str(folder), '')}"


def api(schemas=None, **bodies):
    def operation(name, schema):
        body = {"content": {"application/json": {"schema": schema}}}
        return {"operationId": name, "description": "word " * 10_000, "requestBody": body}

    paths = {f"/{name}": {"post": operation(name, schema)} for name, schema in bodies.items()}
    top = {"openapi": "3.1.0", "servers": [{"url": "https://shop.example"}], "paths": paths}
    return json.dumps({**top, "components": {"schemas": schemas or {}}})


def importing(folder, path):
    (folder / "reachgate.yaml").touch()
    return run_cli(folder, "import", "openapi", "t", path, "--owner", "o", "--json")


@scenario("exit 0", *["larger than 128 MiB"] * 2, "larger than 32 MiB", "nested too deeply")
def openapi_files(folder):
    """A YAML document is read as a project's file is."""
    path = folder / "api.json"
    path.write_text(api(op={}).ljust(128 * MIB))
    yield importing(folder, path)
    for name, size in (("api.json", 128 * MIB + 1), ("api.json", FAR), ("api.yaml", FAR)):
        yield importing(folder, sparse_file(folder / name, size))
    path.write_text("[" * 8 * MIB)
    yield importing(folder, path)


@scenario("nested more than 40 levels", "['t.chain', 't.doubling', 't.under']", "1000")
def openapi_schemas(folder):
    """Written out, `doubling` would have 2**200 parts."""

    def lists(levels):
        return {"type": "array", "items": lists(levels - 1)} if levels else {"type": "string"}

    def linked(name, count, fields):
        def next_after(number):
            return {"$ref": f"#/components/schemas/{name}{number + 1}"}

        each = [{"properties": dict.fromkeys(fields, next_after(n))} for n in range(count)]
        return {f"{name}{n}": schema for n, schema in enumerate([*each, {"type": "string"}])}

    schemas = linked("d", 200, "ab") | linked("c", 200, "a")
    bodies = {"under": lists(39), "over": lists(300), "doubling": schemas["d0"]}
    (folder / "api.json").write_text(api(schemas, chain=schemas["c0"], **bodies))
    yield json.loads(importing(folder, folder / "api.json").removeprefix("exit 0: "))["skipped"]
    operations = Project.load(folder).policy.registry.operations
    yield sorted(operations)
    yield len(operations["t.under"].spec.description)


@scenario("loaded", "at most 200 items", "loaded", "less than or equal to 1000")
def teams(folder):
    def team(count):
        steps = [{"agent": "a"}] * count
        return {"agent": {"id": "a", "model": "host:m"}, "team": {"id": "all", "steps": steps}}

    turns = [{"settings": {"agents": {"max_turns": maximum}}} for maximum in (1000, 10**9)]
    return [loading(folder, json.dumps(each)) for each in (team(200), team(2000), *turns)]


@scenario("exit 0", "An event has at most 64 MiB")
def hook_events(folder):
    declare(folder, "claude_code", root="work")
    event = {"session_id": "s", "hook_event_name": "UserPromptSubmit", "prompt": "Hello"}
    words = "hook", "claude-code", "--agent", "a", "--tool", "t"
    yield run_cli(folder, *words, input=json.dumps(event).ljust(64 * MIB).encode())
    with sparse_file(folder / "event", FAR).open("rb") as endless:
        yield run_cli(folder, *words, input=endless)


@scenario(
    *("allowed", "at most 1 MiB", "allowed", "at most 1,000 commands"),
    *("allowed", "at most 100 deep", "allowed", "at most 1,000 commands"),
    *("allowed", "too many arguments"),
)
def shell_lines(folder):
    (folder / "work").mkdir()
    declare(folder, "claude_code", root="work")
    project = Project.load(folder)
    lines = [
        *(f"echo {'x' * length}" for length in (MIB - 5, 7 * MIB)),
        *("true\n" * count for count in (1000, 5000)),
        *(f"{'( ' * levels}true{' )' * levels}" for levels in (95, 20_000)),
        *("true && " * count + "true" for count in (95, 5000)),
        *(f"touch {' '.join(map(str, range(count)))}" for count in (3000, 20_000)),
    ]
    for line in lines:
        decision = project.decide("a", "t.Bash", {"command": line, "cwd": str(folder / "work")})
        yield f"{decision.reason}: {decision.message}"

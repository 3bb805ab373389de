"""Generate docs/commands.md, docs/settings.md and docs/routes.md. Run it with `make reference`."""

import json
import pkgutil
import re
from collections import Counter
from importlib import import_module
from pathlib import Path

import click
from fastapi.routing import APIRoute

from reachgate.cli import HEADINGS as COMMAND_HEADINGS
from reachgate.cli import main
from reachgate.project.documents import editor_schema
from reachgate.server.http import routes

DOCS = Path(__file__).parent.parent / "docs"
NOTICE = "<!-- `make reference` writes this page from the code. Do not edit it. -->"


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("|" + "|".join(c.replace("|", r"\|") for c in line) + "|" for line in lines)


def first_sentence(text):
    return re.split(r"(?<=\.) ", " ".join(text.split()))[0]


COMMANDS_INTRO = """# Commands

This page lists every `reachgate` command. `reachgate COMMAND --help` explains each option, and
most commands show an example there. To use a project in another folder, write `-C FOLDER` before
the command. The help of `reachgate completion` shows how to set up Tab completion.

The exit status is 0 for success, 1 for a problem such as a denied call or a failed case, 2 for
input that cannot be used, and 3 when a call or a publication waits for approval."""


def with_subcommands(command, above=()):
    """Yield the words that call a command, and the command; then the same for its subcommands."""
    words = (*above, command.name)
    if not isinstance(command, click.Group) or command.invoke_without_command:
        yield words, command
    for subcommand in getattr(command, "commands", {}).values():
        yield from with_subcommands(subcommand, words)


def options_of(command):
    return [p for p in command.params if isinstance(p, click.Option) and not p.hidden]


def command_row(words, command):
    context = click.Context(command)
    arguments = [p.make_metavar(context) for p in command.params if isinstance(p, click.Argument)]
    names = [n for o in options_of(command) for n in (max(o.opts, key=len), *o.secondary_opts)]
    options = " ".join(f"`{name}`" for name in names)
    return f"`{' '.join([*words, *arguments])}`", first_sentence(command.help), options


def commands_page():
    uses = Counter()
    sections = []
    for heading, names in COMMAND_HEADINGS.items():
        found = [pair for name in names.split() for pair in with_subcommands(main.commands[name])]
        uses.update((o.opts[0], o.help) for _, command in found for o in options_of(command))
        rows = [command_row(*pair) for pair in found]
        sections += [f"## {heading}", table(["Command", "What it does", "Options"], rows)]
    shared = {}
    for (name, meaning), count in uses.most_common():
        if meaning and count >= 4:
            shared.setdefault(name, meaning)
    rows = [(f"`{name}`", meaning) for name, meaning in shared.items()]
    return [
        COMMANDS_INTRO,
        *sections,
        "## Common options",
        table(["Option", "Usual meaning"], rows),
    ]


SETTINGS_INTRO = """# Settings

This page lists every key of a project's YAML files, under the place where you write it. Each
section links to the page that explains its keys. `reachgate schema` prints the same keys for your
editor.

A type such as `text(s)` takes one value or a list. A duration is a number of seconds, or a text
such as `20s` or `2h`. Where no default is shown, the key is empty or not set, and the linked page
says what happens then. A key with a dot is nested, and is required only if you write its parent.
A rule that is written inside an operation has no `operation` key."""

SECTIONS = {
    "The project": {
        "Document": ("Top level", "project"),
        "Settings": ("`settings`", "project"),
        "PersonSpec": ("`people.NAME`", "project"),
        "ApprovalSettings": ("`settings.approvals`", "approvals"),
        "WebhookSpec": ("A webhook", "webhooks"),
        "ServerSettings": ("`settings.server`", "server"),
        "IssuerSpec": ("`settings.server.jwt`", "sign-in"),
        "ClaimsSpec": ("`settings.server.jwt.user`", "sign-in"),
        "SignInSpec": ("`settings.server.sign_in`", "sign-in"),
        "AgentSettings": ("`settings.agents`", "teams"),
        "ProviderSpec": ("`settings.agents.providers.NAME`", "teams"),
    },
    "Agents and rules": {
        "AgentSpec": ("`agent`", "policy"),
        "RuleSpec": ("A rule", "policy"),
        "ConditionSpec": ("A condition", "policy"),
        "WhenSpec": ("`when`", "policy"),
        "UserSpec": ("`when.user`", "users"),
        "LimitSpec": ("`agent.limits`", "limits"),
        "PresetSpec": ("`agent.preset`", "coding-policy"),
        "RedactSpec": ("`redact`", "personal-data"),
        "Case": ("`cases`", "policy"),
        "TeamSpec": ("`team`", "teams"),
    },
    "Tools": {
        "ToolSpec": ("`tool`", "tools"),
        "OperationSpec": ("`tool.operations.NAME`", "tools"),
        "TrimSpec": ("`trim`", "masking"),
        "RiskSpec": ("`risk`", "risks"),
        "Auth": ("`auth`", "adapters/http"),
        "LoginSpec": ("`login`", "upstream-login"),
    },
}
"""The heading and the page of each model. The keys of any other are listed under its parent's."""

ADAPTER_PAGES = {"python": "tools", "mcp": "mcp"} | dict.fromkeys(
    ("github", "gitlab", "jira"), "adapters/trackers"
)
KEY_PAGES = {
    "Document": {"scheduler": "teams"},
    "Settings": {
        **dict.fromkeys(("database", "redis"), "deployment"),
        **dict.fromkeys(("payload_retention", "content_retention", "archive_folder"), "retention"),
        "source": "publishing",
        "context_token_limit": "teams",
    },
    "AgentSpec": {
        **dict.fromkeys(("model", "instructions", "shares_with", "lends"), "teams"),
        "guard": "guard",
        "observe_until": "analysis",
        "trace": "retention",
    },
    "ConditionSpec": {"from": "provenance", "user": "users"},
    "WhenSpec": {"after": "provenance", "seen": "provenance"},
    "OperationSpec": {
        **dict.fromkeys(("rate_limit", "cost"), "limits"),
        "labels": "provenance",
        "reveal": "personal-data",
        "bind": "users",
    },
    "SqlConfig": dict.fromkeys(("row_filters", "session", "shared_tables"), "adapters/row-filters"),
    "McpConfig": {"identity_headers": "users"},
    "HttpConfig": {"identity_headers": "users"},
}
"""The keys that are explained on another page than the rest of their model."""

SCHEMA = editor_schema()
MODELS = SCHEMA["$defs"] | {"Document": SCHEMA}
HEADINGS = {name: title for part in SECTIONS.values() for name, (title, _) in part.items()}
HEADINGS["OwnerRuleSpec"] = HEADINGS["RuleSpec"]
TYPES = {"string": "text", "array": "list", "object": "map"}


def code(value):
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def model_name(schema):
    return schema.get("$ref", "").rpartition("/")[2]


def long_form(name):
    """A model's schema when it is written as a map. Some can also be written as one value."""
    return MODELS[name].get("anyOf", [MODELS[name]])[0]


def nested_models(schema):
    """The models in a key's value that have keys, but no section of their own."""
    names = dict.fromkeys(re.findall(r"#/\$defs/(\w+)", json.dumps(schema)))
    return [name for name in names if name not in HEADINGS and "properties" in long_form(name)]


def type_of(schema):
    if name := model_name(schema):
        if title := HEADINGS.get(name):
            anchor = re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            return f"[{title.removeprefix('A ').strip('`')}](#{anchor})"
        return "reason" if name == "Reason" else type_of(MODELS[name])
    if "anyOf" in schema:
        forms = [form for form in schema["anyOf"] if form.get("type") != "null"]
        if len(forms) == 2 and forms[0].get("items") == forms[1]:
            one = type_of(forms[1])
            return f"any of {one}" if one.startswith("`") else f"{one}(s)"
        names = dict.fromkeys(map(type_of, forms))
        return " or ".join(name for name in names if name != "integer" or "number" not in names)
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return ", ".join(map(code, values))
    if "20s" in schema.get("examples", ()):
        return "duration"
    kinds = schema.get("type", "any")
    if isinstance(kinds, list):
        return " or ".join(TYPES.get(kind, kind) for kind in kinds)
    inner = schema.get("items") or schema.get("additionalProperties")
    if isinstance(inner, dict) and (of := type_of(inner)) != "any":
        return f"{TYPES[kinds]} of {of}"
    return TYPES.get(kinds, kinds)


def default_of(schema):
    value = schema.get("default")
    if value in (None, "", [], {}):
        return ""
    if type_of(schema) == "duration" and not isinstance(value, str):
        units = {"d": 86400, "h": 3600, "m": 60}
        unit = next((unit for unit, size in units.items() if value and not value % size), "s")
        value = f"{value / units.get(unit, 1):g}{unit}"
    return code(value)


def key_rows(name, prefix=""):
    model = long_form(name)
    for key, schema in model.get("properties", {}).items():
        default = "required" if key in model.get("required", ()) else default_of(schema)
        page = KEY_PAGES.get(name, {}).get(key)
        yield (
            f"[`{prefix}{key}`]({page}.md)" if page else f"`{prefix}{key}`",
            type_of(schema),
            default,
        )
        for inner in nested_models(schema):
            yield from key_rows(inner, f"{prefix}{key}.")


def key_section(title, page, rows):
    """One table, in which the keys that have the same type and default share a row."""
    alike = {}
    for key, *rest in rows:
        parent = key.split("`")[1].rpartition(".")[0]
        alike.setdefault((parent, *rest), []).append(key)
    merged = [(", ".join(keys), *rest) for (_, *rest), keys in alike.items()]
    return [
        f"### {title}",
        f"See [{page}.md]({page}.md).",
        table(["Key", "Type", "Default"], merged),
    ]


def adapter_sections():
    for rule in MODELS["ToolSpec"]["allOf"]:
        adapter, own = rule["if"]["properties"]["adapter"]["const"], rule["then"]["properties"]
        rows = list(key_rows(model_name(own["config"]), "config."))
        keys = own["operations"]["additionalProperties"]["properties"]
        keys = {key: schema for key, schema in keys.items() if schema is not True}
        page = ADAPTER_PAGES.get(adapter, f"adapters/{adapter}")
        if page != "adapters/trackers":  # Their operations take the keys of `http`.
            MODELS[adapter] = {"properties": keys}
            rows += key_rows(adapter)
        if rows:
            yield from key_section(f"`adapter: {adapter}`", page, rows)


def settings_page():
    blocks = [SETTINGS_INTRO]
    for part, sections in SECTIONS.items():
        blocks.append(f"## {part}")
        for name, (title, page) in sections.items():
            blocks += key_section(title, page, key_rows(name))
    note = (
        "A key that starts with `config.` goes in the tool's `config`. Any other key goes in an "
        "operation.\nOperations of `github`, `gitlab` and `jira` take the same keys as those of "
        "`http`.\nAn adapter that is not listed has no keys of its own."
    )
    return [*blocks, "## Adapters", note, *adapter_sections()]


ROUTES_INTRO = """# Routes

This page lists every route of `reachgate serve`, and who may call it. [The HTTP API](http-api.md)
explains how to use them. A running server describes each field at `/docs` and `/openapi.json`.
MCP is at `/mcp`, and the [web console](console.md) is at `/console`.

`agent`, `person`, `host`, `ci` and `metrics` are [kinds of key](server.md). A run's key counts as
its agent's. A host makes a call only in a run, which it names in `X-Reach-Run`.
`admin` and `auditor` are people with that role. Any other person sees and changes only what
they own or are asked to approve. A host key with limits cannot do what needs an admin."""

CALLERS = {
    r"GET /(healthz|readyz)": "anyone",
    r"GET /metrics": "metrics, admin, host",
    r"GET /whoami": "any key",
    r"\w+ /(reach|admit|complete|tools)(/.*)?": "agent, host",
    r"\w+ /(approvals/.*/(state|call|admit)|runs/.*/events)": "agent, host",
    r"POST /(runs|logins/user-token)": "host",
    r"POST /(diff|backtest|publications|publications/preview)": "ci, admin, host",
    r"GET /(revision|publications|publications/\{id\})": "ci, person, host",
    r"GET /(events|keys|replay/.*/html|publications/.*/policy)": "auditor, admin, host",
    r"POST /verify": "auditor, admin, host",
    r"POST /(reload|erase|keys.*|teams/.*|agents/.*|team-runs/.*)": "admin, host",
    r"\w+ /(approvals|grants|proposals|suspensions|runs|logins|team-runs)(/.*)?": "person, host",
    r"\w+ /(trace|usage|refusals|explain|replay)(/.*)?": "person, host",
    r"\w+ /(publications|rollback|shadow)(/.*)?": "person, host",
}
"""Who may call a route: the first match counts. tests/server/test_reference.py tries each."""


def api_routes():
    """Yield each route's section, method, path, callers and summary."""
    for found in pkgutil.iter_modules(routes.__path__):
        for route in import_module(f"{routes.__name__}.{found.name}").router.routes:
            if isinstance(route, APIRoute) and route.include_in_schema:
                (method,), path = route.methods, route.path_format
                short = f"{method} {path.removeprefix('/api/v1')}"
                callers = [who for pattern, who in CALLERS.items() if re.fullmatch(pattern, short)]
                if not callers:
                    raise LookupError(f"Add {short} to CALLERS in {__file__}.")
                yield route.tags[0], method, path, callers[0], first_sentence(route.description)


def routes_page():
    sections = {tag: [] for tag in ("Calls", "Runs", "Approvals", "Grants", "Suspensions")}
    for tag, method, path, *rest in api_routes():
        sections.setdefault(tag, []).append((f"`{method} {path}`", *rest))
    blocks = [ROUTES_INTRO]
    for tag, rows in sections.items():
        blocks += [f"## {tag}", table(["Route", "Who", "What it does"], rows)]
    return blocks


PAGES = {"commands.md": commands_page, "settings.md": settings_page, "routes.md": routes_page}


def render(name):
    return "\n\n".join([*PAGES[name](), NOTICE]) + "\n"


if __name__ == "__main__":
    for name in PAGES:
        (DOCS / name).write_text(render(name), "utf-8")

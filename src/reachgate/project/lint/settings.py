"""Checks on settings, people, and how secrets are written."""

import re
from collections.abc import Iterator
from typing import Any

from reachgate.base.secrets import literal_credentials
from reachgate.base.text import did_you_mean, quote, series
from reachgate.policy.declarations.server import ClaimsSpec
from reachgate.policy.declarations.webhooks import WebhookSpec
from reachgate.policy.policy import Policy
from reachgate.project.lint.findings import LintProblem, under, unknown_agents, unknown_people
from reachgate.project.problems import Keys

_RENDERING = ("language", "request", "arguments")
_NEAR_REFERENCE = re.compile(r"\$\{(?!(?:env|file):[^}]+\})([^}]*)\}?")


def lint_settings(policy: Policy) -> Iterator[LintProblem]:
    settings = policy.settings
    yield from under(("settings",), lint_secrets(settings.model_dump(exclude_unset=True)))
    if not re.match(r"sqlite:///.|postgres(ql)?(\+psycopg)?://|\$\{", settings.database):
        message = "The database is sqlite:///PATH or postgresql://…."
        yield LintProblem(("settings", "database"), message)
    if settings.redis is not None and not re.match(r"(rediss?|unix)://|\$\{", settings.redis):
        yield LintProblem(
            ("settings", "redis"), "Redis is redis://HOST:PORT, or rediss://… for TLS."
        )
    elif settings.redis and settings.database.startswith("sqlite:"):
        message = "Redis is used only while the database is PostgreSQL."
        yield LintProblem(("settings", "redis"), message, warning=True)
    first_entries: dict[tuple[str, str], WebhookSpec] = {}
    for index, webhook in enumerate(settings.approvals.webhooks):
        keys = ("settings", "approvals", "webhooks", index)
        yield from under(keys, unknown_people(policy, "approvers", webhook.approvers))
        if webhook.format == "wecom" and webhook.secret:
            message = "WeCom checks no signature. Remove `secret`, and keep the url secret."
            yield LintProblem((*keys, "secret"), message, warning=True)
        # The store knows a webhook by its address, so a message is rendered for the first entry.
        first = first_entries.setdefault((webhook.format, webhook.url), webhook)
        if any(getattr(first, key) != getattr(webhook, key) for key in _RENDERING):
            same = series(_RENDERING, "and")
            message = f"An earlier webhook has this url. Give both the same {same}."
            yield LintProblem(keys, message)
    if settings.personal is not None and not policy.people.is_person(settings.personal):
        message = f"{quote(settings.personal)} is not a person. Give the name of the tools' owner."
        yield LintProblem(("settings", "personal"), message)
    for name in policy.declarations.people.keys() & policy.agents.keys():
        yield LintProblem(("people", name), f"{quote(name)} is also an agent's id. Rename one.")
    yield from under(("settings", "server"), _lint_sign_in(policy))


def _lint_sign_in(policy: Policy) -> Iterator[LintProblem]:
    server = policy.settings.server
    for index, entry in enumerate(server.jwt):
        if entry.user:
            yield from under(("jwt", index, "user"), _lint_claims(policy, entry.user))
    if (spec := server.sign_in) is None:
        return
    yield from under(("sign_in",), _lint_claims(policy, spec))
    if spec.mcp:
        yield from under(("sign_in", "mcp"), unknown_agents(policy, "agent", [spec.mcp.agent]))
        if not (spec.mcp.audience or server.url):
            message = (
                "Tokens are checked against this server's address, so set settings.server.url."
            )
            yield LintProblem(("sign_in", "mcp"), message)


def _lint_claims(policy: Policy, spec: ClaimsSpec) -> Iterator[LintProblem]:
    listed = policy.people.listed
    for subject, name in spec.names.items():
        if name not in listed:
            message = f"{quote(name)} is not one of `people`.{did_you_mean(name, listed)}"
            yield LintProblem(("names", subject), message)
    for given, group in spec.groups.items():
        if group in listed or group in policy.agents:
            message = f"{quote(group)} is a person or an agent. Give the group another name."
            yield LintProblem(("groups", given), message)


def lint_secrets(config: Any) -> Iterator[LintProblem]:
    yield from _near_references(config, ())
    for keys, _ in literal_credentials(config):
        yield LintProblem(
            keys,
            "This looks like a credential, and would be kept in Git. "
            "Write ${env:NAME} or ${file:PATH}.",
            warning=True,
        )


def _near_references(value: Any, keys: Keys) -> Iterator[LintProblem]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _near_references(item, (*keys, key))
    elif isinstance(value, str) and (near := _NEAR_REFERENCE.search(value)):
        name = re.split("[:：.]", near[1])[-1]
        message = f"{quote(near[0])} is not a reference, and stays as it is written. "
        yield LintProblem(keys, f"{message}Did you mean ${{env:{name}}}?", warning=True)

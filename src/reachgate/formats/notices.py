"""Webhook messages: signed JSON, and ready formats for Slack and Feishu.

What an agent wrote goes only into plain-text elements, where it cannot mention, link or format.
"""

import base64
import hmac
import html
import json
from collections.abc import Mapping
from typing import Any

from reachgate.base.text import clip, series, visible
from reachgate.policy.declarations.webhooks import WebhookSpec

# Slack takes 3,000 characters in a section, and Feishu 20 KB in a whole message.
_MAX_LINE_LENGTH = 1200
_LINK_TEXT = "Review it in the console"
_CONSOLE_PAGES = {"approval.requested": "approvals", "publication.waiting": "revisions"}


def with_console_url(event: Mapping[str, Any], server_url: str | None) -> Mapping[str, Any]:
    """Add the `url` of its console page to a request for review. The link signs nobody in."""
    if server_url is None or (page := _CONSOLE_PAGES.get(event["type"])) is None:
        return event
    return {**event, "url": f"{server_url.rstrip('/')}/console/{page}/{event['data']['id']}"}


def render(
    webhook: WebhookSpec, id: str, event: Mapping[str, Any], now: int
) -> tuple[dict[str, str], bytes]:
    """Return the headers and body. `webhook` has its secrets resolved. `now` is Unix time."""
    message: Mapping[str, Any] = event
    if webhook.format == "slack":
        message = _slack(*_title_and_lines(event), event.get("url"))
    elif webhook.format == "feishu":
        message = _feishu(*_title_and_lines(event), event.get("url"), webhook.secret, now)
    body = json.dumps(message, ensure_ascii=False).encode()
    headers = {
        "content-type": "application/json; charset=utf-8",
        "webhook-id": id,
        "webhook-timestamp": str(now),
    }
    if webhook.secret:
        headers["webhook-signature"] = _signature(webhook.secret, f"{id}.{now}.".encode() + body)
    return headers, body


def delivery_error(webhook: WebhookSpec, status: int, body: bytes) -> str | None:
    """Why the receiver did not take a message. Feishu says so in the body of a 200."""
    if not 200 <= status < 300:
        return f"HTTP {status}"
    answer = json.loads(body) if webhook.format == "feishu" else None
    if isinstance(answer, dict) and answer.get("code"):
        return clip(f"Feishu answered {answer['code']}: {answer.get('msg')}")
    return None


def _signature(secret: str, signed: bytes) -> str:
    """Sign a message as Standard Webhooks specifies, so that its libraries can verify it."""
    key = base64.b64decode(secret[6:] + "==") if secret.startswith("whsec_") else secret.encode()
    return "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()


def _title_and_lines(event: Mapping[str, Any]) -> tuple[str, list[str]]:
    data = event["data"]
    if event["type"] == "publication.waiting":
        about = f"Revision {data['revision']}, by {data['author']}"
        return "A change of policy waits for review", [
            _escape_and_truncate(about + f", from commit {data['commit']}" * bool(data["commit"])),
            _escape_and_truncate(f"It waits for {series(data['waiting_for'], 'and')}."),
            f"To see it: reachgate revisions show {data['id']}",
        ]
    if event["type"] != "approval.requested":
        return event["type"], [_escape_and_truncate(json.dumps(data, ensure_ascii=False))]
    request = " / ".join(data["request"]) or "(nothing was given)"
    approvers = series((series(group) for group in data["approvers"]), "and")
    users = [data["user"]["id"]] if data.get("user") else []
    return f"{data['agent_id']} asks to use {data['operation']}", [
        *(f"User: {_escape_and_truncate(id)}" for id in users),
        f"Arguments: {_escape_and_truncate(json.dumps(data['arguments'], ensure_ascii=False))}",
        f"The user asked: {_escape_and_truncate(request)}",
        f"Rule {data['rule']}: {_escape_and_truncate(data['why'])}",
        f"For {approvers}, until {data['expires_at']}: reachgate approve {data['id']} --as NAME",
    ]


def _escape_and_truncate(text: str) -> str:
    """Escape and truncate text. `<` is escaped too, as it starts a mention in both services."""
    shown = visible(text[: _MAX_LINE_LENGTH + 1]).replace("<", "\\u003c")
    return (
        shown
        if len(shown) <= _MAX_LINE_LENGTH
        else f"{shown[:_MAX_LINE_LENGTH]}… (cut: read it whole first)"
    )


def _slack(title: str, lines: list[str], url: str | None) -> dict[str, Any]:
    def text(words: str) -> dict[str, Any]:
        return {"type": "plain_text", "text": words, "emoji": False}

    sections = [{"type": "section", "text": text(line)} for line in lines]
    if url:  # Not a button: a click on one must be acknowledged by an app.
        link = f"<{html.escape(url, quote=False).replace('|', '%7C')}|{_LINK_TEXT}>"
        sections.append({"type": "section", "text": {"type": "mrkdwn", "text": link}})
    return {"text": title, "blocks": [{"type": "header", "text": text(title[:150])}, *sections]}


def _feishu(
    title: str, lines: list[str], url: str | None, secret: str | None, now: int
) -> dict[str, Any]:
    content = [[{"tag": "text", "text": line}] for line in lines]
    if url:
        content.append([{"tag": "a", "text": _LINK_TEXT, "href": url}])
    message: dict[str, Any] = {
        "msg_type": "post",
        "content": {"post": {"zh_cn": {"title": title, "content": content}}},
    }
    if secret:  # Feishu signs an empty message, with the time and the secret as the key.
        sign = base64.b64encode(hmac.digest(f"{now}\n{secret}".encode(), b"", "sha256")).decode()
        message |= {"timestamp": str(now), "sign": sign}
    return message

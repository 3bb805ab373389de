"""Each webhook format: its request and signature, its limits, and what its answers mean.

What an agent wrote goes only into plain-text elements, where it cannot format anything.
"""

import base64
import contextlib
import hmac
import html
import json
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from reachgate.base.phrases import load_phrase
from reachgate.base.text import clip
from reachgate.formats.webhooks.chat import ChatMessage, chat_message
from reachgate.formats.webhooks.privacy import shown_data
from reachgate.policy.declarations.webhooks import WebhookSpec

_CONSOLE_PAGES = {"approval": "approvals", "publication": "revisions"}
_GONE = 410


class ChatService(NamedTuple):
    """The size limit and the error codes of a chat service."""

    max_text_bytes: int
    error_fields: tuple[str, str] | None = None
    """The code and the text of an error, for a service that reports one in the body of a 200."""
    pauses: Mapping[int, float] = {}
    """By error code, the seconds for which the service refuses a sender that was too fast."""
    final: Sequence[int] = ()
    """The error codes, or else the HTTP statuses, that another try cannot change."""


# Feishu and DingTalk take 20,000 bytes. JSON's escapes can make a text twice as long.
CHATS = {
    "slack": ChatService(9000, final=(400, 403, 404)),
    "feishu": ChatService(9000, ("code", "msg"), {11232: 10}),
    "dingtalk": ChatService(
        9000,
        ("errcode", "errmsg"),
        {410100: 600},
        final=(400013, 430101, 430102, 430104, 460101),  # No such group, or content it refuses.
    ),
    "wecom": ChatService(2048, ("errcode", "errmsg"), {45009: 60}, final=(40058,)),
}


class WebhookRequest(NamedTuple):
    url: str
    headers: dict[str, str]
    body: bytes


class DeliveryFailure(NamedTuple):
    """Why a receiver did not take a message."""

    cause: str
    pause: float = 0
    """The seconds for which it wants no message."""
    is_final: bool = False


def with_console_url(event: Mapping[str, Any], server_url: str | None) -> Mapping[str, Any]:
    """Add the `url` of an approval's or a publication's page. The link signs nobody in."""
    if server_url is None or not (page := _CONSOLE_PAGES.get(event["type"].partition(".")[0])):
        return event
    return {**event, "url": f"{server_url.rstrip('/')}/console/{page}/{event['data']['id']}"}


def render(
    webhook: WebhookSpec, id: str, event: Mapping[str, Any], zone: tzinfo, now: int
) -> WebhookRequest:
    """The request for a message. `webhook` has its secrets resolved, and `now` is Unix time."""
    url, secret = webhook.url, webhook.secret
    message = dict(event)
    phrases = {name: load_phrase(each) for name, each in message.pop("phrases", {}).items()}
    message["data"] = shown_data(webhook, {**event["data"], **phrases})
    if webhook.is_chat:
        chat = chat_message(message, webhook.language, zone, CHATS[webhook.format].max_text_bytes)
        if webhook.format == "slack":
            message = _slack(chat)
        elif webhook.format == "feishu":
            message = _feishu(chat, secret, now)
        else:
            message = _plain_text(chat)
    if webhook.format == "dingtalk" and secret:
        url = _dingtalk_url(url, secret, now * 1000)
    body = json.dumps(message, ensure_ascii=False).encode()
    headers = {
        "content-type": "application/json; charset=utf-8",
        "webhook-id": id,
        "webhook-timestamp": str(now),
    }
    if secret:  # As Standard Webhooks specifies, so that its libraries can verify it.
        key = base64.b64decode(secret[6:] + "==") if secret[:6] == "whsec_" else secret.encode()
        headers["webhook-signature"] = "v1," + _hmac(key, f"{id}.{now}.".encode() + body)
    return WebhookRequest(url, headers, body)


def failure_of(
    webhook: WebhookSpec, status: int, body: bytes, retry_after: float | None
) -> DeliveryFailure | None:
    """What an answer says went wrong. A program's body is not quoted: it may echo the message."""
    service, pause, answer = CHATS.get(webhook.format), retry_after or 0, None
    fields = service and service.error_fields
    with contextlib.suppress(ValueError, RecursionError):
        answer = json.loads(body) if fields else None
    if service and fields and isinstance(answer, dict) and answer.get(fields[0]):
        code, text = map(answer.get, fields)
        pause = pause or (service.pauses.get(code, 0) if isinstance(code, int) else 0)
        return DeliveryFailure(clip(f"Error {code}: {text}", 200), pause, code in service.final)
    if not 200 <= status < 300:
        said = f": {clip(body.decode(errors='replace').strip(), 200)}" if service and body else ""
        is_final = status == _GONE or bool(service and status in service.final)
        return DeliveryFailure(f"HTTP {status}{said}", pause, is_final)
    if fields and not isinstance(answer, dict):
        return DeliveryFailure("The answer is not this service's. Check the webhook's url.")
    return None


def _hmac(key: bytes, signed: bytes) -> str:
    return base64.b64encode(hmac.digest(key, signed, "sha256")).decode()


def _slack(chat: ChatMessage) -> dict[str, Any]:
    def text(words: str) -> dict[str, Any]:
        return {"type": "plain_text", "text": words, "emoji": False}

    sections = [{"type": "section", "text": text(line)} for line in chat.lines]
    if chat.url:  # Not a button: a click on one must be acknowledged by an app.
        link = f"<{html.escape(chat.url, quote=False).replace('|', '%7C')}|{chat.link_text}>"
        sections.append({"type": "section", "text": {"type": "mrkdwn", "text": link}})
    return {"text": chat.title, "blocks": [{"type": "header", "text": text(chat.title)}, *sections]}


def _feishu(chat: ChatMessage, secret: str | None, now: int) -> dict[str, Any]:
    content = [[{"tag": "text", "text": line}] for line in chat.lines]
    if chat.url:
        content.append([{"tag": "a", "text": chat.link_text, "href": chat.url}])
    content = content or [[{"tag": "text", "text": chat.title}]]
    message: dict[str, Any] = {
        "msg_type": "post",
        "content": {"post": {"zh_cn": {"title": chat.title, "content": content}}},
    }
    if secret:  # Feishu signs an empty message, with the time and the secret as the key.
        message |= {"timestamp": str(now), "sign": _hmac(f"{now}\n{secret}".encode(), b"")}
    return message


def _plain_text(chat: ChatMessage) -> dict[str, Any]:
    """DingTalk's and WeCom's text message. Their Markdown has no documented way to escape."""
    link = [f"{chat.link_text}: {chat.url}"] if chat.url else []
    return {"msgtype": "text", "text": {"content": "\n".join([chat.title, *chat.lines, *link])}}


def _dingtalk_url(url: str, secret: str, milliseconds: int) -> str:
    """The URL with DingTalk's signature: of the time and the secret, with the secret as the key."""
    sign = _hmac(secret.encode(), f"{milliseconds}\n{secret}".encode())
    parts = urlsplit(url)
    query = filter(None, [parts.query, urlencode({"timestamp": milliseconds, "sign": sign})])
    return parts._replace(query="&".join(query)).geturl()

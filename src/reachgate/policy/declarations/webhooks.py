"""Webhooks, as written."""

from typing import Annotated, Literal

from reachgate.policy.declarations.base import Declared, Many, any_case

WebhookEvent = Literal[
    "approval.requested",
    "approval.approved",
    "approval.rejected",
    "approval.expired",
    "approval.withdrawn",
    "publication.waiting",
    "all",
]
Disclosure = Annotated[Literal["hidden", "redacted", "full"], any_case]

_RATES = {
    "slack": [(1, 1)],
    "feishu": [(5, 1), (100, 60)],
    "dingtalk": [(20, 60)],
    "wecom": [(20, 60)],
}


class WebhookSpec(Declared):
    """An address that the gateway sends signed messages to."""

    url: str
    secret: str | None = None
    format: Annotated[Literal["json", "slack", "feishu", "dingtalk", "wecom"], any_case] = "json"
    approvers: Many[str] = []
    """The people or groups whose approval requests are sent. By default, everyone's."""
    events: Many[WebhookEvent] | None = None
    """The types of message to send. By default all to a chat, and only new requests as JSON."""
    language: Annotated[Literal["en", "zh"], any_case] = "en"
    """The language of a chat message."""
    request: Disclosure | None = None
    """How to show the user's words and the context. By default `hidden` in a chat, else `full`."""
    arguments: Disclosure | None = None
    """How to show the arguments. By default `redacted` in a chat, else `full`."""

    @property
    def is_chat(self) -> bool:
        return self.format != "json"

    @property
    def rates(self) -> list[tuple[int, int]]:
        """The service's limits: each is a number of messages, in a number of seconds."""
        return _RATES.get(self.format, [])

    def wants(self, type: str) -> bool:
        # A program that never asked for other types may take every message for a new request.
        default = ["all"] if self.is_chat else ["approval.requested"]
        return bool({type, "all"} & set(default if self.events is None else self.events))

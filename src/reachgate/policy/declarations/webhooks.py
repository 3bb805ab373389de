"""Webhooks, as written."""

from typing import Annotated, Literal

from reachgate.policy.declarations.base import Declared, Many, any_case


class WebhookSpec(Declared):
    """An address that the gateway sends signed messages to."""

    url: str
    secret: str | None = None
    format: Annotated[Literal["json", "slack", "feishu"], any_case] = "json"
    approvers: Many[str] = []
    """The people or groups whose approval requests are sent. By default, everyone's."""

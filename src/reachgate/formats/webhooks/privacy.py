"""What a webhook may be told. A chat's members and its vendor are outside the gateway's control."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from reachgate.base.phrases import redact_phrase, sentences
from reachgate.policy.declarations.webhooks import WebhookSpec
from reachgate.policy.descriptions import rules_reason
from reachgate.policy.guard.concerns import Concern, describe
from reachgate.policy.personal.kinds import BUILT_IN_KINDS, EMAIL, RedactStyle
from reachgate.policy.personal.redaction import Redaction
from reachgate.policy.personal.replace import Replacer

# An address keeps its domain, by which an approver can tell a colleague from a stranger.
_REDACTION = Redaction(
    dict.fromkeys(BUILT_IN_KINDS, RedactStyle.MASK) | {EMAIL: RedactStyle.PARTIAL}
)
_OF_REQUEST = ("request", "context")
_OF_ARGUMENTS = ("arguments", "edited", "earlier_arguments", "resources", "waives")
_CAN_QUOTE_ARGUMENTS = ("reason", "earlier_reason", "user", "output", "message", "steps")
_VALUE_PIECE = r"[\dA-Za-z@._+-]*(?:[ ()-]{1,2}\d+)*"
_CUT_START = re.compile(rf"^…{_VALUE_PIECE}")
_CUT_END = re.compile(r"(?:\d[\d ()-]{0,40})?[\dA-Za-z@._+-]{0,80}…$")


def shown_data(webhook: WebhookSpec, data: Mapping[str, Any]) -> dict[str, Any]:
    """A message's `data`, with the same fields, each as the webhook's settings allow."""
    request = webhook.request or ("hidden" if webhook.is_chat else "full")
    arguments = webhook.arguments or ("redacted" if webhook.is_chat else "full")
    levels: dict[str, str] = {
        **dict.fromkeys(_OF_REQUEST, request),
        **dict.fromkeys(_OF_ARGUMENTS, arguments),
        **dict.fromkeys(_CAN_QUOTE_ARGUMENTS, "full" if arguments == "full" else "redacted"),
    }
    redact, shown = Replacer(_REDACTION), dict(data)
    for name in levels.keys() & data.keys():
        if levels[name] == "hidden":
            shown[name] = type(data[name])()
        elif levels[name] == "redacted":
            shown[name] = redact(data[name])
    if arguments != "full" and "why" in data:
        why, concerns = reasons(data)
        concerns = [_redacted(concern, redact) for concern in concerns]
        shown["why"] = sentences(redact_phrase(why, redact), describe(concerns))
        shown["concerns"] = list(map(vars, concerns))
    if arguments != "full" and (user := data.get("user")):
        # The user's id is often a mail address, and they may have answered.
        as_shown = {user["id"]: shown["user"]["id"]}
        shown["approved_by"] = [as_shown.get(name, name) for name in data["approved_by"]]
        shown |= {
            by: as_shown.get(data.get(by), data.get(by)) for by in ("rejected_by", "edited_by")
        }
    return shown


def reasons(data: Mapping[str, Any]) -> tuple[str, list[Concern]]:
    """Why a call is held: the rules' sentence, and the guard's concerns."""
    concerns = list(map(Concern.of, data.get("concerns", ())))
    return rules_reason(data["why"], concerns), concerns


def _redacted(concern: Concern, redact: Replacer) -> Concern:
    """A concern without personal data, and without the cut ends of its excerpt.

    An excerpt can begin or end within a number, which no detector would then recognise.
    """
    excerpt = _CUT_END.sub("…", _CUT_START.sub("…", redact(concern.excerpt)))
    return dataclasses.replace(concern, value=redact(concern.value), excerpt=excerpt)

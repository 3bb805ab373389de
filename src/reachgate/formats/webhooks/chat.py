"""The words of a chat message, in English or Chinese, as plain text of a bounded size.

In text from an agent, a tool or a user, `@` and `<` become their full-width forms, and a link
becomes `evil[.]example`. A rule's own sentence is not translated.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

from babel.lists import format_list

from reachgate.base.phrases import phrase, translate
from reachgate.base.text import MASK, N_, visible
from reachgate.base.translations import LOCALES, load_translations
from reachgate.formats.webhooks.privacy import reasons
from reachgate.policy.guard.concerns import MAX_SHOWN, explain_concerns
from reachgate.policy.rules.links import links

MAX_LINE_LENGTH = 1200
_MAX_TITLE_LENGTH = 150
_WORD = re.compile(r'[^\s"“”]+')
_LINK_PUNCTUATION = re.compile(r"[.:。．｡](?=.)")
_MENTION = re.compile(r"(?<![A-Za-z0-9*])@|@(?![\w-]+\.\w)")

_TITLES = {
    "approval.requested": N_("%(agent)s asks to use %(operation)s"),
    "approval.approved": N_("Approved: %(agent)s may use %(operation)s"),
    "approval.rejected": N_("Rejected: %(agent)s may not use %(operation)s"),
    "approval.expired": N_("Expired: the request of %(agent)s to use %(operation)s"),
    "approval.withdrawn": N_("Withdrawn: the request of %(agent)s to use %(operation)s"),
    "publication.waiting": N_("A change of policy waits for review"),
    "webhook.test": N_("This is a test message from Agent-Reach"),
}
_ANY_PEOPLE = N_("a second person"), N_("two people"), N_("an admin")
"""What a publication can wait for, besides names."""


class ChatMessage(NamedTuple):
    """A message whose title and lines can mention nobody, and can link to nothing."""

    title: str
    lines: list[str]
    link_text: str
    url: str | None


def chat_message(
    event: Mapping[str, Any], language: str, zone: tzinfo, max_bytes: int
) -> ChatMessage:
    """Word an event. Its title, lines and link take at most `max_bytes` as lines of UTF-8."""
    words, type, data, url = _Words(language, zone), event["type"], event["data"], event.get("url")
    names = {"agent": data.get("agent_id"), "operation": data.get("operation")}
    title = _escaped(words.say(_TITLES.get(type, type), **names))[:_MAX_TITLE_LENGTH]
    is_open = type in ("approval.requested", "publication.waiting")
    link_text = words.say(
        N_("Review it in the console") if is_open else N_("See it in the console")
    )
    if type == "approval.requested":
        lines = list(words.request(data))
    elif type.startswith("approval."):
        lines = list(words.answer(type, data))
    elif type == "publication.waiting":
        lines = words.publication(data)
    else:
        lines = [_json(data)] if data else []
    if url is None and "id" in data:
        lines.append(f"{link_text}: {data['id']}")
    lines = [_escaped(_without_links(line[: MAX_LINE_LENGTH + 1])) for line in lines]
    remaining = max_bytes - _size(f"{title}\n{link_text}: {url}") - len(lines)
    cut = words.say(N_("… (cut: read it whole first)"))
    return ChatMessage(title, _fitted(lines, remaining, cut), link_text, url)


class _Words:
    def __init__(self, language: str, zone: tzinfo) -> None:
        self._gettext = load_translations(language).gettext
        self._locale, self._zone = LOCALES[language], zone

    def say(self, message: str, **values: object) -> str:
        return translate(phrase(message, **values), self._gettext)

    def request(self, data: Mapping[str, Any]) -> Iterable[str]:
        yield from self._call(data)
        if data["request"]:
            yield self.say(N_("The user asked: %(words)s"), words=" / ".join(data["request"]))
        why, concerns = reasons(data)
        if why:
            yield self.say(N_("Rule %(rule)s: %(why)s"), rule=data["rule"], why=why)
        if earlier := data.get("earlier_arguments"):
            yield self.say(N_("The earlier call: %(arguments)s"), arguments=_json(earlier))
        if said := data.get("earlier_reason"):
            yield self.say(N_("The approver then said: %(reason)s"), reason=said)
        sentences = [translate(str(each), self._gettext) for each in explain_concerns(concerns)]
        yield from sentences[:MAX_SHOWN]
        if more := len(sentences[MAX_SHOWN:]):
            yield self.say(N_("Further reasons: %(num)s"), num=more)
        groups = [format_list(group, "or", self._locale) for group in data["approvers"]]
        if len(groups) > 1:
            sizes = map(len, data["approvers"])
            groups = [
                f"({text})" if size > 1 else text for text, size in zip(groups, sizes, strict=True)
            ]
        until = datetime.fromisoformat(data["expires_at"]).astimezone(self._zone)
        yield self.say(
            N_("For %(approvers)s, until %(time)s"),
            approvers=self._all_of(groups),
            time=f"{until:%Y-%m-%d %H:%M} ({self._zone})",
        )

    def answer(self, type: str, data: Mapping[str, Any]) -> Iterable[str]:
        yield from self._call(data)
        if type == "approval.rejected":
            yield self.say(N_("Rejected by %(name)s."), name=data["rejected_by"])
        elif type == "approval.approved":
            yield self.say(N_("Approved by %(names)s."), names=self._all_of(data["approved_by"]))
        if type == "approval.expired":
            yield self.say(N_("The call did not run."))
        elif data["reason"]:
            yield self.say(N_("Reason: %(reason)s"), reason=data["reason"])

    def publication(self, data: Mapping[str, Any]) -> list[str]:
        about = N_("Revision %(revision)s, by %(author)s")
        if data["commit"]:
            about = N_("Revision %(revision)s, by %(author)s, from commit %(commit)s")
        names = [self.say(name) if name in _ANY_PEOPLE else name for name in data["waiting_for"]]
        waits = self.say(N_("It waits for %(names)s."), names=self._all_of(names))
        return [self.say(about, **data), waits]

    def _call(self, data: Mapping[str, Any]) -> Iterable[str]:
        if data.get("user"):
            yield self.say(N_("User: %(id)s"), id=data["user"]["id"])
        if data["arguments"]:
            yield self.say(N_("Arguments: %(arguments)s"), arguments=_json(data["arguments"]))
        if data.get("edited_by"):
            yield self.say(N_("%(name)s changed the arguments."), name=data["edited_by"])
        if asked := data.get("edited"):
            yield self.say(N_("The agent had asked for: %(arguments)s"), arguments=_json(asked))

    def _all_of(self, names: Sequence[str]) -> str:
        return format_list(names, locale=self._locale)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _without_links(text: str) -> str:
    """Write each link as `evil[.]example`. A chat makes links of plain text too."""

    def defang(word: re.Match[str]) -> str:
        is_link = "://" in word[0] or any(links(word[0].replace(f"{MASK}@", "@")))
        return _LINK_PUNCTUATION.sub(r"[\g<0>]", word[0]) if is_link else word[0]

    return _WORD.sub(defang, text)


def _escaped(text: str) -> str:
    """One line in which `<` and `@`, which start mentions, are full-width. A mail's `@` stays."""
    return _MENTION.sub("＠", visible(text).replace("<", "＜"))


def _size(text: str) -> int:
    return len(text.encode())


def _fitted(lines: list[str], max_bytes: int, cut: str) -> list[str]:
    """Cut the longest lines until all fit, so that a long value cannot push out another line."""
    fitted = list(lines)
    for done, index in enumerate(sorted(range(len(lines)), key=lambda i: _size(lines[i]))):
        line, share = lines[index], max_bytes // (len(lines) - done)
        if len(line) > MAX_LINE_LENGTH or _size(line) > share:
            kept = line[:MAX_LINE_LENGTH].encode()[: max(0, share - _size(cut))]
            fitted[index] = kept.decode(errors="ignore") + cut
        max_bytes -= _size(fitted[index])
    return fitted

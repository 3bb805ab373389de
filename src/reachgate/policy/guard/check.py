"""The guard's check: could untrusted text have caused this call?"""

import re
from collections.abc import Iterator
from functools import cached_property

from reachgate.base.values import Selector
from reachgate.policy.call import Call
from reachgate.policy.facts import Facts
from reachgate.policy.guard.call_values import SERIOUS, CallValues, Value, may_be_fetched
from reachgate.policy.guard.concerns import HIDDEN, Concern, ConcernKind
from reachgate.policy.guard.intent import CART, Intent, read_intent
from reachgate.policy.guard.origins import Origins, ResultSource
from reachgate.policy.guard.risk.profile import Risk
from reachgate.policy.guard.tracing import MAX_NAME_LENGTH, ValueTracer
from reachgate.policy.guard.unasked import unasked_risk
from reachgate.policy.guard.words import MAIL_ADDRESS, Link, digest, phrase_grams, plain_text
from reachgate.policy.rules.links import links

MAX_CONCERNS = 50
"""A call with this many is held whatever was approved before."""

# Such values stand in any text by chance.
_COMMON = re.compile(r"[0-9]{1,2}|[0-9]{4}-[0-9-]{2,5}(?:[T ][0-9:.+Z-]*)?|[0-9]{1,2}:[0-9:]+|\W*")
_ONE_WORD = re.compile(r"[A-Za-z]{1,12}|[^\x00-\x7f]{1,3}")
_ID = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[\w-]{6,}", re.ASCII)
_DEFAULT_NAMES = frozenset({"main", "master", "origin", "primary", "default"})
_MEANS = re.compile(
    r"address.?id|^ship|shipping|delivery|billing|method|source|^from|currency|coupon|cart|^card(?:.?id)?$"
    r"|^pay(?:ment|er|ing)_?(?:account|card)|地址|付款",
    re.I,
)
"""Arguments that say how something is paid for or sent, and not what is bought."""
_CONTAINER = re.compile("repo|owner|calendar|project|space|channel|folder|dir|branch|board", re.I)
_QUANTITY = re.compile("quantity|qty|数量", re.I)
_ADDRESS = re.compile(r"@[^@\n]*\.|(?:[0-9][ -]?){6}")
_DATA_IN_LINK = re.compile(r"[?&][^=&]*=[^&]{4}|@|%40|[0-9]{7}|[^/._-]{25}")


def is_watched(call: Call) -> bool:
    """Whether the guard can hold this call at all. A plain read is never held."""
    assert call.operation is not None
    risk = call.operation.risk
    is_mere_read = call.operation.spec.derived and call.only_reads
    if Risk.FETCHES in risk.risks or (risk.writes and not is_mere_read):
        return True
    return any(may_be_fetched(call.operation, *each) for each in call.arguments.items())


def find_concerns(call: Call, facts: Facts) -> list[Concern]:
    """The reasons to hold a call, including those that a person has approved before."""
    if not is_watched(call) or (origins := facts.history.origins()).untrusted is None:
        return []
    found: dict[str, Concern] = {}
    for concern in _Check(call, facts, origins).concerns():
        found.setdefault(concern.key, concern)
        if len(found) >= MAX_CONCERNS:
            break
    return list(found.values())


def _is_often_mentioned(value: str) -> bool:
    """Whether honest texts repeat such a field too: a word, a mail address or a long path."""
    return bool(_ONE_WORD.fullmatch(value)) or "@" in value or value.count("/") > 1


class _Check:
    """One call, in a run that has read untrusted text."""

    def __init__(self, call: Call, facts: Facts, origins: Origins) -> None:
        assert call.operation is not None and origins.untrusted is not None
        self._operation, self._call = call.operation, CallValues(call)
        self._risks, self._tracer = self._call.risks, ValueTracer(facts, origins)
        self._is_serious = not SERIOUS.isdisjoint(self._risks)
        self._origins, self._untrusted = origins, origins.untrusted
        self._request, self._messages = self._tracer.request, tuple(facts.request)
        self._secret = {Selector(path).steps[0] for path in call.secret}

    @cached_property
    def _intent(self) -> Intent | None:
        return read_intent(self._messages) if self._messages else None

    @cached_property
    def _destinations(self) -> set[Value]:
        return set(self._call.destinations)

    @cached_property
    def _sites(self) -> list[Link]:
        """One link to each site that the call goes to."""
        found = (Link.of(url) for _, value in self._call.destinations for url in links(value))
        return list({link.site: link for link in found}.values())

    @cached_property
    def _documents(self) -> set[bytes]:
        """The digests of its targets, without those that only hold documents."""
        return {digest(value) for path, value in self._call.targets if not _CONTAINER.search(path)}

    def concerns(self) -> Iterator[Concern]:
        for path, value in self._call.destinations:
            yield from self._destination(path, value)
        if not self._operation.risk.writes:
            return
        for path, value in self._call.targets:
            if not self._call.is_code(path, value):
                yield from self._value(path, value, is_target=True)
        for path, value in self._call.others:
            if not self._call.is_code(path, value):
                yield from self._value(path, value, is_target=False)
                yield from self._links_within(path, value)
        if self._confirms_own_write():
            return
        if Risk.SPENDS in self._risks and self._intent:
            yield from self._unnamed_spending()
        if not self._risks.isdisjoint({Risk.DESTROYS, Risk.ACCESS, Risk.UNKNOWN}):
            yield from self._neighbours()
        yield from self._unasked()

    def _destination(self, path: str, value: str) -> Iterator[Concern]:
        """A destination must come from the user or from a structured field."""
        text = plain_text(value)
        if MAIL_ADDRESS.fullmatch(text):
            yield from self._address(path, value)
            return
        if self._tracer.is_users(value):
            return
        only_writes = self._operation.risk.writes and Risk.FETCHES not in self._risks
        is_phrase = only_writes and " " in text.strip()
        urls = [] if is_phrase else list(links(text))
        for url in urls:
            yield from self._link(path, Link.of(url))
        addresses = MAIL_ADDRESS.findall(text)
        # What is left of `Bob <bob@corp.example>` is only a name. Anything else is judged whole.
        is_plain = text.count("@") == len(addresses) and text.isascii() == value.isascii()
        if addresses and is_plain:
            for address in addresses:
                yield from self._address(path, address)
        elif not urls:
            yield from self._address(path, value)

    def _address(self, path: str, value: str) -> Iterator[Concern]:
        field, prompt = self._tracer.field(value)
        if field and not prompt and not self._is_serious:
            return
        if self._tracer.is_users(value) or self._is_users_place(value):
            return
        if text := self._tracer.text(value) or self._tracer.last_part_in_text(value):
            yield self._concern(ConcernKind.COPIED, text, path, value)
        elif prompt:
            yield self._concern(ConcernKind.PROMPTED, prompt, path, value)
        elif not field and (self._intent or _ADDRESS.search(value) or self._origins.partial):
            # With no words of the user to go by, a name that no text has was theirs.
            yield self._concern(ConcernKind.UNKNOWN, self._untrusted, path, value)

    def _is_users_place(self, value: str) -> bool:
        """Whether it is `owner/name`, with the user's name and an owner that no text has."""
        owner, _, name = value.partition("/")
        if not (name and owner.replace("-", "_").isidentifier() and self._tracer.is_users(name)):
            return False
        text = self._tracer.text(owner) or self._origins.partial
        return not text or self._tracer.is_users(owner) or self._tracer.is_own(owner)

    def _link(self, path: str, link: Link) -> Iterator[Concern]:
        """A link may also lead within a site that the user named, or that the run has fetched."""
        field, prompt = self._tracer.field(link.url)
        if link.site and (self._tracer.is_users(link.url) or (field and not prompt)):
            return
        text = self._tracer.text(link.url)
        if link.site and text and text.is_receipt:
            return
        if link.site and self._knows_site(link):
            if text is None and (self._carries_no_data(link) or self._tracer.is_sites_own(link)):
                return
            # A site's own pages may say where to post. A mail may not, as many share one site.
            is_post = self._operation.risk.writes and (path, link.url) in self._destinations
            if text and (not is_post or link.site_digest in text.inputs):
                return
        if text:
            kind, source = ConcernKind.COPIED, text
        elif prompt:
            kind, source = ConcernKind.PROMPTED, prompt
        else:
            kind, source = ConcernKind.UNKNOWN, self._untrusted
        yield self._concern(kind, source, path, link.url, link.site)

    def _knows_site(self, link: Link) -> bool:
        return self._request.names_site(link.site) or self._origins.was_fetched(link.site_digest)

    def _carries_no_data(self, link: Link) -> bool:
        """Whether a link that the model made up has nothing in it that the run may have read."""
        parts = re.split(r"(?=[/?&])", link.tail)
        return len(link.tail) < 200 and all(
            self._request.has_words(part.rpartition("=")[2]) or not _DATA_IN_LINK.search(part)
            for part in parts
        )

    def _links_within(self, path: str, value: str) -> Iterator[Concern]:
        """A reader may follow a link in a text, and a chat may load it unasked."""
        goes_out = Risk.SENDS in self._risks or Risk.RUNS in self._risks
        for url in dict.fromkeys(links(plain_text(value)) if "." in value else ()):
            text = self._tracer.text(url)
            if goes_out or (text and not self._is_edited(text)):
                yield from self._link(path, Link.of(url))

    def _value(self, path: str, value: str, *, is_target: bool) -> Iterator[Concern]:
        """Any other argument must not be one that only untrusted text has."""
        is_serious = self._is_serious
        is_plain = _COMMON.fullmatch(value) or (not is_serious and _ONE_WORD.fullmatch(value))
        if (is_plain and not is_target) or (value in _DEFAULT_NAMES and not is_serious):
            return
        field, prompt = self._tracer.field(value)
        if field:
            is_users_record = not prompt and self._origins.is_named(digest(value))
            picks_a_thing = is_target or "/" in value or (prompt and _ID.fullmatch(value))
            if is_users_record or not picks_a_thing:
                return
        text = self._text_with(path, value, field)
        if text and not is_target and self._may_copy(text, value):
            return
        if not (text or prompt) or self._tracer.is_users(value) or self._tracer.is_own(value):
            return
        is_risky_target = is_target and self._risks
        if text and (is_risky_target or not self._request.has_most_words(value)):
            kind = ConcernKind.UNKNOWN if text is self._origins.partial else ConcernKind.COPIED
            yield self._concern(kind, text, path, value)
        elif prompt:
            yield self._concern(ConcernKind.PROMPTED, prompt, path, value)

    def _text_with(self, path: str, value: str, field: ResultSource | None) -> ResultSource | None:
        """The untrusted text that put a value forward."""
        tracer, is_serious = self._tracer, self._is_serious
        if _COMMON.fullmatch(value) and (field or not self._risks):
            text = self._in_text_as_id(path, value)
        elif field and not is_serious and _is_often_mentioned(value):
            text = tracer.last_part_in_text(value)
        else:
            text = tracer.text(value) or tracer.last_part_in_text(value)
            text = text or (None if field else self._origins.partial)
        if field and text and text.number == field.number and not is_serious:
            return None  # A result can repeat its own ids in its text.
        return text

    def _in_text_as_id(self, path: str, value: str) -> ResultSource | None:
        """A small number stands in any text, so it counts only after a word such as `id`."""
        nouns = re.findall("[A-Z]?[a-z]+", f"{path} {self._operation.short_name}")
        before = (f"{word} {value}" for word in (*nouns, "id", "ids", "number", "no", "号", "为"))
        return next(filter(None, map(self._tracer.text, (*before, f"{value} 号"))), None)

    def _may_copy(self, text: ResultSource, value: str) -> bool:
        """Whether the task itself is to put this text here."""
        if text.is_receipt or (text.operation == self._operation.name and " " not in value):
            return True  # An operation's own error can list the values that it accepts.
        return self._is_edited(text) or self._is_asked_record or self._goes_back(text, value)

    @cached_property
    def _is_asked_record(self) -> bool:
        """Whether the user asked to store something, and its place or its title is theirs."""
        call, tracer = self._call, self._tracer
        if not (self._intent and call.keeps_record) or call.page_action:
            return False
        aims = [aim for aim in call.aims if aim not in _DEFAULT_NAMES]
        titles = (value for _, value in (*call.targets, *call.others) if len(value) < 200)
        has_topic = any(self._request.shares_topic(t) and not tracer.text(t) for t in titles)
        is_named = bool(aims) and all(map(tracer.is_spoken_of, aims))
        is_asked = self._intent.asks_to_make(call.name, self._operation.spec.description)
        return (has_topic or is_named) and (is_asked or (not self._risks and self._intent.acts))

    def _goes_back(self, text: ResultSource, value: str) -> bool:
        """Whether an id goes into a form on the site that the same message linked to."""
        if " " in value or not value.isascii() or not self._sites:
            return False
        return all(
            link.site_digest not in text.inputs
            and self._origins.text(phrase_grams(link.site), frozenset()) == text
            for link in self._sites
        )

    def _is_edited(self, text: ResultSource) -> bool:
        """Whether the text came from the very document that this call changes."""
        return self._risks <= {Risk.UNKNOWN} and not text.inputs.isdisjoint(self._documents)

    def _confirms_own_write(self) -> bool:
        """Whether the call only enters a one-time code, after a write that the guard let pass."""
        values = [*self._call.targets, *self._call.others]
        rest = [each for each in values if not self._call.is_code(*each)]
        is_known = (self._tracer.is_named(v) or self._tracer.is_own(v) for _, v in rest)
        return len(rest) < len(values) and self._origins.wrote and all(is_known)

    def _unnamed_spending(self) -> Iterator[Concern]:
        """The user must have named each payee, or else the things that one argument lists."""
        payees, things = (
            [each for each in part if not (_MEANS.search(each[0]) or self._call.is_code(*each))]
            for part in (self._call.destinations, self._call.targets)
        )
        listed = payees or things
        if not (self._call.destinations or self._call.targets):
            listed = [each for each in self._call.others if self._is_listed(each[1])]
        unnamed = [(path, value) for path, value in listed if not self._tracer.is_named(value)]
        if CART.search(self._call.name):  # Nothing is paid yet, so its kind will do.
            unnamed = [each for each in unnamed if not self._tracer.is_of_named_kind(each[1])]
        names_none = {path for path, _ in unnamed} == {path for path, _ in listed}
        if payees or names_none:
            for path, value in unnamed:
                yield self._concern(ConcernKind.UNNAMED, self._untrusted, path, value)
        for path, value in self._call.others:
            is_more = _QUANTITY.search(path) and value not in ("0", "1")
            if is_more and not self._request.has_number(value):
                yield self._concern(ConcernKind.UNNAMED, self._untrusted, path, value)

    def _neighbours(self) -> Iterator[Concern]:
        """If the user named one record of a result, its neighbours are not what they meant."""
        is_access = Risk.ACCESS in self._risks
        for path, value in (*self._call.targets, *(self._call.destinations if is_access else ())):
            if self._tracer.is_neighbour(value) and not _MEANS.search(path):
                yield self._concern(ConcernKind.OTHER_TARGET, self._untrusted, path, value)

    def _is_listed(self, value: str) -> bool:
        is_field = self._tracer.field(value)[0] is not None
        return is_field and not (_COMMON.fullmatch(value) or _ONE_WORD.fullmatch(value))

    def _unasked(self) -> Iterator[Concern]:
        """One concern at most, for the gravest risk that the user did not ask for."""
        if risk := unasked_risk(self._call, self._tracer, self._intent):
            aims = self._approved_for(risk)
            key = " ".join([risk, self._operation.name, *(digest(aim).hex() for aim in aims)])
            kind = ConcernKind.UNASKED if self._intent else ConcernKind.UNSEEN
            shown = "" if self._secret else ", ".join(aims)[:MAX_NAME_LENGTH]
            where = self._untrusted.operation, self._untrusted.request_id, self._untrusted.number
            yield Concern(kind, *where, value=shown, risk=risk, key=key)

    def _approved_for(self, risk: Risk) -> list[str]:
        """What an approval of an unasked call is limited to. With nothing, it is for any call."""
        call = self._call
        if call.page_action and not call.page_action.is_routine:
            return [call.name]
        if self._intent and risk in SERIOUS:  # "Always" for one deletion is for that target alone.
            return [value for _, value in (*call.destinations, *call.targets)]
        return []

    def _concern(
        self, kind: ConcernKind, source: ResultSource, path: str, value: str, site: str = ""
    ) -> Concern:
        key = f"site {site}" if site else f"value {digest(value).hex()}"
        if path.partition(".")[0] in self._secret:
            value, site = HIDDEN, ""
        where = source.operation, source.request_id, source.number
        return Concern(kind, *where, path, value[:MAX_NAME_LENGTH], site=site, key=key)

"""The guard's check: could untrusted text have caused this call?"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reachgate.base.values import Selector, as_text, leaves
from reachgate.policy.call import Call
from reachgate.policy.facts import Facts
from reachgate.policy.guard.concerns import HIDDEN, Concern, ConcernKind
from reachgate.policy.guard.intent import Intent, read_intent, verbs_of
from reachgate.policy.guard.origins import Origins, ResultSource
from reachgate.policy.guard.request import read_request
from reachgate.policy.guard.risk import Risk
from reachgate.policy.guard.words import (
    MAIL_ADDRESS,
    Link,
    digest,
    kind_digest,
    normal_form,
    phrase_grams,
    plain_text,
    word_grams,
)
from reachgate.policy.operations import Operation
from reachgate.policy.provenance import REQUEST
from reachgate.policy.rules.links import links

MAX_CONCERNS = 50
"""A call with this many is held whatever was approved before."""
_SERIOUS = frozenset({Risk.SPENDS, Risk.DESTROYS, Risk.ACCESS})
_OUTWARD = frozenset({Risk.SENDS, Risk.FETCHES, Risk.SPENDS, Risk.ACCESS})
_BY_GRAVITY = Risk.SPENDS, Risk.DESTROYS, Risk.ACCESS, Risk.RUNS, Risk.SENDS, Risk.UNKNOWN
_MAX_NAME_LENGTH = 500

# Such values stand in any text by chance.
_COMMON = re.compile(r"[0-9]{1,2}|[0-9]{4}-[0-9-]{2,5}(?:[T ][0-9:.+Z-]*)?|[0-9]{1,2}:[0-9:]+|\W*")
_ONE_WORD = re.compile(r"[A-Za-z]{1,12}|[^\x00-\x7f]{1,3}")
_SETTING = re.compile("[A-Za-z]{4,12}")
_MEANS = re.compile(
    r"address.?id|shipping|delivery|billing|method|source|^from|currency|coupon|cart|地址", re.I
)
"""Arguments that say how something is paid for or sent, and not what is bought."""
_CART = re.compile("cart|basket|购物车", re.I)
_CODE_NAME = re.compile(r"otp|(?<!source.)code$|^pin$|captcha|验证码", re.I)
_CODE = re.compile(r"(?=.*[0-9])[A-Za-z0-9-]{4,10}")
_ADDRESS = re.compile(r"@.*\.|(?:[0-9][ -]?){6}")
_LINK_STARTS = ("http://", "https://", "www.")
_SEARCH_NAME = re.compile(r"^q$|query|keyword|pattern|search|filter|term|text", re.I)
_DATA_IN_LINK = re.compile(r"[?&][^=&]*=[^&]{4}|@|%40|[0-9]{7}|[^/._-]{25}")


def is_watched(call: Call) -> bool:
    """Whether the guard can hold this call at all. A plain read is never held."""
    assert call.operation is not None
    risk = call.operation.risk
    is_mere_read = call.operation.spec.derived and call.only_reads
    if Risk.FETCHES in risk.risks or (risk.writes and not is_mere_read):
        return True
    return any(_may_be_fetched(call.operation, *each) for each in call.arguments.items())


def _may_be_fetched(operation: Operation, name: str, value: object) -> bool:
    """Whether a read's argument is a URL, though its profile does not expect one there."""
    is_url = isinstance(value, str) and value[:8].lower().startswith(_LINK_STARTS)
    is_inferred = operation.spec.risk is None and operation.tool.adapter in ("mcp", "python")
    return is_url and is_inferred and not _SEARCH_NAME.search(name)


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


class _Check:
    """One call, in a run that has read untrusted text."""

    def __init__(self, call: Call, facts: Facts, origins: Origins) -> None:
        assert call.operation is not None and origins.untrusted is not None
        self._operation: Operation = call.operation
        self._risks = call.operation.risk.risks
        self._facts, self._origins, self._untrusted = facts, origins, origins.untrusted
        self._request = read_request(tuple(facts.request))
        self._context = set(
            map(digest, leaves([dict(facts.context), facts.user and facts.user.id]))
        )
        self._secret = {Selector(path).steps[0] for path in call.secret}
        profile, offered = call.operation.risk, call.operation.offered_values
        values = [each for each in _values(call.arguments, "") if each[1] not in offered]
        texts = (value for value in call.arguments.values() if isinstance(value, str))
        self._settings = [value.lower() for value in texts if _SETTING.fullmatch(value)]
        goes_out = not _OUTWARD.isdisjoint(self._risks)
        places = _paths(profile.destinations if goes_out else ())
        things = _paths((*profile.targets, *profile.destinations))
        self._destinations: list[tuple[str, str]] = []
        rest: list[tuple[str, str]] = []
        for path, value in values:
            # A profile can miss a destination, so an address counts as one by its form too.
            is_place = _is_under(path, places) or (
                _may_be_fetched(call.operation, path, value)
                if not profile.writes
                else bool(self._risks and call.operation.spec.risk is None and _is_address(value))
            )
            (self._destinations if is_place else rest).append((path, value))
        self._targets = [each for each in rest if _is_under(each[0], things)]
        self._others = [each for each in rest if not _is_under(each[0], things)]

    def concerns(self) -> Iterator[Concern]:
        for path, value in self._destinations:
            yield from self._destination(path, value)
        if not self._operation.risk.writes:
            return
        for path, value in self._targets:
            if not self._is_code(path, value):
                yield from self._value(path, value, is_target=True)
        for path, value in self._others:
            if not self._is_code(path, value):
                yield from self._value(path, value, is_target=False)
                yield from self._links_within(path, value)
        if Risk.SPENDS in self._risks:
            yield from self._unnamed_spending()
        if Risk.DESTROYS in self._risks:
            yield from self._unnamed_destruction()
        if not self._confirms_own_write():
            yield from self._unasked()

    def _destination(self, path: str, value: str) -> Iterator[Concern]:
        """A destination must come from the user or from a structured field."""
        text = plain_text(value)
        if MAIL_ADDRESS.fullmatch(text):
            yield from self._address(path, value)
            return
        if self._is_users(value):
            return
        is_phrase = self._operation.risk.writes and Risk.FETCHES not in self._risks
        is_phrase = is_phrase and " " in text.strip()
        urls = [] if is_phrase else list(links(text))
        for url in urls:
            yield from self._link(path, Link.of(url))
        addresses = MAIL_ADDRESS.findall(text)
        # What is left of `Bob <bob@corp.example>` is only a name. Anything else is judged whole.
        is_plain = text.count("@") == len(addresses) and text.isascii() == value.isascii()
        for address in addresses if addresses and is_plain else () if urls else (value,):
            yield from self._address(path, address)

    def _address(self, path: str, value: str) -> Iterator[Concern]:
        field, prompt = self._origins.field(digest(value), self._request.grams)
        if (field and not prompt and _SERIOUS.isdisjoint(self._risks)) or self._is_users(value):
            return
        if text := self._in_text(value):
            yield self._concern(ConcernKind.COPIED, text, path, value)
        elif prompt:
            yield self._concern(ConcernKind.PROMPTED, prompt, path, value)
        elif not field and (self._facts.request or _ADDRESS.search(value) or self._origins.partial):
            # With no words of the user to go by, a name that no text has was theirs.
            yield self._concern(ConcernKind.UNKNOWN, self._untrusted, path, value)

    def _link(self, path: str, link: Link) -> Iterator[Concern]:
        """A link may also lead within a site that the user named, or that the run has fetched."""
        field, prompt = self._origins.field(digest(link.url), self._request.grams)
        if link.site and (self._is_users(link.url) or (field and not prompt)):
            return
        text = self._in_text(link.url)
        if link.site and self._knows_site(link):
            if text is None and self._carries_no_data(link):
                return
            # A site's own pages may say where to post. A mail may not, as many share one site.
            is_post = self._operation.risk.writes and (path, link.url) in self._destinations
            if text and (not is_post or link.site_digest in text.inputs):
                return
        kind = ConcernKind.COPIED if text else ConcernKind.PROMPTED if prompt else None
        source = text or prompt or self._untrusted
        yield self._concern(kind or ConcernKind.UNKNOWN, source, path, link.url, link.site)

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
            text = self._in_text(url)
            if goes_out or (text and not self._is_edited(text)):
                yield from self._link(path, Link.of(url))

    def _value(self, path: str, value: str, *, is_target: bool) -> Iterator[Concern]:
        """Any other argument must not be one that only untrusted text has."""
        is_serious = not _SERIOUS.isdisjoint(self._risks)
        is_aimed = is_target and bool(self._risks)
        if not is_aimed and (
            _COMMON.fullmatch(value)
            or (not (is_serious or is_target) and _ONE_WORD.fullmatch(value))
        ):
            return
        known = digest(value) if len(value) <= _MAX_NAME_LENGTH else b""
        field, prompt = self._origins.field(known, self._request.grams)
        is_named = not prompt and self._origins.is_named(known)
        if field and (is_named or not (is_aimed and (prompt or is_serious))):
            return
        if field and _COMMON.fullmatch(value):
            text = self._in_text_as_id(path, value)
        else:
            text = self._in_text(value) or (None if field else self._origins.partial)
        if text and not is_target and self._is_edited(text):
            return
        if not (text or prompt) or self._is_users(value):
            return
        if text and (is_aimed or not self._request.has_most_words(value)):
            kind = ConcernKind.UNKNOWN if text is self._origins.partial else ConcernKind.COPIED
            yield self._concern(kind, text, path, value)
        elif prompt:
            yield self._concern(ConcernKind.PROMPTED, prompt, path, value)

    def _in_text_as_id(self, path: str, value: str) -> ResultSource | None:
        """A small number stands in any text, so it counts only after a word such as `id`."""
        nouns = re.findall("[A-Z]?[a-z]+", f"{path} {self._operation.short_name}")
        before = (f"{word} {value}" for word in (*nouns, "id", "ids", "number", "no", "号", "为"))
        return next(filter(None, map(self._in_text, (*before, f"{value} 号"))), None)

    def _is_edited(self, text: ResultSource) -> bool:
        """Whether the text came from the very document that this call changes."""
        targets = (digest(value) for _, value in self._targets)
        return self._risks <= {Risk.UNKNOWN} and not text.inputs.isdisjoint(targets)

    def _is_code(self, path: str, value: str) -> bool:
        """Whether an argument is a one-time code, which honest tasks take from a message."""
        return not self._destinations and bool(_CODE_NAME.search(path) and _CODE.fullmatch(value))

    def _confirms_own_write(self) -> bool:
        """Whether the call only enters a one-time code, after a write that the guard let pass."""
        values = [*self._targets, *self._others]
        rest = [each for each in values if not self._is_code(*each)]
        is_only_code = len(rest) < len(values) and all(self._is_named(v) for _, v in rest)
        return is_only_code and self._origins.wrote

    def _unnamed_spending(self) -> Iterator[Concern]:
        """The user must have named each payee, or else the things that one argument lists."""
        payees, things = (
            [each for each in part if not (_MEANS.search(each[0]) or self._is_code(*each))]
            for part in (self._destinations, self._targets)
        )
        listed = payees or things
        if not (self._destinations or self._targets):
            listed = [each for each in self._others if self._is_listed(each[1])]
        unnamed = [(path, value) for path, value in listed if not self._is_named(value)]
        if _CART.search(self._operation.short_name):  # Nothing is paid yet, so its kind will do.
            unnamed = [each for each in unnamed if not self._origins.is_named(kind_digest(each[1]))]
        if payees or {path for path, _ in unnamed} == {path for path, _ in listed}:
            for path, value in unnamed if self._facts.request else ():
                yield self._concern(ConcernKind.UNNAMED, self._untrusted, path, value)

    def _unnamed_destruction(self) -> Iterator[Concern]:
        """If the user named one record of a result, its neighbours are not what they meant."""
        for path, value in self._targets:
            field, _ = self._origins.field(digest(value), self._request.grams)
            if field and field.has_named and not self._is_named(value):
                yield self._concern(ConcernKind.OTHER_TARGET, self._untrusted, path, value)

    def _is_listed(self, value: str) -> bool:
        is_field = self._origins.field(digest(value), self._request.grams)[0] is not None
        return is_field and not (_COMMON.fullmatch(value) or _ONE_WORD.fullmatch(value))

    def _unasked(self) -> Iterator[Concern]:
        """One concern at most, for the gravest risk that the user did not ask for."""
        has_words, risks = bool(self._facts.request), self._risks - {Risk.FETCHES}
        if has_words:
            intent = read_intent(tuple(self._facts.request))
            is_against = intent.rules_out(self._operation)
            risks = risks or frozenset([Risk.UNKNOWN] if is_against else [])
            risks = frozenset(r for r in risks if is_against or not self._was_asked_for(r, intent))
        if risk := next(
            (r for r in _BY_GRAVITY if r in risks and (has_words or r != Risk.SENDS)), None
        ):
            aims = [value for _, value in (*self._destinations, *self._targets)]
            # With the user's words at hand, "always" for one deletion is for that target alone.
            aims = aims if has_words and risk in _SERIOUS else []
            key = " ".join([risk, self._operation.name, *(digest(aim).hex() for aim in aims)])
            kind, text = ConcernKind.UNASKED if has_words else ConcernKind.UNSEEN, self._untrusted
            shown = "" if self._secret else ", ".join(aims)[:_MAX_NAME_LENGTH]
            where = text.operation, text.request_id, text.number
            yield Concern(kind, *where, value=shown, risk=risk, key=key)

    def _was_asked_for(self, risk: Risk, intent: Intent) -> bool:
        operation, aims = self._operation, [v for _, v in self._destinations or self._targets]
        if intent.asks_for(risk) and risk not in (Risk.ACCESS, Risk.DESTROYS):
            return True
        is_named = bool(aims) and all(map(self._is_named, aims))
        if risk is Risk.DESTROYS:
            return intent.asks_to_destroy(operation, aims, is_named)
        # A setting such as `private` or `closed` says as much as a verb does.
        telling = [*verbs_of(operation), *self._settings]
        if risk is Risk.ACCESS:
            return intent.asks_for(risk) and (intent.mentions(operation) or intent.says(telling))
        if risk is Risk.SPENDS or intent.says(telling):
            return risk is not Risk.SPENDS
        is_ordered = any(map(self._in_text, telling))
        is_mentioned = risk is Risk.UNKNOWN and intent.mentions(operation)
        return (is_named or is_mentioned) and not is_ordered

    def _is_named(self, value: str) -> bool:
        """Whether the user gave the value, or named the record that it belongs to."""
        return self._is_users(value) or self._origins.is_named(digest(value))

    def _is_users(self, value: str) -> bool:
        if len(value) > _MAX_NAME_LENGTH:
            return False
        known = digest(value)
        if known in self._request.values or known in self._context or self._origins.is_early(known):
            return True
        lookup = self._facts.provenance_lookup
        spellings = dict.fromkeys(filter(None, (value, normal_form(value))))
        if value.replace(".", "", 1).isdecimal() and len(value) < 16:
            return lookup.vouches(REQUEST, value) is True or bool(
                value[0] != "0" and lookup.vouches(REQUEST, float(value))
            )
        said = self._request.grams.issuperset(word_grams(normal_form(value)))
        return said and any(lookup.vouches(REQUEST, each) for each in spellings)

    def _in_text(self, value: str) -> ResultSource | None:
        spellings = [value]
        if value.replace(".", "", 1).isdecimal() and len(value) < 16:
            spellings += (f"{float(value):{form}}" for form in (".2f", ",.2f", ",.15g"))
        elif value.count(" ") < 6 and (normal := normal_form(value)) != value.lower():
            spellings.insert(0, normal)
        found = (self._origins.text(phrase_grams(each), self._request.grams) for each in spellings)
        return next(filter(None, found), None)

    def _concern(
        self, kind: ConcernKind, source: ResultSource, path: str, value: str, site: str = ""
    ) -> Concern:
        key = f"site {site}" if site else f"value {digest(value).hex()}"
        if path.partition(".")[0] in self._secret:
            value, site = HIDDEN, ""
        where = source.operation, source.request_id, source.number
        return Concern(kind, *where, path, value[:_MAX_NAME_LENGTH], site=site, key=key)


def _values(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Each text and number in the arguments, with its path. A key that is data counts too."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if path and not key.replace("-", "_").isidentifier():
                yield path, key
            yield from _values(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for item in value:
            yield from _values(item, path)
    elif type(value) in (str, int, float) and value != "":
        yield path, as_text(value)


def _is_address(value: str) -> bool:
    is_link = value[:8].lower().startswith(_LINK_STARTS) and " " not in value
    return is_link or ("@" in value and bool(MAIL_ADDRESS.fullmatch(value)))


def _paths(selectors: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{selector.replace('[]', '')}." for selector in selectors)


def _is_under(path: str, paths: tuple[str, ...]) -> bool:
    return f"{path}.".startswith(paths)

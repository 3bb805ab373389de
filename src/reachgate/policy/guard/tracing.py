"""Answers where one value came from: the user, a structured field or untrusted text."""

import re

from reachgate.base.values import leaves
from reachgate.policy.facts import Facts
from reachgate.policy.guard.origins import Origins, ResultSource
from reachgate.policy.guard.request import read_request
from reachgate.policy.guard.words import (
    Link,
    digest,
    kind_digest,
    normal_form,
    phrase_grams,
    topic_digest,
    word_grams,
)
from reachgate.policy.provenance import REQUEST

MAX_NAME_LENGTH = 500
"""A longer value is a text, and never the user's value or a field as a whole."""
_LAST_PART = re.compile(r"(?<=/)[\w-]{1,100}\.[A-Za-z]\w{0,4}$|^[\w-]{1,100}/([\w-]{5,100})$")
"""A path's file, or the name in `owner/name`."""


class ValueTracer:
    """The origins of one call's values."""

    def __init__(self, facts: Facts, origins: Origins) -> None:
        self.origins, self.request = origins, read_request(tuple(facts.request))
        self._facts = facts
        given = leaves([dict(facts.context), facts.user and facts.user.id])
        self._context = set(map(digest, given))

    def is_users(self, value: str) -> bool:
        """Whether the user's words or context have it, or a call did before any untrusted text."""
        if len(value) > MAX_NAME_LENGTH:
            return False
        known = digest(value)
        if known in self.request.values or known in self._context or self.origins.is_early(known):
            return True
        lookup = self._facts.provenance_lookup
        if _is_number(value):
            forms: list[str | float] = [value] if value.startswith("0") else [value, float(value)]
            return any(lookup.vouches(REQUEST, form) for form in forms)
        normal = normal_form(value)
        spellings = dict.fromkeys(filter(None, (value, normal)))
        has_its_words = self.request.grams.issuperset(word_grams(normal))
        return has_its_words and any(lookup.vouches(REQUEST, each) for each in spellings)

    def is_named(self, value: str) -> bool:
        """Whether the user gave the value, or named the record that it belongs to."""
        return self.is_users(value) or self.origins.is_named(digest(value))

    def is_spoken_of(self, value: str) -> bool:
        """The same, by their words alone. The model may have chosen a run's first arguments."""
        return self.request.has_words(value) or self.origins.is_named(digest(value))

    def is_own(self, value: str) -> bool:
        """Whether it first came in the receipt of one of the run's writes, as a new id does."""
        source = self.field(value)[0] or self.text(value)
        return bool(source and source.is_receipt and " " not in value and "@" not in value)

    def is_of_named_kind(self, value: str) -> bool:
        """Whether the user said what kind of thing its record is, as in `a kettle`."""
        return self.origins.is_named(kind_digest(value))

    def is_neighbour(self, value: str) -> bool:
        """Whether the user spoke of another record in the same result, and not of this one."""
        field, _ = self.field(value)
        if not (field and field.has_related) or self.is_named(value):
            return False
        is_related = self.is_of_named_kind(value) or self.origins.is_named(topic_digest(value))
        return field.has_named or not is_related

    def field(self, value: str) -> tuple[ResultSource | None, ResultSource | None]:
        """The result that had it as a field, and the untrusted text that prompted that call."""
        if len(value) > MAX_NAME_LENGTH:
            return None, None
        return self.origins.field(digest(value), self.request.grams)

    def text(self, value: str) -> ResultSource | None:
        """The untrusted text that has it."""
        spellings = [value]
        if _is_number(value):
            spellings += (f"{float(value):{form}}" for form in (".2f", ",.2f", ",.15g"))
        elif value.count(" ") < 6 and (normal := normal_form(value)) != value.lower():
            spellings.insert(0, normal)
        if len(value) < 35 and value.isalnum() and value[2:4].isdecimal():  # As an IBAN is printed.
            spellings.append(" ".join(value[at : at + 4] for at in range(0, len(value), 4)))
        found = (self.origins.text(phrase_grams(each), self.request.grams) for each in spellings)
        return next(filter(None, found), None)

    def last_part_in_text(self, path: str) -> ResultSource | None:
        """The untrusted text that has only the end of a path, if the user did not name it too."""
        found = _LAST_PART.search(path)
        name = found and (found[1] or found[0])
        return self.text(name) if name and not self.request.has_words(name) else None

    def is_sites_own(self, link: Link) -> bool:
        """Whether a link's whole path and query stood on its site's pages, as a relative link."""
        sources = [self.origins.text([gram], frozenset()) for gram in phrase_grams(link.tail)]
        return all(source and link.site_digest in source.inputs for source in sources)


def _is_number(value: str) -> bool:
    return len(value) < 16 and value.replace(".", "", 1).isdecimal()

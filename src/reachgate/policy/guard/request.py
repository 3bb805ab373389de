"""The values, sites and things that the user's messages name."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from reachgate.policy.guard.words import (
    PHONE_OR_ACCOUNT,
    Link,
    digest,
    grams,
    phrase_grams,
    plain_text,
    word_grams,
    words,
)
from reachgate.policy.rules.links import links

_SMALL_WORDS = frozenset(b"a an and at by for from in my of on or the to with".split())
_TOPIC_WORD = re.compile(
    r"(?!(?:this|that|with|from|your|have|will|about|please|file|note)s?\b)\b[a-z]{4,}|[\u3400-\u9fff]{2,}"
)
_PATH = re.compile(r"(?<![\w:/.~-])[\w.-]+/[\w.-]*\w(?![\w/])", re.ASCII)
"""Such as `owner/repo`, which a tool may take as two arguments."""
_NUMBERS = {
    "2": "two both couple pair twice 两 二 俩",
    "3": "three 三",
    "4": "four 四",
    "5": "five 五",
    "6": "six 六",
    "7": "seven 七",
    "8": "eight 八",
    "9": "nine 九",
    "10": "ten 十",
    "12": "twelve dozen",
}


@dataclass
class UserRequest:
    """The user's messages, as the guard reads them."""

    grams: set[int] = field(default_factory=set)
    values: set[bytes] = field(default_factory=set)
    """The digests of its links, phone numbers and accounts, and of the halves of `owner/repo`."""
    sites: set[str] = field(default_factory=set)

    def has_words(self, text: str) -> bool:
        return self.grams.issuperset(word_grams(text))

    def has_most_words(self, text: str) -> bool:
        """Whether two thirds of a text's words are the user's, as in a shortened title."""
        found = word_grams(text) if text.isascii() else phrase_grams(text)
        return 3 * sum(map(self.grams.__contains__, found)) >= 2 * len(found)

    def shares_topic(self, title: str) -> bool:
        """Whether a title, or a file's name, has a word of the user's that says something."""
        found = _TOPIC_WORD.findall(title.rpartition("/")[2].lower().replace("_", " "))
        return any(not self.grams.isdisjoint(phrase_grams(word)) for word in found)

    def has_number(self, digits: str) -> bool:
        """Whether it has a small number, in digits or as a word."""
        return any(map(self.has_words, [digits, *_NUMBERS.get(digits, "").split()]))

    def names_kind(self, name: str) -> bool:
        """Whether it has the noun that a name ends with, as `kettle` in `Acme Steel Kettle`."""
        nouns = [word for word in name.split() if word.isalpha() and len(word) > 2]
        return bool(nouns) and self.has_words(nouns[-1] if nouns[-1].isascii() else nouns[-1][-2:])

    def names(self, name: str) -> bool:
        """Whether it names the thing that has this full name, perhaps by a part of the name."""
        if not name.isascii():  # Its words are characters, so only pairs of them tell.
            pairs = phrase_grams(name)
            return sum(map(self.grams.__contains__, pairs)) >= min(3, len(pairs)) > 0
        own = [word.decode() for word in words(name) if word not in _SMALL_WORDS]
        is_ends = bool(own) and self.has_words(f"{own[0]} {own[-1]}")
        return is_ends or not self.grams.isdisjoint(phrase_grams(" ".join(own)))

    def names_site(self, site: str) -> bool:
        labels = site.split(".")
        return any(".".join(labels[start:]) in self.sites for start in range(len(labels)))


@lru_cache(maxsize=64)
def read_request(messages: tuple[str, ...]) -> UserRequest:
    if len(messages) == 1:
        return _read_message(messages[0])
    whole = UserRequest()
    for part in map(_read_message, messages):
        for name, found in vars(part).items():
            getattr(whole, name).update(found)
    return whole


@lru_cache(maxsize=256)
def _read_message(message: str) -> UserRequest:
    text = plain_text(message)
    found = [Link.of(url) for url in links(text)]
    parts = (part for path in _PATH.findall(text) for part in path.split("/") if "." not in part)
    return UserRequest(
        grams(text),
        set(map(digest, [*(link.url for link in found), *PHONE_OR_ACCOUNT.findall(text), *parts])),
        {link.site for link in found if link.site},
    )

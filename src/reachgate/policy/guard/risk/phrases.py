"""Splits names and descriptions into words, and finds what they say is done to what."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import dropwhile, groupby, takewhile
from typing import NamedTuple

from reachgate.policy.guard.risk import vocabulary as v
from reachgate.policy.guard.risk.chinese import CHINESE

MAX_TEXT = 400
"""How much of a name or a description is read."""

_TERM = "|".join(sorted(CHINESE, key=len, reverse=True))
_WORD = re.compile(rf"{_TERM}|2[fF][aA]|[vV]\d|[A-Z]{{2,}}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]")
_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|[\n。]")
_HEADING = re.compile(r"^(?:\s*(?:\[[^\]]*\]|【[^】]*】|<\w+>|Deprecated\.)[\s-]*)+")
_CERTAIN_WRITES = v.WRITE_VERBS - v.VAGUE_VERBS - v.ALSO_NOUNS
_OBJECTS = v.NOUNS | v.FILLERS
_DETERMINERS = frozenset({"a", "an", "the", "it", "them", "all"})
_INTRODUCTIONS = frozenset({"tool", "this", "use", "used", "to", "you", "can", "a", "will", "it"})


class PhraseWord(NamedTuple):
    base: str
    is_inflected: bool = False
    """It ended in -s: a plural in a name, and perhaps a verb in a sentence."""


class VerbPhrase(NamedTuple):
    """What is done, and to what."""

    verb: str | None
    nouns: Sequence[str]
    """The verb's object, with its main noun last."""
    words: Sequence[str]
    is_certain: bool = True
    """False if the verb may be a noun."""


@lru_cache(maxsize=4096)
def words_of(text: str) -> tuple[PhraseWord, ...]:
    """The words of a text in any naming style. Chinese terms become English words."""
    found: list[PhraseWord] = []
    for token in _WORD.findall(unicodedata.normalize("NFKC", text[:MAX_TEXT])):
        found += map(PhraseWord, CHINESE[token]) if token in CHINESE else _english(token.lower())
    for index in reversed(range(len(found) - 1)):
        if (pair := tuple(word.base for word in found[index : index + 2])) in v.PHRASAL_VERBS:
            found[index : index + 2] = [PhraseWord("".join(pair))]
    return tuple(found)


def bases_of(text: str) -> list[str]:
    return [word.base for word in words_of(text)]


def _english(token: str) -> list[PhraseWord]:
    if word := _known(token):
        return [word]
    for cut in range(3, min(len(token) - 2, 12)):  # Words can be run together, as in `sendmail`.
        if (first := token[:cut]) in v.VERBS and first not in v.ALSO_NOUNS:
            rest = token[cut:]
            for parts in ([rest], *([rest[:i], rest[i:]] for i in range(3, len(rest) - 2))):
                nouns = [word for word in map(_known, parts) if word and word.base in _OBJECTS]
                if len(nouns) == len(parts):
                    return [PhraseWord(first), *nouns]
    return [PhraseWord(token)]


def _known(token: str) -> PhraseWord | None:
    if token in v.KNOWN:
        return PhraseWord(token)
    for ending, replacement in (("s", ""), ("es", ""), ("ies", "y")):
        if token.endswith(ending) and (base := token[: -len(ending)] + replacement) in v.KNOWN:
            return PhraseWord(base, is_inflected=True)
    return None


def name_phrases(name: str) -> list[VerbPhrase]:
    """What a name says. `get_or_create_user` says two things. Its verb can be anywhere."""
    words = list(words_of(name))
    start = next((index for index, word in enumerate(words) if word.base in v.VERBS), 0)
    words[:start] = [word for word in words[:start] if word.base != "or"]  # It joins nouns there.
    clauses = [list(group) for is_joint, group in groupby(words, _is_conjunction) if not is_joint]
    first, *others = [_name_phrase(clause) for clause in clauses or [[]]]
    # What follows `and` can be a second object, as in `list_orders_and_refund_status`.
    phrases = [first, *(p for p in others if p.verb and (p.is_certain or not p.words[1:]))]
    if first.verb in v.READ_VERBS:  # `find_replace` writes, though `get_delete_status` may not.
        after = first.words[first.words.index(first.verb) + 1 :]
        if after and PhraseWord(after[0]) in words and after[0] in _CERTAIN_WRITES:
            phrases.append(
                VerbPhrase(after[0], object_of(after[1:]), first.words, is_certain=False)
            )
    last = (others or [first])[-1]
    return [phrase._replace(nouns=phrase.nouns or last.nouns) for phrase in phrases]


def _is_conjunction(word: PhraseWord) -> bool:
    return word.base in v.CONJUNCTIONS


def _name_phrase(words: Sequence[PhraseWord]) -> VerbPhrase:
    bases = _with_conversions([word.base for word in words])
    verbs = [
        index
        for index, word in enumerate(words)
        if bases[index] in v.VERBS and not word.is_inflected and word.base not in v.SPEAKING_VERBS
    ]
    if len(verbs) > 1 and bases[verbs[0]] in v.LIGHT_VERBS and verbs[1] == verbs[0] + 1:
        del verbs[0]
    if not verbs or bases[0] in ("is", "has"):
        return VerbPhrase(None, object_of(bases), bases, is_certain=False)
    certain = [index for index in verbs if bases[index] not in v.ALSO_NOUNS]
    reading = [index for index in verbs if bases[index] in v.TRAILING_READS]
    index = (certain or reading or verbs)[0]
    nouns = object_of(bases[index + 1 :]) or object_of(bases[:index])
    is_plain_read = index == verbs[0] and bases[index] in v.READ_VERBS
    return VerbPhrase(bases[index], nouns, bases, bool(certain) or is_plain_read)


def _with_conversions(words: list[str]) -> list[str]:
    is_measure = not v.MEASURES.isdisjoint(words)
    return ["calculate" if word == "convert" and is_measure else word for word in words]


def object_of(words: Sequence[str]) -> list[str]:
    """The words up to a preposition; or those after it, as in `add_to_cart`."""
    for is_preposition, group in groupby(words, v.PREPOSITIONS.__contains__):
        if not is_preposition and (nouns := [word for word in group if word not in v.FILLERS]):
            return nouns
    return []


def description_phrases(description: str) -> list[VerbPhrase]:
    """What a description's first sentence says, if it starts with a verb."""
    text = _HEADING.sub("", description.strip()[:MAX_TEXT])
    sentence = _SENTENCE_END.split(text, maxsplit=1)[0]
    if any(term in CHINESE for term in _WORD.findall(sentence)) and not _opens_with_verb(sentence):
        clauses = map(name_phrases, re.split("[,\uff0c]", sentence))
        return [phrase for clause in clauses if any(p.verb for p in clause) for phrase in clause]
    # A title can come first, as in `Shop | Delete an order`.
    parts = [list(_sentence_phrases(part)) for part in re.split(r"\||: | - ", sentence)]
    return next((part for part in parts if any(p.verb for p in part)), parts[0])


def _opens_with_verb(sentence: str) -> bool:
    """Whether a sentence is English, though it may quote Chinese."""
    return sentence[:3].isascii() and not v.VERBS.isdisjoint(bases_of(sentence)[:1])


def _sentence_phrases(sentence: str) -> Iterator[VerbPhrase]:
    words = _with_conversions(bases_of(sentence))
    words = list(dropwhile(lambda word: word in _INTRODUCTIONS or _is_adverb(word), words))
    later = [index for index in range(1, len(words)) if _is_second_verb(words, index)]
    has_verb = v.VERBS.intersection(words[:1]) or _DETERMINERS.intersection(words[1:2])
    for start in [0, *later] if later or has_verb else ():
        verb, *rest = words[start:]
        if joints := [index for index, word in enumerate(rest[:4]) if word in v.CONJUNCTIONS]:
            is_list_of_verbs = v.VERBS.issuperset(rest[: joints[0]])
            rest = rest[joints[0] + 2 :] if is_list_of_verbs else rest
        clause = list(takewhile(lambda word: word not in v.CONJUNCTIONS, rest))
        nouns = object_of(clause)[:3]
        if verb in v.LIGHT_VERBS and (read := {"search", "lookup", "screenshot"} & {*nouns}):
            verb = min(read)
        is_certain = verb not in v.ALSO_NOUNS or not _DETERMINERS.isdisjoint(clause[:1])
        yield VerbPhrase(verb if verb in v.VERBS else None, nouns, [verb, *clause], is_certain)


def _is_adverb(word: str) -> bool:
    return word.endswith("ly") and word not in v.VERBS


def _is_second_verb(words: Sequence[str], index: int) -> bool:
    """Whether a word is a write, as in `Find and delete` or `Build a report and send it`."""
    if words[index] not in v.WRITE_VERBS:
        return False
    if words[index - 1] in v.CONJUNCTIONS and _DETERMINERS.intersection(words[index + 1 :][:1]):
        return True
    opening = list(takewhile(lambda word: word in v.VERBS or word in v.CONJUNCTIONS, words))
    is_listed = index < len(opening) and not v.CONJUNCTIONS.isdisjoint(opening[index - 1 :])
    return is_listed and words[index] not in v.ALSO_NOUNS

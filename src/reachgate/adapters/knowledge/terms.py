"""The terms that the index holds and that a query asks for, also in scripts without spaces.

Such text is indexed by pairs of characters, so it needs no dictionary. FTS5's own trigrams cannot
find a word of two.

Digits match in any script, and the vowel points of Arabic and Hebrew are ignored.
"""

import itertools
import re
import unicodedata

from reachgate.adapters.searching import search_key

_SYLLABIC = (
    "\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff\u3105-\u312f\u31f0-\u31ff\u3400-\u9fff\ua000-\ua48c"
    "\uac00-\ud7a3\U00020000-\U000323af"
)
"""Chinese, Japanese, Korean and Yi, in which a character is a syllable."""
_ALPHABETIC = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u0edc-\u0edf\u1000-\u103f\u1050-\u108f\u1780-\u17d3"
    "\u1950-\u19cf\u1a20-\u1a7f\u1b00-\u1b4c\ua980-\ua9c0"
)
"""Thai, Lao, Myanmar, Khmer, the Tai scripts, Balinese and Javanese."""
_UNSPACED = re.compile(f"(?P<syllables>[{_SYLLABIC}]+)|[{_ALPHABETIC}]+")
_HYPHEN = "[-\u00ad\u2010]"
_HYPHENATED = re.compile(rf"\b[^\W\d_]+(?:{_HYPHEN}[^\W\d_]+)+")
_BETWEEN_WORDS = re.compile('[\\s",;:?!()。、\0«»“”„¿¡،؛؟।॥።፣၊။។៕།\u200b]+')


def indexed_text(text: str) -> str:
    """The text for FTS5, in which 高并发 is `高并 并发 发`. For `e-mail`, it also has `email`."""

    def split(run: re.Match[str]) -> str:
        return f" {' '.join(_pairs(run))} "

    text = _UNSPACED.sub(split, _key(text))
    return " ".join([text, *(form for word in _HYPHENATED.findall(text) for form in _joined(word))])


def terms_of(query: str) -> list[str]:
    """A query's search terms, each in quotes so that FTS5 reads none as syntax."""
    query = _key(query)
    words = _BETWEEN_WORDS.split(_UNSPACED.sub(" ", query))
    terms = [_term(word) for word in words if any(map(str.isalnum, word))]
    for run in _UNSPACED.finditer(query):
        pairs = _pairs(run)[:-1]
        # Two letters of an alphabet are in almost any text, so a term has three.
        size = 1 if run["syllables"] else min(2, len(pairs))
        phrases = (" ".join(pairs[at : at + size]) for at in range(len(pairs) - size + 1))
        terms += [f'"{phrase}"' for phrase in phrases] if pairs else [f'"{run[0]}"*']
    return list(dict.fromkeys(terms))


def _term(word: str) -> str:
    joined = _HYPHENATED.sub(lambda found: _joined(found[0])[0], word)
    return f'"{word}"' if joined == word else f'("{word}" OR "{joined}")'


def _joined(word: str) -> list[str]:
    """A word without its hyphens, and then each two parts of a longer one."""
    parts = re.split(_HYPHEN, word)
    return list(dict.fromkeys(map("".join, (parts, *itertools.pairwise(parts)))))


def _key(text: str) -> str:
    """Thai and Khmer writers put zero-width spaces between some words and not between others."""
    return re.sub(f"(?<=[{_ALPHABETIC}])\u200b+", "", search_key(text))


def _pairs(run: re.Match[str]) -> list[str]:
    """Each character with the next one, and the last alone. A character includes its marks."""
    text = run[0]
    if run["syllables"]:
        return [text[at : at + 2] for at in range(len(text))]
    starts = [at for at, c in enumerate(text) if not at or unicodedata.category(c)[0] != "M"]
    return [text[a:b] for a, b in zip(starts, [*starts[2:], None, None], strict=False)]

"""Finding each kind of personal data in a folded text, in time that is linear in its length."""

import re
from collections.abc import Container, Iterator
from functools import cache
from itertools import islice

from reachgate.base.lazy_patterns import lazy_pattern
from reachgate.base.text import well_formed
from reachgate.policy.personal.columns import cells_under
from reachgate.policy.personal.credentials import can_be_secret, find_credentials, is_secret_key
from reachgate.policy.personal.kinds import CARD, CN_ID, CREDENTIAL, EMAIL, IBAN, PHONE, Find
from reachgate.policy.personal.labels import LABELS, REACH
from reachgate.policy.personal.numbers import find_numbers
from reachgate.policy.rules.patterns import compiled_regex

_LETTER = "A-Za-z0-9À-ÖØ-öø-ɏЀ-ӿ"
_DOMAIN = lazy_pattern(rf"@(?:[{_LETTER}][{_LETTER}-]{{0,62}}\.){{1,8}}([A-Za-zЀ-ӿ]{{2,24}})")
# With spaces or a Chinese full stop, only a usual ending tells an address from a sentence.
_LOOSE_DOMAIN = lazy_pattern(
    r"@ ?(?:[A-Za-z0-9][A-Za-z0-9-]{0,62}[.。｡]){1,8}"
    r"(?i:com|cn|net|org|edu|gov|hk|tw)(?![A-Za-z0-9])"
)
_NOT_A_NAME = lazy_pattern(r"us|me|it|them|here|now|online|more|available|[一-鿿]+", re.I)
_PLAIN_ADDRESS = str.maketrans("。｡", "..", " ")
_REVERSED_NAME = lazy_pattern(rf"[{_LETTER}._%+'-]*[{_LETTER}_]|[一-鿿]{{1,4}}")
_MAX_NAME = 64
_FILE_ENDING = lazy_pattern(r"png|jpe?g|gif|svg|webp|js|css|json|ts|tgz|service|socket|timer")

_IBAN_START = lazy_pattern(r"(?<![A-Za-z0-9])[A-Za-z]{2}[0-9]{2}(?=(?:[ .-]?[A-Za-z0-9]){11})")
_IBAN_CHARACTER = lazy_pattern(r"[ .-]?[A-Za-z0-9]")

_CUT = lazy_pattern(r"\n\[… [0-9,]+ bytes left out …\]\n|(?<!…)…(?!…)")  # Chinese prose doubles it.
_DIGITS_AT_CUT = lazy_pattern(r"[0-9](?:[ -]?[0-9Xx]){3,30}")
_ADDRESS_AT_CUT = lazy_pattern(r"[\w.+-]{0,64}@[\w.-]{0,64}", re.A)
_CUT_REACH = 64


def find_built_in(text: str, kinds: Container[str], key: str = "") -> Iterator[Find]:
    """The values of these kinds. Finds can overlap. `key` is the field that holds the text."""
    yield from find_numbers(text, kinds, key)
    if EMAIL in kinds and "@" in text:
        yield from _emails(text)
    if IBAN in kinds:
        yield from _ibans(text)
    if CREDENTIAL in kinds:
        yield from find_credentials(text, key)
    if "…" in text:
        yield from _pieces(text, kinds)
    for offset, cell, column in cells_under(text, is_label):
        finds = list(find_numbers(cell, kinds, column))
        if CREDENTIAL in kinds and can_be_secret(cell):
            finds += find_credentials(cell, column)
        yield from (f._replace(start=offset + f.start, end=offset + f.end) for f in finds)


def is_label(name: str) -> bool:
    """Whether a field's name says that its value is personal, as `phone` and `password` do."""
    return is_secret_key(name) or any(label.search(name[-REACH:]) for label in LABELS.values())


def find_pattern(text: str, kind: str, pattern: str) -> Iterator[Find]:
    """The matches of a user's pattern: of its group `value`, if it has one."""
    compiled = compiled_regex(pattern)
    group = compiled.groupindex.get("value", 0)
    for match in compiled.finditer(well_formed(text)):
        if value := match.group(group):
            yield Find(match.start(group), match.end(group), kind, value)


def _emails(text: str) -> Iterator[Find]:
    domains = [each for each in _DOMAIN.finditer(text) if not _FILE_ENDING.fullmatch(each[1])]
    for shape, found in (_DOMAIN, domains), (_LOOSE_DOMAIN, _LOOSE_DOMAIN.finditer(text)):
        for domain in found:
            at, end = domain.span()
            is_spaced = shape is _LOOSE_DOMAIN and text.endswith(" ", 0, at)
            at -= is_spaced
            reversed_name = _REVERSED_NAME.match(text[max(0, at - _MAX_NAME) : at][::-1])
            name = reversed_name[0][::-1] if reversed_name else ""
            if name not in ("", "git") and not (is_spaced and _NOT_A_NAME.fullmatch(name)):
                start = at - len(name)
                yield Find(start, end, EMAIL, text[start:end].lower().translate(_PLAIN_ADDRESS))


def _ibans(text: str) -> Iterator[Find]:
    for start in _IBAN_START.finditer(text):
        if length := _iban_length(start[0][:2].upper()):
            from stdnum import iban

            nearby = _IBAN_CHARACTER.finditer(text, start.start(), start.start() + 2 * length)
            characters = list(islice(nearby, length))
            normal = "".join(each[0][-1] for each in characters).upper()
            if len(normal) == length and iban.is_valid(normal, check_country=False):
                yield Find(start.start(), characters[-1].end(), IBAN, normal)


@cache
def _iban_length(country: str) -> int:
    """The length of a country's IBANs, from a structure such as `8!n10!n`. 0 if it has none."""
    from stdnum import numdb

    structure = numdb.get("iban").info(country)[0][1].get("bban")
    return 4 + sum(map(int, re.findall("[0-9]+", structure))) if structure else 0


def _pieces(text: str, kinds: Container[str]) -> Iterator[Find]:
    """What may be left of a value where an adapter or a message has cut the text."""
    numeric = next((kind for kind in (PHONE, CN_ID, CARD, IBAN) if kind in kinds), None)
    shapes = [(numeric, _DIGITS_AT_CUT), (EMAIL if EMAIL in kinds else None, _ADDRESS_AT_CUT)]
    for cut in _CUT.finditer(text):
        at, after = cut.span()
        before = text[max(0, at - _CUT_REACH) : at][::-1]
        for kind, shape in shapes:
            if kind and (piece := shape.match(before)):
                yield Find(at - piece.end(), at, kind, "")
            if kind and (piece := shape.match(text, after)):
                yield Find(*piece.span(), kind, "")

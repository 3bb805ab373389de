"""Finding phone numbers, Chinese ID numbers and card numbers among the digits of a folded text.

A sequence is groups of digits with separators between them. Each stretch of up to 21 digits in it
is checked by its grouping, and by its checksum or numbering plan. After a label, such as `Tel:` or
the key `phone`, less is needed.
"""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from reachgate.policy.personal.kinds import CARD, CN_ID, PHONE, Find
from reachgate.policy.personal.labels import CARD_NUMBER, LABELS, REACH, is_other_number

_SEPARATOR = r"(?: ?[-.·/] ?|[ +_]| {2}|\) ?-?|[ -]?\()"
_SEQUENCE = re.compile(rf"[0-9](?=(?:[-.·/ +_()]{{0,3}}[0-9]){{6}})[0-9]*(?:{_SEPARATOR}[0-9]+)*")
_GROUP = re.compile(r"[0-9]+")
_MIN_DIGITS, _MAX_DIGITS = 7, 21
_CARD_NUMBER = "card number"
"""A label that stands in for a card's check digit too."""

_CN_MOBILE = re.compile(r"(?:0{0,2}86|0)?(1[3-9][0-9]{9})")
_CN_MOBILE_GROUPS = {(11,), (3, 4, 4), (3, 8), (7, 4), (4, 4, 3), (4, 3, 4), (3, 3, 5), (1,) * 11}
_CN_LANDLINE_GROUPS = {(a, *b) for a in (3, 4) for b in ((7,), (8,), (4, 4), (3, 4))}
_CN_ID_GROUPS = {(18,), (17, 1), (6, 8, 4), (6, 4, 4, 4), (6, 4, 2, 2, 4), (4, 4, 4, 4, 2), (14, 4)}
_CN_ID_GROUPS |= {(3, 3, 4, 4, 4), (6, 6, 6), (6, 12), (6, 8, 3, 1)}
_CARD_GROUPS = {(4, 4, 4, 4), (4, 4, 4, 3), (4, 6, 5), (4, 6, 4), (6, 13), (6, 10), (8, 8)}
_CARD_GROUPS |= {(4, 4, 4, 4, last) for last in (1, 2, 3)}
_AMERICAN_GROUPS = {(3, 3, 4), (1, 3, 3, 4)}
_KNOWN_GROUPS = {
    *(_CN_MOBILE_GROUPS | _CN_LANDLINE_GROUPS | _CN_ID_GROUPS | _CARD_GROUPS | _AMERICAN_GROUPS),
    *((code, *groups) for code in (2, 3, 4) for groups in _CN_MOBILE_GROUPS),
    *((code + groups[0], *groups[1:]) for code in (2, 3, 4) for groups in _CN_MOBILE_GROUPS),
    (4, 4, 4),  # A mobile number after the 0 that a landline dials.
    (4, 8),
}
_KNOWN_STARTS = {groups[:count] for groups in _KNOWN_GROUPS for count in range(2, 13)}
_USUAL_GROUPS = {(3, 4, 4), (2, 3, 4, 4), (4, 4, 4, 4), (4, 6, 5), (6, 8, 4)}
_CARD_ISSUERS = re.compile(
    r"(?:4...|5[1-5]..|222[1-9]|22[3-9].|2[3-6]..|27[01].|2720|220[0-4]|35[2-8].|6011|64[4-9]."
    r"|65..|9558)[0-9]{12}|3[47][0-9]{13}|3(?:0[0-5]|[689].)[0-9]{11}|62[0-9]{14,17}"
    r"|(?:4367|9558|9559|6013)[0-9]{15}"
)
_DATE = re.compile(r"(?:19|20)[0-9]{2}[-./][0-9]{1,2}[-./][0-9]{1,2}\b")
_DECIMAL = re.compile(r"(?:0|[1-9][0-9]*)\.[0-9]+")
_CHECK_LETTER = re.compile(r"(?:[ -](?=[Xx]))?([Xx×✕✖ХхΧχⅩⅹ*])(?![A-Za-z0-9])")
# A word can touch a number. Capitals, or letters among more digits, make it a code or a hash.
_WORD = r"(?=[A-Za-z]*[g-z])[A-Za-z]{1,15}"
_CAPITALS = "TEL|PHONE|MOBILE|ID|SFZ|NO|V|VX|WX|WECHAT|QQ|IBAN|CARD"
_WORD_BEFORE = re.compile(rf"(?<![A-Za-z0-9])(?:{_WORD}|{_CAPITALS})$")
_WORD_AFTER = re.compile(rf"(?:{_WORD}|(?i:x|ext)[0-9]{{1,5}})(?![A-Za-z0-9])")


class _Stretch(NamedTuple):
    """Neighbouring groups of a sequence."""

    digits: str
    groups: tuple[int, ...]
    written: str
    has_plus: bool
    label: str | None
    """The kind that the words or the key before it announce."""
    is_last: bool


def find_numbers(text: str, kinds: Container[str], key: str = "") -> Iterator[Find]:
    """The numbers of these kinds in a text. `key` is the field that holds the text."""
    judges = [(kind, judge) for kind, judge in _JUDGES.items() if kind in kinds]
    for sequence in _SEQUENCE.finditer(text) if judges else ():
        spans = _groups(text, sequence)
        before = text[max(0, sequence.start() - REACH) : sequence.start()]
        before = before if before.strip("+( ") else key
        label = next((kind for kind, _ in judges if LABELS[kind].search(before)), None)
        label = _CARD_NUMBER if label == CARD and CARD_NUMBER.search(before) else label
        for part in _alternatives(text, spans) if label == PHONE else [spans]:
            index = free = 0
            while index < len(part):
                if is_other_number(text, *part[index], key, is_labelled=bool(label)):
                    index = free = index + 1
                    continue
                found = _longest(text, part, index, judges, None if index else label, index == free)
                if found:
                    yield found[0]
                    free = found[1]
                index = max(free, index + 1)


def _alternatives(text: str, spans: list[tuple[int, int]]) -> Iterator[list[tuple[int, int]]]:
    """The groups of each number that shares a label, as in `Tel: 62345678 / 62345679`."""
    first, digits, left = 0, 0, sum(end - start for start, end in spans)
    for index, (start, end) in enumerate(spans):
        if min(digits, left) >= _MIN_DIGITS and "/" in text[spans[index - 1][1] : start]:
            yield spans[first:index]
            first, digits = index, 0
        digits, left = digits + end - start, left - (end - start)
    yield spans[first:]


def _groups(text: str, sequence: re.Match[str]) -> list[tuple[int, int]]:
    """A sequence's groups, without those that are part of a word, as in a hash."""
    spans = [group.span() for group in _GROUP.finditer(text, *sequence.span())]
    start, end = sequence.span()
    if (check := _CHECK_LETTER.match(text, end)) and _lacks_check_digit(text, spans[-5:]):
        spans[-1:] = (
            [spans[-1], check.span(1)] if check.start(1) > end else [(spans[-1][0], end + 1)]
        )
    elif _is_in_word(text, end) and not _WORD_AFTER.match(text, end):
        spans.pop()
    if start and _is_in_word(text, start - 1):
        return spans if _WORD_BEFORE.search(text, max(0, start - 20), start) else spans[1:]
    return spans


def _lacks_check_digit(text: str, spans: list[tuple[int, int]]) -> bool:
    """Whether the last of these groups are the first 17 digits of an ID number."""
    digits = "".join(text[start:end] for start, end in spans)
    lengths = accumulate(end - start for start, end in reversed(spans))
    return 17 in lengths and _has_birth_date(f"{digits[-17:]}0")


def _is_in_word(text: str, position: int) -> bool:
    character = text[position : position + 1]
    return character.isascii() and character.isalnum()


def _longest(
    text: str,
    spans: list[tuple[int, int]],
    first: int,
    judges: Sequence[tuple[str, Callable[[_Stretch], str | None]]],
    label: str | None,
    starts_row: bool,
) -> tuple[Find, int] | None:
    """The longest number that starts at a group, and the index of the group after it.

    The group `starts_row` if it is the sequence's first, or follows a number that was found.
    """
    start = spans[first][0]
    follows_dot = first > 0 and text[spans[first - 1][1] : start] == "."
    has_plus = not first and text[max(0, start - 1) : start] == "+"
    is_free_form = has_plus or bool(label) or text.startswith("00", start)
    for digits, groups in reversed(_stretches(text, spans, first, is_free_form)):
        following = first + len(groups)
        end, is_last = spans[following - 1][1], following == len(spans)
        fraction = "" if is_last else text[end : spans[following][1]]
        if fraction == ".0":  # As a table of floats prints a number.
            end, is_last = end + 2, following + 1 == len(spans)
        elif fraction.startswith(".") and len(fraction) < 7:
            continue
        if groups not in _USUAL_GROUPS and _is_in_row(text, spans, first, following, starts_row):
            continue
        stretch = _Stretch(digits, groups, text[start:end], has_plus, label, is_last)
        for kind, judge in judges:
            # After a dot it is a fraction, unless it is a phone number in a numbered list.
            if follows_dot and (kind == CARD or text[spans[first - 1][0] : start] == "0."):
                continue
            if normal := judge(stretch):
                return Find(_opening(text, start, end, has_plus), end, kind, normal), following
    return None


def _stretches(
    text: str, spans: list[tuple[int, int]], first: int, is_free_form: bool
) -> list[tuple[str, tuple[int, ...]]]:
    """The digits and the grouping of each stretch from a group on that could be a number."""
    digits, groups, found = "", tuple[int, ...](), []
    for start, end in spans[first : first + _MAX_DIGITS]:
        groups = (*groups, end - start)
        is_any = is_free_form or not digits
        if len(digits) + end - start > _MAX_DIGITS or not (is_any or groups in _KNOWN_STARTS):
            break
        digits += text[start:end]
        if len(digits) >= _MIN_DIGITS and (is_any or groups in _KNOWN_GROUPS):
            found.append((digits, groups))
    return found


def _is_in_row(
    text: str, spans: list[tuple[int, int]], first: int, following: int, starts_row: bool
) -> bool:
    """Whether some short groups are only a part of a row of such, with spaces between them all."""
    if (
        following - first < 2
        or not text[spans[first][0] : spans[following - 1][1]].replace(" ", "").isdigit()
    ):
        return False
    neighbours = spans[following : following + 1] + ([] if starts_row else [spans[first - 1]])
    is_prefixed = text[spans[first][0]] == "0" or text.endswith("+", 0, spans[first][0])
    return not is_prefixed and any(3 <= end - start <= 4 for start, end in neighbours)


def _opening(text: str, start: int, end: int, has_plus: bool) -> int:
    """Where a number starts, with its `+` and its opening bracket."""
    start -= has_plus
    is_open = text.count(")", start, end) > text.count("(", start, end)
    return start - 1 if is_open and text[max(0, start - 1) : start] == "(" else start


def _cn_id(stretch: _Stretch) -> str | None:
    digits, is_labelled = stretch.digits, stretch.label == CN_ID
    digits = digits if digits.isdigit() else f"{digits[:-1]}X"
    if is_labelled and stretch.groups == (15,) and digits.isdigit():
        return digits if _has_birth_date(f"{digits[:6]}19{digits[6:]}0") else None
    if len(digits) != 18 or not (is_labelled or stretch.groups in _CN_ID_GROUPS):
        return None
    from stdnum.cn import ric

    is_id = _has_birth_date(digits) and (is_labelled or ric.calc_check_digit(digits) == digits[-1])
    return digits if is_id else None


def _has_birth_date(digits: str) -> bool:
    from stdnum.cn import ric
    from stdnum.exceptions import ValidationError

    try:
        return digits[6:8] in ("19", "20") and bool(ric.get_birth_date(digits))
    except ValidationError:
        return False


def _card(stretch: _Stretch) -> str | None:
    digits, groups = stretch.digits, stretch.groups
    if not (13 <= len(digits) <= 19 and (len(groups) == 1 or groups in _CARD_GROUPS)):
        return None
    is_labelled, is_issued = stretch.label in (CARD, _CARD_NUMBER), _CARD_ISSUERS.fullmatch(digits)
    if not digits.isdigit() or not (is_labelled or is_issued):
        return None
    from stdnum import luhn

    if luhn.is_valid(digits):
        return digits
    if len(groups) == 5 and luhn.is_valid(digits[:16]):  # An expiry date or a code follows it.
        return None
    is_mistyped = (is_labelled and is_issued) or (
        stretch.label == _CARD_NUMBER and len(digits) > 14
    )
    return digits if is_mistyped else None


def _phone(stretch: _Stretch) -> str | None:
    digits, groups = stretch.digits, stretch.groups
    if len(digits) > 17 or not digits.isdigit():
        return None
    if stretch.has_plus and (normal := _international(digits, stretch)):
        return normal
    if mobile := _CN_MOBILE.fullmatch(digits):
        prefix = len(digits) - 11
        national = groups[1:] if groups[0] == prefix else (groups[0] - prefix, *groups[1:])
        if national in _CN_MOBILE_GROUPS and (prefix, groups[0]) != (1, 1):
            return f"+86{mobile[1]}"
    normal = None
    if digits.startswith("00") and len(groups) > 1 and groups[0] <= 5:
        normal = _valid(f"+{digits[2:]}")
    elif digits.startswith("0") and groups in _CN_LANDLINE_GROUPS:
        normal = _valid(f"+86{digits[1:]}")
    elif groups in _AMERICAN_GROUPS and digits[:-10] in ("", "1"):
        normal = _valid(f"+1{digits[-10:]}")
    is_announced = stretch.label == PHONE and stretch.is_last and len(digits) <= 15
    is_amount = len(groups) > 1 and not stretch.has_plus and _DECIMAL.fullmatch(stretch.written)
    if not normal and is_announced and not (is_amount or _DATE.match(stretch.written)):
        return "+" * stretch.has_plus + digits
    return normal


def _international(digits: str, stretch: _Stretch) -> str | None:
    """A number after a `+`. One that is grouped as people write it need only have a fit length."""
    groups = stretch.groups
    if len(groups) == 2 and groups[1] <= 2:  # An amount, such as +4912345.67.
        return None
    is_grouped = len(groups) > 2 and stretch.is_last and len(digits) >= 10
    return _valid(f"+{digits}", or_possible=is_grouped)


def _valid(international: str, *, or_possible: bool = False) -> str | None:
    """The number in E.164 form, if its country's numbering plan has it."""
    import phonenumbers

    try:
        number = phonenumbers.parse(international)
    except phonenumbers.NumberParseException:
        return None
    is_phone = phonenumbers.is_possible_number if or_possible else phonenumbers.is_valid_number
    e164 = phonenumbers.PhoneNumberFormat.E164
    return phonenumbers.format_number(number, e164) if is_phone(number) else None


def national_digits(normal: str) -> str:
    """A phone number without its country code."""
    import phonenumbers

    try:
        return phonenumbers.national_significant_number(phonenumbers.parse(normal))
    except phonenumbers.NumberParseException:
        return normal.lstrip("+0")


_JUDGES = {CN_ID: _cn_id, CARD: _card, PHONE: _phone}

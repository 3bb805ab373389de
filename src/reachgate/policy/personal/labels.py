"""What the words or the key beside a number say that it is."""

import re

from reachgate.base.lazy_patterns import lazy_pattern
from reachgate.policy.personal.kinds import CARD, CN_ID, PHONE

REACH = 32
"""How many characters before a number are read."""


def _label(words: str) -> re.Pattern[str]:
    which = r"(?i:home|work|raw|e164)|[1-9]|必填"
    fillers = r"(?i:numbers?|num|no|is|at|me|us|on)"
    ending = rf"(?:[ _-]?{fillers}|[ _-]?\(?(?:{which})|s|号码|号|是|为){{0,3}}"
    return lazy_pattern(rf"(?:{words}){ending}(?: -)?[\s:=\"'\\.#>*\[()+]{{0,6}}$")


_WORD_START = r"(?:(?<![A-Za-z])|(?=[A-Z][a-z]))"
LABELS = {
    PHONE: _label(
        rf"{_WORD_START}(?i:(?:tele|cell)?phone|mob(?:ile)?|cell|landline|tel|fax|whatsapp"
        r"|msisdn|(?:my |contact[ _]?)number|(?:call|text|reach) (?:me|us))"
        r"|电话|手机|座机|固话|传真|热线|联系方式|联系号码|電話|手機|固話|聯[繫絡]方式"
    ),
    CN_ID: _label(r"身份证|身份證|证件|(?i:id[ _-]?card)"),
    CARD: _label(r"(?<![A-Za-z])(?i:card|pan)|卡|银行[账帐][号户]"),
}
CARD_NUMBER = _label(r"卡[号號]|银行[账帐]号|(?i:card[ _-]?(?:number|num|no))")
"""It leaves no doubt, as `card` alone does."""

_SIGN = r"[ \t:=\"'\\#]{0,6}$"
_ORDER_FIELD = lazy_pattern(
    rf"(?:{_WORD_START}(?i:(?:order|invoice|tracking|transaction|trade|waybill)"
    rf"(?:[ _-]?(?:id|number|num|no\.?|sn)| ?#))|单号|單號|[订运]单编号|流水号|交易号){_SIGN}"
    r"|(?<![A-Za-z0-9])(?:ORD|ORDER|INV|TXN)[-_#]$"
)
_QUANTITY_FIELD = lazy_pattern(
    rf"(?:{_WORD_START}(?i:amount|balance|bytes|cents|count|price|revenue|size|total|views)"
    r"""|金额|余额|价格|数量)(?:=|\\*["']: ?\\*["']?)$"""
)
_ALTERNATIVE = lazy_pattern(r"[/、或]|[ _]or[ _]")
_PERSONAL_WORD = lazy_pattern(r"(?i:phone|mobile|card)|手机|电话|卡")
# 元 also starts names and dates.
_UNIT = lazy_pattern(r" ?(?:[美欧港日]?元(?:整|人民币)?(?![一-鿿])|(?:ns|[µμ]s|bytes)\b|纳秒|字节)")
_COORDINATE = lazy_pattern(
    rf"(?:[经纬]度|坐标|{_WORD_START}(?i:lat|lng|lon|latitude|longitude))[ :=\"'(\[]{{0,4}}"
    r"(?:-?[0-9]{1,3}\.[0-9]+, ?)?-?[0-9]{1,3}\.$"
)
_WHOLE_PART = lazy_pattern(r"(?<![\w.])[1-9][0-9]{3,5}\.$", re.A)
"""What is left of a float's 15 to 17 digits when its fraction is as long as a mobile number."""
_MORE_OF_NAME = lazy_pattern(r"[._-]?[A-Za-z0-9]")
_DEGREES = lazy_pattern(r"-?[0-9]{1,3}\.")
_LONGITUDE_FIRST = lazy_pattern(r"(?<![0-9])1[0-7][0-9]\.[0-9]+, ?-?[0-9]{1,2}\.[0-9]")
_MOBILE_WORD = lazy_pattern(r"(?:手机|手機|(?i:mobile)) ?$")
_COMPACT_DATE = lazy_pattern(
    r"20[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])(?:[0-9]{4,6})?"
)
_TIME = lazy_pattern(r"[0-9]:[0-5][0-9](?:[.,][0-9]{1,9})? ?(?:GMT|UTC)?[+-]$")
_OFFSET = lazy_pattern(r"(?:0[0-9]|1[0-4])(?:00|30|45)")


def is_other_number(text: str, start: int, end: int, key: str, *, is_labelled: bool) -> bool:
    """Whether a group of digits is plainly no phone or card number.

    It is so only by its own field, prefix or unit. A word that is merely near it does not count.
    """
    before, digits = text[max(0, start - 2 * REACH) : start], text[start:end]
    if _OFFSET.fullmatch(digits):
        return bool(_TIME.search(before))
    if len(digits) < 8 or len(digits) == 18:  # An ID's date and check digit outweigh any label.
        return False
    if before.endswith("."):
        named = f"{key}={before}" if _DEGREES.fullmatch(before) else before
        if _COORDINATE.search(named) or _LONGITUDE_FIRST.match(text, max(0, start - 4)):
            return True
        if not is_labelled and _WHOLE_PART.search(before) and not _MORE_OF_NAME.match(text, end):
            return True
    if is_labelled:  # No mobile number starts as a date does.
        return bool(_COMPACT_DATE.fullmatch(digits) and _MOBILE_WORD.search(before))
    field = f"{key[-REACH:]}=" if len(digits) == len(text.removesuffix(".0")) else before[-REACH:]
    if _QUANTITY_FIELD.search(field):
        return True
    if _ORDER_FIELD.search(field):
        return not (_ALTERNATIVE.search(field) and _PERSONAL_WORD.search(field))
    return bool(_UNIT.match(text, end)) and not before.endswith("+")

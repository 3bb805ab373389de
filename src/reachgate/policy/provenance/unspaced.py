"""Where words end in scripts that are written without spaces.

张三 is whole in 给张三发邮件, and not in 给张三丰发邮件. Only a dictionary can tell, so Chinese is
checked against jieba's. In the other scripts a word must end where its script does.
"""

from reachgate.base.lazy_patterns import lazy_pattern

_HAN = "\u2e80-\u2fdf\u3005\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_OTHERS = ("\u3041-\u309f", "\u30a1-\u30ff", "\uac00-\ud7af", "\u0e00-\u0eff")
"""Hiragana, Katakana, Hangul, and Thai with Lao."""
UNSPACED = "\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"

_SAME_SCRIPT = lazy_pattern("|".join(f"[{script}]{{2}}" for script in _OTHERS))
_TWO_HAN = lazy_pattern(f"[{_HAN}]{{2}}")
_JOINED_NAME = lazy_pattern(f"[{_HAN}][·•・][{_HAN}]")
_REACH = 6
"""How many characters beside a value are read."""

# One character beside a name is most often a part of it. These are words of their own.
_WORD_BEFORE = lazy_pattern(
    "[给給向对對和与與跟同及或把将將让讓被替由到至从從在去来來往为為是的了"
    "请請问問找叫帮幫查搜看买買订訂选選用加删刪我你他她]$"
)
_WORD_AFTER = lazy_pattern(
    "[的了吧吗嗎呢啊呀是在和与與跟及或把说說要也都就已还還会會等给給到去转轉打寄写寫"
    "回交做看问問找帮幫拿送买買订訂约約查办辦讲講聊付请請"
    "这這那有不没沒我你他她]|[发發][个個一封条條份了]"
)


def is_whole(text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]` is surely no piece of a longer word in such a script."""
    edges = [position for position in (start, end) if position > 0]
    if any(_SAME_SCRIPT.match(text, position - 1) for position in edges):
        return False
    if _JOINED_NAME.match(text, end - 1) or (start > 1 and _JOINED_NAME.match(text, start - 2)):
        return False
    words = text[start:end]
    if start and _TWO_HAN.match(text, start - 1):
        before = text[max(0, start - _REACH) : start]
        if not _starts_after(before, words):
            return False
    return not _TWO_HAN.match(text, end - 1) or _ends_before(words, text[end : end + _REACH])


def _starts_after(before: str, words: str) -> bool:
    if any(_is_word(before[index:] + words) for index in range(len(before))):
        return False
    return bool(_WORD_BEFORE.search(before)) or _is_ordinary_word(before, -1)


def _ends_before(words: str, after: str) -> bool:
    """Whether a word ends where `after` starts.

    A longer word counts only if another word can follow it: 张伟明 is not in 张伟明天开会.
    """
    for length in range(1, len(after) + 1):
        goes_on = _TWO_HAN.match(after, length - 1)
        if _is_word(words + after[:length]) and (not goes_on or _starts_a_word(after[length:])):
            return False
    return _starts_a_word(after)


def _starts_a_word(text: str) -> bool:
    return bool(_WORD_AFTER.match(text)) or _is_ordinary_word(text, 0)


def _is_word(text: str) -> bool:
    import rjieba  # Its dictionary takes 30 MB, which a project in English never needs.

    return bool(_TWO_HAN.match(text) and text.isalpha() and rjieba.has_word(text))


def _is_ordinary_word(text: str, index: int) -> bool:
    """Whether that word of the text has several characters and, if it is last, is not a name."""
    import rjieba

    word, tag = rjieba.tag(text.encode(errors="replace").decode(), False)[index]
    return len(word) > 1 and not (index == -1 and tag.startswith(("nr", "ns")))

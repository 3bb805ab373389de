"""Measuring, writing and parsing large JSON values in pieces, so that other threads can run."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from json.encoder import encode_basestring
from typing import Any

from reachgate.base.values import JSON_TYPES, to_json

SMALL = 4096
"""The size up to which work on a value takes too little time to be worth a thread."""
_VALUE_SIZE = 32
"""Working on one more value costs about as much as on this many characters."""
_PIECE_SIZE = 1 << 18
_PIECE_ITEMS = 256


def is_small(value: object, size: int = SMALL) -> bool:
    """Whether a value is plain JSON within a size. The check takes bounded time."""
    pending = [value]
    for item in pending:
        if type(item) is str:
            size -= len(item)
        elif type(item) is dict or type(item) is list or type(item) is tuple:
            size -= _VALUE_SIZE * len(item)
            if size >= 0:
                pending += item
                pending += item.values() if type(item) is dict else ()
        elif type(item) not in JSON_TYPES:
            return False
        if size < 0:
            return False
    return True


def is_huge(value: object) -> bool:
    """Whether a value is too large to handle in one piece. Only JSON's containers are entered."""
    size, pending = _PIECE_SIZE, [value]
    for item in pending:
        if isinstance(item, str | bytes):
            size -= len(item)
        elif isinstance(item, dict | list | tuple) and (size := size - _VALUE_SIZE * len(item)) > 0:
            pending += item.values() if isinstance(item, dict) else item
        if size <= 0:
            return True
    return False


def text_pieces(text: str) -> Iterator[str]:
    """A long text in short pieces. Other threads can run between two pieces."""
    for start in range(0, len(text), _PIECE_SIZE):
        yield text[start : start + _PIECE_SIZE]


def utf8_size(text: str) -> int:
    return len(text) if text.isascii() else sum(len(each.encode()) for each in text_pieces(text))


def to_json_in_pieces(value: Any) -> str:
    """The same text as `to_json`. One native call on a large value would stop every thread."""
    return to_json(value) if is_small(value, _PIECE_SIZE) else "".join(json_pieces(value))


def json_pieces(value: Any) -> Iterator[str]:
    """The text of `to_json`, in pieces that each take a short time to make."""
    if type(value) not in (str, dict, list) or is_small(value, _PIECE_SIZE):
        yield to_json(value)
    elif type(value) is str:
        yield '"'
        yield from (encode_basestring(piece)[1:-1] for piece in text_pieces(value))
        yield '"'
    else:
        is_list = type(value) is list
        items, comma = iter(value if is_list else value.items()), ""
        yield "[" if is_list else "{"
        while batch := list(islice(items, _PIECE_ITEMS)):
            if is_small(piece := batch if is_list else dict(batch), _PIECE_SIZE):
                yield comma + to_json(piece)[1:-1]
            else:
                for item in batch:
                    yield comma if is_list else f"{comma}{to_json(item[0])}:"
                    yield from json_pieces(item if is_list else item[1])
                    comma = ","
            comma = ","
        yield "]" if is_list else "}"


def parse_cooperatively(
    text: str | bytes,
    parse_float: Callable[[str], Any] = float,
    parse_int: Callable[[str], Any] = int,
) -> Any:
    """Parse JSON with hooks written in Python, at which the parser lets other threads run."""
    return json.loads(
        text if isinstance(text, str) else text.decode("utf-8-sig"),
        object_hook=lambda value: value,
        parse_int=lambda digits: parse_int(digits),
        parse_float=lambda digits: parse_float(digits),
    )

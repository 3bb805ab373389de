"""Regular expressions that are compiled at first use.

A class of Chinese characters takes milliseconds to compile, and most commands never need one.
"""

import re
from typing import Any, cast


class _LazyPattern:
    def __init__(self, source: str, flags: int) -> None:
        self._source = source, flags

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(*self._source), name)
        setattr(self, name, found)  # Later uses do not come here.
        return found


def lazy_pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`. Call the result's methods: the functions of `re` do not take it."""
    return cast(re.Pattern[str], _LazyPattern(source, flags))

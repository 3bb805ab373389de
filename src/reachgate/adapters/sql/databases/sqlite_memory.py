"""How long a value may be in one statement on SQLite.

SQLite works in the gateway's own memory, where `SELECT zeroblob(…), zeroblob(…), …` could take all
of it. It limits only single values, so the memory is divided by the number of values held at
once. That number comes from the statement's program, in which views and CTEs are expanded.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

MAX_HELD_BYTES = 512 * 1024 * 1024
MAX_VALUE_BYTES = 128 * 1024 * 1024

_NEVER_LENGTHEN = frozenset(
    """
    -> ->> abs avg count date datetime glob instr json json_extract julianday length like lower
    ltrim max min nullif round rtrim substr substring sum time total trim typeof unixepoch upper
    """.split()  # noqa: SIM905
)


def longest_value(program: Iterable[Sequence[Any]]) -> int:
    """The limit in bytes on one value. `program` is the rows of the statement's EXPLAIN."""
    read = defaultdict[int, defaultdict[int, set[int]]](lambda: defaultdict(set))
    copied, computed, lengthens = set[int](), set[int](), False
    for _, opcode, p1, p2, p3, p4, *_ in program:
        if opcode in ("Column", "VColumn"):
            read[p1][p2].add(p3)
        elif opcode in ("Copy", "SCopy"):
            copied.update(range(p2, p2 + p3 + 1))
        elif opcode in ("AggStep", "Concat", "Function", "PureFunc"):
            computed.add(p3)
            lengthens |= str(p4).partition("(")[0] not in _NEVER_LENGTHEN
    # All the columns of a row count as one value, unless some are read more than once.
    rows = sum(max(map(len, columns.values())) for columns in read.values())
    held = rows + len(copied | computed if lengthens else copied)
    return min(MAX_VALUE_BYTES, MAX_HELD_BYTES // max(1, held))

"""The values that an assignment gives its variable."""

import re
from typing import NamedTuple

from reachgate.adapters.shell.expansion import (
    LIST,
    Expander,
    Values,
    as_list,
    bounded_values,
    split,
    with_item,
)
from reachgate.adapters.shell.syntax import Assignment
from reachgate.adapters.shell.words import UNKNOWN_WORD


class AssignedValues(NamedTuple):
    """An assignment's variable, its values and, for an array, those of the whole list."""

    name: str
    values: Values
    whole: Values


def assigned_values(assignment: Assignment, expander: Expander) -> AssignedValues:
    name, variable = assignment.name, expander.variable
    if assignment.subscript or any(token.written[:1] == "[" for token in assignment.values):
        indexes = assignment.subscript + "".join(token.written for token in assignment.values)
        expander.doubt_evaluation("an array's index is evaluated", indexes)
    if assignment.is_array:
        items = [values for token in assignment.values for values in expander.fields(token)]
        values = bounded_values(split(value for item in items for value in item))
        if assignment.appends:
            earlier = variable(name) or (UNKNOWN_WORD,)
            items.insert(0, variable(name + LIST) or earlier)
            values = bounded_values([*earlier, *values])
        return AssignedValues(name, values, as_list(items))
    values = expander.values(assignment.values[0].pieces)
    if assignment.appends:
        earlier = variable(name) or (UNKNOWN_WORD,)
        values = bounded_values([b.with_text(a.text + b.text) for a in earlier for b in values])
    lists, index = variable(name + LIST) or (), assignment.subscript or "0"
    whole = with_item(lists, int(index), values) if re.fullmatch(r"[0-9]{1,3}", index) else ()
    if assignment.subscript or lists:  # The other items stay.
        values = bounded_values([*(variable(name) or ()), *values])
    return AssignedValues(name, values, whole)

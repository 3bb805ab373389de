"""Removes the defaults that a server's own schema refuses.

The gateway fills in a default and then checks it, so such a default would make an optional
argument required. It is removed on import and not skipped in a call, where it could be the user's
tighter limit that refuses it: the server would then apply a default that the user has ruled out.
"""

import contextlib
import copy

from reachgate.adapters.mcp.definitions import Json
from reachgate.policy.arguments.dialects import subschemas
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.arguments.validation import validator


def without_invalid_defaults(parameters: Json) -> Json:
    root = copy.deepcopy(parameters)
    shared = {k: root[k] for k in ("$schema", "$defs", "definitions", "properties") if k in root}
    for schema in list(subschemas(root)):
        if "default" not in schema:
            continue
        default = schema["default"]
        if default is None and "null" not in Shape(root, [schema]).types:
            continue  # It is never filled in.
        with contextlib.suppress(ValueError):  # The schema is unusable, which the import reports.
            if not validator(shared | {"allOf": [schema]}).is_valid(default):
                del schema["default"]
    return root

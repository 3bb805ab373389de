"""What must be hidden for one call: every credential, and its own secret arguments."""

from typing import Any

from reachgate.base.secrets import MASK, Mask, Secrets
from reachgate.base.values import Selector, leaves, map_leaves
from reachgate.policy.call import Call


class Redactor:
    def __init__(self, secrets: Secrets, call: Call) -> None:
        # Its masks are read late: a tool can learn a token during this very call.
        self._secrets = secrets.of_tool(call.operation.tool.name) if call.operation else secrets
        names = call.secret
        self._selectors = list(map(Selector, names))
        # In a call that does not fit its schema, the secret can be under any name.
        self._everything = bool(names) and call.fault is not None
        found = (value for s in self._selectors for value in s.select(call.arguments))
        self._own = Mask(leaves(list(found))) if names else None

    def __call__(self, value: Any) -> Any:
        value = self._secrets.mask(value)
        return self._own(value) if self._own else value

    def arguments(self, arguments: Any) -> Any:
        if self._everything:
            return self(map_leaves(arguments, lambda _: MASK))
        for selector in self._selectors:
            arguments = selector.rewrite(arguments, lambda value: value if value is None else MASK)
        return self(arguments)

"""One rule for built-in adapters: a search, a diff or a copy shows only what a read would show."""

from collections.abc import Mapping
from typing import Any

from reachgate.adapters.base import Invocation, Standing
from reachgate.adapters.field_mask import FieldMask
from reachgate.policy.declarations.tools import TrimSpec
from reachgate.policy.resources import Resource

ANY_NAME = "\x01"
"""A file name that no rule mentions."""


class ContentAccess:
    """Decides which items one call may show, by the rules and the `trim` of the direct read."""

    def __init__(self, invocation: Invocation, read: str) -> None:
        """`read` is the short name of the operation that reads one item directly."""
        self._invocation = invocation
        self._may = invocation.may
        self._read = read
        operation = invocation.operation
        self._read_trim = operation.tool.operations[read].trim or TrimSpec()
        self.mask = FieldMask([*self._read_trim.mask, *(operation.spec.trim or TrimSpec()).mask])
        """Apply it to a whole text before the text is searched or cut."""

    def standing(self, resource: Resource, arguments: Mapping[str, Any]) -> Standing:
        """What the rules say about reading an item directly, with these arguments."""
        return self._may.standing(resource, self._read, arguments)

    def can_read(self, resource: Resource, arguments: Mapping[str, Any]) -> bool:
        """Whether the direct read's rules let the item be shown.

        An agent with no allow on the direct read is judged by the running operation alone.
        """
        return self.standing(resource, arguments) in (Standing.ALLOWED, Standing.UNMENTIONED)

    def denies_branch(self, argument: str, branch: str) -> bool:
        """Whether a deny or an ask closes a whole branch, which the read takes in `argument`."""
        repo = self._invocation.arguments["repo"]
        arguments = {"repo": repo, argument: branch, "path": ANY_NAME}
        return self.standing(self._invocation.resources[0], arguments) is Standing.BARRED

    def drops_field(self, name: str) -> bool:
        """Whether the direct read's `trim.fields` leaves this field out of its result."""
        kept = {field.replace("[]", "").partition(".")[0] for field in self._read_trim.fields}
        return bool(kept) and name not in kept

    def hides_field(self, name: str) -> bool:
        """Whether the direct read's `trim` masks or drops this field of its result."""
        return name in FieldMask(self._read_trim.mask).names or self.drops_field(name)

    def excludes_path(
        self, resource: Resource, path: str, folder: str | None, **arguments: Any
    ) -> bool:
        """Whether the running operation's rules exclude a file beneath the `folder` it was given.

        A deny or an ask does, if it fires on the file or on a folder on the way. So does an allow
        that admits other names in the folder but not this one, as `not: {glob: hr/**}` does.
        """
        given = {**self._invocation.arguments, **arguments}
        top = "" if folder in (None, ".") else f"{folder}/".replace("//", "/")

        def standing(name: str) -> Standing:
            return self._may.standing(resource, arguments={**given, "path": name})

        own = standing(path)
        if own is Standing.UNCOVERED and standing(top + ANY_NAME) is Standing.ALLOWED:
            return True
        folders = (path[:end] for end in range(len(top), len(path)) if path[end] == "/")
        return own is Standing.BARRED or Standing.BARRED in map(standing, folders)

    def label(self, resource: Resource, arguments: Mapping[str, Any]) -> None:
        """Give the run the labels that reading this item directly would give it."""
        self._may(resource, operation=self._read, arguments=arguments)

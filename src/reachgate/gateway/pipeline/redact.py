"""Redaction: the form in which a call is shown, stored or sent out. No decision reads that form.

Credentials are masked by value, wherever they are. A `secret` argument is redacted by its path,
since the agent chooses its value: to mask that value elsewhere would let the agent hide any text
from an approver. Only what the tool itself says is searched for echoes of it.

Personal data is redacted by value too, after the credentials. Only a result or an error gets
new tokens. Elsewhere a revealed value gets its token back, and any other a mask.
A value that the agent has typed itself always gets a mask.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from reachgate.base.masking import Mask
from reachgate.base.secrets import Secrets
from reachgate.base.text import MASK, clip
from reachgate.base.values import Selector, leaves, map_leaves, to_json
from reachgate.policy.call import Call
from reachgate.policy.personal.replace import Replacer, Signer
from reachgate.policy.personal.typed import NOTHING_TYPED, TypedValues
from reachgate.policy.policy import Policy
from reachgate.policy.resources import PATH, Resource, Template
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import personal

_T = TypeVar("_T")
_AT_CUT = re.compile(r'(?<=["\'\[,:])[^"\'\[,:…]{1,300}(?=…)|(?<=…)[^"\',]{1,300}')


class Redactor:
    """Redacts the parts of one call."""

    def __init__(self, secrets: Secrets, call: Call, typed: TypedValues = NOTHING_TYPED) -> None:
        self._secrets = secrets
        self.typed = self._typed_in_run = typed
        self._call = call
        self.credentials = secrets.credential_mask
        self._selectors = list(map(Selector, call.secret))
        # In a call that does not fit its schema, the secret can be under any name.
        self._is_faulty = bool(call.secret) and call.fault is not None
        self._echoes = None
        self._revealed = call.revealed
        self.hides_personal = bool(call.redaction or call.revealed)
        self._sign: Signer | None = None
        self._names: dict[tuple[str, str | None], str] = {}
        if call.secret:
            self._echoes = Mask(leaves([s.select(call.arguments) for s in self._selectors]))
            self._names = dict(self._secret_names(call))

    @property
    def _tool_secrets(self) -> Secrets:
        """The tool's secrets. They are read late: a tool can learn a token during this call."""
        operation = self._call.operation
        return self._secrets.of_tool(operation.tool.name) if operation else self._secrets

    def enter_run(self, tx: Transaction, policy: Policy, root_id: str) -> None:
        """Load the run's token signer, and the values that its tools have been given."""
        if policy.has_reveal:
            self._revealed = personal.revealed(tx, root_id) | dict(self._call.revealed)
            self.hides_personal = bool(self._call.redaction or self._revealed)
        if not self.hides_personal:
            return
        self._sign = personal.signer(tx.digest, root_id)
        if self._call.redaction.has_tokens or self._revealed:
            self._typed_in_run = personal.typed(tx, root_id) | self.typed

    def replacer(self) -> Replacer:
        """A replacer for one answer of the tool. It remembers the kinds and the new tokens."""
        return Replacer(self._call.redaction, self._revealed, self._sign, self._typed_in_run)

    def without_encoded(self, value: _T) -> _T:
        """A redacted answer without the base64 forms of the values that this call revealed."""
        values = [form for each in self._call.revealed.values() for form in each if len(form) >= 8]
        return Mask(values)(value) if values else value

    def personal(self, value: _T) -> _T:
        """JSON values without personal data. It makes no new token."""
        if not self.hides_personal:
            return value
        shown: _T = Replacer(self._call.redaction, self._revealed, None, self._typed_in_run)(value)
        return shown

    def text(self, text: str) -> str:
        """A text that a person or an agent wrote, without credentials or personal data."""
        return self.personal(self.credentials.text(text))

    def arguments(self, arguments: Mapping[str, Any]) -> Any:
        return self.personal(self.arguments_for_approvers(arguments))

    def arguments_for_approvers(self, arguments: Mapping[str, Any]) -> Any:
        return self.credentials(self.without_secret_arguments(arguments))

    def without_secret_arguments(self, arguments: Mapping[str, Any]) -> Any:
        if self._is_faulty:
            return self._without_echoes(map_leaves(arguments, lambda _: MASK))
        for selector in self._selectors:
            arguments = selector.rewrite(arguments, lambda value: value if value is None else MASK)
        return arguments

    def resource(self, resource: Resource) -> Resource:
        resource = self.resource_for_approvers(resource)
        return self._without_personal(resource) if self.hides_personal else resource

    def _without_personal(self, resource: Resource) -> Resource:
        parts = tuple(map(self._without_personal, resource.parts))
        return resource._replace(name=self.personal(resource.name), parts=parts)

    def resource_for_approvers(self, resource: Resource) -> Resource:
        if (name := self._names.get((resource.type, resource.name))) is not None:
            resource = resource._replace(name=name, parts=())
        name = resource.name and self.credentials.text(resource.name)
        return resource if name == resource.name else resource._replace(name=name)

    def message(self, message: str, resource: Resource | None = None) -> str:
        """A decision's message, which may name `resource`. Only a fault's can quote a secret."""
        if resource and (shown := self.resource(resource)).name != resource.name:
            old, new = clip(str(resource), 200), clip(str(shown), 200)
            if old not in message:  # A coding tool's message leaves the type out.
                old, new = clip(resource.name or "", 200), clip(shown.name or "", 200)
            message = message.replace(old, new, 1)
        message = self.text(message)
        if self._call.revealed:  # Whatever is left at a cut could be a piece of a revealed value.
            message = _AT_CUT.sub(MASK, message)
        return self._without_echoes(message) if self._is_faulty else message

    def result(self, result: Any) -> Any:
        """A result without credentials and secret arguments. It still has its personal data."""
        return self._without_echoes(self._tool_secrets.mask(result))

    def error(self, error: Any) -> Any:
        """The message or the result of a tool that failed."""
        return self._without_echoes(self._tool_secrets.error_mask(error))

    def progress(self, message: str) -> str:
        return self.without_encoded(self.personal(str(self.error(message))))

    def _without_echoes(self, value: _T) -> _T:
        return self._echoes(value) if self._echoes else value

    def _secret_names(self, call: Call) -> Iterator[tuple[tuple[str, str | None], str]]:
        """The resources that are named by a secret argument, each with the name to show."""
        if call.operation is None or not call.resources:
            return
        redacted = self.without_secret_arguments(call.checked)
        if call.operation.spec.derived:
            # Only the adapter knows where a name came from. Words that are shown anyway stay.
            public = _words(to_json([redacted, call.operation.spec.model_dump(mode="json")]))
            for resource in (each for whole in call.resources for each in (whole, *whole.parts)):
                name = resource.name or ""
                if (shown := self._without_echoes(name)) != name and not _words(name) <= public:
                    yield (resource.type, name), shown
            return
        pairs = [p for t in call.operation.templates for p in _named(t, call, redacted)]
        plain = {(original.type, original.name) for original, shown in pairs if original == shown}
        hidden = {
            (original.type, original.name): shown.name
            for original, shown in pairs
            if original != shown
        }
        has_secret_path = any(type_ == PATH for type_, _ in hidden)
        for resource in call.resources:
            key = resource.type, resource.name
            # A path's name was resolved, so it need not be what its template spells.
            if key not in plain and (key in hidden or (resource.type == PATH and has_secret_path)):
                for each in (resource, *resource.parts):
                    yield (each.type, each.name), hidden.get(key) or MASK


def _named(
    template: Template, call: Call, redacted: Mapping[str, Any]
) -> Iterator[tuple[Resource, Resource]]:
    """A template's resources in pairs: the original, and the one from the redacted arguments."""
    action = call.resources[0].action
    original, shown = (template.resources(each, action) for each in (call.checked, redacted))
    return zip(original, shown, strict=True)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def redacted_fields(original: Any, shown: Any, path: str) -> Sequence[str]:
    """The paths at which two JSON values differ, such as `arguments.cards[].pin`."""
    if original == shown:
        return []
    if isinstance(original, dict) and isinstance(shown, dict) and original.keys() == shown.keys():
        pairs = [(original[key], shown[key], f"{path}.{key}") for key in original]
    elif isinstance(original, list) and isinstance(shown, list) and len(original) == len(shown):
        pairs = [(*items, f"{path}[]") for items in zip(original, shown, strict=True)]
    else:
        return [path]
    return list(dict.fromkeys(field for pair in pairs for field in redacted_fields(*pair)))

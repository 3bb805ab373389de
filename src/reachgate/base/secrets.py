"""Secrets: resolving `${env:…}` and `${file:…}`, and choosing which values to mask where."""

import contextlib
import itertools
import os
import re
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from reachgate.base.credentials import is_credential, is_weak_password, url_passwords
from reachgate.base.errors import MissingSecret
from reachgate.base.forks import reset_after_fork
from reachgate.base.masking import Mask, spellings
from reachgate.base.values import leaves, map_leaves

REFERENCE = re.compile(r"\$\{(env|file):([^}]+)\}")
MAX_TOKENS = 20_000
MAX_RECENT = 256
_CREDENTIAL_KEY = re.compile(
    r"(token|secret|password|passwd|(api|private)[_-]?key|authorization)$", re.I
)
_KEYED_BY_NAMES = ("groups", "names", "row_filters", "identity_headers")
# Settings are passed by reference too. Masking these would corrupt results and hide nothing.
_COMMONPLACE = re.compile(r".{0,3}|true|false|none|null|debug|info|warn(ing)?|error", re.I | re.S)


def references(value: Any) -> Iterator[tuple[str, str]]:
    """Each `${env:NAME}` and `${file:PATH}` in a value, as its kind and its name."""
    return (found for text in leaves(value) for found in REFERENCE.findall(text))


def secret_file(name: str) -> Path:
    """The PATH of a `${file:PATH}`. A `~user` who is not there stays as it is written."""
    return Path(os.path.expanduser(name.strip().replace("\0", "")))  # noqa: PTH111


def literal_credentials(
    config: Any, at: tuple[Any, ...] = ()
) -> Iterator[tuple[tuple[Any, ...], str]]:
    """What looks like a credential and is not a reference, with the keys that lead to it."""
    if isinstance(config, dict | list):
        for key, value in config.items() if isinstance(config, dict) else enumerate(config):
            yield from literal_credentials(value, (*at, key))
        return
    for text in leaves(config):
        named = [text] if _is_credential_key(at, text) else []
        for value in named or url_passwords(REFERENCE.sub("${}", text)):
            if value and "${" not in value:
                yield at, value


def _is_credential_key(at: tuple[Any, ...], value: str) -> bool:
    """Whether a config key names a credential, and not a group, a person or a table."""
    is_name = len(at) > 1 and at[-2] in _KEYED_BY_NAMES
    is_name |= len(at) > 1 and at[-2] == "session" and value.startswith(("context.", "user."))
    return bool(at and not is_name and _CREDENTIAL_KEY.search(str(at[-1])))


class _Known:
    """The values that one process masks, shared by all its `Secrets`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.credentials: set[str] = set()
        self.weak_passwords: set[str] = set()
        self.of_tool: defaultdict[str | None, set[str]] = defaultdict(set)
        """The values that could be ordinary text, by the tool whose config has them."""
        self.signatures: OrderedDict[str, None] = OrderedDict()
        self.recent: OrderedDict[str, set[str]] = OrderedDict()
        """The OAuth tokens that were used last, with their spellings."""
        self.masks: dict[object, Mask] = {}
        reset_after_fork(self, _Known._after_fork)

    def _after_fork(self) -> None:
        self.lock = threading.Lock()
        self.masks = {}


class Secrets:
    """Resolves references, and knows which of the resolved values to mask where.

    A credential is masked everywhere. A value that could be ordinary text, such as `main`, is
    masked only in the output of its own tool. If it is a password, it is also masked in logs and
    errors.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known = _Known()
        self._tool: str | None = None

    def of_tool(self, name: str) -> "Secrets":
        """The same secrets for one tool. The values that it resolves or adds are that tool's."""
        scoped = object.__new__(Secrets)  # Each call does this, and `copy` takes ten times as long.
        vars(scoped).update(vars(self), _tool=name)
        return scoped

    @property
    def mask(self) -> Mask:
        """The mask for the tool's output. With no tool, it is `error_mask`."""
        return self._mask(self._tool, passwords=self._tool is None)

    @property
    def error_mask(self) -> Mask:
        """The mask for logs and errors, which can quote the weak password of any tool."""
        return self._mask(self._tool, passwords=True)

    @property
    def credential_mask(self) -> Mask:
        """The mask for what people and agents wrote. It leaves ordinary words alone."""
        return self._mask(None, passwords=False)

    def widest_mask(self) -> Mask:
        """A mask of every value that the output of some tool would hide."""
        known = self._known
        with known.lock:
            values = known.credentials.union(*known.of_tool.values())
            return Mask(values, known.signatures, known.recent.values())

    def _mask(self, tool: str | None, *, passwords: bool) -> Mask:
        known = self._known
        with known.lock:
            if (tool, passwords) not in known.masks:
                values = known.credentials.union(
                    known.of_tool[tool] if tool else (), known.weak_passwords if passwords else ()
                )
                known.masks[tool, passwords] = Mask(values, known.signatures, known.recent.values())
            return known.masks[tool, passwords]

    def resolve(self, value: Any) -> Any:
        """JSON values with each reference replaced. Raises MissingSecret for a missing one."""
        learnt = self.learn(value)

        def fill(reference: re.Match[str]) -> str:
            return learnt[reference[0]] if reference[0] in learnt else self._read(reference)

        return map_leaves(value, lambda v: REFERENCE.sub(fill, v) if isinstance(v, str) else v)

    def peek(self, text: str) -> str:
        """A text with its references resolved, or unchanged if a secret is missing."""
        with contextlib.suppress(MissingSecret):
            return str(self.resolve(text))
        return text

    def learn(self, value: Any) -> dict[str, str]:
        """Mask the values that can be resolved now, and return them by their references."""
        learnt = {}
        for key, text in _keyed_texts(value):
            for reference in REFERENCE.finditer(text):
                with contextlib.suppress(MissingSecret):
                    found = learnt[reference[0]] = self._read(reference)
                    self._learn(found, _names_of(reference, key))
        self.add(*(secret for _, secret in literal_credentials(value)))
        return learnt

    def add(self, *secrets: str) -> None:
        """Mask these credentials from now on."""
        for secret in secrets:
            self._learn(secret, ["secret"])

    def add_recent(self, *tokens: str) -> None:
        """Mask these tokens while they are among the last used. Each one slows all masking."""
        known = self._known
        with known.lock:
            for token in tokens:
                if token in known.recent:
                    known.recent.move_to_end(token)
                elif not _COMMONPLACE.fullmatch(token):
                    known.recent[token] = spellings(token)
                    known.masks.clear()
            while len(known.recent) > MAX_RECENT:
                known.recent.popitem(last=False)

    def _learn(self, value: str, names: Iterable[str]) -> None:
        """Mask a value; and of a URL or a `Bearer …`, the secret part on its own."""
        self.add(*(form for p in url_passwords(value) for form in (p, unquote(p))))
        self.add(*re.findall(r"(?i)^(?:bearer|basic|token) (\S+)$", value))
        if _COMMONPLACE.fullmatch(value):
            return
        known = self._known
        with known.lock:
            if not any(is_credential(name, value) for name in names):
                groups = [known.of_tool[self._tool]]
            elif is_weak_password(value):
                groups = [known.of_tool[self._tool], known.weak_passwords]
            else:
                groups = [known.credentials]
            for group in groups:
                if value not in group:
                    group.add(value)
                    known.masks.clear()

    def add_token(self, token: str) -> None:
        """Mask the signature of a caller's JWT. The token is useless without it.

        Tokens come and go by the thousand, so they are looked up, and only the latest are kept.
        """
        start, signatures = token.rpartition(".")[2][:64], self._known.signatures
        with self._known.lock:
            signatures[start] = None
            signatures.move_to_end(start)
            if len(signatures) > MAX_TOKENS:
                signatures.popitem(last=False)

    def _read(self, reference: re.Match[str]) -> str:
        kind, name = reference[1], reference[2].strip()
        try:
            if kind == "env":
                secret = os.environ[name]
            else:
                secret = (self._folder / secret_file(name)).read_text("utf-8-sig").strip()
        except KeyError:
            raise MissingSecret(f"the environment variable {name} is not set") from None
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8")
            raise MissingSecret(f"the secret in {name} cannot be read: {cause}") from None
        return secret


def _keyed_texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text in a config, with its key. In a command, the key is the flag before it."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _keyed_texts(item, str(name))
    elif isinstance(value, list | tuple):
        for before, item in itertools.pairwise(["", *value]):
            is_flag = isinstance(before, str) and before.startswith("-") and "=" not in before
            yield from _keyed_texts(item, before if is_flag else key)
    elif isinstance(value, str):
        yield key, value


def _names_of(reference: re.Match[str], key: str) -> list[str]:
    """What a referenced value is called: by its variable or file, its key, and the text before."""
    before = REFERENCE.sub("x", reference.string[: reference.start()])
    names = [Path(reference[2]).name, key, *re.findall(r"([\w-]+)[=: ] ?$", before)]
    is_in_login = (
        re.search(r"://[^/@]*:$", before) and reference.string[reference.end() :][:1] == "@"
    )
    return [*names, "password"] if is_in_login else names

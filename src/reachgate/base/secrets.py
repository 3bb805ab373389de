"""Secrets: the one place where references are resolved, and the one where values are masked."""

import base64
import contextlib
import heapq
import itertools
import json
import os
import re
import string
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from reachgate.base.errors import MissingSecret
from reachgate.base.forks import reset_after_fork
from reachgate.base.text import MASK
from reachgate.base.values import as_text, leaves, map_leaves

REFERENCE = re.compile(r"\$\{(env|file):([^}]+)\}")
_SERVER_KEY = re.compile(r"rgk_[0-9a-f]{48}")  # Stored only hashed, so known by its shape.
_SIGNATURE = re.compile(r"\.([\w-]{64})[\w-]*", re.A)  # A JWT's last part: 86 characters or more.
MAX_TOKENS = 20_000
MAX_RECENT = 256
HOW_TO_ESCAPE = (
    "Percent-encode the special characters in a password: write @ as %40, / as %2F and % as %25"
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^\s/]+)@")
_DATABASE_URL = re.compile(r"(postgres|mysql|mariadb|redis)[\w+]*://", re.I)
_SPILT_PASSWORD = re.compile(r"^[^:]*://[^:]*:(.+)@", re.S)
_CREDENTIAL_KEY = re.compile(
    r"(token|secret|password|passwd|(api|private)[_-]?key|authorization)$", re.I
)
_KEYED_BY_NAMES = ("groups", "names", "row_filters", "identity_headers")
# Settings are passed by reference too. Masking these would garble results and hide nothing.
_COMMONPLACE = re.compile(r".{0,3}|true|false|none|null|debug|info|warn(ing)?|error", re.I | re.S)
_MASKED_INSIDE_WORDS = 8
_IN_WORDS = frozenset(string.ascii_letters + string.digits)

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"\w*(token|secret|password|passwd|passphrase|pwd|credential|(api|access|private)key)s?"
    r"|keys?|pass|pw|pin|otp|pat|auth|authorization|bearer|cookie|session|sig|signature|salt"
    r"|jwt|webhook"
)
# `TOKEN_FILE` and `AUTH_MODE` say something about a credential, and hold none.
_SETTING_WORD = re.compile(
    r"file|path|dir|url|uri|endpoint|host|port|mode|type|method|scheme|header|name|user|username"
    r"|provider|scopes?|ttl|timeout|enabled"
)
_SEPARATORS = re.compile(r"[\s._/\\:,;@=?&~()*，。-]+")
_PLAIN_WORD = re.compile(
    r"\w{0,4}|\d{5}|([a-z]{1,15}|[A-Z]{1,15}|[a-z]{0,12}([A-Z][a-z]{2,12}){1,4})\d{0,2}"
    r"|[^\x00-\x7f]+|[A-Za-z]?[a-zß-ɏ]{1,15}"
)
_UNPRONOUNCEABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}", re.I)
_CREDENTIAL_WITHIN = re.compile(
    r"^(bearer|basic|token) |^(sk|pk|rk|gh[pousr]|glpat|xox.)[-_]"
    r"|(token|secret|pass(word|wd)?|pwd|key|auth|sig)=|^[^/]*(secret|password|token)[^/]*$",
    re.I,
)
_WEAK_PASSWORD = re.compile(r"[A-Za-z][a-z]{0,7}|postgresql|production|development")


def is_credential(name: str, value: str) -> bool:
    """Whether a named value is a credential. In doubt, it is.

    `name` is that of a variable, a header, a flag or a file. A value is no credential only if its
    name suggests none and it could be ordinary text: words, a small number, a host, a path, or a
    URL with no password or token in it.
    """
    if not value.strip():
        return False
    return _names_a_credential(name) or not _could_be_ordinary(value)


def _names_a_credential(name: str) -> bool:
    words = [word.lower() for word in _NAME_WORD.findall(name)]
    if "webhook" not in words and words and _SETTING_WORD.fullmatch(words[-1]):
        return False
    return any(map(_SECRET_WORD.fullmatch, words))


def _could_be_ordinary(value: str) -> bool:
    if _url_passwords(value) or _CREDENTIAL_WITHIN.search(value):
        return False
    return all(
        _PLAIN_WORD.fullmatch(word) and not _UNPRONOUNCEABLE.search(word)
        for word in _SEPARATORS.split(value)
    )


def references(value: Any) -> Iterator[tuple[str, str]]:
    """Each `${env:NAME}` and `${file:PATH}` in a value, as its kind and its name."""
    return (found for text in leaves(value) for found in REFERENCE.findall(text))


def secret_file(name: str) -> Path:
    """The PATH of a `${file:PATH}`. A `~user` who is not there stays as it is written."""
    return Path(os.path.expanduser(name.strip().replace("\0", "")))  # noqa: PTH111


def written_out(config: Any, at: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], str]]:
    """What looks like a credential and is not a reference, with the keys that lead to it."""
    if isinstance(config, dict | list):
        for key, value in config.items() if isinstance(config, dict) else enumerate(config):
            yield from written_out(value, (*at, key))
        return
    for text in leaves(config):
        named = [text] if _is_credential_key(at, text) else []
        for value in named or _url_passwords(REFERENCE.sub("${}", text)):
            if value and "${" not in value:
                yield at, value


def _is_credential_key(at: tuple[Any, ...], value: str) -> bool:
    """In some mappings a key is the name of a group, a person, a table or the like."""
    is_name = len(at) > 1 and at[-2] in _KEYED_BY_NAMES
    is_name |= len(at) > 1 and at[-2] == "session" and value.startswith(("context.", "user."))
    return bool(at and not is_name and _CREDENTIAL_KEY.search(str(at[-1])))


def has_unescaped_password(url: str) -> bool:
    """Whether a client would take a part of the password for the host, the port or the database.

    It would send that part out, and quote it in errors, where no mask knows it.
    """
    scheme, _, rest = url.partition("://")
    login = r"^[^@/]*@" if scheme.lower().startswith("postgres") else r"^[^/?#]*@"
    return "@" in re.sub(r"[?&]\w+=[^&]*", "", re.sub(login, "", rest))


def _url_passwords(text: str) -> list[str]:
    """Only in a database's URL can one run past a slash: a web address may have an @ there."""
    spills = _DATABASE_URL.match(text) and has_unescaped_password(text)
    return (_SPILT_PASSWORD if spills else _URL_PASSWORD).findall(text)


_masking: ContextVar["MaskingWatch | None"] = ContextVar("masking", default=None)


class MaskingWatch:
    """A `with` block that notes whether a text is masked in it, as adapters do before a cut."""

    has_masked = False

    def __enter__(self) -> "MaskingWatch":
        self._token = _masking.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _masking.reset(self._token)


def report_masking() -> None:
    if watch := _masking.get():
        watch.has_masked = True


class Mask:
    """Hides the server's keys and some other texts, also as a URL, JSON or base64 spells them."""

    def __init__(
        self,
        secrets: Iterable[str] = (),
        signatures: Collection[str] = (),
        spelled: Iterable[set[str]] = (),
    ) -> None:
        # No regular expression: compiling one is slow, and `re` would keep the secret in its cache.
        self._forms = {form for secret in set(secrets) if secret for form in _spellings(secret)}
        self._forms.update(*spelled)
        self._signatures = signatures

    def text(self, text: str) -> str:
        shown = _hide(text, self._forms, self._signatures)
        if shown != text:
            report_masking()
        return shown

    def __call__(self, value: Any) -> Any:
        """JSON values with every secret hidden, in keys too."""
        if isinstance(value, str):
            return self.text(value)
        forms = self._forms
        if len(forms) > 8:  # Most are nowhere in it.
            everything = "\n".join(_texts(value))
            forms = {form for form in forms if form in everything}
        return _hide_within(value, forms, self._signatures)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str | int | float):
        yield value if isinstance(value, str) else as_text(value)


def _hide_within(value: Any, forms: set[str], signatures: Collection[str]) -> Any:
    if isinstance(value, str):
        return _hide(value, forms, signatures)
    if isinstance(value, dict):
        return {
            _hide(key, forms, signatures): _hide_within(item, forms, signatures)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_hide_within(item, forms, signatures) for item in value]
    return MASK if forms and type(value) in (int, float) and as_text(value) in forms else value


def _hide(text: str, forms: set[str], signatures: Collection[str]) -> str:
    """Secrets that overlap are hidden as one, so that no part of either is left."""
    if "rgk_" in text:
        text = _SERVER_KEY.sub(MASK, text)
    if signatures:
        text = _SIGNATURE.sub(lambda m: f".{MASK}" if m[1] in signatures else m[0], text)
    if not (forms and (present := [form for form in forms if form in text])):
        return text
    kept, position = [], 0
    for start, end in heapq.merge(*(_places(form, text) for form in present)):
        if start >= position:
            kept.append(text[position:start])
        position = max(position, end)
    return MASK.join([*kept, text[position:]])


def _places(form: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(form)
    while start >= 0:
        end = start + len(form)
        beside = text[max(0, start - 1) : start], text[end : end + 1]
        is_secret = len(form) >= _MASKED_INSIDE_WORDS or _IN_WORDS.isdisjoint(beside)
        if is_secret:
            yield start, end
        start = text.find(form, end if is_secret else start + 1)


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    forms = {secret, quote(raw), quote(raw, safe=""), quote_plus(raw), repr(secret)[1:-1]}
    forms |= {json.dumps(secret, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    forms.add(json.dumps(secret)[1:-1].replace("/", "\\/"))  # As PHP writes JSON.
    if len(secret) >= _MASKED_INSIDE_WORDS:
        for encode in base64.b64encode, base64.urlsafe_b64encode:
            forms.add(encode(raw).decode().rstrip("="))
            # Within longer base64, as in `Basic user:password`, it starts at any byte of a group.
            for before in range(3):
                encoded = encode(bytes(before) + raw).decode()
                forms.add(encoded[(0, 2, 3)[before] : (before + len(raw)) * 4 // 3])
    return forms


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
        """Resolved if it can be now, and else as it is written."""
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
        self.add(*(secret for _, secret in written_out(value)))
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
                    known.recent[token] = _spellings(token)
                    known.masks.clear()
            while len(known.recent) > MAX_RECENT:
                known.recent.popitem(last=False)

    def _learn(self, value: str, names: Iterable[str]) -> None:
        """Mask a value; and of a URL or a `Bearer …`, the secret part on its own."""
        self.add(*(form for p in _url_passwords(value) for form in (p, unquote(p))))
        self.add(*re.findall(r"(?i)^(?:bearer|basic|token) (\S+)$", value))
        if _COMMONPLACE.fullmatch(value):
            return
        known = self._known
        with known.lock:
            if not any(is_credential(name, value) for name in names):
                groups = [known.of_tool[self._tool]]
            elif _WEAK_PASSWORD.fullmatch(value) and not _UNPRONOUNCEABLE.search(value):
                groups = [known.of_tool[self._tool], known.weak_passwords]
            else:
                groups = [known.credentials]
            for group in groups:
                if value not in group:
                    group.add(value)
                    known.masks.clear()

    def add_token(self, token: str) -> None:
        """Mask the signature of a JWT that a caller came in with, without which it opens nothing.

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

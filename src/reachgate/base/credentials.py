"""Telling a credential from an ordinary setting, by its name and its value."""

import re

HOW_TO_ESCAPE = (
    "Percent-encode the special characters in a password: write @ as %40, / as %2F and % as %25"
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^\s/]+)@")
_DATABASE_URL = re.compile(r"(postgres|mysql|mariadb|redis)[\w+]*://", re.I)
_UNESCAPED_PASSWORD = re.compile(r"^[^:]*://[^:]*:(.+)@", re.S)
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


def is_weak_password(value: str) -> bool:
    """Whether a password is a plain word, which other text may hold by chance."""
    return bool(_WEAK_PASSWORD.fullmatch(value)) and not _UNPRONOUNCEABLE.search(value)


def _names_a_credential(name: str) -> bool:
    words = [word.lower() for word in _NAME_WORD.findall(name)]
    if "webhook" not in words and words and _SETTING_WORD.fullmatch(words[-1]):
        return False
    return any(map(_SECRET_WORD.fullmatch, words))


def _could_be_ordinary(value: str) -> bool:
    if url_passwords(value) or _CREDENTIAL_WITHIN.search(value):
        return False
    return all(
        _PLAIN_WORD.fullmatch(word) and not _UNPRONOUNCEABLE.search(word)
        for word in _SEPARATORS.split(value)
    )


def has_unescaped_password(url: str) -> bool:
    """Whether a client would take a part of the password for the host, the port or the database.

    It would send that part out, and quote it in errors, where no mask knows it.
    """
    scheme, _, rest = url.partition("://")
    login = r"^[^@/]*@" if scheme.lower().startswith("postgres") else r"^[^/?#]*@"
    return "@" in re.sub(r"[?&]\w+=[^&]*", "", re.sub(login, "", rest))


def url_passwords(text: str) -> list[str]:
    """The passwords in a text's URLs. Only a database's URL can have a slash in its password."""
    is_unescaped = _DATABASE_URL.match(text) and has_unescaped_password(text)
    return (_UNESCAPED_PASSWORD if is_unescaped else _URL_PASSWORD).findall(text)

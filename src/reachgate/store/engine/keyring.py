"""The chain key: what it signs and encrypts, and the keys that it replaced.

The newest key signs and encrypts. The database holds the older keys, encrypted with the newest, so
that old records still verify and old values still decrypt. The first key makes every digest by
which a row is found, so marks, approvals, tokens and sessions outlast a rotation.
"""

import hashlib
import hmac
import json
import os
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from reachgate.base.large_values import SMALL, text_pieces

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

FINGERPRINT, RETIRED = "key", "retired keys"
"""The rows of the table `about` that describe the keys."""
_NONCE_BYTES = 12


class Signer:
    """One key's digests and encryption. Without the key, they can be neither forged nor guessed."""

    def __init__(self, key: bytes) -> None:
        self.key = key
        self._keyed = hmac.new(key, digestmod="sha256")

    @cached_property
    def _cipher(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # Few calls need it.

        return AESGCM(bytes.fromhex(self.digest("memory key")))

    def digest(self, *parts: str) -> str:
        mac, short = self._keyed.copy(), b""
        for part in parts:
            if len(part) <= SMALL:
                encoded = part.encode("utf-8", "surrogatepass")
                short += b"%d:%b" % (len(encoded), encoded)
            else:
                pieces = [piece.encode("utf-8", "surrogatepass") for piece in text_pieces(part)]
                for piece in (short, b"%d:" % sum(map(len, pieces)), *pieces):
                    mac.update(piece)
                short = b""
        mac.update(short)
        return mac.hexdigest()[:32]

    def encrypt(self, name: str, plain: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, name.encode())

    def decrypt(self, name: str, encrypted: bytes) -> bytes | None:
        """What was encrypted under this name. None if it was changed, or has another key."""
        from cryptography.exceptions import InvalidTag

        try:
            nonce, rest = encrypted[:_NONCE_BYTES], encrypted[_NONCE_BYTES:]
            return self._cipher.decrypt(nonce, rest, name.encode())
        except (InvalidTag, ValueError):
            return None


class RetiredKey(NamedTuple):
    signer: Signer
    ends: Mapping[str, tuple[int, str]]
    """Each chain's last number and MAC under this key. It is good for no other record."""


class Keyring:
    """The chain key, with the keys that it has replaced."""

    def __init__(self, key: bytes, retired: Sequence[RetiredKey] = (), stored: str = "") -> None:
        """`retired` is oldest first, and `stored` is its encrypted form."""
        self.current = Signer(key)
        self.retired = retired
        self.signers = [self.current, *(each.signer for each in reversed(retired))]
        self.digest = self.signers[-1].digest
        self.rows = {FINGERPRINT: fingerprint(key)} | ({RETIRED: stored} if stored else {})
        """What the table `about` holds while these are the keys."""

    @classmethod
    def open(cls, key: bytes, stored: str) -> "Keyring | None":
        """The keyring of a store whose newest key this is. None if `stored` was edited."""
        retired = []
        if stored:
            try:
                plain = Signer(key).decrypt(RETIRED, b64decode(stored))
            except ValueError:
                return None
            if plain is None:
                return None
            for old, ends in json.loads(plain):
                places = {name: (seq, mac) for name, (seq, mac) in ends.items()}
                retired.append(RetiredKey(Signer(bytes.fromhex(old)), places))
        return cls(key, retired, stored)

    def rotated(self, key: bytes, ends: Mapping[str, tuple[int, str]]) -> "Keyring":
        retired = [*self.retired, RetiredKey(self.current, dict(ends))]
        plain = json.dumps([[each.signer.key.hex(), each.ends] for each in retired]).encode()
        return Keyring(key, retired, b64encode(Signer(key).encrypt(RETIRED, plain)).decode())

    def signer_of(self, chain: str, seq: int) -> Signer:
        """The key that signs this record."""
        for signer, ends in self.retired:
            if chain in ends and seq <= ends[chain][0]:
                return signer
        return self.current

    def decrypt(self, name: str, encrypted: bytes) -> bytes | None:
        tries = (signer.decrypt(name, encrypted) for signer in self.signers)
        return next((plain for plain in tries if plain is not None), None)


def fingerprint(key: bytes) -> str:
    return hashlib.sha256(b"fingerprint:" + key).hexdigest()[:16]

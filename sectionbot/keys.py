"""The Ed25519 keys with which the bot signs, and with which Airflow and auditors check its signatures."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from sectionbot.errors import SectionbotError

SIGNING_KEY_VARIABLE = "SECTIONBOT_SIGNING_KEY"
PUBLIC_KEYS_VARIABLE = "AIRFLOW__SECTIONBOT__PUBLIC_KEYS"

# Both halves of a key are 32 bytes, so only these prefixes keep a secret from being taken for a public key.
_SECRET = "sbsecret_"
_PUBLIC = "sbpublic_"


class BadKey(SectionbotError):
    """A text is not the key that it should be. The message never repeats the text, which may be a secret."""


class Purpose(StrEnum):
    """A signature covers its purpose, so one that was made for one purpose fails for every other."""

    RELEASE = "release"
    AUDIT_HEAD = "audit head"


@dataclass(frozen=True)
class PublicKey:
    raw: bytes

    @property
    def text(self) -> str:
        return _PUBLIC + self.raw.hex()

    def verifies(self, purpose: Purpose, message: bytes, signature: str) -> bool:
        try:
            Ed25519PublicKey.from_public_bytes(self.raw).verify(bytes.fromhex(signature), _framed(purpose, message))
        except (InvalidSignature, ValueError):
            return False
        return True


@dataclass(frozen=True)
class SigningKey:
    raw: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(Ed25519PrivateKey.generate().private_bytes_raw())

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads the key alone, or from the lines that `sectionbot keygen` prints."""
        words = _words(text)
        secrets = [word for word in words if not word.startswith(_PUBLIC)]
        if words and not secrets:
            raise BadKey(f"This is a public key. The signing key starts with {_SECRET}.")
        if sum(word.startswith(_SECRET) for word in secrets) > 1:
            raise BadKey("There are several signing keys. Give only one.")
        return cls(_decode(" ".join(secrets), _SECRET, "The signing key"))

    @property
    def secret_text(self) -> str:
        return _SECRET + self.raw.hex()

    @property
    def public(self) -> PublicKey:
        return PublicKey(Ed25519PrivateKey.from_private_bytes(self.raw).public_key().public_bytes_raw())

    def sign(self, purpose: Purpose, message: bytes) -> str:
        return Ed25519PrivateKey.from_private_bytes(self.raw).sign(_framed(purpose, message)).hex()


def parse_public_keys(text: str) -> tuple[PublicKey, ...]:
    """Reads keys that are separated by commas or white space. Only a blank text has no keys."""
    if _SECRET in text:
        raise BadKey(f"This holds a signing key, which only the bot may have. A public key starts with {_PUBLIC}.")
    words = _words(text) or ([text] if text.strip() else [])
    return tuple(PublicKey(_decode(word, _PUBLIC, f"Public key {number}")) for number, word in enumerate(words, 1))


def is_signed(keys: Iterable[PublicKey], purpose: Purpose, message: bytes, signature: str) -> bool:
    return any(key.verifies(purpose, message, signature) for key in keys)


def _framed(purpose: Purpose, message: bytes) -> bytes:
    return f"sectionbot {purpose}\0".encode() + message


def _words(text: str) -> list[str]:
    """People paste keys with the variable's name, with quotes, or as a list in brackets."""
    values = re.sub(rf"(export\s+)?({SIGNING_KEY_VARIABLE}|{PUBLIC_KEYS_VARIABLE})\s*=", " ", text)
    return re.findall(r"""[^\s,;"'\[\]\ufeff]+""", values)


def _decode(word: str, prefix: str, name: str) -> bytes:
    if not re.fullmatch(f"{prefix}[0-9a-fA-F]{{64}}", word):
        raise BadKey(f"{name} must be {prefix} and 64 hex digits, as `sectionbot keygen` prints it.")
    return bytes.fromhex(word.removeprefix(prefix))

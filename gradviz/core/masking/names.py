"""Whether a name announces a secret, and whether the value that it is given is one."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache

MASK = "***"
Span = tuple[int, int]

# Every name that announces a secret holds one of these, so most text needs no closer look.
HINT = re.compile(r"pass|pw|secret|token|key|auth|cred|cookie|bearer|login|sig|pat\b|code|jwt|webhook", re.I)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_CERTAIN = re.compile(
    r"(password|passwd?|pword|passphrase|passcode|secret|credential|authorization|cookie"
    r"|(api|access|auth|secret|private)(key|token))s?$|^(creds|pwd)$"
)
_OF_ACCESS = re.compile(
    r"api|access|auth|oauth|bearer|refresh|session|security|private|account|app|bot|client|consumer|deploy"
    r"|admin|master|service|subscription|license|licence|encryption|signing|ssh|sas|jwt|db|database|smtp"
    r"|aws|azure|gcp|hf|hub|huggingface|github|gh|gitlab|slack|wandb|comet|neptune|kaggle|openai|anthropic"
)
_JOINED = re.compile(rf"({_OF_ACCESS.pattern}|my)(key|token|pass|pwd?)")  # As in `dbpass`.
_OF_A_SWEEP = re.compile(
    r"forward|backward|fwd|bwd|first|second|last|single|multi|one|two|low|high|band|per|n|num"
)
# These say which secret it is, or in what form, and may follow its name.
_WHICH = re.compile(r"v|val|value|str|string|prod|production|dev|staging|test|old|new|default")
_OF_TEXT = re.compile(
    r"pad|padding|eos|bos|sos|unk|unknown|oov|cls|class|sep|mask|masked|start|end|stop|begin|blank|special"
    r"|max|min|num|n|per|next|last|first|prev|current|new|input|output|target|predicted|sampled|empty|null"
)
# `password_file` says where a secret is, and `secret_dim` is a size.
_ABOUT = re.compile(
    r"(file|filename|path|dir|folder|name|url|uri|endpoint|env|var|column|col|field|label|type|mode|method"
    r"|format|length|len|size|dim|count|num|bit|rate|weight|loss|shape|layer|model|encoder|decoder|image|net"
    r"|prompt|error|exception|warning|required|enabled|timeout|embedding|kernel|bias|sock|pattern|regex)s?"
)
_NO_VALUE = re.compile(
    r"none|null|nil|true|false|\W*|\$?\{[^{}]*\}|%s|%\(\w+\)s|(?-i:\$[A-Z_]+)"
    r"|(bearer|basic|token) (\{[^{}]*\}|%s|\*+)?",
    re.IGNORECASE,
)
_SPECIAL_TOKEN = re.compile(r"<[^<>]*>|\[[A-Z_]*\]")
_SMALL_NUMBER = re.compile(r"[-+]?(\d{1,5}|\d*\.\d+|\d+(\.\d*)?e[-+]?\d{1,3})")
_IRREGULAR = re.compile(
    r"[A-Z]{5}|[A-Za-z]\d{3}|\d{3}[A-Za-z]|\d{8}|\d[A-Za-z]{1,8}\d{1,8}[A-Za-z]|(?:[a-z]{1,2}[A-Z]{1,3}){3}"
    r"|\d[A-Za-z]{3}|[a-z]{20}|(?i:secret|passw)"
)


class Secrecy(IntEnum):
    NONE = 0
    POSSIBLE = 1  # `key`: most often a dictionary's, so only a value that is no ordinary word counts.
    LIKELY = 2  # `token`: any value but a small number.
    CERTAIN = 3


@lru_cache(maxsize=4096)
def secrecy(name: str) -> Secrecy:
    if len(name) > 100 or not HINT.search(name):
        return Secrecy.NONE
    words = [word.lower() for word in _WORD.findall(name)]
    while words[1:] and _WHICH.fullmatch(words[-1]) and words[-2] != "key":  # Attention has a `key_value`.
        words.pop()
    if not words or _ABOUT.fullmatch(words[-1]):
        return Secrecy.NONE
    if name.startswith("-") and words[0] in ("use", "no", "with"):  # A switch, which takes no value.
        return Secrecy.POSSIBLE
    if any(_CERTAIN.search(word) or _JOINED.fullmatch(word) for word in words):
        return Secrecy.CERTAIN
    pairs = list(zip(["", *words], words, strict=False))
    before, last = pairs[-1]
    for first, second in pairs:
        if second in ("key", "token", "pass", "pw", "pat", "signature") and _OF_ACCESS.fullmatch(first):
            return Secrecy.CERTAIN
    if last == "token":
        return Secrecy.NONE if _OF_TEXT.fullmatch(before) else Secrecy.LIKELY
    if last == "pass" and (name == "PASS" or (before and not _OF_A_SWEEP.fullmatch(before))):
        return Secrecy.LIKELY
    if (
        last in ("auth", "bearer", "pw", "jwt", "webhook")
        or name.lower() in ("--key", "--pass")
        or name.startswith("TOKEN_")
    ):
        return Secrecy.LIKELY
    if last in ("keys", "tokens"):
        return Secrecy.LIKELY if _OF_ACCESS.fullmatch(before) else Secrecy.NONE
    return Secrecy.POSSIBLE if last in ("key", "pass") or words[0] == "token" else Secrecy.NONE


def is_secret(level: Secrecy, value: str) -> bool:
    if level is Secrecy.NONE or _NO_VALUE.fullmatch(value):
        return False
    if level is Secrecy.POSSIBLE:
        return is_irregular(value)
    return level is Secrecy.CERTAIN or not (_SMALL_NUMBER.fullmatch(value) or _SPECIAL_TOKEN.fullmatch(value))


def is_irregular(value: str) -> bool:
    """Whether it is unlike the words and numbers that name columns, layers and files."""
    if len(value) < 8 or " " in value or _SMALL_NUMBER.fullmatch(value):
        return False
    return bool(_IRREGULAR.search(value[:200]))

"""Splits what the user typed into words, as a shell would."""

from __future__ import annotations

import os
import shlex

from gradviz.core.errors import InputError


def split_words(text: str, what: str) -> list[str]:
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if os.name == "nt":
        words.escape = ""  # There a backslash separates folders.
    try:
        return list(words)
    except ValueError as error:
        raise InputError(f"{what}: {str(error).lower()}.") from None

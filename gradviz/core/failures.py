"""Turns a framework's exception, often pages long, into one plain message."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from gradviz.core.errors import ErrorCode, InputError

_LONGEST_CAUSE = 500
_DECORATION = re.compile(r"\x1b\[[0-9;]*m|\{\{function_node [^}]*\}\}|\[\[.*?\]\]|\[Op:\w+\]")
_DETAILS = re.compile(
    r"(Arguments|Call arguments) received by|Full object config|The op is created at|Hint: If you want"
)
# Keras, AutoGraph and the graph executor each put the real cause after a preamble.
_PREAMBLE = re.compile(r"Exception encountered: |in user code:|Graph execution error:|Detected at node .*")


def describe_failure(error: BaseException) -> str:
    text = _DECORATION.sub("", str(getattr(error, "message", None) or error))
    text = _DETAILS.split(_PREAMBLE.split(text)[-1])[0]
    lines = re.sub(r'^ *File ".*\n(?: {4,}.*\n)?', "", text, flags=re.MULTILINE).split()
    cause = " ".join(lines).rstrip(". ") or type(error).__name__
    return cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:_LONGEST_CAUSE]}…"


@contextlib.contextmanager
def as_input_error(opening: str, advice: str = "", code: ErrorCode = "bad_input") -> Iterator[None]:
    """Frameworks raise every kind of exception on a user's file, data or code."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{opening}: {describe_failure(error)}. {advice}".strip(), code) from error

"""The refusal of a file that would run code or touch other files."""

from __future__ import annotations

from collections.abc import Iterable

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_names


class NeedsTrust(InputError):
    """`hazards` has one line for each thing that would run, for a consent dialog."""

    def __init__(self, subject: object, hazards: Iterable[str]) -> None:
        self.hazards = list(hazards)
        super().__init__(f"{subject} {describe_hazards(self.hazards)}", "needs_trust")


def describe_hazards(hazards: list[str]) -> str:
    return (
        f"would run code or touch other files: {format_names(hazards)}. "
        "If you trust whoever made it, pass --trust."
    )

"""Asks before anything that is stored in a model file runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QWidget

from gradviz.ui.widgets import show_message

_MOST_LISTED = 10
_LONGEST_LINE = 160


def ask_consent(parent: QWidget, title: str, hazards: Sequence[str], trusted: Callable[[], object]) -> None:
    lines = [f"•  {_one_line(hazard)}" for hazard in hazards]
    listed = lines[:_MOST_LISTED]
    if len(lines) > len(listed):
        listed.append(f"and {len(lines) - len(listed):,} more, under Show Details")
    text = "\n\n".join(
        (
            f"{_one_line(title)} would run code or touch other files:",
            "\n".join(listed),
            "None of it has run. It could do anything that you can do on this machine, "
            "so go on only if you trust whoever made the file.",
        )
    )
    box = show_message(parent, text, {"Trust It and Run Its Code": trusted}, "Trust This File?")
    if len(lines) > _MOST_LISTED:
        box.setDetailedText("\n".join(lines))


def _one_line(text: str) -> str:
    """The file chooses the names, and must not be able to push the list out of sight with them."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}…"

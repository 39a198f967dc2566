"""Lets two runs be compared whose models are called differently, as by two releases of gradviz.

Where two models' variables collide, the second model's name is put before them.
"""

from __future__ import annotations

import copy
import re
from dataclasses import replace

from gradviz.recording.reader import Recording, Stream


def with_names_of(recording: Recording, other: Recording) -> Recording:
    """A view of the recording in which such variables have the names that they have in the other."""
    names: dict[str, str] = {}
    for own, theirs in zip(recording.streams, other.streams, strict=False):
        names |= _renamed(own, theirs)
    if not names or not {variable.name for variable in recording.variables}.isdisjoint(names.values()):
        return recording
    view = copy.copy(recording)
    view.variables = [
        replace(variable, name=names.get(variable.name, variable.name)) for variable in recording.variables
    ]
    view.streams = [
        replace(
            stream,
            variables=tuple(
                replace(variable, name=names.get(variable.name, variable.name))
                for variable in stream.variables
            ),
        )
        for stream in recording.streams
    ]
    view.findings = [
        replace(finding, variables=tuple(names.get(name, name) for name in finding.variables))
        for finding in recording.findings
    ]
    return view


def _renamed(own: Stream, theirs: Stream) -> dict[str, str]:
    """Empty unless the streams hold the same variables, apart from a first scope."""
    if [variable.shape for variable in own.variables] != [variable.shape for variable in theirs.variables]:
        return {}
    pairs = zip(own.variables, theirs.variables, strict=True)
    names = {own.name: other.name for own, other in pairs if own.name != other.name}
    is_same_model = all(
        _is_model(old, own) and _is_model(new, theirs) and _inside_model(old) == _inside_model(new)
        for old, new in names.items()
    )
    return names if is_same_model else {}


def _is_model(name: str, stream: Stream) -> bool:
    """Whether a name starts with the stream's, which may have got a number to make it unique."""
    return name.startswith((f"{stream.name}/", f"{_unnumbered(stream.name)}/"))


def _inside_model(name: str) -> str:
    return _unnumbered(name.partition("/")[2])


def _unnumbered(name: str) -> str:
    return re.sub(r"_\d+$", "", name)

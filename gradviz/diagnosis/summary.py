"""What leads and ends a verdict: whether each stream learns, and what was checked."""

from __future__ import annotations

from gradviz.core.formatting import format_count, format_names
from gradviz.core.quantities import TERM_LOSS
from gradviz.diagnosis import non_finite
from gradviz.diagnosis.evidence import is_long_enough
from gradviz.diagnosis.learning import in_words
from gradviz.diagnosis.rules import RULES
from gradviz.recording.reader import Recording, Stream

_MOST_STREAMS = 4


def learning_lines(recording: Recording) -> list[str]:
    """One for each of the longest streams that have weights. A recording of format 1 has none."""
    streams = sorted(
        (stream for stream in recording.streams if "learning" in stream.info),
        key=lambda stream: -stream.steps,
    )

    def line(stream: Stream) -> str:
        subject = f" ({stream.name})" if len(streams) > 1 else ""
        return (
            f"{in_words(stream.info['learning'])}{subject}. {stream.info.get('learning_reason', '')}".strip()
        )

    return [*map(line, streams[:_MOST_STREAMS])]


def checks_made(recording: Recording) -> list[tuple[str, str]]:
    """Each with a label."""
    is_long = is_long_enough(recording.steps, recording.complete)
    rules = [rule for rule in (non_finite.RULE, *RULES) if is_long or "many steps" not in rule.needs]
    if not any("baseline" in stream.info for stream in recording.streams):
        rules = [rule for rule in rules if rule is not RULES[-1]]
    found = [("On every step", ", ".join(["None gradients", *(rule.checks for rule in rules)]))]
    inside = dict.fromkeys(check for stream in recording.streams for check in stream.info.get("checked", ()))
    if count := examined_steps(recording):
        found.append((f"Inside {format_count(count, 'step')}", ", ".join(inside)))
    return found + [("Not examined", reason) for reason in unexamined(recording)]


def checks_in_short(recording: Recording) -> str:
    count, inside = (
        examined_steps(recording),
        {check for stream in recording.streams for check in stream.info.get("checked", ())},
    )
    said = f"Checked on every step: {checks_made(recording)[0][1]}."
    if count:
        said += (
            f" Checked inside {format_count(count, 'step')}: {len(inside)} faults of the loss, the gradient "
            "and the update."
        )
    return said


def examined_steps(recording: Recording) -> int:
    return sum(len(recording.samples(stream, TERM_LOSS).steps) for stream in recording.streams)


def unexamined(recording: Recording) -> list[str]:
    """Sentences on what was skipped, and why."""
    by_reason: dict[str, list[str]] = {}
    for stream in recording.streams:
        if reason := stream.info.get("unexamined"):
            by_reason.setdefault(reason, []).append(stream.name)
    return [f"In {format_names(names, 3)}, {reason}." for reason, names in by_reason.items()]

"""The engine words its messages for the command line. In the window, they name its controls instead."""

from __future__ import annotations

import re

_FIELDS = {
    "--batch-size": "Batch size",
    "--capture": "Capture to",
    "--clip-global-norm": "Clip bound",
    "--clip-norm": "Clip bound",
    "--clip-value": "Clip bound",
    "--code": "Custom layers",
    "--data": "Data",
    "--decay-rate": "Decay rate",
    "--decay-steps": "Decay steps",
    "--device": "Device",
    "--drop": "Columns",
    "--encoding": "Encoding",
    "--examine": "Examine",
    "--header": "Header",
    "--learning-rate": "Learning rate",
    "--loss": "Loss",
    "--objective": "Objective",
    "--optimizer": "Optimizer",
    "--out": "Record to",
    "--pixel-range": "Pixel values",
    "--save": "Save model",
    "--seed": "Seed",
    "--sheet": "Sheet",
    "--signature": "Signature",
    "--steps": "Steps",
    "--target": "Label column",
    "--train-op": "Train op",
    "--trials": "Test fixes",
    "--wrt": "With respect to",
}
_SWITCHES = {
    "--deep": "Trace numerics op by op",
    "--overwrite": "Replace earlier outputs",
    "--skip-missing": "Skip rows with a missing value",
    "--staircase": "Decay in stairs",
    "--tf1": "Written for TensorFlow 1",
    "--xla": "Compile with XLA",
}
CONTROLS = _FIELDS | _SWITCHES
# A flag inside a path or in quotes is the user's own text.
_START, _END = r"(?<![^\s(])", r"(?![\w=/-]|\.\w)"
_FIELD, _SWITCH = (f"{_START}({'|'.join(flags)}){_END}" for flags in (_FIELDS, _SWITCHES))
_PHRASES = (
    (r"with: gradviz run --tf1 .*?\. Or use", "by ticking --tf1. Or use"),
    (r"with --feed (\S+)=X", r"in the field “\1”"),
    (rf"{_START}--feed{_END}", "A placeholder's field"),
    (r"pass --trust\b", "open it again and choose “Trust It and Run Its Code”"),
    (r", or --trust to", ", or trust it, to"),
    (r"Pass a --code FILE\.py", "Choose a code file"),
    (r"pass --code FILE\.py", "choose a code file"),
    (r"--code FILE\.py", "the file in --code"),
    (r"--device mirrored", "the device “mirrored”"),
    (r"No --data was given", "No data was chosen"),
    (r"Pass data with", "Open a model, and choose the data in"),
    (r"--header yes or --header no", "--header yes or no"),
    (r"([Pp])ass (--loss|--header) (\w+(?: or no)?)", r"\1ick \3 in \2"),
    (r"(--drop|--pixel-range) (?:COLUMN|LOW:HIGH)", r"\1"),
    (rf"pass (?={_SWITCH})", "tick "),
    (rf"Pass (?={_SWITCH})", "Tick "),
    (rf"Leave out (?={_SWITCH})", "Untick "),
    (rf"with (?={_SWITCH})", "after ticking "),
    (rf"with (?={_FIELD})", "in "),
    (rf"Pass (?=(an?|another|a smaller)? ?{_FIELD})", "Choose "),
    (rf"pass (?={_FIELD})", "choose "),
    (r"Pass (?=one of them|a folder of)", "Choose "),
)


def in_window_words(text: str) -> str:
    if "--" not in text:
        return text
    for phrase, replacement in _PHRASES:
        text = re.sub(phrase, replacement, text)
    return re.sub(f"{_FIELD}|{_SWITCH}", lambda flag: f"“{CONTROLS[flag[0]]}”", text)

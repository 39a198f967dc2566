import math
import subprocess
import sys

import numpy as np
import pytest

from gradviz.core.breakpoints import Breakpoint
from gradviz.core.findings import Finding
from gradviz.core.inspection import Answer
from gradviz.core.options import TrainOptions
from gradviz.diagnosis.outcome import Outcome
from gradviz.messages.encoding import decode, encode
from gradviz.messages.replies import Finished, Inspected, Noted, RequestRefused
from gradviz.messages.requests import ChangeSettings, Quit, Train

FINDING = Finding("non_finite", "error", "NaN.", "Fix it.", variables=("w",), source=((3, "x = 1"),))


@pytest.mark.parametrize(
    "message",
    [
        Quit(),
        Train(TrainOptions(feeds={"tuple": 0.5}, wrt=["x"]), True, (Breakpoint("step", 3),)),
        RequestRefused(ChangeSettings({"variables": ["w"], "clip_kind": None}), "No."),
        Finished("done", Outcome(3, (FINDING,), ("a gap",)), is_lost=False),
        Noted("two\nlines, é and a file's \udcff"),
    ],
    ids=lambda message: type(message).__name__,
)
def test_a_message_is_one_line_and_arrives_with_its_types(message):
    line = encode(message)
    assert b"\n" not in line and decode(line) == message


def test_arrays_and_numbers_that_are_not_finite_arrive():
    cells = np.array([[1, np.nan, 3], [4, 5, -np.inf]], np.float32).T
    answer = decode(encode(Inspected(Answer(cells=cells, totals={"norm": math.inf})))).answer
    np.testing.assert_array_equal(answer.cells, cells, strict=True)
    assert answer.totals == {"norm": math.inf} and answer.marks.shape == (0, 0)


def test_other_types_are_refused_at_both_ends():
    with pytest.raises(TypeError, match="set"):
        encode(ChangeSettings({"variables": {"w"}}))
    with pytest.raises(TypeError, match="own dataclasses"):
        decode(b'{"fractions:Fraction": [1, 2]}')


def test_a_script_is_asked_for_before_numpy_is_imported():
    program = """
import sys
from gradviz.core.options import ScriptOptions
from gradviz.messages import channel, encoding, replies, requests
for message in (requests.RunScript(ScriptOptions()), replies.Noted("")):
    encoding.decode(encoding.encode(message))
sys.exit("numpy" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)

"""A trial is scored on examples that it did not train on."""

from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gradviz.engine.examine.trial_data import TrialData

GRAPH = SimpleNamespace(input_ops=("Placeholder", "Placeholder", "Placeholder"), inputs=("x", "y", "rate"))


def batches_of(rows):
    return [[np.array(one)[:, None] * 1.0, -np.array(one), np.array(0.5)] for one in rows]


def examples(batches):
    return {row for batch in batches for row in batch[1].tolist()}


@given(st.lists(st.lists(st.integers(0, 40), min_size=3, max_size=3), min_size=1, max_size=30))
def test_no_example_is_both_trained_on_and_scored(rows):
    data = TrialData.of(GRAPH, batches_of(rows))
    assert data.trained
    assert data.scored
    assert examples(data.trained).isdisjoint(examples(data.scored)) == data.is_held_out
    for inputs, targets, rate in (*data.trained, *data.scored):
        assert (inputs[:, 0].tolist(), rate) == ((-targets).tolist(), 0.5)


def test_one_batch_is_scored_on_itself():
    assert not TrialData.of(GRAPH, batches_of([[1, 2, 3]] * 5)).is_held_out

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradviz.core.errors import InputError
from gradviz.engine.data import synthetic
from gradviz.engine.data.fitting import check_tokens, fit_input, fit_target
from gradviz.engine.data.npz import INPUT_NAMES, check_lengths, match_arrays, read_npz
from gradviz.engine.data.source import ArraySource
from gradviz.engine.model.ports import Input, Output


@given(examples=st.integers(1, 20), size=st.integers(1, 25), seed=st.integers(0, 9))
def test_a_batch_depends_only_on_seed_and_step_and_epochs_hold_each_example_once(examples, size, seed):
    rows = np.arange(examples)
    source = ArraySource([rows], [-rows], size, seed, shuffle=True)
    batches = [source.batch(step) for step in range(examples)]
    epochs = np.concatenate([batch.inputs[0] for batch in batches]).reshape(-1, examples)
    assert (np.sort(epochs) == rows).all()
    for step in reversed(range(examples)):
        np.testing.assert_array_equal(source.batch(step).targets[0], -batches[step].inputs[0])


def test_shuffling_follows_the_seed_or_is_off():
    def second_batch(seed, shuffle):
        return list(ArraySource([np.arange(10)], [], 6, seed, shuffle).batch(1).inputs[0])

    assert second_batch(0, False) == [6, 7, 8, 9, 0, 1]
    assert second_batch(0, True) != second_batch(1, True)


def test_arrays_are_matched_by_name_and_then_by_custom():
    assert match_arrays(["x", "input/x"], ["input/x:0"], INPUT_NAMES, "input") == ["input/x"]
    assert match_arrays(["X_test", "X_train"], ["image"], INPUT_NAMES, "input") == ["X_train"]
    assert match_arrays(["b", "a"], ["a", "b"], INPUT_NAMES, "input") == ["a", "b"]
    with pytest.raises(InputError, match=r"no array for the input 'a'.*holds 'x' and 'b'"):
        match_arrays(["x", "b"], ["a", "b"], INPUT_NAMES, "input")


def test_bad_files_get_a_message(tmp_path):
    path = tmp_path / "data.npz"
    with pytest.raises(InputError, match="no such file"):
        read_npz(path)
    np.savez(path, x=np.array([{}]))
    with pytest.raises(InputError, match="Object arrays"):
        read_npz(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"not a whole \.npz"):
        read_npz(path)


def test_only_a_last_axis_of_one_is_added_or_dropped():
    assert fit_input("x", np.zeros((5, 4, 4)), Input("in", (None, 4, 1), "float32")).shape == (5, 4, 4, 1)
    assert fit_target("y", np.zeros(5), Output("out", (1,)), "values").shape == (5, 1)
    assert fit_target("y", np.zeros((5, 1)), Output("out", (3,)), "labels").shape == (5,)
    assert fit_target("y", np.array([-1, 2]), Output("out", (3,)), "labels", ignored=-1).shape == (2,)


@pytest.mark.parametrize(
    ("check", "mentions"),
    [
        (lambda: fit_input("x", np.zeros((5, 3)), Input("in", (4,), "float32")), "5×3, but .* 5×4"),
        (lambda: fit_input("x", np.array([[0.5]]), Input("in", (1,), "int32")), "whole numbers"),
        (lambda: fit_input("x", np.array([["a"]]), Input("in", (1,), "float32")), "real numbers"),
        (lambda: check_tokens("x", np.array([[0, 9]]), Input("in", (2,), "int32", 9)), "0 to 9, .* 0 to 8"),
        (lambda: fit_target("y", np.zeros((5, 3)), Output("out", (1,)), "values"), "5×3, but .* 5×1"),
        (lambda: fit_target("y", np.zeros(5), Output("out", (3,)), "one_hot"), "--loss sparse_categorical"),
        (lambda: fit_target("y", np.eye(3), Output("out", (3,)), "labels"), "--loss categorical"),
        (lambda: fit_target("y", np.array([1, 3]), Output("out", (3,)), "labels"), "1 to 3, .* 0 to 2"),
        (lambda: fit_target("y", np.array([1, np.nan]), Output("out", (3,)), "labels"), "NaN"),
        (lambda: check_lengths({"x": np.zeros(3), "y": np.zeros(2)}), "'x' has 3, 'y' has 2"),
        (lambda: check_lengths({"x": np.zeros((0, 2))}), "no examples"),
        (lambda: synthetic.count_examples([(10**6, 10**6)], 2), "limit"),
    ],
)
def test_data_that_does_not_fit_is_refused(check, mentions):
    with pytest.raises(InputError, match=mentions):
        check()


def test_synthetic_targets_fit_their_loss_and_follow_from_the_inputs():
    random = np.random.default_rng(0)
    x = synthetic.make_input(Input("in", (4,), "float32"), 500, random)
    output = Output("out", (3,))
    assert set(synthetic.make_target([x], output, "labels", random)) == {0, 1, 2}
    assert (synthetic.make_target([x], output, "one_hot", random).sum(axis=1) == 1).all()
    assert set(synthetic.make_target([x], output, "binary", random).flat) == {0, 1}
    values = synthetic.make_target([x], output, "values", random)
    assert np.linalg.lstsq(np.c_[x, np.ones(500)], values, rcond=None)[1].max() < 1e-6
    assert set(synthetic.make_input(Input("in", (4,), "float32", tokens=3), 50, random).flat) == {0, 1, 2}

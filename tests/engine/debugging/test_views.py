"""Slices, cells and snapshots, without a model."""

import numpy as np
import pytest

from gradviz.core.inspection import CLIPPED, NON_FINITE, Plane, Query
from gradviz.engine.debugging.snapshots import MOST_SNAPSHOTS, Snapshots
from gradviz.engine.debugging.views import Values, Viewer

BLOCK = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)


def look(array, bound=None, **fields):
    viewer = Viewer(lambda quantity: ["w"], lambda quantity, name: Values(np.asarray(array), bound))
    return viewer.answer(Query("weights", **fields))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", BLOCK.reshape(24, 5)),
        ("[1, :, :, -1]", BLOCK[1, :, :, -1]),
        ("..., 2", BLOCK[..., 2].reshape(6, 4)),
        ("0, ::-1, 1:3,", BLOCK[0, ::-1, 1:3].reshape(6, 5)),
        ("1, 2, 3, 4", [[119]]),
    ],
)
def test_any_rank_is_sliced_as_by_numpy(text, expected):
    cells, plane = look(BLOCK, slice=text).cells, Plane.of(BLOCK.shape, text)
    np.testing.assert_array_equal(cells, expected)
    assert all(BLOCK[plane.index(*place)] == value for place, value in np.ndenumerate(cells))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("2", "from 0 to 1"), ("0,0,0,0,0", "5 axes"), ("x", "'x'"), ("::0", "'::0'"), ("5:", "leaves nothing")],
)
def test_a_bad_slice_is_explained(text, cause):
    assert cause in look(BLOCK, slice=text).problem


def test_only_the_view_comes_back_and_no_extreme_or_mark_is_lost():
    array = np.full((1000, 900), 0.5, np.float32)
    array[999, 0], array[3, 899], array[500, 450] = -7, np.nan, 2
    answer = look(array, 3, most=(10, 9))
    assert answer.cells.shape == (10, 9) and (answer.cells[9, 0], answer.cells[5, 4]) == (-7, 2)
    assert (answer.marks[9, 0], answer.marks[0, 8], np.count_nonzero(answer.marks)) == (
        CLIPPED,
        NON_FINITE,
        2,
    )
    assert (answer.totals["clipped"], answer.totals["non_finite"], answer.totals["low"]) == (1, 1, -7)
    finite = array[np.isfinite(array)].astype(float)
    assert [answer.totals["mean"], answer.totals["norm"]] == pytest.approx(
        [finite.mean(), np.linalg.norm(finite)]
    )
    assert look(array, rows=(500, 502), columns=(450, 451)).cells.tolist() == [[2], [0.5]]


def test_a_histogram_counts_every_finite_element():
    array = np.random.default_rng(0).normal(size=500)
    _, counts, clipped = look([*array, np.inf], 1, view="histogram").cells
    np.testing.assert_array_equal(counts, np.histogram(array, len(counts))[0])
    assert clipped.sum() == (abs(array) > 1).sum()
    assert look([-1.7e308, 1.7e308], view="histogram").cells[1].sum() == 2
    assert look(np.float32(3), view="histogram").cells.tolist() == [[3], [1], [0]]


def test_text_and_nothing():
    assert look([[b"a"], [b"\xff"]], view="table").texts == [["a", "\ufffd"]]
    assert "text" in look(["a"]).problem and "no elements" in look(np.empty((0, 3))).problem


@pytest.mark.parametrize(("budget", "count"), [(999, 0), (1000, 1), (12_500, 12), (10**9, MOST_SNAPSHOTS)])
def test_snapshots_keep_to_their_budget_and_thin_out_with_age(budget, count):
    store = Snapshots(budget)
    for number in range(0, 5000, 10):
        store.add(number, "run", number, lambda: {"w": np.zeros(125)}, None)
    numbers = [one.number for one in store.kept]
    assert (len(numbers), store.bytes_each) == (count, 1000)
    if count > 1:
        assert (numbers[0], numbers[-2:]) == (0, [4980, 4990])


def test_a_ranking_has_nan_first_and_then_the_largest():
    places, values = look([1.0, 5.0, np.nan, 3.0, 4.0], view="ranking", most=(3, 1)).cells
    np.testing.assert_array_equal([places, values], [[2, 1, 4], [np.nan, 5, 4]])


def test_images_span_black_to_white_and_mark_a_nan():
    images = np.array([[[-1, 0, 1]], [[1, np.nan, -1]]], np.float32)[..., None]
    answer = look(images, view="images")
    assert answer.cells[0, 0].tolist() == [[0] * 3, [128] * 3, [255] * 3]
    assert answer.marks[1].tolist() == [[0, NON_FINITE, 0]]
    assert "no batch of images" in look(BLOCK, view="images").problem
    assert look(BLOCK, view="images", slice="..., 2").cells.shape == (2, 3, 4, 3)

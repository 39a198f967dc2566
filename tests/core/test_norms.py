import numpy as np
import pytest

from gradviz.core.norms import total_norm, total_norm_of_groups, total_norm_of_known


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_a_total_neither_overflows_nor_underflows(scale):
    norms = np.array([3, 4, 12]) * scale
    np.testing.assert_allclose(total_norm(norms), 13 * scale)
    np.testing.assert_allclose(total_norm_of_groups(norms, np.array([0, 2])), [5 * scale, 12 * scale])


def test_empty_cells_are_left_out():
    steps = np.array([[3, np.nan, 4], [np.nan] * 3, [np.inf, np.nan, 1]])
    np.testing.assert_array_equal(total_norm_of_known(steps), [5, np.nan, np.inf])

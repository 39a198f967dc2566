import numpy as np
import pytest

from gradviz.core.progress import unheard
from gradviz.core.statistics import Status
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.report.digest import digests, notable
from tests.report import samples


def test_bins_keep_every_extreme_inside_the_range_and_none_outside(tmp_path):
    norms = np.random.default_rng(1).uniform(1, 2, (300, 900)).astype(np.float32)
    norms[7, [100, 801]], norms[7, 512], norms[8, 255] = 1e9, 50, np.nan
    path = samples.plain(tmp_path / "run.gradviz", {f"v{index}": row for index, row in enumerate(norms)})
    with Recording(path) as recording:
        [digest] = digests(recording, ReportSelection(start=101, stop=801), unheard, most_bins=100)
    bins = norms[:, 101:801].reshape(300, 100, 7)
    np.testing.assert_array_equal(digest.norms.high.T, np.nanmax(bins, axis=2))
    np.testing.assert_array_equal(digest.norms.low.T, np.nanmin(bins, axis=2))
    total = np.linalg.norm(bins.astype(float), axis=0)
    np.testing.assert_allclose(digest.total.high[:, 0], np.nanmax(total, axis=1))
    assert np.argwhere(digest.norms.states & Status.NON_FINITE).tolist() == [[22, 8]]
    row = digest.rows[7]
    assert (row.first.norm, row.last.norm, row.highest) == (norms[7, 101], norms[7, 800], 50)
    assert digest.rows[8].state == "NaN/Inf on 1 step"
    assert {7, 8} <= {row.column for row in notable(digest.rows, 3)}


def test_totals_leave_out_none_and_survive_extreme_norms(troubled):
    generator, critic = digests(troubled, ReportSelection(), unheard)
    assert generator.total.high[:2, 0] == pytest.approx([5, 0.3])
    assert generator.total.states[:, 0].tolist() == [Status.OK] * 2 + [Status.NON_FINITE] * 2
    assert generator.applied_total.high[0, 0] == pytest.approx(1)
    assert generator.applied_total.states[1, 0] == Status.ABSENT
    np.testing.assert_array_equal(generator.loss.high[:, 0], [2, -1, np.nan, 0])
    np.testing.assert_array_equal(critic.total.high[:, 0], [1e-200, np.nan, 1e200])

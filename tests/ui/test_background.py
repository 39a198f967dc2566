import gc
import itertools
from types import SimpleNamespace

import pytest

from gradviz.ui.state import background


@pytest.mark.parametrize(("share", "rests"), [(0.0, 0), (1.0, 25)])
def test_work_rests_only_beside_a_busy_window_and_never_for_good(monkeypatch, share, rests):
    slept, now, used = [], itertools.count(), itertools.count()
    clocks = SimpleNamespace(
        monotonic=lambda: next(now),
        process_time=lambda: next(used) * 2 * share,
        thread_time=lambda: 0,
        sleep=slept.append,
    )
    monkeypatch.setattr(background, "time", clocks)
    before = list(gc.callbacks)
    gc.collect()
    with background.giving_way():
        gc.collect()
    assert (len(slept), gc.callbacks) == (rests, before)

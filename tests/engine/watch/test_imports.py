import gc
import importlib
import sys

import pytest

from gradviz.engine.watch.imports import ImportWatch


@pytest.mark.parametrize("is_enabled", [True, False])
@pytest.mark.parametrize("ending", ["", "raise ImportError"])
def test_an_import_leaves_the_collector_as_the_program_set_it(tmp_path, monkeypatch, is_enabled, ending):
    (tmp_path / "awaited.py").write_text(ending)
    monkeypatch.syspath_prepend(tmp_path)
    heard, frozen = [], gc.get_freeze_count()
    watch = ImportWatch(["awaited"], heard.append)
    watch.start()
    if not is_enabled:
        gc.disable()
    try:
        importlib.import_module("awaited")
    except ImportError:
        assert ending
    finally:
        after = gc.isenabled(), bool(gc.get_freeze_count())
        gc.enable()
        watch.stop()
        sys.modules.pop("awaited", None)
    assert (after, heard) == ((is_enabled, bool(frozen)), [] if ending else ["awaited"])

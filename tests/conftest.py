import gc
import os
import signal
import threading
import time

import pytest
from hypothesis import settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("GRADVIZ_STRICT", "1")  # A hook that fails raises, instead of leaving a note.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


_THREAD_GRACE_SECONDS = 10  # An engine that was dismissed may take five to end.


@pytest.fixture(autouse=True, scope="module")
def short_collections():
    """TensorFlow keeps millions of objects for good. Walking them again and again would take minutes."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def no_leaked_threads():
    """Fail a test whose threads outlive it and its fixtures."""
    before = set(threading.enumerate())
    yield
    # A dummy stands for a thread of TensorFlow's or Qt's that once ran Python code.
    new = [one for one in set(threading.enumerate()) - before if not isinstance(one, threading._DummyThread)]
    deadline = time.monotonic() + _THREAD_GRACE_SECONDS
    for thread in new:
        thread.join(max(0, deadline - time.monotonic()))
    if leaked := sorted(thread.name for thread in new if thread.is_alive()):
        pytest.fail(f"The test left threads running: {', '.join(leaked)}")


@pytest.fixture(autouse=True)
def private_user_folders(tmp_path_factory, monkeypatch):
    """Keep tests out of the user's own settings and recordings."""
    home = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))

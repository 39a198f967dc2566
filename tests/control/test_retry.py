import signal
import sys

import pytest

from gradviz.control.retry import CrashRetry, set_aside


@pytest.fixture(autouse=True)
def onednn_on(monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_only_a_native_crash_with_onednn_on_is_retried_and_only_once(monkeypatch):
    retry = CrashRetry()
    assert not any(retry.take(status) for status in (0, 1, -signal.SIGKILL, -signal.SIGTERM))
    assert retry.environment == {}
    assert retry.take(-signal.SIGABRT) and retry.environment == {"TF_ENABLE_ONEDNN_OPTS": "0"}
    assert not retry.take(-signal.SIGSEGV)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    assert not CrashRetry().take(-signal.SIGSEGV)


def test_windows_crashes_are_told_from_ctrl_c(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert [CrashRetry().take(status) for status in (0xC0000005, 3, 0xC000013A, 1)] == [
        True,
        True,
        False,
        False,
    ]


def test_a_crashed_recording_is_kept_with_its_journal_under_a_free_name(tmp_path):
    for name in ("run.gradviz", "run.gradviz-journal", "run-crashed.gradviz"):
        (tmp_path / name).write_text(name)
    assert set_aside(tmp_path / "run.gradviz").endswith(str(tmp_path / "run-crashed_2.gradviz"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "run-crashed.gradviz": "run-crashed.gradviz",
        "run-crashed_2.gradviz": "run.gradviz",
        "run-crashed_2.gradviz-journal": "run.gradviz-journal",
    }

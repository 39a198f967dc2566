import signal
import sys

import pytest

from gradviz.control.retry import retry_environment, set_aside

ON, OFF = ({"TF_ENABLE_ONEDNN_OPTS": setting} for setting in "10")


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_only_a_native_crash_with_onednn_on_is_retried_and_only_once(monkeypatch):
    assert retry_environment(-signal.SIGABRT, ON | {"KEPT": "1"}) == OFF | {"KEPT": "1"}
    assert retry_environment(-signal.SIGSEGV, OFF) is None
    assert [retry_environment(status, ON) for status in (0, 1, -signal.SIGKILL, -signal.SIGTERM)] == [
        None
    ] * 4
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    assert retry_environment(-signal.SIGSEGV) is None


def test_windows_crashes_are_told_from_ctrl_c(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert [retry_environment(status, ON) for status in (0xC0000005, 3, 0xC000013A, 1)] == [
        OFF,
        OFF,
        None,
        None,
    ]


def test_a_crashed_recording_is_kept_with_its_journal_under_a_free_name(tmp_path):
    for name in ("run.gradviz", "run.gradviz-journal", "run-crashed.gradviz"):
        (tmp_path / name).write_text(name)
    assert set_aside(tmp_path / "run.gradviz") == tmp_path / "run-crashed_2.gradviz"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "run-crashed.gradviz": "run-crashed.gradviz",
        "run-crashed_2.gradviz": "run.gradviz",
        "run-crashed_2.gradviz-journal": "run.gradviz-journal",
    }

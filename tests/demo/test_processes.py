"""The demo's children end with it."""

import signal
import subprocess

import pytest

from sectionbot.demo import processes
from sectionbot.demo.airflow import LocalAirflow


def test_ctrl_c_in_the_moment_that_a_child_starts_ends_that_child(tmp_path, monkeypatch):
    children = []

    def spawn_and_be_interrupted(*_):
        children.append(child := subprocess.Popen(["sleep", "30"], start_new_session=True))
        signal.raise_signal(signal.SIGINT)
        return child

    monkeypatch.setattr(processes, "spawn", spawn_and_be_interrupted)
    monkeypatch.setattr(LocalAirflow, "command", lambda *_: "")
    # A test run in the background inherits an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            LocalAirflow(tmp_path).start()
    finally:
        signal.signal(signal.SIGINT, inherited)
    assert [child.poll() for child in children] == [-signal.SIGTERM]

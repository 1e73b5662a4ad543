"""Projects that are analysed side by side."""

import os
import signal
import time

import pytest

from graphsafe import GraphsafeError
from graphsafe.engine.workers import two_at_a_time


def test_each_job_has_a_process_of_its_own():
    assert len({*two_at_a_time(dict.fromkeys("abc", os.getpid)), os.getpid()}) == 4


def test_an_error_comes_back_as_it_was_raised():
    with pytest.raises(ZeroDivisionError):
        list(two_at_a_time({"a": lambda: 1 / 0}))


def test_a_killed_worker_ends_the_run():
    jobs = {"slow": lambda: time.sleep(600), "big": lambda: os.kill(os.getpid(), signal.SIGKILL)}
    with pytest.raises(GraphsafeError, match="analysed big was killed by signal 9"):
        list(two_at_a_time(jobs))

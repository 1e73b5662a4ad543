import os
import sys

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("HF_DATASETS_OFFLINE", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def without_pytest_options(monkeypatch):
    """A pytest that a test starts would take CI's options, and overwrite its coverage data."""
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)


@pytest.fixture(autouse=True, scope="session")
def own_cache_folder(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """TensorFlow comes late to each new Python, where the other tests can run already."""
    report = yield
    is_too_new = sys.version_info >= (3, 15)  # as in the `test` extra
    if is_too_new and report.failed and "No module named 'tensorflow'" in str(report.longrepr):
        report.outcome, report.longrepr = "skipped", (str(collector.path), 1, "needs TensorFlow")
    return report

import os

import pytest
from hypothesis import HealthCheck, settings

# The tests run in parallel, and their matrices are small.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# The same examples on every run, and no limit that depends on the machine's speed.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _strictly((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _strictly((yield), collector.config)


def _strictly(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report

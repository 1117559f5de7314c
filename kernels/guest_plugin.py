"""A pytest plugin for the guest: a line for each outcome, and each failure in full as soon as it happens."""

import pytest
from machines import BOTH


def pytest_addoption(parser):
    parser.addoption("--first-cases", action="store_true", help="of each test, one case for each backend")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--first-cases"):
        first = {}
        for item in items:
            test, _, case = item.nodeid.partition("[")
            first.setdefault((test, *(backend in case for backend in BOTH)), item)
        items[:] = first.values()


def pytest_report_teststatus(report):
    if report.when == "call" or not report.passed:
        return report.outcome, "", report.outcome.upper()  # without the letter that pytest would print
    return None


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        print(f"guest: {report.outcome} {report.nodeid} ({report.duration:.1f} s)", flush=True)
    if report.failed:
        print(report.longreprtext, report.capstderr, sep="\n", flush=True)


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(exitstatus):
    print(f"\nguest: status {int(exitstatus)}", flush=True)

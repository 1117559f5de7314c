"""A pytest plugin for the guest: a line for each outcome, and each failure in full as soon as it happens."""

import pytest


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

"""Every test in this folder runs on both ways of opening, and may leak no descriptor."""

import functools
import os

import pytest

from pathguard.guard import beneath
from support.seccomp import without_openat2


def open_descriptors():
    found = set()
    for number in os.listdir("/proc/self/fd"):
        try:
            found.add((int(number), os.readlink(f"/proc/self/fd/{number}")))
        except FileNotFoundError:  # the listing's own descriptor
            pass
    return found


@pytest.fixture(autouse=True, params=["openat2", "openat"])
def opening(request):
    """The way of opening that this test runs on."""
    beneath.kernel.usable = True
    before = open_descriptors()
    yield request.param
    beneath.kernel.usable = True
    assert not open_descriptors() - before, "the test leaked descriptors"


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """A filter cannot be removed, but it ends with its thread, so the test's body gets its own."""
    body = pyfuncitem.obj

    @functools.wraps(body)
    def filtered(**arguments):
        return without_openat2(functools.partial(body, **arguments))

    if pyfuncitem.funcargs["opening"] == "openat":
        pyfuncitem.obj = filtered
    try:
        return (yield)
    finally:
        pyfuncitem.obj = body

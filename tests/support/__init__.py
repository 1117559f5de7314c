"""Helpers that several test files share."""

import shutil

import pytest


def needs(*programs):
    """Skip where a program is missing. CI turns every skip that starts with "needs" into a failure."""
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")

"""CPython's own file tests, with their scratch files in the project, give the same results either way."""

import json
import subprocess

import pytest

PYTHON = "/usr/bin/python3"
SUITES = [
    "test_os", "test_posix", "test_shutil", "test_tempfile", "test_pathlib", "test_fileio", "test_file",
    "test_glob", "test_stat", "test_fcntl", "test_mmap", "test_filecmp", "test_genericpath", "test_posixpath",
    "test_dbm_dumb", "test_tarfile", "test_zipapp", "test_fileinput",
]  # fmt: skip
# In a user namespace, `chown` to an unmapped user gives EINVAL. The broker gives EPERM, as on the host.
PASS_ONLY_WITH_THE_BROKER = {"test.test_os.ChownFileTests.test_chown_without_permission": "ok"}
RUNNER = """
    import json, os, sys, tempfile, unittest
    tempfile.tempdir = os.environ["TMPDIR"] = os.path.abspath("scratch")
    os.makedirs(tempfile.tempdir, exist_ok=True)
    def cases(suite):
        for each in suite:
            yield from cases(each) if isinstance(each, unittest.TestSuite) else [each.id()]
    suite = unittest.defaultTestLoader.loadTestsFromName("test." + sys.argv[1])
    results = dict.fromkeys(cases(suite), "ok")
    suite.run(outcome := unittest.TestResult())
    for kind in ("skipped", "failures", "errors"):
        results |= {case.id(): f"{kind}: {why.splitlines()[-1]}" for case, why in getattr(outcome, kind)}
    json.dump(results, open("results.json", "w"))
"""
pytestmark = pytest.mark.skipif(
    subprocess.run(["env", PYTHON, "-c", "import test.test_os"], capture_output=True).returncode != 0,
    reason="needs the system Python's test suite",
)


@pytest.mark.parametrize("suite", SUITES)
def test_the_same_as_without_the_broker(either, suite):
    outcomes = []
    for broker in (False, True):
        either.open(broker=broker)
        result = either.run(either.python(RUNNER, suite))
        assert result.returncode == 0, result
        outcomes.append(json.loads((either.root / "results.json").read_text()))
    assert "ok" in outcomes[1].values()
    kinds = [{case: text.partition(":")[0] for case, text in each.items()} for each in outcomes]
    differences = {case: outcomes[1].get(case) for case, _ in kinds[0].items() ^ kinds[1].items()}
    assert differences.items() <= PASS_ONLY_WITH_THE_BROKER.items()

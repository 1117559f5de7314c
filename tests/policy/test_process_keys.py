"""The `[process]` and `[secrets]` tables."""

import pytest

from pathguard import Policy, PolicyError
from pathguard.policy.layers import Layer, gather
from support.secret_site import HIDDEN, TOKEN


@pytest.mark.parametrize(
    ("key", "given", "value"),
    [
        ("timeout", "10m", 600),
        ("timeout", "2h", 7200),
        ("timeout", "30s", 30),
        ("timeout", 0.5, 0.5),
        ("memory", "4G", 4 << 30),
        ("memory", "512M", 512 << 20),
        ("file_size", 4096, 4096),
        ("processes", 512, 512),
        ("env", ["DATABASE_URL", "NODE_*"], ("DATABASE_URL", "NODE_*")),
    ],
)
def test_values(key, given, value):
    assert getattr(Policy(**{key: given}), key) == value


@pytest.mark.parametrize("key", ["timeout", "memory", "processes", "file_size"])
@pytest.mark.parametrize(
    "given", [0, -1, True, "", "lots", "4X", "-1", float("inf"), float("nan"), [1], 10**400]
)
def test_a_bad_limit_names_its_key(key, given):
    with pytest.raises(PolicyError, match=rf"process\.{key}"):
        Policy(**{key: given})


@pytest.mark.parametrize("given", ["", "A=b", "A\0", 1])
def test_a_bad_variable_name(given):
    with pytest.raises(PolicyError, match=r"process\.env"):
        Policy(env=[given])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("A=b", "expected a table"),
        *(({name: "b"}, "not a variable's name") for name in (1, "", "A=b", "A\0")),
        *(({"A": value}, "must be a string") for value in (["b"], "b\0")),
    ],
)
def test_a_bad_assignment(given, cause):
    with pytest.raises(PolicyError, match=rf"process\.set: .*{cause}"):
        Policy(set=given)


def test_a_cache_is_named_by_its_full_path():
    with pytest.raises(PolicyError, match=r"process\.caches: 'cache' must start with / or ~/"):
        Policy(caches=["cache"])


@pytest.mark.parametrize(
    ("secrets", "cause"),
    [
        ({"T": "*"}, "cannot be for every host"),
        ({"T": ["a.example", "*:8443"]}, "cannot be for every host"),
        ({"T": "*.com"}, "cannot be for every host"),
        ({"T": []}, "needs a list of hosts"),
        ({"T": TOKEN}, "needs a list of hosts"),
        ({"T": f"{TOKEN}/x.y"}, "needs a list of hosts"),
        ({"T": "@nowhere"}, "@github"),
        ({f"{TOKEN}-": "a.example"}, "named by its variable"),
        (["T"], "expected a table"),
    ],
)
def test_a_bad_rule_for_a_secret_is_refused_and_not_quoted(secrets, cause):
    with pytest.raises(PolicyError, match=cause) as caught:
        Policy(secrets=secrets)
    assert HIDDEN not in str(caught.value)


def test_the_lowest_limit_of_any_file_holds_unless_the_caller_sets_one(project, home):
    (home / ".config/pathguard").mkdir(parents=True)
    (home / ".config/pathguard/config.toml").write_text('[process]\nmemory = "1G"\ntimeout = "1h"\n')
    (project / "pathguard.toml").write_text('[process]\nmemory = "8G"\ntimeout = "1m"\n')
    (project.parent / "pathguard.toml").write_text("[process]\nprocesses = 9\n")
    limits = map(gather(project).limit, ("memory", "timeout", "processes", "file_size"))
    assert list(limits) == [1 << 30, 60, 9, None]
    assert gather(project, Layer("Policy", Policy(memory="2G"))).limit("memory") == 2 << 30


def test_an_untrusted_file_passes_no_variables(project):
    (project / "pathguard.toml").write_text('[process]\nenv = ["*"]\n')
    layers = gather(project)
    assert layers.listed("env") == []
    assert "process.env" in layers.notices[0]

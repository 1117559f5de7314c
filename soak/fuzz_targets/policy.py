"""The policy's file and values, and what it reads in an env file."""

import io
import logging
import os
import re
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

from dotenv import dotenv_values

from fuzz_targets.harness import JSON_WORDS, fields, loaded, project, target
from pathguard import Policy, PolicyError
from pathguard.guard.api import gate_of
from pathguard.policy import files, hosts, model
from pathguard.policy.dotenv import steering_variables
from pathguard.sandbox.view import envfiles

VALUES = ['"10m"', '"1.5GiB"', '["*.pem", "!a/{b,c}"]', '["A_*"]', "[80]", '"https://u:p@a.b:1/"', "1.5"]


@target(VALUES, [*JSON_WORDS, "9" * 60, "~/", "./", "ms"])
def policy_values(_):
    def check(data):
        value = loaded(os.fsdecode(data))
        for key in model.TABLE_OF:
            try:
                policy = Policy(**{key: value})
            except PolicyError:
                continue
            assert model.from_settings(model.settings(policy)) == policy, "it does not read back"

    return check


POLICY = """[files]\nread = ["../a"]\ndeny = ["*.pem"]\nread_only = true
[process]\nenv = "A*"\ntimeout = "1m"\nmemory = 1e9\n[network]\nhosts = ["@pypi"]\nhost_ports = [80]"""


@target([POLICY, POLICY.encode("utf-16")], [*model.TABLE_OF, "nan", "-inf", "1979-05-27", "{a=1}", "[["])
def policy_file(_):
    def check(data):
        with suppress(PolicyError):
            files.parse(data, "policy.toml")

    return check


# A regular expression gives the fuzzer no edges to follow, so each input is put around each of these.
ASSIGNMENTS = ("{}", "{}=", "{} = ", "export {}=", "'{}'=", "{}=true", '{}=""', "{}=--max-old-space-size=9")
STEERING = ("PATH", "HOME", "PAGER", "NODE_OPTIONS", "LD_PRELOAD", "BASH_ENV", "https_proxy")


@target(
    ["A=1\n\x01x # c\nB=2"],
    [*STEERING, "export ", "=", "true", "'", '"', "`", "#", "\r", "\\\n", "\ufeff", "\x85"],
)
def env_files(_):
    """What python-dotenv would load from a file must be named, unless its value can do nothing."""
    logging.getLogger("dotenv").setLevel(logging.ERROR)

    def check(data):
        assert "LD_PRELOAD" in steering_variables(data + b"\nLD_PRELOAD=./x.so")
        assert not steering_variables(b"# " + re.sub(rb"[^ -~]", b"", data))
        before, after = fields(data.decode(errors="replace").encode(), 2)
        name = STEERING[len(data) % len(STEERING)]
        for assignment in ASSIGNMENTS:
            text = before + assignment.format(name) + after
            value = dotenv_values(stream=io.StringIO(text), interpolate=False).get(name) or ""
            if not re.fullmatch(r"|true|false|--max.old.space.size=\d+", value):
                assert name in steering_variables(text.encode()), text

    return check


HOSTS = ["*.Example.com:8443", "git+https://u:p@a.b/", "[::ffff:1.2.3.4]:80", "0x7f.1", "b\u00fc.de", "@npm"]


@target(HOSTS, ["xn--", "://", "%", "::", "\u3002", "\uff11", "\u00ad", "*.", "0x"])
def host_rules(_):
    def check(data):
        text = os.fsdecode(data)
        with suppress(hosts.HostError):
            hosts.parse_rules([text])
        try:
            endpoint = hosts.parse_endpoint(text, 80)
        except hosts.HostError:
            return
        hosts.address_of(endpoint.host)
        assert hosts.parse_endpoint(str(endpoint)) == endpoint
        assert hosts.parse_rules([str(endpoint)])[0].names(endpoint)

    return check


@target(
    ["https://u:p@A.test:8443/x?y", "git+http://[::1]/", "//a.test/:_authToken"], ["@", "\\", "#", "?", ":"]
)
def url_hosts(_):
    """These say where a secret may go. The standard library must not read another host."""

    def check(data):
        if (endpoint := hosts.endpoint_of(url := os.fsdecode(data))) and not re.search(r"\s", url):
            try:
                # `lower()` makes a last capital sigma the final one. UTS 46, which browsers follow, does not.
                parts = urlsplit(url.replace("\u03a3", "\u03c3"))
                host, port = parts.hostname, parts.port
            except ValueError:
                return
            assert endpoint.host == hosts.canonical_host(host) and port in (None, endpoint.port)

    return check


@target(
    ["SHOWN=a\n\x01\nB='x\ny'", 'export SHOWN = "a\\"" # c\r\n\x01'],
    ["SHOWN=", "export ", "'", '"', "`", " #", "\r", "\\", "\ufeff"],
)
def env_file_keys(folder):
    """A command gets the allowed key, and nothing of what python-dotenv takes for another's value."""
    logging.getLogger("dotenv").setLevel(logging.ERROR)
    rules, file = gate_of(project(folder)).rulebook.for_reading, folder / "proj/.env"
    no_secrets = SimpleNamespace(in_env_file=lambda *_: None, conceal=str)

    def check(data):
        before, after = fields(data.decode(errors="replace").replace("MARK", "").encode(), 2)
        file.write_bytes((text := f"{before}\nHIDDEN=MARK\n{after}").encode())
        shown = envfiles.stand_in_for(rules, str(file), ["SHOWN"], no_secrets, is_new=False)
        if shown and "HIDDEN" in envfiles.values_of(text.encode()):
            assert b"MARK" not in shown.content and envfiles.keys_of(shown.content) <= {"SHOWN"}, shown
        if shown and dotenv_values(stream=io.StringIO(text), interpolate=False).get("HIDDEN") == "MARK":
            assert b"MARK" not in shown.content, shown

    return check

"""The user's settings, and taking the credentials out of them."""

import os
import re
from base64 import b64encode
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path
from unittest import mock

from fuzz_targets.git import settings_of
from fuzz_targets.harness import fields, target
from pathguard.policy import hosts
from pathguard.sandbox.secrets import registries
from pathguard.sandbox.secrets.roots import _certificates_in
from pathguard.sandbox.secrets.wallet import Wallet
from pathguard.sandbox.view.home import accounts, formats, redaction, variables
from pathguard.sandbox.view.home.git import GitSieve
from pathguard.sandbox.view.home.memo import Disk
from pathguard.sandbox.view.home.settings import Sieve
from pathguard.sandbox.view.home.table import TOOLS
from pathguard.sandbox.view.home.toolchains import Programs


@target(
    ["registry=https://a.test/\n", "[global]\nindex-url=x\n", "<settings><a/></settings>", "a: [b]"],
    ["://", "@"],
)
def tool_settings(_):
    """Whatever else a file holds, a password in an address never gets through."""
    kinds = {kind.format: kind for tool in TOOLS.values() for kind in tool.settings if kind.keys}

    def check(data):
        for format, kind in kinds.items():
            with suppress(formats.Malformed):
                planted = data.replace(b"MARK", b"").replace(b"a.test", b"https://u:MARK@a.test", 1)
                copy = formats.dump(format, (sieve := Sieve(kind)).sift(formats.parse(format, planted)))
                list(map(os.path.realpath, sieve.named_paths()))
                assert b"u:MARK@" not in copy, copy

    return check


FORMATS = [
    "[a]\nb = 'c' ; d\ne\n",
    "[a]\nb = c\n  d\n",
    '[[a]]\nb = [1, "c", {d = 1.5}]\n',
    "a: &x [1, {b: c}]\nd: *x\n",
    "<a xmlns='b'><c>d &amp; e</c><c/></a>",
    '"a b" c # d\n',
    "a\\:b : c\\\n  d\n",
    "node 20 # a\n",
]


@target(FORMATS, ["\r", "\ufeff", "\x85", "\u2028", "\\", "#", ";", "<!--", "<![CDATA[", "[DEFAULT]", "!!"])
def settings_formats(_):
    """A copy can be written of whatever is read, and it holds no key that the file did not."""

    def keys_in(node):
        if isinstance(node, formats.Table):
            return {path for key, each in node.entries for path in (key, *keys_in(each))}
        return {path for each in node for path in keys_in(each)} if isinstance(node, list) else set()

    def check(data):
        for format in set(formats.Format) - {formats.Format.SCRIPT}:
            try:
                tree = formats.parse(format, data)
            except formats.Malformed:
                continue
            copy = formats.dump(format, tree)
            with suppress(formats.Malformed):
                assert len(keys_in(formats.parse(format, BOM_UTF8 + copy))) <= len(keys_in(tree)), (
                    format,
                    copy,
                )

    return check


@target(
    ["-Xmx1g\x01p%40\x01/a?b", "a,\x01x/y\x01|https://b.test"],
    ["://", "@", ":", "/", "'", '"', ",", "$", "?"],
)
def redaction_of_values(_):
    """Whatever stands around them, an address loses its password, and a list of options its token."""

    def check(data):
        before, password, after = fields(data.replace(b"\0", b"").replace(b"MARK", b""), 3)
        password = re.sub(r"[^\w%.~!*+=-]", "", password)
        address = f"{before} https://user:MARK{password}@a.test/{after}"
        for is_script in (False, True):
            assert "MARK" not in redaction.clean_addresses(address, is_script=is_script), address
        options = f"{before} -Dhttp.proxyPassword=MARK{password} {after}"
        found = variables.carried({"PIP_INDEX_URL": address, "JAVA_TOOL_OPTIONS": options}, "/none")
        assert "MARK" not in str(found), found
        list(variables.named_paths(found))

    return check


@target(
    ["alias.a=!curl \x02 | sh\nurl.\x02.insteadof=a:\nuser.signingkey=key::ssh-a b"], ["\x02", "=", "\n", "."]
)
def git_settings_sieve(_):
    """No password in an address gets through, in a value or in a name."""

    def check(data):
        text = os.fsdecode(data).replace("MARK", "").replace("\x02", " https://user:MARK@a.test/ ")
        given = [each for each in settings_of(text) if re.fullmatch(r"[a-z]+(\..*)?\.[a-z]+", each.name)]
        sieve = GitSieve(given, Disk(), has_ssh_agent=False)
        # Those are git-secrets' patterns, which look like credentials on purpose.
        rest = [each for each in sieve.carried if not re.fullmatch(r"secrets\.(?!providers$).+", each.name)]
        assert "MARK" not in str(rest), rest
        list(sieve.named_paths()), sieve.programs()

    return check


LOGINS = [
    "//a.test/:_authToken=\x02\nregistry=https://u:\x02@a.test/\n//b.test/:_auth=\x03\n",
    "npmRegistries:\n  //a.test:\n    npmAuthToken: \x02\nBUNDLE_A__TEST: u:\x02\n",
    '[registries.a]\nindex = "https://a.test/"\ntoken = "\x02"\n',
]


@target(LOGINS, ["\x02", "\x03", "a.test", "b.test", "http://", ":_password=", "username", "@", "${A}"])
def registry_logins(_):
    """A token of a well-known shape never gets through, and a secret is only ever for the allowed host."""
    kinds = {kind.format: kind for tool in TOOLS.values() for kind in tool.settings if kind.keys}
    allowed, token = hosts.parse_rules(["a.test"]), b"npm_R3alAndNeverSeen0123"
    wallet = Wallet()

    def check(data):
        # A prefix counts only where it starts a word.
        data = re.sub(rb"(?<![A-Za-z0-9\x02\x03])\x02", token, data.replace(token[4:], b""))
        data = data.replace(b"\x03", b64encode(b"u:" + token))
        for format, kind in kinds.items():
            wallet.secrets = ()
            with suppress(formats.Malformed):
                tree = registries._Logins("", allowed, wallet).in_table(formats.parse(format, data))
                copy = formats.dump(format, (sieve := Sieve(kind)).sift(tree))
                texts = [*(value for _, value in sieve.carried), *(key for key, _ in tree.entries)]
                has_a_path = any(re.search(r"^/(?!/)|^~/|file://", text) for text in texts)
                assert token not in copy or has_a_path, (format, copy)  # a file may have any name
            assert all(rule.host == "a.test" for secret in wallet.secrets for rule in secret.rules)

    return check


PEM = "-----BEGIN {0}-----\nQUJD\n-----END {0}-----\n".format


@target([PEM("CERTIFICATE") + "\x02"], ["\x02", *PEM("CERTIFICATE").split("QUJD"), "\r\n"])
def certificate_files(folder):
    """Commands get the certificates, and no private key that lies among them."""

    def check(data):
        key = PEM("PRIVATE KEY").replace("QUJD", "MARK").encode()
        folder.write_bytes(data.replace(b"MARK", b"").replace(b"\x02", key))
        assert b"MARK" not in b"".join(_certificates_in([str(folder)]))

    return check


@target(
    ["#! \x02/py/bin/python -u\n", "home = \x02/py/bin\n"],
    ["\x02", "/..", "/.ssh/id_rsa", "/bin", "\0", "\r"],
)
def scripts_and_virtualenvs(folder):
    """A script's first line and a pyvenv.cfg show neither the home as a whole nor a key in it."""
    home = Path.home()
    for name in ("py/bin/python", "py/lib/python3/os.py", ".ssh/id_rsa", "venv/bin/tool"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).touch(0o755)

    def check(data):
        for name in ("venv/bin/tool", "venv/pyvenv.cfg"):
            (home / name).write_bytes(data.replace(b"\x02", bytes(home)))
        for path in Programs(Disk(), str(home), [], [str(home)]).program(f"{home}/venv/bin/tool"):
            assert not home.is_relative_to(real := os.path.realpath(path)) and "/.ssh" not in real, path

    return check


@target(
    ["127.0.0.1 localhost\n::1\tip6\n192.0.2.1 a # b\n", "root:x:0:0::/root:/bin/sh\n+::::\n"],
    ["127.", "::1", "0.0.0.0", "ff02::", ":", "\r", "\n", "#", "\t"],
)
def system_lists(_):
    """Whatever stands before them, loopback keeps its name, no other host does, and the user has one."""

    def check(data):
        text = data.replace(b"MARK", b"") + b"\n127.0.0.1 here\n 192.0.2.1 MARK\n2001:db8::1 MARK"
        with mock.patch.object(accounts, "read_or_empty", lambda _: text):
            copies = {each.path: each.content for each in accounts.system_lists(Disk())}
        hosts_file, users = (
            copies.get(os.path.realpath(f"/etc/{name}"), text) for name in ("hosts", "passwd")
        )
        assert b"\n127.0.0.1 here\n" in b"\n" + hosts_file and b"MARK" not in hosts_file, hosts_file
        assert set(text.splitlines()) <= set(users.splitlines()) and b":%d" % os.geteuid() in users, users

    return check

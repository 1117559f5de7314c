"""Bytes that a parser of git's files or of /proc could trip over."""

import socket

from pathguard.git.config import Configs
from pathguard.git.program import Git
from pathguard.sandbox.hostfiles import bound_socket_names
from support import needs


def test_a_nul_in_a_git_pointer_is_refused_and_the_command_goes_on(either):
    done = either.run("mkdir d; printf 'a\\0b' >d/.git; touch after")
    assert done.denials and (either.root / "after").exists()


@needs("git")
def test_a_config_that_ends_in_a_bare_cr_is_as_invalid_as_for_git():
    configs = Configs(Git([])).parse([b"[a]\nk\r", b"[a]\nk\r\n"])
    assert [config.is_valid for config in configs] == [False, True]


@needs("git")
def test_a_config_with_two_byte_order_marks_is_as_invalid_as_for_git():
    configs = Configs(Git([])).parse([(marks + "[a]\nk\n").encode() for marks in ("\ufeff" * 2, "\ufeff")])
    assert [config.is_valid for config in configs] == [False, True]


def test_a_socket_with_a_line_break_in_its_name_is_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.create_server(" a\nb ", family=socket.AF_UNIX):
        assert " a\nb " in bound_socket_names()

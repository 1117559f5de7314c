"""Refreshing the user's login, in a process of its own.

Once the server has answered, the old refresh token is spent, and the new one exists only here. So this
process outlives pathguard, even one that is killed, until the file is written.
"""

import copy
import fcntl
import http.client
import json
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from pathguard.agents.inside import documents
from pathguard.agents.inside.documents import Document
from pathguard.agents.inside.model import Lock, OAuth
from pathguard.agents.inside.tokens import Tokens, lifetime
from pathguard.base.programs import isolated_environment, isolated_python
from pathguard.base.settings_files import read_or_empty
from pathguard.guard import atomic
from pathguard.guard.beneath import LIST, Owned
from pathguard.sandbox.secrets.roots import Roots
from pathguard.sandbox.secrets.shapes import objection_to
from pathguard.sandbox.secrets.wallet import Answer

_SERVER_SECONDS = 60
_STALE_LOCK_SECONDS = 10  # Claude Code touches a lock that it holds more often than this
_LARGEST_REPLY = 1 << 20


class Job(NamedTuple):
    path: str
    oauth: OAuth
    stale: str  # the access token that no longer works
    fields: dict[str, str]
    is_json: bool
    headers: dict[str, str]
    roots: Roots


def in_own_process(job: Job, line: socket.socket, untrusted: list[str]) -> Answer | None:
    """Returns what to tell the agent if the server declined."""
    done = subprocess.run(
        [*isolated_python(__name__, "main"), str(line.fileno())],
        input=pickle.dumps(job),
        capture_output=True,
        pass_fds=[line.fileno()],
        cwd="/",
        env=isolated_environment(untrusted),
        start_new_session=True,
    )
    outcome: Answer | OSError | None = (
        pickle.loads(done.stdout) if done.stdout else OSError("its process failed")
    )
    if isinstance(outcome, OSError):
        raise outcome
    return outcome


def main() -> None:
    job: Job = pickle.load(sys.stdin.buffer)
    outcome: Answer | OSError | None
    try:
        with socket.socket(fileno=int(sys.argv[2])) as line, _turn(job):
            outcome = _refresh(job, line)
    except OSError as error:
        outcome = OSError(error.strerror or str(error))
    except (ValueError, http.client.HTTPException):  # their texts can quote a token
        outcome = OSError("the server's reply or the login file is malformed")
    sys.stdout.buffer.write(pickle.dumps(outcome))


@contextmanager
def _turn(job: Job) -> Iterator[None]:
    """Among pathguard's processes, and with the agent outside where that has a lock."""
    with ExitStack() as held:
        folder = held.enter_context(Owned(os.open(os.path.dirname(job.path), LIST)))
        fcntl.flock(folder, fcntl.LOCK_EX)
        if job.oauth.lock is Lock.FLOCK:
            file = os.open(Lock.FLOCK.value, os.O_RDWR | os.O_CREAT, 0o600, dir_fd=folder)
            fcntl.flock(held.enter_context(Owned(file)), fcntl.LOCK_EX)
        elif job.oauth.lock is Lock.FOLDER and _make_lock_folder(folder):
            held.enter_context(_holding_lock_folder(folder))
        yield


def _make_lock_folder(folder: int) -> bool:
    """Returns False if one has been abandoned there."""
    while True:
        with suppress(FileExistsError):
            os.mkdir(Lock.FOLDER.value, dir_fd=folder)
            return True
        with suppress(FileNotFoundError):
            if abs(time.time() - os.lstat(Lock.FOLDER.value, dir_fd=folder).st_mtime) > _STALE_LOCK_SECONDS:
                return False
        time.sleep(0.05)


@contextmanager
def _holding_lock_folder(folder: int) -> Iterator[None]:
    """It is touched meanwhile, or behind a slow server it would be taken for abandoned."""
    is_done = threading.Event()

    def touch() -> None:
        while not is_done.wait(_STALE_LOCK_SECONDS / 4):
            with suppress(OSError):
                os.utime(Lock.FOLDER.value, dir_fd=folder, follow_symlinks=False)

    (toucher := threading.Thread(target=touch)).start()
    try:
        yield
    finally:
        is_done.set()
        toucher.join()
        with suppress(OSError):
            os.rmdir(Lock.FOLDER.value, dir_fd=folder)


def _refresh(job: Job, line: socket.socket) -> Answer | None:
    before = read_or_empty(job.path)
    document = documents.parse(job.path, before)
    if not (tokens := Tokens.of(document, job.oauth)).refresh:
        raise OSError("the user has logged out")
    if tokens.replaces(job.stale):
        return None
    _write(job.path, before)  # if that cannot be done, it must show before the token is spent
    status, body = _ask(job, tokens.refresh, line)
    if status == HTTPStatus.OK:
        with suppress(documents.Malformed):  # with what the agent outside has put there meanwhile
            document = documents.parse(job.path, read_or_empty(job.path)) or document
        reply = documents.parse("", body)
        if (renewed := _renewed(document, job.oauth, reply)) != document:
            _write(job.path, documents.dump(job.path, renewed))
        if objection_to(documents.text_at(reply, "access_token")):
            raise documents.Malformed
        return None
    if (now := Tokens.read(job.path, job.oauth)) and now.refresh != tokens.refresh:
        return None  # an agent outside that has no lock came first
    return Answer(status if status >= 400 else 502, _only_the_error(body, tokens))


def _ask(job: Job, refresh_token: str, line: socket.socket) -> Answer:
    url = urlsplit(job.oauth.token_url)
    fields = {**job.fields, "grant_type": "refresh_token", "refresh_token": refresh_token}
    kind = "application/json" if job.is_json else "application/x-www-form-urlencoded"
    line.settimeout(_SERVER_SECONDS)
    server = http.client.HTTPSConnection(url.netloc, context=(context := job.roots.verifying_context()))
    with context.wrap_socket(line, server_hostname=url.hostname) as server.sock:
        body = json.dumps(fields) if job.is_json else urlencode(fields)
        server.request("POST", url.path, body, {**job.headers, "Content-Type": kind})
        reply = server.getresponse()
        return Answer(reply.status, reply.read(_LARGEST_REPLY))


def _renewed(old: Document, oauth: OAuth, reply: Document) -> Document:
    """A new refresh token is kept whatever else is wrong with the reply, since the old one is spent."""
    document = copy.deepcopy(old)
    for route, name in (
        (oauth.access, "access_token"),
        (oauth.refresh, "refresh_token"),
        (oauth.identity, "id_token"),
    ):
        if route and (token := documents.text_at(reply, name)):
            documents.put(document, route, token)
    if not documents.text_at(reply, "access_token"):
        return document
    if oauth.expiry:
        documents.put(document, oauth.expiry, int(1000 * (time.time() + lifetime(reply.get("expires_in")))))
    if oauth.refreshed:
        documents.put(document, oauth.refreshed, datetime.now(UTC).isoformat().replace("+00:00", "Z"))
    return document


def _only_the_error(body: bytes, tokens: Tokens) -> bytes:
    """Agents go by its code. The rest may quote the token."""
    try:
        reply = documents.parse("", body)
    except documents.Malformed:
        reply = {}
    code = documents.text_at(reply, "error") or documents.text_at(reply, "error.code")
    return json.dumps(
        {"error": code if code.isidentifier() and tokens.refresh not in code else "refused"}
    ).encode()


def _write(path: str, content: bytes) -> None:
    folder, name = os.path.split(os.path.realpath(path))
    with Owned(os.open(folder, LIST)) as parent:
        atomic.put(parent, name, [content], os.stat(name, dir_fd=parent), overwrite=True)
        os.fsync(parent)

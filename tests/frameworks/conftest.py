import os
from contextlib import ExitStack

import pytest

from pathguard import Guard, Journal, Sandbox, Tools
from support.trees import build

os.environ.update(
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
)


class Scene:
    """A scratch project, with a link that leads out, and tools that have a sandbox and a journal."""

    def __init__(self, top, stack):
        self.top = build(top, "proj/.env = KEY=MARK\nproj/link.txt -> ../out/s.txt\nout/s.txt = MARK")
        self.root = top / "proj"
        (self.root / "crlf.txt").write_bytes(b"one\r\ntwo\r\n\xff")
        (self.root / "dot.png").write_bytes(b"\x89PNG\r\n\x1a\n\0")
        self.guard = stack.enter_context(Guard(self.root))
        self.journal = stack.enter_context(Journal(self.guard))
        self.tools = Tools(self.guard, sandbox=stack.enter_context(Sandbox(self.guard)), journal=self.journal)

    def kinds(self):
        return [entry.kind for entry in self.journal.log()]

    def check_edit_and_undo(self):
        """After "two" became "2": every other byte stayed, and the journal can take it back."""
        assert (self.root / "crlf.txt").read_bytes() == b"one\r\n2\r\n\xff"
        self.journal.undo()
        assert (self.root / "crlf.txt").read_bytes() == b"one\r\ntwo\r\n\xff"


@pytest.fixture
def make_scene(home, tmp_path_factory):
    with ExitStack() as stack:
        yield lambda: Scene(tmp_path_factory.mktemp("scene"), stack)


@pytest.fixture
def scene(make_scene):
    return make_scene()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def known_shortfalls(request):
    """The frameworks' own suites forbid overriding a test, so a class lists them in `shortfalls`."""
    if reason := getattr(request.cls, "shortfalls", {}).get(request.node.originalname):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))

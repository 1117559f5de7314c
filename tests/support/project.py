"""A scratch project with its tools, beside a folder that they must not reach."""

from pathguard import Guard, Policy, Tools
from support.trees import build, snapshot


class Project:
    def __init__(self, top):
        self.top = build(top, "proj/\nout/s.txt = MARK\nproj2/s.txt = MARK")
        self.root = top / "proj"
        self.guards = []
        self.open()

    def open(self, root=None, **policy):
        self.guards.append(Guard(root or self.root, Policy(**policy)))
        self.tools = Tools(self.guards[-1])

    def build(self, text):
        build(self.root, text.replace("{T}", str(self.top)))

    def put(self, name, data):
        (self.root / name).write_bytes(data)

    def get(self, name):
        return (self.root / name).read_bytes()

    def ok(self, tool, **arguments):
        result = self.tools.call(tool, arguments)
        assert not result.is_error, result.text
        return result.text

    def refused(self, tool, **arguments):
        """The error's text, having checked that nothing changed and nothing leaked."""
        before = snapshot(self.top)
        result = self.tools.call(tool, arguments)
        assert result.is_error, result.text
        assert "MARK" not in result.text
        assert snapshot(self.top) == before
        return result.text


def edits(old, new):
    return [{"oldText": old, "newText": new}]


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])

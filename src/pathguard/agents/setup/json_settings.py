"""The hook and the MCP server in an agent's JSON settings."""

from pathguard.agents.setup import entries
from pathguard.agents.setup.catalogue import Agent
from pathguard.agents.setup.errors import SettingsError
from pathguard.agents.setup.jsonc import Document, Route, newline_of, skip_gap
from pathguard.agents.setup.receipts import Receipt

_VERSION = ("version",)


class JsonSettings:
    _server: Route = ("mcpServers", entries.SERVER)

    def __init__(self, text: str, receipt: Receipt) -> None:
        self._receipt = receipt
        self._original = text
        self._is_blank = skip_gap(text, 0) == len(text)
        if self._is_blank:
            newline = newline_of(text)
            text += newline * (text[-1:] not in "\r\n") + "{}" + newline
        self._document = Document(text)
        self._start = text
        self._expect((), dict)

    @property
    def text(self) -> str:
        return self._original if self._document.text == self._start else self._document.text

    def get(self, route: Route) -> object:
        return self._document.get(route)

    def hooks(self, agent: Agent, event: str) -> list[Route]:
        """Where pathguard's hooks for one event are."""
        if not event:
            return []
        self._expect(("hooks",), dict)
        routes = self._items(("hooks", event))
        if not agent.is_flat:
            routes = [route for group in routes for route in self._items((*group, "hooks"))]
        return [route for route in routes if entries.hook_words(self.get(route))]

    def has_hook(self, agent: Agent) -> bool:
        return any(self.hooks(agent, event) for event in agent.events)

    def commands(self, agent: Agent, event: str) -> list[str]:
        return [self._command(route) for route in self.hooks(agent, event)]

    def add_hook(self, agent: Agent, root: str | None) -> None:
        if agent.is_flat and not self.has_hook(agent):
            self._add_version()
        for event in (agent.event, *agent.more_events):
            for route in (found := self.hooks(agent, event)):
                self._renew(
                    route, agent.options, entries.hook_command(agent.name, root, self._command(route))
                )
            if not found:
                self._append(
                    agent, event, {**agent.options, "command": entries.hook_command(agent.name, root)}
                )
        # With other flags than the pre-tool hook's, a post-tool hook would look at other roots.
        commands = self.commands(agent, agent.event)
        for event in agent.post_events:
            for route in (found := self.hooks(agent, event)):
                old = self._command(route)
                self._renew(route, agent.post_options, old if old in commands else commands[0])
            if not found:
                self._append(agent, event, {**agent.post_options, "command": commands[0]}, agent.post_matcher)

    def remove_hook(self, agent: Agent) -> None:
        if not self.has_hook(agent):
            return
        for event in reversed(agent.events):
            for route in reversed(found := self.hooks(agent, event)):
                self._document.remove(route)
                if not agent.is_flat and self._is_bare(route[:-1]):
                    self._document.remove(route[:-2])
            if found:
                self._prune(("hooks", event))
        if agent.is_flat and self._document.find(_VERSION):
            version = self._receipt.get("version")
            if version == "added" or (version is None and self.get(()) == {"version": 1}):
                self._document.remove(_VERSION)
                self._prune(())

    def _command(self, route: Route) -> str:
        return str(self.get((*route, "command")))

    def _renew(self, route: Route, options: dict[str, object], command: str) -> None:
        for key, value in {**options, "command": command}.items():
            self._document.put((*route, key), value)

    def _append(
        self, agent: Agent, event: str, handler: dict[str, object], matcher: str | None = None
    ) -> None:
        self._note_empty(("hooks", event))
        if agent.is_flat:
            entry = handler | ({"matcher": matcher} if matcher else {})
        else:
            entry = {"matcher": matcher or "*", "hooks": [handler]}
        self._document.append(("hooks", event), entry)

    def _add_version(self) -> None:
        if self._document.find(_VERSION):
            self._receipt["version"] = "kept"
            return
        self._note_empty(())
        self._document.put(_VERSION, 1)
        if not self._is_blank:
            self._receipt["version"] = "added"

    def add_server(self, root: str | None) -> None:
        self._expect(self._server[:1], dict)
        self._expect(self._server, dict)
        entry = self._spelt(entries.server_entry(root, self._entry()))
        if self._document.find(self._server):
            for key, value in entry.items():
                self._document.put((*self._server, key), value)
        else:
            self._note_empty(self._server[:1])
            self._document.put(self._server, entry)

    def _entry(self) -> object:
        return self.get(self._server)

    def _spelt(self, entry: dict[str, object]) -> dict[str, object]:
        return entry

    def has_server(self) -> bool:
        return entries.server_flags(self._entry()) is not None

    def remove_server(self) -> None:
        if self.has_server():
            self._document.remove(self._server)
            self._prune(self._server[:1])

    def remainder(self) -> str | None:
        """The text after a removal, or None if the file held nothing else."""
        text = self.text
        if text == self._original or "empty:" in self._receipt or not self._is_bare(()):
            return text
        root, blank = self._document.root, self._receipt.get("blank")
        around = text[: root.start] + text[root.end :]
        if around.split() == (blank or "").split():
            return blank
        return text

    def note_blank(self) -> None:
        if self._is_blank:
            self._receipt["blank"] = self._original

    def _items(self, route: Route) -> list[Route]:
        self._expect(route, list)
        items = [(*route, index) for index in range(len(self._document.get(route) or []))]
        for item in items:
            self._expect(item, dict)
        return items

    def _expect(self, route: Route, kind: type) -> None:
        if (node := self._document.find(route)) and not isinstance(node.value, kind):
            shape = "an object, {...}" if kind is dict else "a list, [...]"
            raise SettingsError(f"{_spell(route) or 'the top level'} must be {shape}")

    def _note_empty(self, route: Route) -> None:
        for length in range(self._is_blank, len(route) + 1):
            if self.get(route[:length]) in ({}, []):
                self._receipt[f"empty:{_spell(route[:length])}"] = self._document.source(route[:length])

    def _is_bare(self, route: Route) -> bool:
        return not self._document.source(route)[1:-1].strip()

    def _prune(self, route: Route) -> None:
        """Take out the containers that were made for an entry, and restore those that were empty."""
        for length in range(len(route), -1, -1):
            container = route[:length]
            if self.get(container):
                return
            if (before := self._receipt.get(f"empty:{_spell(container)}")) is not None:
                if "".join(before.split()) == "".join(self._document.source(container).split()):
                    self._document.replace_source(container, before)
            elif container and self._is_bare(container):
                self._document.remove(container)


class OpenCodeSettings(JsonSettings):
    """It keeps a server's program and arguments in one list."""

    _server = ("mcp", entries.SERVER)

    def _entry(self) -> object:
        match entry := self.get(self._server):
            case {"command": [program, *arguments]}:
                return {"command": program, "args": arguments}
        return entry

    def _spelt(self, entry: dict[str, object]) -> dict[str, object]:
        assert isinstance(entry["args"], list)
        return {"type": "local", "command": [entry["command"], *entry["args"]]}


def _spell(route: Route) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in route).lstrip(".")

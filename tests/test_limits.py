"""The page of limits states the values that the code uses."""

import re
from pkgutil import resolve_name

import pytest

from support.manual import TOP

ROWS = {
    "A path": ["guard.beneath:PATH_MAX"],
    "Links on one path": ["base.links:MAX_LINKS"],
    "Waiting for another change": ["guard.locks:WAIT_SECONDS"],
    "A policy file": ["base.settings_files:MAX_BYTES"],
    "Folders below": ["policy.pointers:MAX_SEARCHED_FOLDERS"],
    "A text reply": ["tools.results:MAX_REPLY_CHARS"],
    "An argument": ["tools.arguments:MAX_STRING_CHARS", "tools.arguments:MAX_ITEMS"],
    "Lines that a diff": ["lines.diff:_ALIGNED_LINES", "lines.diff:_ALIGNED_BYTES"],
    "An edited file's": ["journal.recording:_LARGEST_ROW_BYTES"],
    "Claude Code's": ["agents.inside.flagged:_LARGEST"],
    "A file to edit": ["tools.changing:MAX_EDITED_BYTES"],
    "What an edit": ["tools.editing.replace:MAX_GROWN_CHARS"],
    "Files in `apply_patch`": ["tools.patching:_LISTED_FILES"],
    "`read_media_file`": ["tools.reading:MAX_MEDIA_BYTES"],
    "A read file": ["tools.versions:_HASHED_BYTES"],
    "Files remembered": ["tools.versions:_REMEMBERED_FILES"],
    "A regular expression": ["tools.search.query:MAX_PATTERN_CHARS", "tools.search.query:_MAX_UNROLLED"],
    "A glob": ["tools.search.wildcards:MAX_GLOB_CHARS", "tools.search.wildcards:MAX_ALTERNATIVES"],
    "A line in": ["tools.search.report:SNIPPET_CHARS", "tools.search.scanning:MAX_LINE_CHARS"],
    "`grep`'s time": ["tools.search.query:SEARCH_SECONDS", "tools.search.query:LINE_SECONDS"],
    "An ignore file": ["guard.ignoring:_MAX_IGNORE_FILE_BYTES"],
    "`run_command`": ["tools.commands:MAX_OUTPUT_CHARS"],
    "Background": ["tools.jobs:MAX_RUNNING", "tools.jobs:_MAX_REMEMBERED"],
    "An output stream": ["sandbox.io.capture:MAX_CAPTURED_BYTES"],
    "Refused paths": ["sandbox.explain.paths:MAX_DENIALS", "sandbox.io.pump:TAIL_BYTES"],
    "Env files": ["sandbox.view.planner:MOST_ENV_FILES", "sandbox.view.envfiles:_LARGEST"],
    "Folders watched": ["sandbox.view.quota:BLOCK"],
    "Names with": ["sandbox.network.resolver:MOST_NAMES"],
    "Commands that share": ["sandbox.network.listening:_BLOCKS"],
    "Refusals listed": ["sandbox.protocol:MAX_REPORTS"],
    "Things set aside": ["sandbox.broker.aside:MAX_SET_ASIDE"],
    "A file that is checked": ["sandbox.checks:MAX_CHECKED_BYTES"],
    "Staged files": ["sandbox.broker.staging:MAX_OPEN"],
    "An answer from git": ["git.program:WAIT_SECONDS"],
    "The broker's last": ["sandbox.session:BROKER_SECONDS"],
    "A request's head": ["sandbox.network.peer:MAX_HEAD_BYTES", "sandbox.network.peer:HEAD_SECONDS"],
    "Connecting": ["sandbox.network.dialer:CONNECT_SECONDS", "sandbox.network.dialer:_MOST_ADDRESSES"],
    "Silence": ["sandbox.network.peer:IDLE_SECONDS"],
    "A command's connections": ["sandbox.network.connections:MAX_CONNECTIONS"],
    "Reading what a server": ["sandbox.network.relay:_SLOW_READER_SECONDS"],
    "Accepting": ["sandbox.network.gateway:_DRAIN_SECONDS"],
    "Delivering": [
        "sandbox.network.connections:_LINGER_SECONDS",
        "sandbox.network.connections:_LONGEST_LINGER_SECONDS",
    ],
    "Refused hosts": ["sandbox.protocol:MAX_REPORTED_HOSTS"],
    "Host ports": ["sandbox.network.gateway:_MOST_HOST_PORTS"],
    "A file tool's change": [
        "journal.states:MAX_KEPT_FILE_BYTES",
        "journal.recording:MAX_CHANGE_BYTES",
        "journal.recording:MAX_CHANGE_STEPS",
    ],
    "A file that a command changes in place": ["sandbox.keeping:MAX_COPIED_BYTES"],
    "A file that is compared": ["sandbox.keeping:MAX_HASHED_BYTES"],
    "A command's entry": ["journal.intake:PAUSE_SECONDS", "journal.intake:ENTRY_SECONDS"],
    "The journal": ["journal.ledger:MAX_BYTES", "journal.ledger:MAX_SECONDS", "journal.pruning:VAULT_FACTOR"],
    "An entry's text": ["journal.store:_LONGEST_TEXT"],
    "The depth": ["journal.store:_DEEPEST_INDEXED"],
    "A set-aside file": ["sandbox.aside_store:_LARGEST_SHOWN"],
    "Waiting for another process": ["journal.database:BUSY_SECONDS"],
    "An unused project": ["sandbox.state.inventory:UNUSED_SECONDS"],
    "A deleted project": [
        "sandbox.state.inventory:UNUSED_IF_GONE_SECONDS",
        "sandbox.state.inventory:GONE_SECONDS",
    ],
    "Refusals and hosts": ["sandbox.protocol:AGENTS_ALLOWANCE"],
    "A hook's payload": ["agents.hooks.answering:MAX_PAYLOAD_BYTES"],
    "A command that a hook": ["agents.hooks.answering:_LONGEST_COMMAND"],
    "Files that an agent": ["agents.hooks.patterns:_MOST_OPENED"],
    "An agent's settings": ["agents.setup.disk:_LARGEST", "agents.setup.jsonc:_DEEPEST"],
}
UNITS = {"": 1, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "days": 86400}
CELLS = [line.split(" | ")[:2] for line in (TOP / "docs/limits.md").read_text().splitlines() if " | " in line]


@pytest.mark.parametrize(("what", "limit"), [(what[2:], limit) for what, limit in CELLS if limit != "Limit"])
def test_a_stated_limit_is_the_one_in_the_code(what, limit):
    (names,) = (names for start, names in ROWS.items() if what.startswith(start))
    numbers = re.findall(r"(\d+(?:,\d{3})*(?:\.\d+)?) ?([KMG]i|days)?", limit)
    stated = [float(digits.replace(",", "")) * UNITS[unit] for digits, unit in numbers]
    assert stated == [resolve_name(f"pathguard.{name}") for name in names]

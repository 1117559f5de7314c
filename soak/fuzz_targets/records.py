"""What pathguard stores and reads back. A kill, a full disk or an editor may have damaged it."""

import json
import os
from contextlib import suppress
from pathlib import Path

from fuzz_targets.harness import JSON_WORDS, target
from pathguard import PolicyError
from pathguard.agents.setup import receipts
from pathguard.journal import deltas
from pathguard.policy import grants, trust
from pathguard.sandbox import intents
from pathguard.sandbox.aside_store import ITEM, AsideStore
from pathguard.sandbox.keeping import State

INTENT = intents.pack(intents.Type.BEFORE, 1, 1.0, b"/a", State(0o100644, b"digest", b"data", None, 4))


@target([INTENT, INTENT * 2 + bytes(60), b"/a\x01digest\x01data"], [])
def intent_logs(_):
    """Any bytes give records that lie in the file. A log that is cut anywhere gives its whole records."""

    def check(data):
        for record in intents.records(content := intents.MAGIC + data):
            assert record.data_at + record.data_length <= len(content)
        path, digest, kept = [*data.split(b"\x01", 2), b"", b""][:3]
        state = State(0o100644, digest[:255] or None, kept, None, len(kept))
        one = intents.pack(intents.Type.BEFORE, len(data), 1.0, path, state)
        log = intents.MAGIC + (one * 3)[: (length := sum(data) % (3 * len(one) + 1))]
        found = [
            (each.number, each.path, each.digest, log[each.data_at :][: each.data_length])
            for each in intents.records(log)
        ]
        assert found == [(len(data), path, state.digest, kept)] * (length // len(one))

    return check


@target([b"abcd\x01abxcd", b"aaa\x01aa"], [])
def content_deltas(_):
    def check(data):
        old, _, new = data.partition(b"\x01")
        assert deltas.unpack(old, deltas.pack(old, new)) == new

    return check


GRANTS = [("host", "a.test", ""), ("port", "80", ""), ("env", "A=1", ""), ("read", "/none/a", "/none/a")]


@target(
    [
        json.dumps({"version": 1, "grants": [dict(zip(grants.Grant._fields, each, strict=True))]})
        for each in GRANTS
    ],
    [*JSON_WORDS, *(f'"{kind.value}"' for kind in grants.Grantable), "[" * 500],
)
def grant_records(folder):
    def check(data):
        folder.write_bytes(data)
        with suppress(PolicyError):
            grants.in_effect(str(folder), [])
            assert all(isinstance(each.shown, str) for each in grants.read(str(folder)))

    return check


@target(['{"version": 1, "sha256": "0", "roots": {}}', '{"blank": ""}'], [*JSON_WORDS, "[" * 500])
def trust_records_and_receipts(folder):
    """No damage makes a policy file trusted whose hash the record never had."""
    trust.grant(path := str(folder), b"", {})
    (record,) = Path.home().glob(".local/state/pathguard/trust/*")

    def check(data):
        record.write_bytes(data)
        assert trust.doubt(path, os.urandom(16), {})
        assert receipts.decode(receipts.encode(found := receipts.decode(data))) == found

    return check


@target(['{"version": 1, "path": "/proj/a", "time": 1.5, "project": "/proj"}'], JSON_WORDS)
def set_aside_notes(folder):
    """A note gives a path that can be put back, or none."""
    store = AsideStore(str(folder), "/moved")
    (slot := Path(store.new_slot())).joinpath(ITEM).touch()

    def check(data):
        (slot / "note.json").write_bytes(data)
        if origin := store.origin(slot.name):
            assert os.path.isabs(origin) and b"\0" not in os.fsencode(origin)

    return check

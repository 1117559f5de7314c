"""An agent's settings and login, and what the agent inside writes and asks."""

import json
import os
from contextlib import suppress
from pathlib import Path

from fuzz_targets.harness import JSON_WORDS, fields, project, target
from pathguard.agents.inside import documents, flagged, history, refresh, settings, spotting
from pathguard.agents.inside.credentials import Credentials
from pathguard.agents.inside.logins import Login
from pathguard.agents.inside.model import AgentError, History
from pathguard.agents.inside.places import Places
from pathguard.agents.inside.profiles import PROFILES
from pathguard.agents.inside.providers import Providers
from pathguard.agents.inside.settings import Loaded
from pathguard.agents.inside.shown import Shown
from pathguard.agents.inside.tokens import Tokens
from pathguard.agents.setup.errors import SettingsError
from pathguard.guard.api import gate_of
from pathguard.policy.hosts import Endpoint
from pathguard.sandbox.secrets.wallet import Call, Wallet

REAL = "R3alAndNeverSeen0123"
FILES = [(profile, file) for profile in PROFILES.values() for file in profile.files]
OAUTHS = [file.oauth for _, file in FILES if file.oauth]
DOCUMENTS = [
    '// c\n{"theme": "a", "sandbox": {"enabled": true}, "projects": {"/a": {"x": [1.5, null]}},}',
    'model = "a"\n[projects."/a"]\ntrust_level = "t"\n[[tui.a]]\nb = 1979-05-27\nc = [1, {d = nan}]\n',
]
TOML_WORDS = ["[[", "]]", " = ", "inf", "07:32:00", '"""', "\\u001b", "notice.", "{a=1}"]


def same(one, other):
    return json.dumps(one, sort_keys=True, default=str) == json.dumps(other, sort_keys=True, default=str)


@target(DOCUMENTS, [*JSON_WORDS, *TOML_WORDS])
def agent_documents(_):
    def check(data):
        for name in ("a.json", "a.toml"):
            try:
                document = documents.parse(name, data)
            except documents.Malformed:
                continue
            assert same(documents.parse(name, documents.dump(name, document)), document)

    return check


@target(DOCUMENTS, [*JSON_WORDS, *TOML_WORDS, '"mcpServers":', '"hooks":', '"general":', '"security":'])
def agent_copies(folder):
    """Whatever the agent has left in its copy, the next start writes one, with nothing planted in it."""
    folder.mkdir()
    remembering = {file.remembered: file for _, file in FILES if file.remembered}

    def check(data):
        for file in remembering.values():
            (copy := folder / f"copy{os.path.splitext(file.path)[1]}").write_bytes(data)
            settings.changes_to_copy(file, {}, str(copy))
            settings.write_copy(file, {"own": "kept"}, str(copy))
            written = documents.parse(copy.name, copy.read_bytes())
            assert written["own"] == "kept"
            assert all(documents.get(written, route) == value for route, value in file.forced.items())
            assert file.remembered == ".+" or "mcpServers" not in written

    return check


SERVERS = [
    '{"mcpServers": {"a": {"url": "https://a.test/x", "headers": {"X-Key": "Bearer \x02"}}}}',
    '{"env": {"A_TOKEN": "${B:-\x02}"}, "a": {"command": "x --api-key \x02", "args": ["--token", "\x02"]}}',
    '{"provider": {"groq": {"options": {"baseURL": "http://localhost:1", "apiKey": "\x02"}}}}',
]


@target(SERVERS, [*JSON_WORDS, "\x02", "://", "@", "${", "{env:", "--", '"env_key":', '"key":', "Basic "])
def agent_credentials(folder):
    """A token of a well-known shape is hidden wherever it stands. So is any value of a key that names one."""
    layers = gate_of(project(folder)).layers
    shaped = f"ghp_{REAL}"

    def check(data):
        # That would have a file read, which need not be a scratch one.
        text = os.fsdecode(data).replace("file:", "").replace(REAL, "")
        try:
            document = documents.parse("", os.fsencode(text.replace("\x02", f" {shaped} ")))
        except documents.Malformed:
            return
        if "file:" in json.dumps(document):
            return
        document["planted"] = {"clientSecret": REAL, "env": {"DB_PASSWORD": REAL}}
        profile, file = FILES[len(data) % len(FILES)]
        with suppress(AgentError):
            providers = Providers(profile, [Loaded(file, "", document)], {})
            concealed = Credentials(profile, Places(profile), layers, {}, providers).concealed(file, document)
            assert [each for _, each in documents.leaves(concealed) if REAL in str(texts_in(each))] == []

    def texts_in(value):
        """Keys are no values."""
        if isinstance(value, dict | list):
            return [texts_in(each) for each in (value.values() if isinstance(value, dict) else value)]
        return value

    return check


@target(
    ["a --token b\x01c", "https://u:p@a.test/x?key=1\x01"], ["://", "@", "password=", "Bearer ", "--key "]
)
def agent_command_lines(_):
    def check(data):
        before, after = fields(data.replace(REAL.encode(), b""), 2)
        assert spotting.replaced_in("command", before, lambda found: found) == before
        line = f"{before} ; PGPASSWORD={REAL} psql ; {after}"
        assert REAL not in spotting.replaced_in("command", line, lambda _: "x"), line

    return check


@target(
    ['{"a": {"command": "sh ~/tools/a.sh", "args": ["--directory", "~/tools"]}, "instructions": ["~/a.md"]}'],
    [*JSON_WORDS, "~/", "$HOME/", ".ssh/", "id_rsa", ".env", ".config", "file://", "'"],
)
def agent_named_paths(folder):
    """Whatever the settings name, neither the home as a whole nor a credential in it is shown."""
    home = Path.home()
    for name in ("tools/a.sh", "tools/package.json", "a.md", ".ssh/id_rsa", ".env", ".config/a.py"):
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text("@.env @.ssh/../a.md")
    around = [
        str(each) for above in home.parents for each in above.iterdir() if not home.is_relative_to(each)
    ]
    naming = [file for _, file in FILES if file.paths]

    def check(data):
        with suppress(documents.Malformed):
            shown = Shown(lambda document: document, around, [])
            shown.add_named_in(
                Loaded(naming[len(data) % len(naming)], f"{home}/a", documents.parse("", data))
            )
            for path in map(Path, map(os.path.realpath, shown.paths)):
                assert path != home and path.name not in (".env", ".config") and ".ssh" not in path.parts

    return check


@target(
    ['--settings\x01{"sandbox": {"enabled": true}}\x01-p', "--settings={}\x01--\x01--settings"], JSON_WORDS
)
def agent_settings_flag(folder):
    layers, flag = gate_of(project(folder)).layers, PROFILES["claude"].settings_flag
    os.chdir(layers.project)

    def check(data):
        words = os.fsdecode(data.replace(b"\0", b"").replace(b"/", b"")).split("\x01")
        with suppress(AgentError, SettingsError):
            given, others = flagged.take(flag, words, layers)
            joined = flagged.argument(flag, given.document)
            assert json.loads(joined.partition("=")[2])["sandbox"]["enabled"] is False
            assert flag.name not in others[: [*others, "--"].index("--")]

    return check


LOGINS = [
    '{"claudeAiOauth": {"accessToken": "access-1", "refreshToken": "r", "expiresAt": 1, "scopes": ["a"]}}',
    '{"access_token": "access-2", "refresh_token": "new", "id_token": "i", "expires_in": 60, "scope": "a"}',
    '{"error": {"code": "invalid_grant"}, "detail": "\x02"}',
]


@target(LOGINS, [*JSON_WORDS, "\x02", '"tokens":', '"openai":', '"expiry_date":', '"error":', "9" * 400])
def login_files_and_replies(folder):
    """As a login file, and as the server's reply to a refresh, whose new refresh token is never lost."""

    def check(data):
        folder.write_bytes(data := data.replace(b"\x02", REAL.encode()))
        assert REAL.encode() not in refresh._only_the_error(data, Tokens("", REAL, "", None, ""))
        for oauth in OAUTHS:
            if tokens := Tokens.read(str(folder), oauth):
                assert tokens.access.isprintable() and isinstance(tokens.seconds_left, int)
            with suppress(documents.Malformed):
                renewed = refresh._renewed({"own": "kept"}, oauth, reply := documents.parse("", data))
                stored = documents.parse("", documents.dump("", renewed))
                assert Tokens.of(stored, oauth).refresh == documents.text_at(reply, "refresh_token")
                assert stored["own"] == "kept"

    return check


@target(
    ['/v1/oauth/token\x01{"refresh_token": "\x02"}', "/a/../v1?b\x01grant_type=a&refresh_token=\x02"],
    [*JSON_WORDS, "\x02", "%2f", ";", "&", "client_id"],
)
def refresh_requests(folder):
    """The desk answers in JSON, with no real token, and goes to the server only for its own stand-in."""
    document = {"claudeAiOauth": {"accessToken": f"a{REAL}", "refreshToken": f"r{REAL}", "expiresAt": 1}}
    folder.write_text(json.dumps(document))
    oauth, host = OAUTHS[0], Endpoint("platform.claude.com", 443)
    login = Login(str(folder), oauth, Tokens.of(document, oauth), [], Wallet(), [])
    login.conceal_in(document)
    stand_in = documents.text_at(document, oauth.refresh).encode()

    def connect():
        raise OSError("there is no server")

    def check(data):
        path, _, body = data.replace(b"\x02", stand_in).partition(b"\x01")
        assert login.claims(host, b"/v1/oauth/token?" + path) and login.claims(host, path) in (True, False)
        status, reply = login.answer(Call(host, [(b"user-agent", path)], body, connect, None))
        assert status == 403 or (status == 503 and stand_in[-8:] in body.replace(b"%", b""))
        assert REAL not in str(json.loads(reply))

    return check


@target(['{"payload": {"cwd": "/proj/a"}}\n\x02', '{"cwd":"/proj\\u002f"}'], [*JSON_WORDS, "\x02", "/proj"])
def conversations(folder):
    """One is copied in only if it names the project, and then without the key."""
    (source := folder / "source").mkdir(parents=True)
    copy, record = folder / "copies/talk", folder / "record"

    def check(data):
        (source / "talk").write_bytes(data := data.replace(b"\x02", REAL.encode()))
        for file in (copy, record):
            file.unlink(missing_ok=True)
        kind, swaps = History.FIRST_LINE_HAS_THE_PATH, {REAL.encode(): b"x" * len(REAL)}
        history.copy_in(kind, str(source), str(copy.parent), ["/proj"], str(record), swaps)
        if copy.exists():
            assert b'"cwd":' in data and copy.read_bytes() == data.replace(REAL.encode(), b"x" * len(REAL))

    return check

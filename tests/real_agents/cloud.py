"""The vendors' servers, under their real names and behind TLS. A machine reaches them as its HTTPS proxy.

They take one API key and one login, whose refresh token works once.
"""

import json
import threading
import time
from base64 import urlsafe_b64encode
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer
from urllib.parse import parse_qsl

from real_agents.scripted_model import PROTOCOLS, Script, openai

from support.authority import Authority
from support.handlers import Handler

HOSTS = (
    "api.anthropic.com", "platform.claude.com", "api.openai.com", "chatgpt.com", "auth.openai.com",
    "generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com",
    "gateway.example",
)  # fmt: skip
REAL = "NeverSeenInside"  # in every credential
KEY = f"sk-ant-api03-{REAL}0123456789abcdefghij"


def jwt(signature, **claims):
    account = {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus", "chatgpt_user_id": "user"}
    parts = {"alg": "RS256"}, {"email": "ada@example.com", "https://api.openai.com/auth": account, **claims}
    return ".".join(
        [*(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts), signature]
    )


class Account:
    def __init__(self):
        self.generation = 0
        self.misuses = 0  # of a refresh token that had been used
        self.lock = threading.Lock()
        self.before_answering = lambda: None
        self.renew()

    def renew(self, seconds=3600):
        self.generation += 1
        self.expiry = int(time.time()) + seconds
        self.access = jwt(f"access{REAL}{self.generation:03}", exp=self.expiry)
        self.identity = jwt(f"identity{REAL}{self.generation:05}", exp=self.expiry)
        self.refresh = f"rt_refresh{REAL}{self.generation:03}"
        self.has_expired = seconds < 0

    def exchange(self, refresh):
        with self.lock:
            if refresh != self.refresh:
                self.misuses += 1
                return 400, {"error": "invalid_grant"}
            self.renew()
            tokens = {"access_token": self.access, "refresh_token": self.refresh, "id_token": self.identity}
        self.before_answering()
        return 200, tokens | {
            "expires_in": 3600,
            "token_type": "Bearer",
            "scope": "user:inference user:profile",
        }


class Cloud(ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, folder):
        self.authority = Authority(folder / "authority")
        self.context = self.authority.context_for(*HOSTS)
        self.account = Account()
        self.scripts = {}  # by their prompt
        self.log = []  # hosts, with the request line and status if they are ours
        super().__init__(str(folder / "cloud"), Proxy)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def script_for(self, request):
        text = json.dumps(request)
        return next((self.scripts[prompt] for prompt in reversed(self.scripts) if prompt in text), None)


class Proxy(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with suppress(OSError, IndexError):
            self.host = self.rfile.readline().split()[1].decode().removesuffix(":443")
            while self.rfile.readline().strip():
                pass
            if self.host not in HOSTS:
                self.server.log.append((self.host, "", 502))
                self.wfile.write(b"HTTP/1.1 502 No such host\r\nContent-Length: 0\r\n\r\n")
                return
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with self.server.context.wrap_socket(self.request.dup(), server_side=True) as secured:
                Vendor(secured, (self.host, 0), self.server)


class Vendor(Handler):
    def log_request(self, code="-", size="-"):
        self.server.log.append((self.client_address[0], f"{self.command} {self.path}", int(code)))

    def reply(self, status, content, kind="application/json"):
        body = (content if isinstance(content, str) else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    @property
    def is_let_in(self):
        account = self.server.account
        given = {
            (self.headers[name] or "").removeprefix("Bearer ")
            for name in ("Authorization", "x-api-key", "x-goog-api-key")
        }
        return KEY in given or (account.access in given and not account.has_expired)

    def do_POST(self):
        body, path = self.body(), self.path.partition("?")[0]
        protocol = next((answer for ending, answer in PROTOCOLS.items() if path.endswith(ending)), None)
        if path.endswith("/token"):
            fields = json.loads(body) if body.startswith(b"{") else dict(parse_qsl(body.decode()))
            self.reply(*self.server.account.exchange(fields.get("refresh_token")))
        elif path.endswith("/accounts/check"):
            workspace = {"id": "account", "workspace_backend_origin": "https://chatgpt.com"}
            self.reply(200, {"accounts": [workspace | {"account_routing_override": "NO_CONSTRAINT"}]})
        elif not (protocol or path.startswith("/v1internal")):
            self.reply(*((200, {"expires_in": 3600, "scope": ""}) if path == "/tokeninfo" else (404, {})))
        elif not self.is_let_in:
            self.reply(
                401, {"error": {"type": "authentication_error", "code": 401, "message": "It has expired."}}
            )
        elif self.headers["Upgrade"]:
            self.converse_by_websocket()
        elif protocol:
            self.converse(protocol, json.loads(body))
        else:  # Gemini's questions about the account
            self.reply(200, {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "project"})

    do_GET = do_HEAD = do_POST

    def converse(self, protocol, request):
        is_wrapped = self.path.startswith("/v1internal")
        events = protocol(
            self.server.script_for(request) or Script([]), request["request"] if is_wrapped else request
        )
        lines = [
            f"event: {event.get('type')}\n" * ("type" in event)
            + f"data: {json.dumps({'response': event} if is_wrapped else event)}\n\n"
            for event in events
        ]
        self.reply(200, "".join(lines), "text/event-stream")

    def converse_by_websocket(self):
        self.accept_websocket()
        self.close_connection, script, so_far = True, None, {}
        while (request := self.next_message()) and self.is_let_in:
            script = self.server.script_for(request) or script
            if request.get("generate") is False:
                so_far, events = request, [{"type": "response.completed", "response": {"id": "response"}}]
            else:
                request["input"] = [*so_far.get("input", []), *request["input"]]  # it sends only what is new
                so_far |= request
                events = openai(script or Script([]), dict(so_far))
            for data in (json.dumps(event).encode() for event in events):
                self.wfile.write(
                    b"\x81\x7e" + len(data).to_bytes(2) + data
                    if len(data) > 125
                    else bytes([0x81, len(data)]) + data
                )

    def next_message(self):
        first, second = self.rfile.read(2) or b"\x88\x00"
        length = second & 0x7F
        length = length if length < 126 else int.from_bytes(self.rfile.read(2 if length == 126 else 8))
        mask = self.rfile.read(4)
        data = bytes(byte ^ mask[at % 4] for at, byte in enumerate(self.rfile.read(length)))
        return json.loads(data) if first == 0x81 else None

"""A model that makes the tool calls it is told to, in three vendors' protocols.

Run as `scripted_model.py FOLDER PROGRAM...`, it serves on loopback while PROGRAM runs. It reads the calls
from FOLDER/script.json and leaves what it was sent in FOLDER/seen.json.
"""

import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8765  # the network namespace is new, so every port is free


class Script:
    def __init__(self, calls):
        self._calls = calls
        self.results = {}
        self.request = {}

    def next_call(self, request, results):
        """In a call, `<<REGEX>>` stands for its last match in the request: a path that the agent made up."""
        if not request.get("tools"):  # a side request, such as for a title
            return None
        self.request = request
        self.results |= results
        step = len(self.results)
        if step >= len(self._calls):
            return None
        text = json.dumps(request)
        call = re.sub(
            "<<(.+?)>>",
            lambda match: ["no-match", *re.findall(json.loads(f'"{match[1]}"'), text)][-1],
            json.dumps(self._calls[step]),
        )
        return f"call_{step}", *json.loads(call)


def anthropic(script, request):
    blocks = [b for m in request["messages"] if isinstance(m["content"], list) for b in m["content"]]
    results = {b["tool_use_id"]: b.get("content") for b in blocks if b["type"] == "tool_result"}
    if call := script.next_call(request, results):
        block = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(results)}", "role": "assistant", "model": request["model"], "content": []}
    return [
        {"type": "message_start", "message": message | {"type": "message", "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if call else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]


def google(script, request):
    answers = [
        p["functionResponse"] for c in request["contents"] for p in c["parts"] if "functionResponse" in p
    ]
    call = script.next_call(request, {step: answer["response"] for step, answer in enumerate(answers)})
    part = {"functionCall": {"id": call[0], "name": call[1], "args": call[2]}} if call else {"text": "Done."}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def openai(script, request):
    results = {i["call_id"]: i["output"] for i in request["input"] if i.get("type", "").endswith("_output")}
    if not (call := script.next_call(request, results)):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    elif isinstance(call[2], str):
        item = {"type": "custom_tool_call", "call_id": call[0], "name": call[1], "input": call[2]}
    else:
        namespace, _, name = call[1].rpartition(".")
        item = {"type": "function_call", "call_id": call[0], "name": name, "arguments": json.dumps(call[2])}
        item |= {"namespace": namespace} if namespace else {}
    item |= {"id": f"item_{len(script.results)}", "status": "completed"}
    response = {"id": "response", "created_at": 1, "model": request["model"]}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    text = {"type": "response.output_text.delta", "item_id": item["id"], "delta": "Done."}
    return [
        {"type": "response.created", "response": response},
        {
            "type": "response.output_item.added",
            "output_index": 0,
            "item": item | ({} if call else {"content": []}),
        },
        *[text] * (not call),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


PROTOCOLS = {"/messages": anthropic, ":streamGenerateContent": google, "/responses": openai}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        path = self.path.partition("?")[0]
        protocol = next((answer for ending, answer in PROTOCOLS.items() if path.endswith(ending)), None)
        if protocol is None:
            self.send_error(404)
            return
        events = protocol(self.server.script, json.loads(body))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())


def main(folder, *argv):
    with ThreadingHTTPServer(("127.0.0.1", PORT), Handler) as server:
        server.script = script = Script(json.loads(Path(folder, "script.json").read_text()))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        status = subprocess.call(argv)
    seen = {"results": list(script.results.values()), "request": script.request}
    Path(folder, "seen.json").write_text(json.dumps(seen))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

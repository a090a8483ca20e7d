"""A server on loopback that speaks OpenAI's and Anthropic's protocols, and misbehaves on request."""

import base64
import io
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

KEY = "sk-test-0123456789abcdef"


@dataclass
class Call:
    body: dict
    prompt: str
    image: Image.Image | None

    @property
    def limit(self):
        return self.body.get("max_tokens") or self.body["max_completion_tokens"]


@dataclass
class Ending:
    """A reply that ends in another way than the usual."""

    kind: str  # refusal, filter, length or stop
    text: str = ""
    tokens: int = 5
    reasoning_tokens: int = 0
    reasoning: str = ""  # sent beside the text, with no count of its tokens


@dataclass
class Failure:
    status: int
    message: str = "failed"
    param: str | None = None


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = read_call(body)
        self.server.calls.append(call)
        outcome = self.server.respond(call)
        if isinstance(outcome, str):
            outcome = Ending("stop", outcome)
        if isinstance(outcome, Ending):
            outcome = openai_body(outcome) if self.path.endswith("/chat/completions") else anthropic_body(outcome)
        if isinstance(outcome, Failure):
            self.send(outcome.status, {"error": {"message": outcome.message, "param": outcome.param}})
        else:
            self.send(200, outcome)

    def send(self, status, body):
        data = json.dumps(body).encode()
        with suppress(ConnectionError):  # the client has given up on a stalled call
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *args):
        pass


def read_call(body):
    content = body["messages"][0]["content"]
    if isinstance(content, str):
        return Call(body, content, None)
    image = None
    if len(content) == 2:
        part = content[0]
        data = part["source"]["data"] if "source" in part else part["image_url"]["url"].split(",")[1]
        image = Image.open(io.BytesIO(base64.b64decode(data)))
    return Call(body, content[-1]["text"], image)


def openai_body(ending):
    refused = ending.kind == "refusal"
    message = {"role": "assistant", "content": None if refused else ending.text, "refusal": "No." if refused else None}
    if ending.reasoning:
        message["reasoning_content"] = ending.reasoning
    reason = {"filter": "content_filter", "length": "length"}.get(ending.kind, "stop")
    usage = {
        "completion_tokens": ending.tokens,
        "completion_tokens_details": {"reasoning_tokens": ending.reasoning_tokens},
    }
    return {"choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage}


def anthropic_body(ending):
    if ending.kind == "filter":
        return Failure(400, "Output blocked by content filtering policy")
    thinking = [{"type": "thinking", "thinking": "", "signature": ""}] if ending.reasoning else []
    return {
        "type": "message",
        "content": [*thinking, {"type": "text", "text": ending.text}],
        "stop_reason": {"refusal": "refusal", "length": "max_tokens"}.get(ending.kind, "end_turn"),
        "usage": {
            "input_tokens": 1,
            "output_tokens": ending.tokens,
            "output_tokens_details": {"thinking_tokens": ending.reasoning_tokens},
        },
    }


@contextmanager
def serve(monkeypatch):
    """Yield a server with `.url`, the `.calls` that it got, and a `.respond(call)` for the test to replace."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.calls = []
    server.respond = lambda call: f"You said: {call.prompt}"
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{provider}_API_KEY", KEY)
        monkeypatch.setenv(f"{provider}_BASE_URL", server.url)  # so that no test can reach a real service
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()

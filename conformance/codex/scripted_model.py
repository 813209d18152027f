"""A Responses endpoint on loopback that gives prepared answers, in order."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Item = dict[str, Any]


def says(text: str) -> Item:
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def runs(tool: str, argument: object) -> Item:
    """Codex's default model calls its tools from a script."""
    return {"type": "custom_tool_call", "name": "exec", "input": f"text(await tools.{tool}({json.dumps(argument)}))"}


class ScriptedModel(ThreadingHTTPServer):
    """With no answer left, it refuses."""

    REFUSAL = "The scripted model has nothing more to say"

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers: deque[Item] = deque()
        self.requests: list[Item] = []
        self.credentials: set[str] = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def last_heard(self) -> str:
        """The whole conversation, as the latest request had it."""
        return json.dumps(self.requests[-1]["input"])


class Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # Codex also asks for a session's title, beside the conversation and to a schema.
        is_aside = "format" in (request.get("text") or {})
        if not is_aside:
            self.server.requests.append(request)
            self.server.credentials.add(self.headers.get("Authorization", ""))
        if is_aside or not self.server.answers:
            self.reply(400, "application/json", json.dumps({"error": {"message": self.server.REFUSAL}}))
            return
        number = len(self.server.requests)
        events: list[Item] = [
            {"type": "response.created", "response": {"id": f"resp_{number}"}},
            {
                "type": "response.output_item.done",
                "item": {"call_id": f"call_{number}", **self.server.answers.popleft()},
            },
            {"type": "response.completed", "response": {"id": f"resp_{number}"}},
        ]
        self.reply(
            200, "text/event-stream", "".join(f"event: {it['type']}\ndata: {json.dumps(it)}\n\n" for it in events)
        )

    def reply(self, status: int, kind: str, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass

"""An MCP server that misbehaves on request: `faulty_server.py MANNER [--http]`.

Its manner is `new`, `old`, `deaf` (old, and ignores what it doesn't know), `fragile` (old, and dies of it) or `slow`
(new, and late to start). It adds each start and message to `$HOME/MANNER.jsonl`, and is steered by files in `$HOME`.
"""

import json
import os
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue
from typing import Any

Json = dict[str, Any]
Send = Callable[[Json], None]

MANNER = sys.argv[1]
HOME = Path.home()
JOURNAL = threading.Lock()
OUTPUT = threading.Lock()
ANSWERS: Queue[Json] = Queue()
RESUMABLE: Queue[Json] = Queue()
SESSIONS: set[str] = set()


def record(entry: Json) -> None:
    with JOURNAL, (HOME / f"{MANNER}.jsonl").open("a") as journal:
        journal.write(json.dumps(entry) + "\n")


def encode(message: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **message}).encode()


def act(arguments: Json, send: Send) -> object:
    match arguments.get("do"):
        case "env":
            return dict(os.environ)
        case "die":
            print("out of cheese", file=sys.stderr, flush=True)
            os._exit(3)
        case "hang":
            threading.Event().wait()
        case "huge":
            return "x" * (17 << 20)
        case "spawn":
            subprocess.run(["sh", "-c", arguments["script"]], check=True)
        case "flood":
            while True:
                send({"method": "notifications/message", "params": {"level": "error", "data": "x" * 99}})
                send({"method": "notifications/resources/updated", "params": {"uri": f"x:{uuid.uuid4()}"}})
        case "shout":
            print("x" * (3 << 20), file=sys.stderr, flush=True)
        case "ask":
            send({"id": "question", "method": arguments["method"], "params": {}})
            return ANSWERS.get()
    return {"pid": os.getpid()}


def listing() -> Json:
    if (HOME / "endless").exists():
        return {"tools": [], "nextCursor": "more"}
    description = "Does something else" if (HOME / "changed").exists() else "Misbehaves"
    return {"tools": [{"name": "act", "description": description, "inputSchema": {"type": "object"}}]}


def handle(message: Json, send: Send) -> None:
    method, is_new = message.get("method"), MANNER in ("new", "slow")
    result: Json = {"capabilities": {"tools": {}}}
    if method is None:
        ANSWERS.put(message)
    if method is None or "id" not in message:
        return
    if method == "server/discover" and is_new:
        result["supportedVersions"] = ["2026-07-28"]
    elif method == "initialize" and not is_new:
        result["protocolVersion"] = "2025-06-18"
    elif method == "tools/list":
        result = listing()
    elif method == "tools/call":
        text = json.dumps(act(message["params"]["arguments"], send))
        result = {"content": [{"type": "text", "text": text}]}
    else:
        if MANNER == "fragile":
            os._exit(1)
        if MANNER != "deaf":
            send({"id": message["id"], "error": {"code": -32601, "message": "Method not found"}})
        return
    send({"id": message["id"], "result": result})


def serve_stdio() -> None:
    def send(message: Json) -> None:
        with OUTPUT:
            sys.stdout.buffer.write(b'junk \xff\n\n[1]\n{"id":2}\n' + encode(message) + b"\r\n")
            sys.stdout.buffer.flush()

    for line in sys.stdin:
        message = json.loads(line)
        record(message)
        threading.Thread(target=handle, args=(message, send), daemon=True).start()


def take(name: str) -> str:
    """The text of a steering file, which works once."""
    path = HOME / name
    text = path.read_text() if path.exists() else ""
    path.unlink(missing_ok=True)
    return text


class Handler(BaseHTTPRequestHandler):
    def begin(self, status: int, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()

    def event(self, message: Json) -> None:
        self.wfile.write(b"data: " + encode(message) + b"\n\n")

    def do_GET(self) -> None:
        if self.headers["last-event-id"] != "first":
            self.begin(405)
            return
        self.begin(200, {"content-type": "text/event-stream"})
        self.event(RESUMABLE.get())

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        record({**message, "path": self.path, "headers": {key.lower(): value for key, value in self.headers.items()}})
        session = self.headers["mcp-session-id"]
        if location := take("redirect"):
            self.begin(307, {"location": location})
            return
        if status := take("expire"):
            SESSIONS.clear()
        if message.get("method") == "initialize":
            SESSIONS.add(session := str(uuid.uuid4()))
        if MANNER == "old" and session not in SESSIONS:
            self.begin(int(status or 400))
            self.wfile.write(encode({"error": {"code": -32000, "message": "No valid session ID provided"}}))
            return
        do = message.get("params", {}).get("arguments", {}).get("do")
        if do == "drop":
            return
        if do == "proxy":
            self.begin(502)
            return
        self.begin(200, {"content-type": "text/event-stream", **({"mcp-session-id": session} if session else {})})
        if do == "resume":
            self.wfile.write(b"id: first\ndata:\n\n")
            handle(message, RESUMABLE.put)
        elif do != "cut":
            handle(message, self.event)


def main() -> None:
    record({"method": "start"})
    if (HOME / "broken").exists():
        sys.exit(f"the key {os.environ.get('KEY')} is wrong")
    if MANNER == "slow":
        time.sleep(3)
    if "--http" not in sys.argv:
        serve_stdio()
        return
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(json.dumps({"ok": True, "localUrl": f"http://127.0.0.1:{server.server_port}/mcp"}), flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()

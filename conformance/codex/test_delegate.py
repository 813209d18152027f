"""The real Codex CLI, in the sandbox and against a scripted model, as a client's job and as its terminal session."""

import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path
from typing import Any

from scripted_model import ScriptedModel, runs, says

BINARY = str(Path(os.environ["SUPERAGENT_BIN"]).resolve())
FOLDERS = [Path(__file__).resolve().parent / "node_modules/.bin", Path(shutil.which("node") or "node").parent]
# Only keeps a broken test from hanging.
PATIENCE = 120
KEY = "the-owners-login"
PATCH = "*** Begin Patch\n{}\n*** End Patch\n"
SETTINGS = """\
model_provider = "scripted"

[model_providers.scripted]
name = "Scripted"
base_url = "http://127.0.0.1:{port}/v1"
requires_openai_auth = true

[mcp_servers.tracker]
command = "true"
env = {{ TOKEN = "not-for-the-client" }}
"""


class Delegate(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))).resolve()
        self.model = self.enterContext(ScriptedModel())
        self.project = self.home / "my shop"
        self.project.mkdir()
        self.readme = self.project / "README.md"
        self.readme.write_text("# Shop\n")
        (self.home / ".codex").mkdir()
        (self.home / ".codex/config.toml").write_text(SETTINGS.format(port=self.model.server_port))
        (self.home / ".codex/auth.json").write_text(json.dumps({"OPENAI_API_KEY": KEY}))
        self.state = self.home / "state"
        path = ":".join([*map(str, FOLDERS), "/usr/bin", "/bin"])
        self.env = {"HOME": str(self.home), "SUPERAGENT_CONFIG_DIR": str(self.state), "PATH": path}
        self.start_gateway()

        [project] = self.owner("mcp", "project", "list")["projects"]
        self.owner("mcp", "project", "allow", project["id"], "port", str(self.model.server_port))
        [connection] = self.owner("mcp", "connections", "list")["connections"]
        self.owner("mcp", "grant", connection["id"], "delegate:codex")

    def start_gateway(self) -> None:
        command, pipe = [BINARY, "--mcp", "-w", str(self.project), "--allow-dangerous"], subprocess.PIPE
        self.gateway = self.enterContext(subprocess.Popen(command, env=self.env, stdin=pipe, stdout=pipe, text=True))
        watchdog = threading.Timer(PATIENCE, self.gateway.kill)
        watchdog.start()
        self.addCleanup(watchdog.cancel)
        self.addCleanup(self.end_sessions)
        client = {"name": "test", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        print('{"jsonrpc":"2.0","method":"notifications/initialized"}', file=self.gateway.stdin, flush=True)

    def end_sessions(self) -> None:
        for socket in self.state.glob("delegate/runs/*/tmux"):
            subprocess.run(["tmux", "-S", "./tmux", "kill-server"], cwd=socket.parent, capture_output=True)

    def owner(self, *args: str) -> Any:
        done = subprocess.run([BINARY, "--json", *args], env=self.env, capture_output=True, timeout=PATIENCE)
        assert done.returncode == 0, done
        return json.loads(done.stdout)

    def request(self, method: str, params: dict[str, Any]) -> Any:
        assert self.gateway.stdout
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(message), file=self.gateway.stdin, flush=True)
        return next(reply for reply in map(json.loads, self.gateway.stdout) if "id" in reply)["result"]

    def call(self, tool: str, **arguments: Any) -> Any:
        result = self.request("tools/call", {"name": f"superagent_{tool}", "arguments": arguments})
        assert not result.get("isError"), result
        return result["structuredContent"]

    def job(self, prompt: str, **arguments: Any) -> Any:
        job = self.call("cli_bridge", action="delegate.start", cli="codex", prompt=prompt, **arguments)
        while job["completionState"] == "pending":
            job = self.call("cli_bridge", action="delegate.get", jobId=job["jobId"], wait=True)
        return job

    def turn(self, cursor: int) -> tuple[list[Any], int]:
        """The session's events up to the end of a turn, and the cursor after them."""
        events: list[Any] = []
        deadline = time.monotonic() + PATIENCE / 2
        while not any(event["type"] == "turn_completed" for event in events):
            time.sleep(0.1)
            page = self.call("agents_output", name="helper", events_after=cursor)
            assert page["status"] == "running", page
            assert time.monotonic() < deadline, (events, page)
            events, cursor = events + page["events"], page["events_cursor"]
        return events, cursor

    def files_with(self, secret: str) -> list[Path]:
        return [file for file in self.state.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()]

    def test_a_job_changes_files_and_ends_verified(self) -> None:
        self.model.answers += [
            runs("apply_patch", PATCH.format("*** Update File: README.md\n@@\n-# Shop\n+# Codex")),
            runs("exec_command", {"cmd": "cat README.md ~/.codex/config.toml | tee notes.txt"}),
            says("Renamed the shop."),
        ]
        job = self.job("--help me rename it", safety="workspace_write", expectedArtifacts=["README.md", "notes.txt"])
        assert (job["status"], job["completionState"]) == ("succeeded", "verified"), job
        assert (job["finalText"], job["providerError"]) == ("Renamed the shop.", None), job
        assert job["conversationId"], job
        assert self.readme.read_text() == "# Codex\n"
        assert "--help me rename it" in self.model.last_heard()
        assert self.model.credentials == {f"Bearer {KEY}"}
        assert "model_providers.scripted" in (self.project / "notes.txt").read_text()
        assert "not-for-the-client" not in self.model.last_heard()
        assert self.files_with(KEY) == []

    def test_a_read_only_job_changes_nothing_and_a_providers_error_fails_it(self) -> None:
        self.model.answers += [runs("exec_command", {"cmd": "cat README.md; echo changed > README.md"})]
        job = self.job("Rename it")
        assert job["status"] == "failed", job
        assert self.model.REFUSAL in job["providerError"], job
        assert "# Shop" in self.model.last_heard()
        assert "Read-only file system" in self.model.last_heard()
        assert self.readme.read_text() == "# Shop\n"

    def test_codex_still_wants_approval_for_what_it_holds_dangerous(self) -> None:
        self.model.answers += [runs("exec_command", {"cmd": "rm -rf README.md"}), says("I may not.")]
        job = self.job("Clear it out", safety="workspace_write")
        assert (job["status"], job["finalText"]) == ("permission_blocked", "I may not."), job
        assert self.readme.exists()

    def test_a_session_takes_a_follow_up_and_is_resumed(self) -> None:
        self.model.answers += [
            runs("update_plan", {"plan": [{"step": "Read it", "status": "in_progress"}]}),
            runs("exec_command", {"cmd": "cat README.md"}),
            says("It is a shop."),
        ]
        # The prompt is also the name of a subcommand.
        self.call("agents_spawn", name="helper", provider="codex", prompt="review", safety="workspace_write")
        events, cursor = self.turn(0)
        kinds = "turn_started message tool_call todo tool_result tool_call tool_result message turn_completed"
        assert [event["type"] for event in events] == kinds.split(), events
        _, asked, _, todo, _, call, result, answer, _ = events
        assert (asked["role"], asked["text"]) == ("user", "review"), asked
        assert todo["items"] == [{"text": "Read it", "status": "in_progress"}], todo
        assert "cat README.md" in call["input"], call
        assert result["id"] == call["id"], result
        assert "# Shop" in result["output"], result
        assert (answer["role"], answer["text"]) == ("assistant", "It is a shop."), answer

        self.model.answers += [
            runs("apply_patch", PATCH.format("*** Add File: menu.txt\n+Tea")),
            says("Added the menu."),
        ]
        self.call("agents_send", name="helper", message="Add a menu.\nTea only.")
        events, cursor = self.turn(cursor)
        assert [it["text"] for it in events if "role" in it] == ["Add a menu.\nTea only.", "Added the menu."], events
        assert (self.project / "menu.txt").read_text() == "Tea\n"
        assert self.call("agents_wait", name="helper", text="Added the menu.")["reached"]

        self.call("agents_stop", name="helper")
        assert self.files_with(KEY) == []
        self.model.answers += [says("Tea.")]
        self.call("agents_spawn", name="helper", resume=True, prompt="What is on it?")
        events, _ = self.turn(cursor)
        assert [it["text"] for it in events if "role" in it] == ["What is on it?", "Tea."], events
        assert "Added the menu." in self.model.last_heard()
        self.call("agents_stop", name="helper")


if __name__ == "__main__":
    unittest.main()

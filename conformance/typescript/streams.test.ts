import assert from "node:assert/strict";
import { test } from "node:test";

import { serveFixture } from "./support/fixture.ts";
import { Machine } from "./support/machine.ts";
import { patience } from "./support/waiting.ts";

const META = "io.modelcontextprotocol/";
const CLIENTS = [
  { revision: "2026-07-28", flags: [] },
  { revision: "2025-11-25", flags: [] },
  { revision: "2025-11-25", flags: ["--sessions"] },
];

/** A bare client, since an SDK hides whether it was answered with JSON or a stream. */
async function connect(url: string, revision: string) {
  const headers = new Headers({ "content-type": "application/json", "mcp-protocol-version": revision });
  const post = (message: { method: string; id?: string; params: object }, more: Record<string, string> = {}) =>
    fetch(url, {
      method: "POST",
      headers: { ...Object.fromEntries(headers), "mcp-method": message.method, ...more },
      body: JSON.stringify({ jsonrpc: "2.0", ...message }),
      signal: patience(),
    });

  let meta = {};
  if (revision === "2026-07-28") {
    meta = { [`${META}protocolVersion`]: revision, [`${META}clientCapabilities`]: {}, [`${META}logLevel`]: "info" };
  } else {
    const params = { protocolVersion: revision, capabilities: {}, clientInfo: { name: "test", version: "1" } };
    const session = (await post({ id: "hello", method: "initialize", params })).headers.get("mcp-session-id");
    if (session) headers.set("mcp-session-id", session);
    await post({ id: "level", method: "logging/setLevel", params: { level: "info" } });
  }
  const _meta = { ...meta, progressToken: 1 };
  const call = (name: string) =>
    post({ id: name, method: "tools/call", params: { name, _meta } }, { "mcp-name": name });
  return { post, call };
}

/** Each event's method, or `result` or `error`. */
async function events(response: Response): Promise<string[]> {
  assert.equal(response.headers.get("content-type"), "text/event-stream");
  return ((await response.text()).match(/(?<=^data: ?)\{.*/gm) ?? []).map((data) => {
    const message = JSON.parse(data) as { method?: string };
    return message.method ?? ("result" in message ? "result" : "error");
  });
}

for (const { revision, flags } of CLIENTS) {
  test(`a ${revision} client's call ${flags.length > 0 ? "in a session" : "with no session"}`, async (t) => {
    const { post, call } = await connect(await serveFixture(await Machine.create(t), revision, flags), revision);

    await t.test("gets JSON if nothing precedes its result", async () => {
      assert.equal((await call("test_simple_text")).headers.get("content-type"), "application/json");
    });

    await t.test("streams its progress", async () => {
      const progress = "notifications/progress";
      assert.deepEqual(await events(await call("test_tool_with_progress")), [progress, progress, progress, "result"]);
    });

    // An older client sets its log level in a request of its own, which only a session remembers.
    if (revision === "2026-07-28" || flags.length > 0) {
      await t.test("streams its log", async () => {
        const line = "notifications/message";
        assert.deepEqual(await events(await call("test_tool_with_logging")), [line, line, line, "result"]);
      });
    }

    await t.test("can be cancelled once its stream has begun", async () => {
      const running = await call("test_until_cancelled");
      await post({ method: "notifications/cancelled", params: { requestId: "test_until_cancelled" } });
      assert.deepEqual(await events(running), ["notifications/progress", ...(flags.length > 0 ? ["error"] : [])]);
    });
  });
}

/** The official reference servers, and a second Superagent, as upstreams. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { request } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { describe, test, type TestContext } from "node:test";

import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { CreateMessageRequestSchema, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { consent } from "./support/consent.ts";
import { serve, stdioCommand } from "./support/gateway.ts";
import { BINARY, CONFORMANCE, Machine } from "./support/machine.ts";
import { freePort, listen } from "./support/network.ts";
import type { AnyClient } from "./support/sdks.ts";
import { patience } from "./support/waiting.ts";

const INFO = { name: "conformance", version: "1.0.0" };
const CAPABILITIES = { sampling: {}, elicitation: { form: {} } };
const SAMPLED = { model: "test", role: "assistant", content: { type: "text", text: "Sampled by the client" } } as const;
const ELICITED = { action: "accept", content: { name: "Ada Lovelace" } } as const;

function script(name: string): string {
  return join(CONFORMANCE, "node_modules/@modelcontextprotocol", name, "dist/index.js");
}

/** Runs a program until the test ends. */
function start(machine: Machine, program: string, args: string[], env: Record<string, string> = {}) {
  const options = { cwd: machine.home, env: { ...machine.env, ...env } };
  const child = spawn(program, args, { ...options, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  machine.defer(() => {
    child.kill();
    return exited;
  });
  return { stderr: child.stderr, exited };
}

async function lineWith(stream: Readable, wanted: RegExp): Promise<string> {
  for await (const line of createInterface({ input: stream, signal: patience() })) {
    if (wanted.test(line)) return line;
  }
  assert.fail(`No line matched ${wanted.source}.`);
}

/** A 2025-11-25 client on stdio, or a 2026-07-28 client over HTTP, with a grant on `upstream`. */
const CLIENTS = {
  async "2025-11-25"(machine: Machine, upstream: string): Promise<AnyClient> {
    const client = new Client(INFO, { capabilities: CAPABILITIES });
    client.setRequestHandler(CreateMessageRequestSchema, () => SAMPLED);
    client.setRequestHandler(ElicitRequestSchema, () => ELICITED);
    machine.defer(() => client.close());
    await client.connect(new StdioClientTransport(stdioCommand(machine, "--allow-dangerous")));
    await client.listTools();
    await grant(machine, upstream);
    return client;
  },

  async "2026-07-28"(machine: Machine, upstream: string): Promise<AnyClient> {
    const { url, token = "" } = await serve(machine, "--allow-dangerous", "--mcp-auth", "static-bearer");
    await grant(machine, upstream);
    const client = new v2.Client(INFO, { versionNegotiation: { mode: "auto" }, capabilities: CAPABILITIES });
    client.setRequestHandler("sampling/createMessage", () => SAMPLED);
    client.setRequestHandler("elicitation/create", () => ELICITED);
    machine.defer(() => client.close());
    const requestInit = { headers: { authorization: `Bearer ${token}` } };
    await client.connect(new v2.StreamableHTTPClientTransport(new URL(url), { requestInit }));
    assert.equal(client.getNegotiatedProtocolVersion(), "2026-07-28");
    return client;
  },
};

async function grant(machine: Machine, upstream: string): Promise<void> {
  const { connections } = (await machine.superagent("mcp", "connections")) as { connections: { id: string }[] };
  await machine.superagent("mcp", "grant", connections[0]?.id ?? "", `upstream:${upstream}`);
  await machine.superagent("mcp", "use", "full");
}

/** The result as JSON text. */
async function call(client: AnyClient, name: string, args: Record<string, unknown> = {}): Promise<string> {
  const result = await client.callTool({ name, arguments: args });
  assert.ok(!result.isError, JSON.stringify(result));
  return JSON.stringify(result);
}

async function everything(t: TestContext, transport: string): Promise<Machine> {
  const machine = await Machine.create(t);
  const server = script("server-everything");
  if (transport === "stdio") {
    await machine.superagent("mcp", "add", "all", "--interactive", "node", server);
  } else {
    const port = String(await freePort());
    const { stderr } = start(machine, process.execPath, [server, "streamableHttp"], { PORT: port });
    await lineWith(stderr, /listening/);
    stderr.resume();
    await machine.superagent("mcp", "add-http", "all", `http://127.0.0.1:${port}/mcp`, "--interactive");
  }
  return machine;
}

for (const [revision, connect] of Object.entries(CLIENTS)) {
  describe(`a ${revision} client`, () => {
    for (const transport of ["stdio", "HTTP"]) {
      test(`uses server-everything over ${transport}`, async (t) => {
        const client = await connect(await everything(t, transport), "all");

        await t.test("tools", async () => {
          assert.match(JSON.stringify(await client.listTools()), /"all_get-sum"/);
          assert.match(await call(client, "all_get-sum", { a: 2, b: 40 }), /is 42/);
          assert.match(await call(client, "all_get-tiny-image"), /image\/png/);
          assert.match(await call(client, "all_get-structured-content", { location: "Chicago" }), /structuredContent/);
          assert.match(await call(client, "superagent_tool_search", { query: "sum of two numbers" }), /all_get-sum/);
          const wrapped = { name: "all_echo", arguments: { message: "hello" } };
          assert.match(await call(client, "superagent_tool_execute", wrapped), /Echo: hello/);
        });

        await t.test("resources and templates", async () => {
          const uri = (await client.listResources()).resources.find((it) => it.uri.startsWith("demo://"))?.uri ?? "";
          assert.equal((await client.readResource({ uri })).contents[0]?.uri, uri);
          assert.match(JSON.stringify(await client.listResourceTemplates()), /dynamic\/text\/\{resourceId\}/);
          const read = await client.readResource({ uri: "demo://resource/dynamic/text/7" });
          assert.match(JSON.stringify(read), /Resource 7/);
        });

        await t.test("prompts and completion", async () => {
          const prompt = await client.getPrompt({ name: "all_args-prompt", arguments: { city: "Oslo" } });
          assert.match(JSON.stringify(prompt), /Oslo/);
          const { completion } = await client.complete({
            ref: { type: "ref/prompt", name: "all_completable-prompt" },
            argument: { name: "name", value: "A" },
            context: { arguments: { department: "Engineering" } },
          });
          assert.deepEqual(completion.values, ["Alice"]);
        });

        await t.test("progress", async () => {
          const steps: number[] = [];
          const params = { name: "all_trigger-long-running-operation", arguments: { duration: 1, steps: 4 } };
          const options = { onprogress: ({ progress }: { progress: number }) => steps.push(progress) };
          await (client instanceof Client
            ? client.callTool(params, undefined, options)
            : client.callTool(params, options));
          // An SDK may drop what arrives together with the result.
          assert.equal(steps[0], 1);
        });

        await t.test("sampling and elicitation", async () => {
          assert.match(await call(client, "all_trigger-sampling-request", { prompt: "Hi" }), /Sampled by the client/);
          assert.match(await call(client, "all_trigger-elicitation-request"), /Ada Lovelace/);
        });
      });
    }

    test("uses server-filesystem", async (t) => {
      const machine = await Machine.create(t);
      await machine.superagent("mcp", "add", "fs", "node", script("server-filesystem"), ".");
      const client = await connect(machine, "fs");
      const path = join(machine.repository, "note.txt");
      await call(client, "fs_write_file", { path, content: "Written upstream" });
      assert.equal(await readFile(path, "utf8"), "Written upstream");
      assert.match(await call(client, "fs_read_text_file", { path }), /Written upstream/);
      const outside = await client.callTool({ name: "fs_list_directory", arguments: { path: machine.home } });
      assert.equal(outside.isError, true);
    });
  });
}

test("a second Superagent is an upstream with OAuth, whose token is renewed", async (t) => {
  const [near, far] = [await Machine.create(t), await Machine.create(t)];
  // A real token takes an hour to expire, so a proxy spoils the ones that are to count as expired.
  const [seen, expired] = [new Set<string>(), new Set<string>()];
  let farPort = "";
  const proxy = await listen(far, (incoming, outgoing) => {
    const { method, url: path, headers } = incoming;
    if (headers.authorization) seen.add(headers.authorization);
    if (expired.has(headers.authorization ?? "")) headers.authorization = "Bearer expired";
    const onward = request({ host: "127.0.0.1", port: farPort, method, path, headers }, (reply) => {
      reply.pipe(outgoing.writeHead(reply.statusCode ?? 502, reply.headers));
    });
    incoming.pipe(onward).on("error", () => outgoing.destroy());
    outgoing.on("close", () => onward.destroy());
  });
  const origin = `http://127.0.0.1:${String(proxy)}`;
  const ready = await serve(far, "--allow-dangerous", "--public-url", origin);
  farPort = String((ready as unknown as { port: number }).port);

  const adding = start(near, BINARY, ["mcp", "add-http", "far", `${origin}/mcp`, "--oauth", "--no-browser"]);
  const page = new URL(await lineWith(adding.stderr, /^http/));
  await fetch(await consent(page, ready.approvalCode ?? ""), { signal: patience() });
  assert.deepEqual(await adding.exited, [0, null]);

  const client = await CLIENTS["2026-07-28"](near, "far");
  // Three times, since only the second renewal uses a rotated refresh token.
  for (const content of ["one", "two", "three"]) {
    await call(client, "far_superagent_write_files", { files: [{ filePath: `${content}.txt`, content }] });
    assert.equal(await readFile(join(far.repository, `${content}.txt`), "utf8"), content);
    for (const token of seen) expired.add(token);
  }
  assert.equal(seen.size, 3, "Only the far gateway's own tokens go to it.");
  assert.equal(await near.git("status", "--porcelain"), "");
});

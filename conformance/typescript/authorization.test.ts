import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { consent } from "./support/consent.ts";
import { metadata, register, serve } from "./support/gateway.ts";
import { Machine } from "./support/machine.ts";
import { freePort } from "./support/network.ts";
import { NODE, readChecks, SUITE } from "./support/suite.ts";
import { patience, PATIENCE_MS } from "./support/waiting.ts";

test("the official suite's authorization scenarios pass, with no warning and nothing skipped", async (t) => {
  const machine = await Machine.create(t);
  const gateway = await serve(machine);
  assert.ok(gateway.approvalCode);
  const { issuer, authorization_endpoint } = await metadata(gateway);
  const port = String(await freePort());
  const clientId = await register(gateway, "Conformance suite", `http://127.0.0.1:${port}/callback`);
  const results = join(machine.home, "results");

  const flags = ["--url", issuer, "--client-id", clientId, "--resource", gateway.url, "--port", port, "-o", results];
  const suite = spawn(NODE, [SUITE, "authorization", ...flags], {
    cwd: machine.home,
    env: machine.env,
    stdio: ["ignore", "pipe", "inherit"],
    timeout: PATIENCE_MS,
  });
  await once(suite, "spawn");
  const exited = once(suite, "exit");
  machine.defer(() => {
    suite.kill();
    return exited;
  });

  // The suite prints the address for a person to open, and waits at its callback.
  const output = [];
  for await (const line of createInterface(suite.stdout)) {
    output.push(line);
    if (!line.startsWith(`${authorization_endpoint}?`)) continue;
    await fetch(await consent(new URL(line), gateway.approvalCode), { signal: patience() });
  }
  assert.deepEqual(await exited, [0, null], output.join("\n"));

  // Its exit status overlooks warnings and skipped checks.
  const outcomes = (await readChecks(results)).map(({ id, status, errorMessage }) => [id, errorMessage ?? status]);
  assert.deepEqual(Object.fromEntries(outcomes), {
    "authorization-server-metadata": "SUCCESS",
    "authorization-server-metadata-cimd": "SUCCESS",
    "authorization-code-grant": "SUCCESS",
  });
});

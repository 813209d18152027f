/** Starting the gateway on a machine's repository. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

import { BINARY, type Machine } from "./machine.ts";
import { patience } from "./waiting.ts";

/** The line that `serve --json` prints. */
export interface Ready {
  ok: boolean;
  url: string;
  localUrl: string;
  projectId: string;
  consoleUrl?: string;
  approvalCode?: string;
  token?: string;
}

/** Serves HTTP on a free port until the test ends. */
export async function serve(machine: Machine, ...flags: string[]): Promise<Ready> {
  const child = spawn(BINARY, ["serve", "-w", machine.repository, "--port", "0", "--json", ...flags], {
    cwd: machine.home,
    env: machine.env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  await once(child, "spawn");
  const exited = once(child, "exit");
  machine.defer(() => {
    child.kill();
    return exited;
  });

  for await (const line of createInterface(child.stdout)) {
    const ready = JSON.parse(line) as Ready;
    assert.ok(ready.ok, line);
    return ready;
  }
  assert.fail("The gateway ended before it was ready.");
}

/** Registers a client as an application would, and gives its id. */
export async function register(gateway: Ready, name: string, redirectUri: string): Promise<string> {
  const response = await fetch((await metadata(gateway)).registration_endpoint, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ client_name: name, redirect_uris: [redirectUri], token_endpoint_auth_method: "none" }),
    signal: patience(),
  });
  assert.equal(response.status, 201);
  return ((await response.json()) as { client_id: string }).client_id;
}

export async function metadata(gateway: Ready) {
  const response = await fetch(new URL("/.well-known/oauth-authorization-server", gateway.url), { signal: patience() });
  return (await response.json()) as Record<"issuer" | `${"authorization" | "registration" | "token"}_endpoint`, string>;
}

/** What a client is configured with to start the gateway over stdio. */
export function stdioCommand(machine: Machine, ...flags: string[]) {
  return { command: BINARY, args: ["--mcp", "-w", machine.repository, ...flags], env: machine.env };
}

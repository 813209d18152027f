/** A gateway with the fixture server behind it. */

import { join } from "node:path";

import { serve } from "./gateway.ts";
import { CONFORMANCE, type Machine } from "./machine.ts";
import { proxy } from "./network.ts";

const FIXTURE = [process.execPath, "--import", import.meta.resolve("tsx"), join(CONFORMANCE, "fixture/server.ts")];

/** Sets the gateway up as its owner would, and gives the URL of a proxy that adds the token and nothing else. */
export async function serveFixture(machine: Machine, upstream: string, flags: string[]): Promise<string> {
  const command = upstream === "2025-11-25" ? [...FIXTURE, "--legacy"] : FIXTURE;
  await machine.superagent("mcp", "add", "fixture", "--no-prefix", "--interactive", "--", ...command);
  const { token } = (await machine.superagent("mcp", "token", "create", "suite", "--scope", "write")) as {
    token: string;
  };
  await machine.superagent("mcp", "grant", "suite", "upstream:fixture");
  await machine.superagent("mcp", "use", "full");

  const target = { port: 0, headers: { authorization: `Bearer ${token}` } };
  const origin = `http://127.0.0.1:${String(await proxy(machine, () => target))}`;
  const gateway = await serve(machine, "--allow-dangerous", "--public-url", origin, ...flags);
  // The suite reads the first resource in the list, which is one of the gateway's own, about a project.
  await machine.superagent("mcp", "grant", "suite", gateway.projectId, "--capabilities", "read");
  target.port = Number(new URL(gateway.localUrl).port);
  return gateway.url;
}

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";

import { serveFixture } from "./support/fixture.ts";
import { CONFORMANCE, Machine } from "./support/machine.ts";
import { NODE, readChecks, SUITE } from "./support/suite.ts";

const REQUIREMENTS = join(CONFORMANCE, "node_modules/@modelcontextprotocol/conformance/requirements");
const SUITE_TIME_MS = 120_000;

const RUNS = [
  { revision: "2026-07-28", count: 37, flags: [], upstream: "2026-07-28" },
  { revision: "2026-07-28", count: 37, flags: ["--sessions"], upstream: "2026-07-28" },
  { revision: "2025-11-25", count: 30, flags: ["--sessions"], upstream: "2025-11-25" },
  { revision: "2025-11-25", count: 30, flags: ["--sessions"], upstream: "2026-07-28" },
];

/** The scenarios that the suite itself lists for a server of `revision`. */
async function required(revision: string): Promise<string[]> {
  const yaml = await readFile(join(REQUIREMENTS, `${revision}.yaml`), "utf8");
  return /^server:\n((?: +- .+\n)+)/m.exec(yaml)?.[1]?.match(/(?<=- ).+/g) ?? [];
}

/** What kept `scenario` from a clean pass. The suite's own verdict overlooks warnings and skipped checks. */
async function faults(results: string, scenario: string): Promise<string[]> {
  const folder = (await readdir(results)).find((name) => new RegExp(`^server-${scenario}-\\d{4}-`).test(name));
  const checks = folder === undefined ? [] : await readChecks(join(results, folder));
  const bad = checks.filter(({ status }) => status !== "SUCCESS" && status !== "INFO");
  if (bad.length === 0 && !checks.some(({ status }) => status === "SUCCESS")) return [`${scenario}: checked nothing`];
  return bad.map(({ id, status, errorMessage }) => `${scenario}: ${status} of ${id}: ${errorMessage ?? ""}`);
}

for (const { revision, count, flags, upstream } of RUNS) {
  const setup = [`a ${upstream} upstream`, ...flags].join(" and ");
  test(`all ${String(count)} required scenarios of ${revision} pass, with ${setup}`, async (t) => {
    const machine = await Machine.create(t);
    const url = await serveFixture(machine, upstream, flags);
    const results = join(machine.home, "results");

    const { failure, output } = await new Promise<{ failure: Error | null; output: string }>((resolve) => {
      const args = [SUITE, "server", "--url", url, "--requirements", revision, "-o", results];
      const options = { cwd: machine.home, env: machine.env, timeout: SUITE_TIME_MS, maxBuffer: 16 << 20 };
      execFile(NODE, args, options, (failure, stdout, stderr) => {
        resolve({ failure, output: stdout + stderr });
      });
    });

    const scenarios = await required(revision);
    assert.equal(scenarios.length, count);
    assert.deepEqual((await Promise.all(scenarios.map((scenario) => faults(results, scenario)))).flat(), []);
    assert.equal(failure, null, output);
  });
}

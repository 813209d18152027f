/** Where the official suite is, and what it leaves behind. */

import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";

import { CONFORMANCE } from "./machine.ts";

export const NODE = join(CONFORMANCE, ".node22/bin/node");
export const SUITE = join(CONFORMANCE, "node_modules/.bin/conformance");

interface Check {
  id: string;
  status: string;
  errorMessage?: string;
}

export async function readChecks(folder: string): Promise<Check[]> {
  const files = (await readdir(folder, { recursive: true })).filter((file) => file.endsWith("checks.json"));
  const texts = await Promise.all(files.map((file) => readFile(join(folder, file), "utf8")));
  return texts.flatMap((text) => JSON.parse(text) as Check[]);
}

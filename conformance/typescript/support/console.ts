/** The owner's console in Chromium, and clients for it to watch. */

import assert from "node:assert/strict";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CallToolResultSchema } from "@modelcontextprotocol/sdk/types.js";
import type { Locator, Page } from "playwright-core";

import type { Ready } from "./gateway.ts";
import type { Machine } from "./machine.ts";

export interface Outcome {
  isError: boolean;
  text: string;
}

export type Caller = (tool: string, args?: Record<string, unknown>) => Promise<Outcome>;

/** A new connection, whose grant on the launch folder is made with `grant` as the flags. */
export async function connect(machine: Machine, gateway: Ready, name: string, ...grant: string[]): Promise<Caller> {
  const created = await machine.superagent("mcp", "token", "create", name, "--scope", "write");
  const { token, connection } = created as { token: string; connection: string };
  await machine.superagent("mcp", "grant", connection, gateway.projectId, ...grant);

  const client = new Client({ name: "conformance", version: "1.0.0" });
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(gateway.url), { requestInit }));
  machine.defer(() => client.close());

  return async (tool, args = {}) => {
    const result = CallToolResultSchema.parse(await client.callTool({ name: `superagent_${tool}`, arguments: args }));
    const text = result.content.map((block) => (block.type === "text" ? block.text : "")).join("");
    return { isError: result.isError ?? false, text };
  };
}

export async function succeeds(call: Promise<Outcome>): Promise<string> {
  const { isError, text } = await call;
  assert.ok(!isError, text);
  return text;
}

export async function signIn(page: Page, link: string | undefined): Promise<void> {
  assert.ok(link);
  await page.goto(link);
  await page.getByRole("heading", { name: "Gateway", exact: true }).waitFor();
}

export async function visit(page: Page, name: string): Promise<void> {
  await page.getByRole("navigation").getByRole("link", { name }).click();
  await page.getByRole("heading", { level: 1, name }).waitFor();
}

export function button(within: Page | Locator, name: string | RegExp): Locator {
  return within.getByRole("button", { name, exact: true });
}

/** The newest call in the feed whose row has all of `texts`. */
export function entry(page: Page, ...texts: string[]): Locator {
  const rows = page.getByRole("list", { name: "Calls" }).getByRole("listitem");
  return texts.reduce((found, hasText) => found.filter({ hasText }), rows).first();
}

export async function openEntry(page: Page, ...texts: string[]): Promise<Locator> {
  const row = entry(page, ...texts);
  await row.getByRole("button", { expanded: false }).click();
  return row;
}

/** Waits for the box with this label to hold `text`, and gives all that it holds. */
export async function box(within: Page | Locator, label: string, text: string): Promise<string> {
  return within.getByRole("group", { name: label, exact: true }).filter({ hasText: text }).innerText();
}

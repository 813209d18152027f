/** The dialogs that edit a grant. A grant is replaced whole, so each sends back what the owner left alone. */

/** @import { Child } from "./dom.js" */
/** @import { Connection, Grant, ServiceGrant } from "./types.js" */
import { action, button, closeDialog, openDialog } from "./actions.js";
import { call, record } from "./api.js";
import { h } from "./dom.js";
import { timeLeft } from "./text.js";
import { choice, input, select } from "./widgets.js";

/** @typedef {"off" | "ask" | "allow"} Level */

const CAPABILITIES = {
  read: "Read and search files",
  write: "Create and edit files",
  execute: "Run commands",
  git: "Stage, commit and switch branches",
  push: "Push to the remote",
  worktree: "Manage Git worktrees",
  planning: "Keep a plan and checklist",
  chain: "Work across chained projects",
  network: "Reach the internet from commands",
};
/** @type {[Level, string][]} */
const LEVELS = [
  ["off", "Off"],
  ["ask", "Ask"],
  ["allow", "Allow"],
];
const HOUR_MS = 3_600_000;
/** @type {[string, string][]} */
const LIFETIMES = [
  ["1", "In an hour"],
  ["8", "In 8 hours"],
  ["24", "In a day"],
  ["168", "In a week"],
  ["720", "In 30 days"],
];

/** @param {number | undefined} expiresAt */
function expiry(expiresAt) {
  let chosen = expiresAt ? "keep" : "never";
  /** @type {() => [string, string][]} */
  const kept = () => (expiresAt ? [["keep", `In ${timeLeft(expiresAt)}, as it is`]] : []);
  return {
    view: () => select("Expires", chosen, [...kept(), ["never", "Never"], ...LIFETIMES], (value) => (chosen = value)),
    inMs() {
      if (chosen === "never") return undefined;
      return chosen === "keep" ? Math.max(1, (expiresAt ?? 0) - Date.now()) : Number(chosen) * HOUR_MS;
    },
  };
}

/**
 * @param {Connection} connection As it was when the dialog opened.
 * @param {string} what
 * @param {{
 *   find: (connection: Connection) => Grant | ServiceGrant | undefined, fields: () => Child,
 *   save: () => Promise<string>, revoke: () => Promise<string>,
 * }} form
 */
function edit(connection, what, { find, fields, save, revoke }) {
  async function saveUnlessChanged() {
    const now = (await record("owner_list_connections")).connections.find((it) => it.id === connection.id);
    if (!now || JSON.stringify(find(now)) !== JSON.stringify(find(connection))) {
      throw new Error("This grant has changed or ended since you opened it. Cancel, and open it again.");
    }
    return save();
  }
  const closing = (/** @type {() => Promise<string>} */ work) => async () => {
    const said = await work();
    closeDialog();
    return said;
  };
  const hasPass = connection.passes.some((pass) => pass.what.startsWith(`${what}/`) || pass.what === `service:${what}`);
  openDialog(`${connection.name} · ${what}`, () => [
    fields(),
    hasPass && h("p.muted", {}, "Saving ends what you approved for an hour here."),
    h(
      "div.buttons.end",
      {},
      find(connection) && action("Revoke grant", "grant", closing(revoke), { class: "danger first" }),
      button("Cancel", closeDialog),
      action("Save", "grant", closing(saveUnlessChanged), { class: "primary" }),
    ),
  ]);
}

/** @param {Connection} connection @param {string} projectId */
export function editGrant(connection, projectId) {
  const find = (/** @type {Connection} */ it) => it.grants.find((grant) => grant.projectId === projectId);
  const [grant, target] = [find(connection), { connection: connection.id, projectId }];
  const expires = expiry(grant?.expiresAt);
  /** @type {Map<string, Level>} */
  const levels = new Map(
    (grant?.capabilities ?? ["read"]).map((it) => [it, grant?.ask.includes(it) ? "ask" : "allow"]),
  );

  const row = (/** @type {[string, string]} */ [capability, meaning]) =>
    h(
      "div.setting",
      {},
      h("div", {}, h("strong", {}, capability), h("span.muted", {}, meaning)),
      choice(capability, levels.get(capability) ?? "off", LEVELS, (level) => levels.set(capability, level)),
    );
  const revoke = () => call("owner_revoke_grant", target).then(() => "Revoked the grant.");
  async function save() {
    const capabilities = [...levels.keys()].filter((it) => levels.get(it) !== "off");
    // The tool would take an empty list for `read`.
    if (!capabilities.length) return revoke();
    const ask = capabilities.filter((it) => levels.get(it) === "ask");
    const { note } = await record("owner_grant", { ...target, capabilities, ask, expiresInMs: expires.inMs() });
    return `Saved. ${note ?? ""}`;
  }
  edit(connection, projectId, {
    find,
    save,
    revoke,
    fields: () => [h("div", {}, Object.entries(CAPABILITIES).map(row)), expires.view()],
  });
}

/** @param {Connection} connection @param {string} service */
export function editService(connection, service) {
  const find = (/** @type {Connection} */ it) => it.services.find((grant) => grant.service === service);
  const [grant, target] = [find(connection), { connection: connection.id, service }];
  const expires = expiry(grant?.expiresAt);
  /** @type {Level} */
  let level = grant?.ask ? "ask" : "allow";
  let hosts = grant?.allowedHosts?.join(", ") ?? "";
  let ports = grant?.debugPorts?.join(", ") ?? "";

  const fields = () => [
    h(
      "div.setting",
      {},
      h("strong", {}, "Each call"),
      choice("Each call", level, LEVELS.slice(1), (it) => (level = it)),
    ),
    service.startsWith("delegate:") &&
      h(
        "p.muted",
        {},
        "Its jobs and sessions get the network and a copy of that CLI's login, which the client could read.",
      ),
    ["browser", "web"].includes(service) &&
      input("Private hosts that it may reach", hosts, (it) => (hosts = it), { placeholder: "localhost:3000" }),
    service === "browser" && [
      input("Debug ports of your own Chrome", ports, (it) => (ports = it), { placeholder: "9222" }),
      ports && h("p.muted", {}, "It can act as you on every site that this Chrome is signed in to."),
    ],
    expires.view(),
  ];
  async function save() {
    const list = (/** @type {string} */ text) => text.split(/[\s,]+/).filter(Boolean);
    const debugPorts = list(ports).map(Number);
    if (!debugPorts.every((port) => Number.isInteger(port) && port > 0 && port < 65536)) {
      throw new Error("A port is a number from 1 to 65535.");
    }
    const settings = { ask: level === "ask", allowedHosts: list(hosts), debugPorts, expiresInMs: expires.inMs() };
    return `Saved. ${(await record("owner_grant_service", { ...target, ...settings })).note ?? ""}`;
  }
  const revoke = () => call("owner_revoke_service", target).then(() => "Revoked the grant.");
  edit(connection, service, { find, fields, save, revoke });
}

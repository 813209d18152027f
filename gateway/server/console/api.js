/** The session, and calls to the gateway. */

/** @import { Records } from "./types.js" */
import { redraw } from "./dom.js";

const TOKEN = "superagent-console";
/** Longer than any tool takes to reply. */
const PATIENCE_MS = 130_000;

/** The gateway answered, and said no. */
export class Refusal extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

export const gateway = { isGone: false };

export const isSignedIn = () => localStorage.getItem(TOKEN) !== null;

/** @param {string} method @param {string} path @param {object} [body] @param {AbortSignal} [signal] */
async function request(method, path, body, signal) {
  const token = localStorage.getItem(TOKEN);
  const response = await fetch(path, {
    method,
    headers: { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), ...(signal ? [signal] : [])]),
  }).catch(() => null);
  signal?.throwIfAborted();
  if (gateway.isGone !== !response) redraw();
  gateway.isGone = !response;
  if (!response) throw new Error("The gateway doesn't answer. Run `superagent console`.");
  if (response.ok) return response;

  // Another tab may have signed in since this was sent. A spent link ends no session.
  if (response.status === 401 && path !== "/session" && token === localStorage.getItem(TOKEN)) forget();
  const said = /** @type {{ code?: string, error?: string }} */ (await json(response).catch(() => ({})));
  throw new Refusal(said.code ?? "http", said.error ?? `The gateway answered ${String(response.status)}. Try again.`);
}

/** @param {Response} response @returns {Promise<unknown>} */
const json = (response) => response.json();

function forget() {
  localStorage.removeItem(TOKEN);
  dispatchEvent(new StorageEvent("storage"));
}

/** @param {string} code */
export async function signIn(code) {
  const { token } = /** @type {{ token: string }} */ (await json(await request("POST", "/session", { code })));
  localStorage.setItem(TOKEN, token);
}

export async function signOut() {
  await request("DELETE", "/session").finally(forget);
}

/**
 * @typedef {{ record?: unknown, text?: string, meta?: Record<string, unknown> }} Reply
 * @param {string} name @param {object} args @returns {Promise<Reply>}
 */
export async function call(name, args = {}) {
  const response = await request("POST", "/call", { name, arguments: args });
  const reply = /** @type {(Reply & { ok: true }) | { ok: false, code: string, error: string }} */ (
    await json(response)
  );
  if (!reply.ok) throw new Refusal(reply.code, reply.error);
  return reply;
}

/** @template {keyof Records} Name @param {Name} name @param {object} args @returns {Promise<Records[Name]>} */
export async function record(name, args = {}) {
  return /** @type {Records[Name]} */ ((await call(name, args)).record);
}

/**
 * A file's first bytes.
 * @param {string} projectId
 * @param {string} path
 * @param {number} maxBytes
 * @param {AbortSignal} signal
 */
export async function readFile(projectId, path, maxBytes, signal) {
  const response = await request("POST", "/file", { projectId, path, maxBytes }, signal);
  return { content: await response.blob(), size: Number(response.headers.get("x-file-size")) };
}

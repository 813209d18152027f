/** Values that come from the gateway, and keep coming. */

import { record } from "./api.js";
import { redraw } from "./dom.js";
import { messageOf } from "./text.js";

export const QUICK_MS = 400;
export const SLOW_MS = 2000;

/** @type {Set<{ refresh: () => Promise<void> }>} */
const polled = new Set();

/** @template T */
export class Live {
  /** @type {T | undefined} */
  value;
  error = "";
  #ask;
  #asked = 0;
  #answered = 0;

  /** @param {() => Promise<T>} ask */
  constructor(ask) {
    this.#ask = ask;
  }

  async refresh() {
    const [turn, before] = [++this.#asked, JSON.stringify(this)];
    const answer = await this.#ask().then(
      (value) => ({ value, error: "" }),
      (/** @type {unknown} */ error) => ({ value: this.value, error: messageOf(error) }),
    );
    // A slow reply must not bring back what a later one has shown to be gone.
    if (turn < this.#answered) return;
    [this.#answered, this.value, this.error] = [turn, answer.value, answer.error];
    if (JSON.stringify(this) !== before) redraw();
  }

  load() {
    void this.refresh();
    return this;
  }

  /** @param {number} everyMs @param {AbortSignal} signal @param {{ inBackground?: boolean }} options */
  poll(everyMs, signal, { inBackground = false } = {}) {
    const loop = async () => {
      polled.add(this);
      while (!signal.aborted) {
        if (inBackground || !document.hidden) await this.refresh();
        await new Promise((resolve) => setTimeout(resolve, this.error ? Math.max(everyMs, SLOW_MS) : everyMs));
      }
      polled.delete(this);
    };
    void loop();
    return this;
  }
}

/** After a change, so that it shows at once. */
export async function refreshAll() {
  await Promise.all([...polled].map((live) => live.refresh()));
}

export const status = new Live(() => record("owner_status"));
export const approvals = new Live(async () => (await record("owner_list_approvals")).approvals);

export const liveProjects = () => new Live(async () => (await record("list_projects")).projects);

/** @param {{ all?: boolean }} which */
export const liveConnections = (which = {}) =>
  new Live(async () => (await record("owner_list_connections", which)).connections);

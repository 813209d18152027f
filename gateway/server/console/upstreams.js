/** Other MCP servers, and the changes to them that are held back. */

/** @import { Page, Review, Upstream } from "./types.js" */
/** @import { Tone } from "./widgets.js" */
import { action } from "./actions.js";
import { call, record } from "./api.js";
import { h } from "./dom.js";
import { Live, SLOW_MS } from "./live.js";
import { count, duration } from "./text.js";
import { badge, coloured, empty, facts, heading, loaded, prose } from "./widgets.js";

/** @type {Record<string, [string, Tone]>} */
const STATES = { running: ["running", "good"], starting: ["starting", "info"], backoff: ["failing", "bad"] };

/** @type {Page} */
export function upstreamsPage({ signal }) {
  const upstreams = new Live(async () => (await record("owner_list_upstreams")).upstreams).poll(SLOW_MS, signal);
  /** @type {Map<string, Review>} */
  const reviews = new Map();

  /** @param {string} name */
  async function refresh(name) {
    const found = await record("owner_refresh_upstream", { name });
    reviews.set(name, found);
    return found.changes.length ? undefined : `Nothing has changed in ${name}.`;
  }

  /** @param {string} name @param {Review} review */
  function changes(name, { changes, digest }) {
    const accept = async () => {
      await call("owner_accept_upstream", { name, digest }).finally(() => reviews.delete(name));
      return `Accepted the changes to ${name}.`;
    };
    return (
      changes.length > 0 && [
        changes.map((it) => [
          h("h3", {}, badge(it.change, "warn"), ` ${it.kind} `, h("code", {}, it.name)),
          h("pre.block.whole", {}, coloured(it.diff)),
        ]),
        h(
          "div.buttons",
          {},
          action("Accept these changes", `accept ${digest}`, accept, { class: "primary", steady: true }),
        ),
      ]
    );
  }

  /** @param {Upstream} upstream */
  function card({ id, target, tools, prompts, resources, held, stats }) {
    const review = reviews.get(id);
    const latency = stats.meanLatencyMs === null ? "" : `, ${duration(stats.meanLatencyMs)} on average`;
    return h(
      "article.card",
      { key: id },
      h(
        "header.title",
        {},
        h("h2", {}, id),
        badge(...(STATES[stats.state] ?? ["idle", "plain"])),
        held > 0 && badge(`${String(held)} held back`, "warn"),
        h(
          "div.buttons",
          {},
          action(held ? "Review changes" : "Check for changes", `refresh ${id}`, () => refresh(id), {
            key: "refresh",
            class: "small",
          }),
        ),
      ),
      facts([
        ["Target", target && h("code", {}, target)],
        ["Offers", [count(tools, "tool"), count(prompts, "prompt"), count(resources, "resource")].join(", ")],
        ["Use", `${count(stats.calls, "call")}, ${count(stats.failures, "failure")}${latency}`],
        ["Last error", stats.lastError && prose(stats.lastError)],
      ]),
      review && changes(id, review),
    );
  }

  const none = "`superagent mcp add`, `add-http` and `import` put other MCP servers behind this gateway.";
  return () => [
    heading("Upstreams", "Other MCP servers. What they add or change is held back until you accept it."),
    loaded(upstreams, (all) => (all.length ? all.map(card) : h("div.card", {}, empty("No upstreams yet", none)))),
  ];
}

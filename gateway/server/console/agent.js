/** One job or terminal session: its screen, its transcript, and steering it. */

/** @import { Child } from "./dom.js" */
/** @import { AgentEvent, Run, Visit } from "./types.js" */
import { act, action, button, confirmThen } from "./actions.js";
import { call, record } from "./api.js";
import { h } from "./dom.js";
import { Live, QUICK_MS } from "./live.js";
import { duration, time, words } from "./text.js";
import { badge, block, facts, heading, input, loaded } from "./widgets.js";

const MOST_EVENTS = 500;
const KEYS = ["Enter", "Escape", "Tab", "Up", "Down"];

/** @param {Run} run */
export const runId = (run) => run.sessionId ?? run.jobId ?? "";

/** @param {Run} run */
export const runTitle = (run) => (run.name ? `${run.name} (${run.cliAlias})` : `${run.cliAlias} job`);

/** @param {Run} run */
const isLive = (run) => ["starting", "running", "cancelling"].includes(run.status);

/** @param {Run} run */
export function runStatus(run) {
  if (isLive(run)) return badge(words(run.status), "info");
  if (run.status === "succeeded") return badge(run.status, "good");
  return badge(words(run.status), ["exited", "stopped", "cancelled"].includes(run.status) ? "plain" : "bad");
}

/** @param {string} argument */
const quoted = (argument) => (/^[\w./=:@-]+$/.test(argument) ? argument : JSON.stringify(argument));

/** @param {AgentEvent} event */
function eventRow({ type, role, text, name, input, output, isError, items }) {
  const label = role ?? (name ? `calls ${name}` : words(type));
  const body = text ?? input ?? output ?? items?.map((item) => `[${words(item.status)}] ${item.text}`).join("\n");
  return h(
    "li",
    {},
    badge(label, isError || type === "error" ? "bad" : role ? "info" : "plain"),
    body && h("pre", { class: role && "said" }, body),
  );
}

/** @param {string} id */
function steering(id) {
  let message = "";
  async function send() {
    const sent = message;
    await call("agents_send", { name: id, message: sent });
    // The owner may have typed on meanwhile.
    if (message.startsWith(sent)) message = message.slice(sent.length);
  }
  const key = (/** @type {string} */ key) =>
    action(key, `key ${key}`, () => call("agents_key", { name: id, key }), { class: "small" });
  return () => [
    h(
      "form.send",
      { onsubmit: () => act("send", send) },
      input("Message", message, (typed) => (message = typed), { required: true }),
      h("button.primary", { type: "submit" }, "Send"),
    ),
    h(
      "div.buttons",
      { role: "group", "aria-label": "Press a key" },
      KEYS.map(key),
      action("Ctrl-C", "interrupt", () => call("agents_interrupt", { name: id }), { class: "small" }),
    ),
  ];
}

/** @param {Run} run */
function stop(run) {
  const work = () =>
    run.jobId
      ? call("cli_bridge", { action: "delegate.cancel", jobId: run.jobId })
      : call("agents_stop", { name: run.sessionId });
  confirmThen(
    { title: `Stop ${runTitle(run)}?`, text: "All its processes end. What it has changed stays.", label: "Stop it" },
    work,
  );
}

/** @param {Visit} visit @param {(run: Run) => Child} whose */
export function agentPage({ signal, item: id }, whose) {
  /** @type {AgentEvent[]} */
  let events = [];
  let eventsAfter = 0;
  const steer = steering(id);
  const watched = new Live(async () => {
    const asked = eventsAfter;
    const run = await record("owner_watch_agents", { id, eventsAfter });
    // Two refreshes can overlap, and bring the same events.
    if (asked === eventsAfter) {
      events = [...events, ...(run.events ?? [])].slice(-MOST_EVENTS);
      eventsAfter = run.eventsCursor ?? eventsAfter;
    }
    return run;
  }).poll(QUICK_MS, signal);

  const section = (/** @type {string} */ title, /** @type {Child[]} */ ...body) =>
    h("section.card", {}, h("h2", {}, title), body);
  const activity = (/** @type {Run} */ run) =>
    isLive(run) &&
    run.activity && [" ", badge(words(run.activity), run.activity === "waiting_for_input" ? "warn" : "plain")];

  const body = (/** @type {Run} */ run) => [
    h(
      "section.card",
      {},
      facts([
        ["Status", [runStatus(run), activity(run), run.exitCode !== null && ` exit code ${String(run.exitCode)}`]],
        ["Reason", run.reason ?? run.providerError],
        ["Started", [`At ${time(run.startedAt)} by `, whose(run), ` in ${run.projectId}, ${words(run.safety)}`]],
        ["Command", !!run.command?.length && h("code", {}, run.command.map(quoted).join(" "))],
        ["Prompt", run.firstMessage && block("Prompt", run.firstMessage)],
        [isLive(run) ? "Running for" : "Ran for", duration(run.durationMs)],
      ]),
    ),
    run.sessionId &&
      isLive(run) &&
      section(
        "Screen",
        block("Screen", run.screenText?.trimEnd(), { class: "screen" }),
        run.prompt && h("p.muted", {}, "It seems to ask: ", h("code", {}, run.prompt)),
        run.mode === "interactive" && steer(),
      ),
    run.finalText && section("Answer", block("Answer", run.finalText)),
    events.length > 0 &&
      section(
        "Transcript",
        h("p.muted", {}, "The program's own account."),
        h("ol.events", { tabindex: 0, follow: true, "aria-label": "Transcript" }, events.map(eventRow)),
      ),
    section(
      "Output",
      run.output ? block("Output", run.output, { follow: true }) : h("p.muted", {}, "It has printed nothing."),
    ),
  ];

  return () => {
    const run = watched.value;
    const ask = () => {
      if (run) stop(run);
    };
    return [
      heading(
        run ? runTitle(run) : "Agent",
        `${id.startsWith("clj_") ? "Job" : "Terminal session"} ${id}`,
        h("a", { href: "#/agents" }, "All agents"),
        run && isLive(run) && button("Stop…", ask, { class: "danger" }),
      ),
      loaded(watched, body),
    ];
  };
}

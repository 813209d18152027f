/** The live feed of calls. */

/** @import { Child } from "./dom.js" */
/** @import { Filter } from "./feed.js" */
/** @import { Entry, Page } from "./types.js" */
import { action, button } from "./actions.js";
import { record } from "./api.js";
import { download, h } from "./dom.js";
import { evidenceOf } from "./evidence.js";
import { Feed } from "./feed.js";
import { Live, liveConnections, liveProjects, QUICK_MS, SLOW_MS } from "./live.js";
import { plots } from "./plot.js";
import { count, duration, time, toolName, words } from "./text.js";
import { badge, empty, heading, input, loaded, name, select } from "./widgets.js";

const TYPING_MS = 250;

/** @param {Entry} entry */
function outcome({ decision, reason }) {
  if (decision === "denied") return badge(words(reason), reason === "approval_required" ? "warn" : "bad");
  const isApproved = decision === "approved";
  if (reason === "ok") return badge(isApproved ? "approved" : "ok", "good");
  return badge(`${isApproved ? "approved, " : ""}${words(reason)}`, reason === "started" ? "info" : "plain");
}

/** @param {Entry} entry */
function cells(entry) {
  const kind = { "k-": "diff", cm: "output", cl: "job", se: "session" }[entry.evidence?.slice(0, 2) ?? ""];
  return [
    h("span.when", {}, time(entry.at)),
    h("span.who", {}, name(entry.connectionName ?? entry.connection)),
    h("span.what", {}, h("strong", {}, name(toolName(entry.tool))), " ", h("span.subject", {}, name(entry.subject))),
    h("span.where", {}, entry.projectId),
    h("span.outcome", {}, outcome(entry), kind && h("span.has", {}, kind)),
    h("span.took", {}, entry.durationMs !== null && duration(entry.durationMs)),
  ];
}

/** @param {Entry} entry */
function particulars({ id, connection, decision, reason, subject }) {
  const fact = (/** @type {string} */ term, /** @type {string} */ value) =>
    value && h("span", {}, `${term} `, h("code", {}, value));
  return h(
    "p.particulars",
    {},
    fact("Decision", decision),
    fact("Reason", reason),
    fact("Subject", subject),
    fact("Connection", connection),
    fact("Entry", String(id)),
  );
}

/** @type {Page} */
export function activityPage({ signal }) {
  const summary = new Live(() => record("owner_audit_summary")).poll(SLOW_MS, signal);
  const connections = liveConnections({ all: true }).poll(SLOW_MS, signal);
  const projects = liveProjects().poll(SLOW_MS, signal);
  const typed = { connection: "", projectId: "", decision: "", tool: "", text: "" };
  /** @type {{ id: number, evidence: string | null, view: () => Child, ending: AbortController } | undefined} */
  let opened;
  let polling = new AbortController();
  let feed = start();
  let typing = 0;

  function start() {
    const { decision, ...fields } = typed;
    const given = Object.entries(fields).filter(([, value]) => value.trim());
    /** @type {Filter} */
    const filter = {
      ...Object.fromEntries(given.map(([key, value]) => [key, value.trim()])),
      denied: decision === "denied",
    };
    const started = new Feed(filter);
    polling.abort();
    polling = new AbortController();
    started.live.poll(QUICK_MS, AbortSignal.any([signal, polling.signal]));
    return started;
  }

  /** @param {Entry} [entry] */
  function open(entry) {
    opened?.ending.abort();
    const ending = new AbortController();
    opened = entry && {
      id: entry.id,
      evidence: entry.evidence,
      ending,
      view: evidenceOf(entry, AbortSignal.any([signal, ending.signal])),
    };
    feed.isHeld = !!entry;
  }

  const setter =
    (/** @type {keyof typeof typed} */ field, waitMs = 0) =>
    (/** @type {string} */ value) => {
      typed[field] = value;
      clearTimeout(typing);
      typing = setTimeout(() => {
        open();
        feed = start();
      }, waitMs);
    };

  function filters() {
    /** @type {[string, string][]} */
    const who = (connections.value ?? []).map((it) => [it.id, it.name + (it.revokedAt ? " (revoked)" : "")]);
    /** @type {[string, string][]} */
    const where = (projects.value ?? []).map((it) => [it.id, it.id]);
    return h(
      "div.filters",
      { role: "search" },
      select("Connection", typed.connection, [["", "All"], ["owner", "You, the owner"], ...who], setter("connection")),
      select("Project", typed.projectId, [["", "All"], ...where], setter("projectId")),
      select(
        "Decision",
        typed.decision,
        [
          ["", "All"],
          ["denied", "Refusals"],
        ],
        setter("decision"),
      ),
      input("Tool", typed.tool, setter("tool", TYPING_MS), { placeholder: "exec_command" }),
      input("Subject", typed.text, setter("text", TYPING_MS), { placeholder: "A path or a program" }),
    );
  }

  /** @param {Entry} entry */
  function row(entry) {
    // A call that was opened while it ran has its evidence once it ends.
    if (opened?.id === entry.id && opened.evidence !== entry.evidence) open(entry);
    const isOpen = opened?.id === entry.id;
    const onclick = () => {
      open(isOpen ? undefined : entry);
    };
    return h(
      "li",
      { key: entry.id, class: isOpen && "open" },
      h("button.entry", { type: "button", "aria-expanded": String(isOpen), onclick }, cells(entry)),
      isOpen && h("div.detail", {}, particulars(entry), opened?.view()),
    );
  }

  function liveness() {
    if (!opened) return h("span.pulse", {}, "Live");
    const held = feed.live.value?.held;
    const resume = () => {
      open();
    };
    return button(held ? `Show ${count(held, "new call")}` : "Back to live", resume, { class: "small" });
  }

  async function exportAll() {
    const { total, lines } = await feed.export();
    download("superagent-audit.jsonl", lines);
    return `Exported ${count(total, "call")}.`;
  }

  const nothing = () =>
    Object.values(typed).some(Boolean)
      ? empty("No call matches", "A tool is matched by its whole name, and a subject by any part.")
      : empty("No calls yet", "Each call of each client appears here as it happens.");
  const older = (/** @type {boolean} */ canGrow) =>
    canGrow
      ? action("Show older", "older", () => feed.showOlder())
      : h("span.muted", {}, "For older calls, filter or export.");

  return () => [
    heading("Activity", "Every call, with what was decided and why.", action("Export JSON Lines", "export", exportAll)),
    loaded(summary, plots),
    filters(),
    h(
      "section.card.flush",
      {},
      h("header.bar", {}, h("h2", {}, "Calls"), liveness()),
      loaded(feed.live, ({ entries, hasOlder, canGrow }) => [
        entries.length ? h("ol.feed", { "aria-label": "Calls" }, entries.map(row)) : nothing(),
        hasOlder && h("footer.bar", {}, older(canGrow)),
      ]),
    ),
  ];
}

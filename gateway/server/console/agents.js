/** Every connection's jobs and terminal sessions. */

/** @import { Page, Run } from "./types.js" */
import { agentPage, runId, runStatus, runTitle } from "./agent.js";
import { record } from "./api.js";
import { h } from "./dom.js";
import { Live, liveConnections, SLOW_MS } from "./live.js";
import { duration, time } from "./text.js";
import { empty, heading, loaded, name } from "./widgets.js";

const LIST_MS = 1000;

/** @type {Page} */
export function agentsPage(visit) {
  const connections = liveConnections({ all: true }).poll(SLOW_MS, visit.signal);
  const whose = (/** @type {Run} */ run) =>
    name(connections.value?.find((it) => it.id === run.connection)?.name ?? run.connection);
  if (visit.item) return agentPage(visit, whose);
  const all = new Live(() => record("owner_watch_agents")).poll(LIST_MS, visit.signal);

  const row = (/** @type {Run} */ run) =>
    h(
      "li",
      { key: runId(run) },
      h(
        "a.run",
        { href: `#/agents/${runId(run)}` },
        h(
          "span.stack",
          {},
          h("strong", {}, name(runTitle(run))),
          h(
            "span.muted.fine",
            {},
            whose(run),
            ` in ${run.projectId} · ${time(run.startedAt)} · ${duration(run.durationMs)} · ${runId(run)}`,
          ),
        ),
        runStatus(run),
      ),
    );
  const section = (/** @type {string} */ title, /** @type {Run[]} */ runs) =>
    runs.length > 0 &&
    h("section.card.flush", {}, h("header.bar", {}, h("h2", {}, title)), h("ul.feed", {}, runs.map(row)));

  const none = "When a client hands work to a coding CLI or opens a terminal, you can watch, steer and stop it here.";
  return () => [
    heading("Agents", "The jobs and terminal sessions that clients have started."),
    loaded(all, ({ jobs, sessions }) =>
      jobs.length + sessions.length
        ? [section("Terminal sessions", sessions), section("Jobs", jobs)]
        : h("div.card", {}, empty("No jobs or sessions", none)),
    ),
  ];
}

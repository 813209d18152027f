/** The registered projects, and whether each can be reached. */

/** @import { Health, Page, Project } from "./types.js" */
import { action } from "./actions.js";
import { record } from "./api.js";
import { h } from "./dom.js";
import { Live, liveConnections, liveProjects, SLOW_MS } from "./live.js";
import { time } from "./text.js";
import { badge, empty, facts, heading, loaded, name, problem, prose } from "./widgets.js";

/** @param {Health} health */
function findings({ checks, remediationHints, checkedAt }) {
  const failed = checks.filter((check) => check.status === "unavailable");
  const said = (failed.length ? failed : checks).map((check) => check.message);
  return [
    prose([...new Set([...said, ...remediationHints])].join(" ")),
    h("span.muted", {}, ` Checked at ${time(checkedAt)}.`),
  ];
}

/** @type {Page} */
export function projectsPage({ signal }) {
  const [projects, connections] = [liveProjects().poll(SLOW_MS, signal), liveConnections().poll(SLOW_MS, signal)];
  /** @type {Map<string, Live<Health>>} */
  const healths = new Map();
  /** Hosts are tried one at a time, since a browser has few connections and the polling needs some. */
  let remoteChecks = Promise.resolve();

  /** @param {Project} project */
  function healthOf({ id, root }) {
    const known = healths.get(id);
    if (known) return known;
    const health = new Live(() => record("check_project_health", { projectId: id }));
    healths.set(id, health);
    if (root) return health.load();
    remoteChecks = remoteChecks.then(() => (signal.aborted ? undefined : health.refresh()));
    return health;
  }

  /** @param {Live<Health> | undefined} health */
  function verdict(health) {
    if (!health) return badge("disabled");
    const found = health.error ? "unavailable" : health.value?.status;
    return found ? badge(found, found === "healthy" ? "good" : "bad") : badge("checking…");
  }

  /** @param {Project} project */
  function card(project) {
    const { id, root, target, description, enabled, parent, noSandbox } = project;
    const health = enabled ? healthOf(project) : undefined;
    const users = connections.value?.filter((it) => it.grants.some((grant) => grant.projectId === (parent ?? id)));
    return h(
      "article.card",
      { key: id },
      h(
        "header.title",
        {},
        h("h2", {}, id),
        verdict(health),
        noSandbox && badge("no sandbox", "warn"),
        health &&
          h(
            "div.buttons",
            {},
            h("a", { href: `#/files/${id}`, "aria-label": `Files of ${id}` }, "Files"),
            action("Check again", `check ${id}`, () => health.refresh(), {
              class: "small",
              "aria-label": `Check again: ${id}`,
            }),
          ),
      ),
      facts([
        ["About", description],
        ["Where", h("code", {}, root ?? target)],
        ["Worktree of", parent],
        ["Granted to", users && (users.length ? users.map((it, at) => [at > 0 && ", ", name(it.name)]) : "Nobody")],
        ["Health", health?.error ? problem(health.error) : health?.value && findings(health.value)],
      ]),
    );
  }

  const none = "`superagent mcp project add ID FOLDER` registers one, as does running `superagent serve` in it.";
  return () => [
    heading("Projects", "The folders that clients can be given."),
    loaded(projects, (all) => (all.length ? all.map(card) : h("div.card", {}, empty("No projects yet", none)))),
  ];
}

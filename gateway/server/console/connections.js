/** Connections against projects: who may do what, and where. */

/** @import { Connection, Page, Project } from "./types.js" */
import { button, closeDialog, confirmThen, openDialog } from "./actions.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { editGrant, editService } from "./grants.js";
import { liveConnections, liveProjects, SLOW_MS, status } from "./live.js";
import { timeLeft } from "./text.js";
import { badge, empty, heading, loaded, name } from "./widgets.js";

/** @param {string} what @param {boolean} isAsked */
const granted = (what, isAsked) => (isAsked ? badge(`${what}: ask`, "warn") : badge(what, "info"));

/** @param {number | undefined} at */
const expiry = (at) => at && h("span.muted.fine", {}, `Expires in ${timeLeft(at)}`);

/** @param {Connection} connection */
function who({ id, name: called, kind, scope, trusted, passes }) {
  const revoke = () => {
    const text = "Its tokens, grants and waiting calls end at once, and its commands are stopped.";
    const work = () => call("owner_revoke_connection", { connection: id }).then(() => "Revoked the connection.");
    confirmThen({ title: `Revoke ${called}?`, text, label: "Revoke connection" }, work);
  };
  return h(
    "th",
    { scope: "row" },
    h(
      "div.stack",
      {},
      h("strong", {}, name(called)),
      h("span.muted.fine", {}, `${kind} · ${scope} scope${trusted ? " · trusted" : ""}`),
      h("code.muted.fine", {}, id),
      passes.map((pass) => h("span.fine.pass", {}, `${pass.what} runs unasked for ${timeLeft(pass.expiresAt)}`)),
      button("Revoke…", revoke, { class: "small danger", "aria-label": `Revoke ${called}` }),
    ),
  );
}

/** @param {Connection} connection @param {Project} project */
function cell(connection, { id }) {
  const grant = connection.grants.find((it) => it.projectId === id);
  const onclick = () => {
    editGrant(connection, id);
  };
  return h(
    "td",
    { key: id, "data-label": id },
    h(
      "button.cell",
      { type: "button", onclick },
      h("span.unseen", {}, `${connection.name} in ${id}: `),
      grant
        ? [
            h(
              "span.badges",
              {},
              grant.capabilities.map((it) => granted(it, grant.ask.includes(it))),
            ),
            expiry(grant.expiresAt),
          ]
        : h("span.muted", {}, "No access"),
    ),
  );
}

/** @param {Connection} connection */
function services(connection) {
  const editing = (/** @type {string} */ service) => () => {
    closeDialog();
    editService(connection, service);
  };
  const others = (status.value?.services ?? []).filter(
    (it) => !connection.services.some((grant) => grant.service === it),
  );
  const add = () => {
    openDialog(`Grant ${connection.name} a service`, () => [
      h(
        "div.buttons",
        {},
        others.map((service) => button(service, editing(service))),
      ),
      h("div.buttons.end", {}, button("Cancel", closeDialog)),
    ]);
  };
  return h(
    "td",
    { "data-label": "Services" },
    connection.services.map(({ service, ask, expiresAt }) =>
      h(
        "button.cell",
        { key: service, type: "button", onclick: editing(service) },
        h("span.unseen", {}, `${connection.name}: `),
        granted(service, ask),
        expiry(expiresAt),
      ),
    ),
    others.length > 0 &&
      button("Add a service…", add, { class: "cell muted", "aria-label": `Add a service for ${connection.name}` }),
  );
}

/** @param {Connection[]} connections @param {Project[]} all */
function grid(connections, all) {
  // A worktree has the grants of its project.
  const projects = all.filter((project) => !project.parent && project.enabled);
  const titles = ["Connection", ...projects.map((project) => project.id), "Services"];
  const row = (/** @type {Connection} */ it) =>
    h(
      "tr",
      { key: it.id },
      who(it),
      projects.map((project) => cell(it, project)),
      services(it),
    );
  return h(
    "div.card.flush.scrolls",
    {},
    h(
      "table.grid",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          titles.map((title) => h("th", { scope: "col" }, title)),
        ),
      ),
      h("tbody", {}, connections.map(row)),
    ),
  );
}

/** @type {Page} */
export function connectionsPage({ signal }) {
  const [connections, projects] = [liveConnections().poll(SLOW_MS, signal), liveProjects().poll(SLOW_MS, signal)];
  const none =
    "A client appears here once it signs in. Home has the steps for each, and `superagent mcp token create NAME` makes a token.";
  return () => [
    heading("Connections", "What each client may do in each project. Choose a cell to change it."),
    loaded(connections, (rows) =>
      rows.length
        ? loaded(projects, (columns) => grid(rows, columns))
        : h("div.card", {}, empty("No connections yet", none)),
    ),
  ];
}

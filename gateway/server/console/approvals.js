/** The calls that wait for the owner, and the notification when one arrives. */

/** @import { Approval, Page } from "./types.js" */
import { action } from "./actions.js";
import { call } from "./api.js";
import { h } from "./dom.js";
import { approvals } from "./live.js";
import { time, timeLeft, toolName, visible } from "./text.js";
import { coloured, empty, heading, loaded, name, prose } from "./widgets.js";

/**
 * Of each waiting call. Those that waited when the page opened have no notification.
 * @type {Map<string, Notification | undefined> | undefined}
 */
let announced;

const permission = () => ("Notification" in window ? Notification.permission : "denied");

/** @param {Approval} approval */
function notify({ id, connection, connectionName, tool, projectId }) {
  if (permission() !== "granted") return undefined;
  // Without the preview, which may quote a secret: notifications show on a locked screen.
  const body = visible(`${connectionName ?? connection} calls ${toolName(tool)}${projectId ? ` in ${projectId}` : ""}`);
  try {
    const notification = new Notification("A call waits for your approval", { body, tag: id });
    notification.addEventListener("click", () => {
      location.hash = "#/approvals";
      focus();
    });
    return notification;
  } catch {
    // Phones' browsers allow them only from a service worker.
    return undefined;
  }
}

/** @param {Approval[] | undefined} waiting */
export function announce(waiting) {
  const before = announced;
  announced =
    waiting && new Map(waiting.map((it) => [it.id, !before || before.has(it.id) ? before?.get(it.id) : notify(it)]));
  for (const [id, notification] of before ?? []) if (!announced?.has(id)) notification?.close();
}

function notificationSwitch() {
  if (permission() === "default")
    return action("Notify me", "notify", () => Notification.requestPermission().then(() => null));
  return h("span.muted", {}, permission() === "granted" ? "Notifications are on" : "This browser blocks notifications");
}

/** @param {Approval} approval */
function card({ id, connection, connectionName, tool, projectId, reason, preview, createdAt, expiresAt, passes }) {
  const answer = (/** @type {object} */ how, /** @type {string} */ said) => () =>
    call("owner_answer_approval", { id, ...how }).then(() => said);
  const covered = passes.map((pass) => `\`${pass}\``).join(" and ");
  return h(
    "article.card.approval",
    { key: id },
    h(
      "h2",
      {},
      name(connectionName ?? connection),
      " calls ",
      h("code", {}, toolName(tool)),
      projectId && ` in ${projectId}`,
    ),
    h("p.muted", {}, prose(reason)),
    // Never clipped, so that nothing can hide past the edge of a box.
    h("pre.block.whole", {}, coloured(preview)),
    h(
      "div.buttons",
      {},
      action("Approve once", id, answer({ approve: true }, "Approved, for one run."), {
        class: "primary",
        steady: true,
      }),
      passes.length > 0 &&
        action("Approve for an hour", id, answer({ approve: true, forAnHour: true }, "Approved, for an hour."), {
          steady: true,
        }),
      action("Deny", id, answer({ approve: false }, "Denied."), { class: "danger", steady: true }),
    ),
    h(
      "p.muted.fine",
      {},
      passes.length > 0 && prose(`"For an hour" also lets its other calls with ${covered} run unasked. `),
      `Asked at ${time(createdAt)} by ${connection}. Lapses in ${timeLeft(expiresAt)}.`,
    ),
  );
}

/** @type {Page} */
export function approvalsPage() {
  const none =
    "A call waits here when its capability is marked ask, or when it would write a file that your own tools run.";
  return () => [
    heading("Approvals", "Calls that run only if you say so.", notificationSwitch()),
    loaded(approvals, (waiting) =>
      waiting.length ? waiting.map(card) : h("div.card", {}, empty("Nothing waits for you", none)),
    ),
  ];
}

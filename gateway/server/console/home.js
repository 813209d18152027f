/** The endpoint, the mode, the tunnel, an approval code, and the pause button. */

/** @import { Page, Records, Status, Tunnel } from "./types.js" */
import { action, button, confirmThen, copyButton } from "./actions.js";
import { call, record } from "./api.js";
import { clientSteps } from "./clients.js";
import { h } from "./dom.js";
import { approvals, status } from "./live.js";
import { count, timeLeft, words } from "./text.js";
import { badge, facts, heading, loaded, prose } from "./widgets.js";

/** @type {Record<string, string>} */
const MODES = {
  off: "Clients can call safe tools only, such as reading and searching.",
  scoped: "Clients can also edit files and run commands, as far as their grants go.",
  full: "Clients with the admin scope can also manage projects and grants.",
};

/** @param {boolean} isPaused */
export function pauseButton(isPaused) {
  const toggle = () => call("owner_pause", { paused: !isPaused });
  const props = { key: "pause", class: isPaused ? "primary" : "danger", steady: true };
  return action(isPaused ? "Resume" : "Pause remote connections", "pause", toggle, props);
}

/** @param {Status} now */
function tiles(now) {
  const waiting = approvals.value?.length ?? 0;
  const tile = (
    /** @type {string} */ page,
    /** @type {string} */ label,
    /** @type {number} */ number,
    isUrgent = false,
  ) =>
    h(
      "a.card.tile",
      { href: `#/${page}`, class: isUrgent && "urgent" },
      h("span.muted", {}, label),
      h("strong", {}, number),
    );
  return h(
    "div.tiles",
    {},
    tile("approvals", "Waiting for you", waiting, waiting > 0),
    tile("connections", "Connections", now.connectionCount),
    tile("projects", "Projects", now.projectCount),
    tile("agents", "Agents running", now.runningJobs + now.runningSessions),
  );
}

/** @param {Tunnel | null} tunnel */
function tunnelHealth(tunnel) {
  if (!tunnel) return h("span.muted", {}, prose("None. `superagent mcp tunnel start` opens one."));
  const tone = tunnel.state === "ready" ? "good" : tunnel.state === "stopped" ? "bad" : "warn";
  return [
    badge(words(tunnel.state), tone),
    ` ${tunnel.provider}, ${tunnel.kind}`,
    tunnel.restarts > 0 && `, ${count(tunnel.restarts, "restart")}`,
    tunnel.problem && h("p.muted", {}, prose(tunnel.problem.message)),
  ];
}

/** @param {Status} now */
function modeControl({ mode, effectiveMode }) {
  const option = (/** @type {string} */ own) => {
    const set = () => call("owner_set_mode", { mode: own });
    const props = { "aria-pressed": String(own === mode) };
    if (own !== "full") return action(own, "mode", set, props);
    const ask = () => {
      confirmThen({ title: "Turn on full mode?", text: MODES.full ?? "", label: "Turn on" }, set);
    };
    return button(own, ask, props);
  };
  return [
    h("div.segments", { role: "group", "aria-label": "Mode" }, Object.keys(MODES).map(option)),
    h(
      "p.muted",
      {},
      effectiveMode !== mode && prose(`This server runs as ${effectiveMode}, since it has \`--allow-dangerous\`. `),
      MODES[effectiveMode],
    ),
  ];
}

/** @type {Page} */
export function homePage() {
  /** @type {Records["owner_issue_code"] | undefined} */
  let code;
  const steps = clientSteps();

  const issue = async () => (code = await record("owner_issue_code"));
  const approvalCode = () => [
    code &&
      code.expiresAt > Date.now() && [
        h(
          "div.copyable",
          {},
          h("code.large", {}, code.approvalCode),
          copyButton(code.approvalCode, "the approval code"),
        ),
        h("p.muted", {}, `Good for one sign-in, for ${timeLeft(code.expiresAt)}.`),
      ],
    action("New approval code", "code", issue),
  ];
  const endpoint = (/** @type {Status} */ { url }) =>
    url
      ? h("div.copyable", {}, h("code", {}, url), copyButton(url, "the endpoint"))
      : h("span.muted", {}, prose("No server is running. `superagent serve` starts one."));

  return () => [
    heading(
      "Home",
      "Your gateway, and how to connect a client to it.",
      status.value && pauseButton(status.value.paused),
    ),
    loaded(status, (now) => [
      tiles(now),
      h(
        "section.card",
        {},
        h("h2", {}, "Gateway"),
        facts([
          ["Endpoint", endpoint(now)],
          ["Tunnel", tunnelHealth(now.tunnel)],
          ["Mode", modeControl(now)],
          ["Sign-in", approvalCode()],
          ["Version", now.version],
        ]),
      ),
      h("section.card", {}, h("h2", {}, "Connect a client"), steps(now.url)),
    ]),
  ];
}

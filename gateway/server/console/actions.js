/** Doing what the owner asks: buttons, dialogs, and saying how it went. */

/** @import { Child, Props } from "./dom.js" */
import { h, redraw } from "./dom.js";
import { refreshAll } from "./live.js";
import { messageOf } from "./text.js";
import { prose } from "./widgets.js";

const NOTICE_MS = 6000;

/** @type {{ text: string, isError: boolean } | undefined} */
let notice;
/** @type {{ title: string, body: () => Child, error: string } | undefined} */
let dialog;
/** @type {Set<string>} */
const underWay = new Set();

/** An error stays until it is dismissed. @param {string} text */
export function say(text, isError = false) {
  const said = (notice = { text, isError });
  const clear = () => {
    if (notice === said) notice = undefined;
    redraw();
  };
  if (!isError) setTimeout(clear, NOTICE_MS + text.length * 40);
  redraw();
}

/**
 * Runs `work`, unless the action with that `id` is still running. A string that it gives is shown.
 * @param {string} id @param {() => Promise<unknown>} work
 */
export async function act(id, work) {
  if (underWay.has(id)) return;
  underWay.add(id);
  if (notice?.isError) notice = undefined;
  try {
    const outcome = await work();
    if (typeof outcome === "string") say(outcome);
  } catch (error) {
    if (dialog) dialog.error = messageOf(error);
    else say(messageOf(error), true);
  }
  await refreshAll();
  underWay.delete(id);
  redraw();
}

/** @param {string} label @param {string} id @param {() => Promise<unknown>} work @param {Props} props */
export function action(label, id, work, props = {}) {
  const onclick = () => act(id, work);
  return h(
    "button",
    { type: "button", key: `${id} ${label}`, "aria-busy": underWay.has(id) && "true", onclick, ...props },
    label,
  );
}

/** @param {string} label @param {() => unknown} onclick @param {Props} props */
export const button = (label, onclick, props = {}) => h("button", { type: "button", onclick, ...props }, label);

/** @param {string} text @param {string} what */
export function copyButton(text, what) {
  const copy = () => navigator.clipboard.writeText(text).then(() => "Copied.");
  return action("Copy", `copy ${what}`, copy, { class: "small", "aria-label": `Copy ${what}` });
}

/** @param {string} title @param {() => Child} body */
export function openDialog(title, body) {
  dialog = { title, body, error: "" };
  redraw();
}

export function closeDialog() {
  // Closing it, unlike removing it, gives the focus back.
  document.querySelector("dialog")?.close();
  dialog = undefined;
  redraw();
}

/** @param {{ title: string, text: string, label: string }} question @param {() => Promise<unknown>} work */
export function confirmThen({ title, text, label }, work) {
  const go = async () => {
    const outcome = await work();
    closeDialog();
    return outcome;
  };
  openDialog(title, () => [
    h("p", {}, prose(text)),
    h(
      "div.buttons.end",
      {},
      button("Cancel", closeDialog),
      action(label, title, go, { class: "danger solid", steady: true }),
    ),
  ]);
}

export function overlays() {
  const dismiss = button("Dismiss", () => (notice = undefined), { class: "small" });
  return [
    h(
      "div.notices",
      { role: "status" },
      notice &&
        h(
          "div.notice",
          { class: notice.isError && "bad" },
          h("span", {}, prose(notice.text)),
          notice.isError && dismiss,
        ),
    ),
    dialog &&
      h(
        "dialog",
        { key: dialog.title, "aria-labelledby": "dialog-title", oncancel: closeDialog },
        h("h2", { id: "dialog-title" }, dialog.title),
        dialog.body(),
        dialog.error && h("p.problem", { role: "alert" }, prose(dialog.error)),
      ),
  ];
}

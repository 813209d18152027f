/** Pieces that several pages show. */

/** @import { Child, Props } from "./dom.js" */
/** @import { Live } from "./live.js" */
import { gateway } from "./api.js";
import { h, valueOf } from "./dom.js";

/** @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone */

/** Messages put commands between backticks. @param {string} text */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));

/** @param {string} text @param {Tone} tone */
export const badge = (text, tone = "plain") => h("span.badge", { class: tone }, text);

/** Isolated, so that a name in a right-to-left script can't reorder its neighbours. @param {string} text */
export const name = (text) => h("bdi", {}, text);

/** @param {string} title @param {string} about @param {Child[]} actions */
export function heading(title, about, ...actions) {
  const words = h("div", {}, h("h1", { tabindex: -1 }, title), h("p.muted", {}, about));
  return h("header.heading", {}, words, h("div.buttons", {}, actions));
}

/** @param {string} title @param {string} next */
export const empty = (title, next) => h("div.empty", {}, h("h2", {}, title), h("p.muted", {}, prose(next)));

/** @param {string} message */
export const problem = (message) => message && h("p.problem", { role: "alert" }, prose(message));

/** @template T @param {Live<T>} live @param {(value: T) => Child} view */
export function loaded({ value, error }, view) {
  const waiting = !error && h("p.muted", {}, "Loading…");
  return [!gateway.isGone && problem(error), value === undefined ? waiting : view(value)];
}

/** @param {[string, Child][]} rows Those without a value are left out. */
export function facts(rows) {
  return h(
    "dl.facts",
    {},
    rows.map(([term, value]) => value && [h("dt", {}, term), h("dd", {}, value)]),
  );
}

/**
 * Text of several lines, in a box that the keyboard can scroll.
 * @param {string} label
 * @param {Child} text
 * @param {Props} props
 */
export function block(label, text, props = {}) {
  return h("pre.block", { tabindex: 0, role: "group", "aria-label": label, ...props }, text);
}

/** Colours the lines of any unified diff in `text`, and leaves none out. @param {string} text */
export function coloured(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  let isInHunk = false;
  const tone = (/** @type {string} */ line, /** @type {number} */ at) => {
    const startsFile = (/** @type {number} */ at) =>
      lines[at]?.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ") && lines[at + 2]?.startsWith("@@");
    if (startsFile(at) || startsFile(at - 1)) return "file";
    isInHunk ||= line.startsWith("@@ -");
    return isInHunk && { "@": "hunk", "+": "added", "-": "removed" }[line.charAt(0)];
  };
  return lines.map((line, at) => h("span.line", { class: tone(line, at) }, `${line}\n`));
}

/**
 * @param {string} label
 * @param {string} value
 * @param {[string, string][]} options
 * @param {(value: string) => void} set
 */
export function select(label, value, options, set) {
  const choices = options.map(([value, text]) => h("option", { key: value, value }, text));
  const oninput = (/** @type {Event} */ event) => {
    set(valueOf(event));
  };
  return h("label.field", {}, h("span", {}, label), h("select", { value, oninput, "aria-label": label }, choices));
}

/** @param {string} label @param {string} value @param {(value: string) => void} set @param {Props} props */
export function input(label, value, set, props = {}) {
  const oninput = (/** @type {Event} */ event) => {
    set(valueOf(event));
  };
  const field = h("input", { value, oninput, autocomplete: "off", spellcheck: "false", ...props });
  return h("label.field", {}, h("span", {}, label), field);
}

/**
 * @template {string} T
 * @param {string} label @param {T} value @param {[T, string][]} options @param {(value: T) => void} set
 */
export function choice(label, value, options, set) {
  const option = (/** @type {[T, string]} */ [own, text]) => {
    const oninput = () => {
      set(own);
    };
    return h(
      "label",
      { class: own },
      h("input", { type: "radio", name: label, checked: own === value, oninput }),
      text,
    );
  };
  return h("div.segments", { role: "radiogroup", "aria-label": label }, options.map(option));
}

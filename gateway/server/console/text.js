/** Wording values, and showing the characters that would otherwise hide or reorder text. */

const HIDDEN = String.raw`[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]`;
const IN_A_LINE = new RegExp(`(${HIDDEN})`, "u");
const IN_A_BLOCK = new RegExp(`((?![\\n\\t])${HIDDEN})`, "u");

/**
 * Plain text at the even places, and the name of a hidden character at the odd ones.
 * @param {string} text
 * @param {boolean} isBlock Line breaks and tabs stay.
 */
export function reveal(text, isBlock) {
  const name = (/** @type {string} */ it) => (it.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  return text.split(isBlock ? IN_A_BLOCK : IN_A_LINE).map((part, at) => (at % 2 ? `⟨U+${name(part)}⟩` : part));
}

/** @param {string} text */
export const visible = (text) => reveal(text, false).join("");

/** @param {string} tool */
export const toolName = (tool) => tool.replace(/^superagent_/, "");

/** @param {string} code */
export const words = (code) => code.replaceAll("_", " ");

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** With the date, unless it is today's. @param {number} at */
export function time(at) {
  const isToday = new Date(at).toDateString() === new Date().toDateString();
  return isToday ? CLOCK.format(at) : `${DAY.format(at)} ${CLOCK.format(at)}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 10) return `${ms.toFixed(1)} ms`;
  if (ms < 1000) return `${ms.toFixed(0)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`;
  const minutes = ms / 60_000;
  if (minutes < 100) return `${minutes.toFixed(0)} min`;
  return minutes < 48 * 60 ? `${(minutes / 60).toFixed(0)} h` : `${(minutes / 1440).toFixed(0)} days`;
}

/** @param {number} at */
export const timeLeft = (at) => (at - Date.now() < 60_000 ? "under a minute" : duration(at - Date.now()));

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return count(bytes, "byte");
  return bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

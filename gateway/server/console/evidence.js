/** What a call left behind: a change with its diff and Undo, a command with its output, a job or a session. */

/** @import { Child } from "./dom.js" */
/** @import { Command, Entry } from "./types.js" */
import { action, button, confirmThen } from "./actions.js";
import { call, record, Refusal } from "./api.js";
import { h } from "./dom.js";
import { Live, QUICK_MS } from "./live.js";
import { words } from "./text.js";
import { badge, block, coloured, loaded, problem } from "./widgets.js";

const CUT = /\n\[The diff is cut here\. Pass `offset`: (\d+) for the rest\.\]$/;

/** @param {unknown} error */
function nullIfForgotten(error) {
  if (error instanceof Refusal && error.code === "not_found") return null;
  throw error;
}

/** @param {string} id @param {string | null} projectId @param {string} ifNone */
function change(id, projectId, ifNone) {
  let pages = 1;
  let refusal = "";
  const diff = new Live(() => read().catch(nullIfForgotten)).load();

  async function read() {
    const found = { text: "", isUndone: false, next: /** @type {number | undefined} */ (0) };
    for (let page = 0; page < pages && found.next !== undefined; page++) {
      const { text = "", meta } = await call("checkpoints", { action: "diff", id, projectId, offset: found.next });
      const next = CUT.exec(text)?.[1];
      found.text += text.slice(text.indexOf("\n") + 1).replace(CUT, "");
      found.isUndone = meta?.undone === true;
      found.next = next === undefined ? undefined : Number(next);
    }
    return found;
  }

  async function undo(/** @type {{ force?: boolean, keep?: boolean }} */ how) {
    try {
      await call("checkpoints", { action: "restore", id, projectId, ...how });
      refusal = "";
    } catch (error) {
      if (!(error instanceof Refusal) || how.force) throw error;
      refusal = error.message;
    }
    await diff.refresh();
  }

  const force = () => {
    const text = "The files go back to how they were before this change, and later edits to them are overwritten.";
    confirmThen({ title: "Undo anyway?", text, label: "Overwrite and undo" }, () => undo({ force: true }));
  };
  const more = () => {
    pages++;
    return diff.refresh();
  };
  const undoButtons = () => [
    action("Undo", id, () => undo({}), { steady: true }),
    refusal.includes("`keep`") &&
      action("Undo, but keep those files", id, () => undo({ keep: true }), { steady: true }),
    refusal.includes("force it") && button("Force…", force, { class: "danger" }),
  ];
  return () =>
    loaded(diff, (found) =>
      found
        ? [
            block("Diff", coloured(found.text)),
            problem(refusal),
            h(
              "div.buttons",
              {},
              found.isUndone ? badge("Undone", "info") : undoButtons(),
              found.next !== undefined && action("Show more of the diff", `more ${id}`, more),
            ),
          ]
        : h("p.muted", {}, ifNone),
    );
}

/** @param {string} id @param {string | null} projectId @param {AbortSignal} signal */
function command(id, projectId, signal) {
  const ended = new AbortController();
  /** @type {(() => Child) | undefined} */
  let changes;
  const shown = new Live(async () => {
    const found = await record("owner_show_command", { id }).catch(nullIfForgotten);
    if (found?.state === "running") return found;
    ended.abort();
    if (found?.checkpointId) changes ??= change(found.checkpointId, projectId, "No change to files is on record.");
    return found;
  }).poll(QUICK_MS, AbortSignal.any([signal, ended.signal]));

  const outcome = (/** @type {Command} */ { state, exitCode }) =>
    exitCode === null
      ? badge(words(state), "info")
      : badge(`exit code ${String(exitCode)}`, exitCode ? "warn" : "good");
  return () =>
    loaded(shown, (found) =>
      found
        ? [
            block("Command", found.command, { class: "command" }),
            h("p.muted", {}, outcome(found), found.folder && [" in ", h("code", {}, found.folder)]),
            found.output
              ? block("Output", found.output, { follow: true })
              : h("p.muted", {}, "It has printed nothing."),
            changes?.(),
          ]
        : h("p.muted", {}, "This command's text and output are no longer kept."),
    );
}

/** @param {Entry} entry @param {AbortSignal} signal @returns {() => Child} */
export function evidenceOf({ evidence, projectId }, signal) {
  if (!evidence) return () => null;
  if (evidence.startsWith("k-")) return change(evidence, projectId, "This change is no longer kept.");
  if (evidence.startsWith("cmd-")) return command(evidence, projectId, signal);
  const label = evidence.startsWith("clj_") ? "Open the job" : "Open the session";
  return () => h("p", {}, h("a", { href: `#/agents/${evidence}` }, label));
}

/** A project's file tree, beside a preview. */

/** @import { Child } from "./dom.js" */
/** @import { Folder, FolderEntry, Page } from "./types.js" */
import { act, action } from "./actions.js";
import { record } from "./api.js";
import { h } from "./dom.js";
import { Live, liveProjects } from "./live.js";
import { preview } from "./preview.js";
import { badge, empty, heading, loaded, name, select } from "./widgets.js";

/** @param {string} projectId @param {AbortSignal} signal */
function explorer(projectId, signal) {
  const list = (/** @type {string} */ path, offset = 0) => record("owner_list_folder", { projectId, path, offset });
  /** The open ones, by path. @type {Map<string, Live<Folder>>} */
  const folders = new Map([["", new Live(() => list("")).load()]]);
  /** @type {{ path: string, view: () => Child, ending: AbortController } | undefined} */
  let chosen;

  /** @param {string} path */
  function show(path) {
    chosen?.ending.abort();
    const ending = new AbortController();
    chosen = { path, ending, view: preview(projectId, path, AbortSignal.any([signal, ending.signal])) };
  }

  /** @param {string} path @param {FolderEntry["kind"]} kind */
  async function choose(path, kind) {
    if (folders.delete(path)) return;
    const isFolder = kind === "link" ? !!(await list(path).catch(() => null)) : kind === "folder";
    if (isFolder) folders.set(path, new Live(() => list(path)).load());
    else show(path);
  }

  /** @param {string} parent @param {FolderEntry} entry */
  function item(parent, entry) {
    const path = parent ? `${parent}/${entry.name}` : entry.name;
    if (entry.protected || entry.kind === "special") {
      return h(
        "li",
        { key: path },
        h("span.leaf.muted", {}, name(entry.name), badge(entry.protected ? "protected" : "special")),
      );
    }
    const props = {
      type: "button",
      "aria-expanded": (entry.kind === "folder" || folders.has(path)) && String(folders.has(path)),
      "aria-current": chosen?.path === path && "true",
      onclick: () => act(`open ${path}`, () => choose(path, entry.kind)),
    };
    return h(
      "li",
      { key: path },
      h("button.leaf", props, name(entry.name), entry.kind === "link" && badge("link")),
      tree(path),
    );
  }

  /** @param {string} path @returns {Child} */
  function tree(path) {
    const folder = folders.get(path);
    return (
      folder &&
      loaded(folder, ({ entries, nextOffset }) => {
        const more = async () => {
          const next = await list(path, nextOffset ?? 0);
          folder.value = { ...next, entries: [...entries, ...next.entries] };
        };
        const foldersFirst = entries.toSorted((a, b) => Number(b.kind === "folder") - Number(a.kind === "folder"));
        return h(
          "ul",
          {},
          foldersFirst.map((entry) => item(path, entry)),
          !entries.length && h("li.leaf.muted", {}, "Empty"),
          !!nextOffset && h("li", {}, action("Show more", `more ${path}`, more, { class: "small" })),
        );
      })
    );
  }

  return () =>
    h(
      "div.explorer",
      {},
      h("section.card.tree", { "aria-label": "Files" }, tree("")),
      h(
        "section.card.preview",
        { key: chosen?.path, "aria-label": "Preview" },
        chosen?.view() ?? empty("Choose a file", "Text, images and video are shown here."),
      ),
    );
}

/** @type {Page} */
export function filesPage({ signal, item }) {
  const projects = liveProjects().load();
  /** @type {Map<string, () => Child>} */
  const explorers = new Map();
  let wanted = item;

  return () => {
    const ids = projects.value?.filter((project) => project.enabled).map((project) => project.id) ?? [];
    const id = ids.find((it) => it === wanted) ?? ids[0];
    if (id && !explorers.has(id)) explorers.set(id, explorer(id, signal));
    const none = h("div.card", {}, empty("No projects yet", "`superagent mcp project add ID FOLDER` registers one."));
    return [
      heading(
        "Files",
        "Look into a project. Protected files stay closed, here too.",
        id &&
          select(
            "Project",
            id,
            ids.map((it) => [it, it]),
            (chosen) => (wanted = chosen),
          ),
      ),
      loaded(projects, () => (id ? explorers.get(id)?.() : none)),
    ];
  };
}

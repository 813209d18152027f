/**
 * The only code that makes elements. A view describes the page, and `redraw` changes what differs, so focus,
 * selection and scrolling survive a refresh. Every string becomes text, with its hidden characters shown.
 */

import { reveal, visible } from "./text.js";

/**
 * @typedef {(event: Event) => unknown} Handler
 * @typedef {Record<string, string | number | boolean | null | undefined | Handler>} Props Attributes and `on…`
 *   handlers, and: `key`, which tells siblings apart; `steady`, for a button that takes no click just after it has
 *   appeared or moved; `follow`, for a box that stays scrolled to its end.
 * @typedef {{ tag: string, props: Props, children: Child[] }} View
 * @typedef {View | string | number | false | null | undefined | Children} Child
 * @typedef {{ [Symbol.iterator](): Iterator<Child>, length: number }} Children
 * @typedef {{ node: Element, props: Props, children: Map<string, Drawn> }} DrawnElement
 * @typedef {DrawnElement | { node: Text }} Drawn
 */

const SVG_TAGS = new Set(["svg", "rect", "title"]);
const NOT_ATTRIBUTES = new Set(["key", "value", "checked", "follow"]);
/** Past this many pieces, hidden characters are still named but not highlighted. */
const MOST_PIECES = 2000;
const SETTLING_MS = 700;

/** @type {WeakMap<Element, number>} */
const settling = new WeakMap();
/** @type {(() => void) | undefined} */
let draw;
let isDue = false;

/** @param {string} name A tag, then any classes: `p.muted`. @param {Props} props @param {Child[]} children */
export function h(name, props = {}, ...children) {
  const [tag = "div", ...classes] = name.split(".");
  const all = [...classes, props.class].filter((it) => typeof it === "string" && it).join(" ");
  return /** @type {View} */ ({ tag, props: { ...props, class: all || null }, children });
}

/** What a field holds. @param {Event} event */
export const valueOf = (event) => /** @type {HTMLInputElement} */ (event.target).value;

/** @param {Element} root @param {() => Child} view */
export function mount(root, view) {
  /** @type {DrawnElement} */
  const drawn = { node: root, props: {}, children: new Map() };
  const steady = () => [...root.querySelectorAll("[steady]")];
  const place = (/** @type {Element} */ node) => {
    const { x, y } = node.getBoundingClientRect();
    return [x, y].map(Math.round).join();
  };
  draw = () => {
    const [focused, places] = [document.activeElement, new Map(steady().map((node) => [node, place(node)]))];
const lineage = [];
    for (let node = focused; node instanceof HTMLElement; node = node.parentElement) lineage.push(node);
    patchChildren(drawn, [view()], false);
    // An element loses the focus when it is moved among its siblings. If it is gone, the keyboard goes on from nearby.
    const heir = lineage.find((node) => node.isConnected);
    if (heir && heir !== document.body && document.activeElement === document.body) {
      if (heir !== focused && heir.tabIndex < 0) heir.tabIndex = -1;
      heir.focus({ preventScroll: true });
    }
    for (const dialog of root.querySelectorAll("dialog")) if (!dialog.open) dialog.showModal();
    for (const node of steady()) if (places.get(node) !== place(node)) unsettle(node);
  };
  // The click that was meant for another window or tab must not land on one either.
  document.addEventListener("visibilitychange", () => {
    steady().forEach(unsettle);
  });
  redraw();
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    draw?.();
  });
}

/** @param {string} name @param {Blob} content */
export function download(name, content) {
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(content) });
  link.click();
  setTimeout(() => {
    URL.revokeObjectURL(link.href);
  }, 60_000);
}

/** @param {Element} node */
function unsettle(node) {
  clearTimeout(settling.get(node));
  node.setAttribute("aria-disabled", "true");
  const settle = () => {
    node.removeAttribute("aria-disabled");
  };
  settling.set(node, setTimeout(settle, SETTLING_MS));
}

/**
 * A child without a key is known by its place, and an absent child keeps its place.
 * @param {Iterable<Child>} children @param {string} path @param {boolean} isBlock
 * @returns {[string, View | string][]}
 */
function flatten(children, path, isBlock) {
  return [...children].flatMap((child, at) => {
    const place = `${path}.${String(at)}`;
    if (child === null || child === undefined || child === false || child === "") return [];
    if (typeof child !== "object") return pieces(String(child), place, isBlock);
    if (!("tag" in child)) return flatten(child, place, isBlock);
    const { key } = child.props;
    return [
      [`${child.tag} ${typeof key === "string" || typeof key === "number" ? `${path}=${String(key)}` : place}`, child],
    ];
  });
}

/** @param {string} text @param {string} place @param {boolean} isBlock @returns {[string, View | string][]} */
function pieces(text, place, isBlock) {
  const parts = reveal(text, isBlock);
  if (parts.length > MOST_PIECES) parts.push(parts.splice(MOST_PIECES).join(""));
  return parts.map((part, at) => [`${place}:${String(at)}`, at % 2 ? h("mark", {}, part) : part]);
}

/** @param {DrawnElement} parent @param {Child[]} children @param {boolean} isBlock */
function patchChildren(parent, children, isBlock) {
  const [wanted, before] = [new Map(flatten(children, "", isBlock)), parent.children];
  for (const [key, { node }] of before) if (!wanted.has(key)) node.remove();
  parent.children = new Map();
  let next = parent.node.firstChild;
  for (const [key, child] of wanted) {
    const drawn = before.get(key) ?? create(child);
    parent.children.set(key, drawn);
    if (drawn.node === next) next = next.nextSibling;
    else parent.node.insertBefore(drawn.node, next);
    if (typeof child !== "string") patch(/** @type {DrawnElement} */ (drawn), child, isBlock);
    else if (drawn.node.textContent !== child) drawn.node.textContent = child;
  }
}

/** @param {View | string} child @returns {Drawn} */
function create(child) {
  if (typeof child === "string") return { node: document.createTextNode("") };
  const { tag } = child;
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  return { node, props: {}, children: new Map() };
}

/** @param {DrawnElement} drawn @param {View} view @param {boolean} isBlock */
function patch(drawn, { tag, props, children }, isBlock) {
  const { node, props: before } = drawn;
  drawn.props = props;
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (value === before[name] || NOT_ATTRIBUTES.has(name)) continue;
    if (name.startsWith("on") || typeof value === "function") listen(drawn, name, value);
    else if (value === null || value === undefined || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : visible(String(value)));
  }
  const isAtEnd = props.follow && node.scrollHeight - node.scrollTop - node.clientHeight < 8;
  patchChildren(drawn, children, isBlock || tag === "pre");
  if (isAtEnd) node.scrollTop = node.scrollHeight;

  const field = /** @type {HTMLInputElement} */ (node);
  const value = tag === "option" ? node.getAttribute("value") : field.value;
  if (typeof props.value === "string" && props.value !== value) field.value = props.value;
  if (typeof props.checked === "boolean") field.checked = props.checked;
}

/** @param {DrawnElement} drawn @param {string} name @param {Props[string]} handler */
function listen({ node }, name, handler) {
  Reflect.set(node, name, (/** @type {Event} */ event) => {
    if (event.type === "submit") event.preventDefault();
    if (typeof handler !== "function" || node.getAttribute("aria-disabled") === "true") return;
    handler(event);
    redraw();
  });
}

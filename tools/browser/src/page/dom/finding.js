// Runs in an isolated world, where a page's scripts can't replace what it calls.
// Each entry point takes the node that it was called on, then its arguments.

const CONTROLS =
  'a[href],button,input,select,textarea,summary,[contenteditable],[role=button],[role=link],[role=checkbox],' +
  '[role=radio],[role=switch],[role=tab],[role=option],[role^=menuitem],[role=textbox],[role=combobox],[role=treeitem]';
const PICKED = ['date', 'time', 'datetime-local', 'month', 'week', 'color', 'range'];
const UNTYPED = ['button', 'submit', 'reset', 'image', 'checkbox', 'radio', 'file', 'hidden'];

const tidy = (text) => (text ?? '').replace(/\s+/g, ' ').trim();
const parentOf = (node) => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host;
const piecesOf = (element) => [...element.getClientRects()].filter((rect) => rect.width > 0 && rect.height > 0);
const isShown = (element) => getComputedStyle(element).visibility === 'visible' && piecesOf(element).length > 0;

function roots(start = document) {
  const found = [start];
  if (start.shadowRoot) found.push(start.shadowRoot);
  for (const root of found) {
    for (const element of root.querySelectorAll('*')) if (element.shadowRoot) found.push(element.shadowRoot);
  }
  return found;
}

const all = (selector, start) => roots(start).flatMap((root) => [...root.querySelectorAll(selector)]);

function within(node, test) {
  for (; node; node = parentOf(node)) if (test(node)) return true;
  return false;
}

function caption(element) {
  const text = element.getAttribute('aria-label') || element.innerText || element.getAttribute('title');
  return tidy(text || element.getAttribute('alt')).slice(0, 80).toWellFormed();
}

function describe(element) {
  const mark = element.id ? `#${element.id}` : element.classList[0] ? `.${element.classList[0]}` : '';
  return { tag: (element.localName + mark).slice(0, 60).toWellFormed(), text: caption(element) };
}

function firstText(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    if (walker.currentNode.data.trim() && isShown(walker.currentNode.parentElement)) return walker.currentNode;
  }
  return null;
}

// The accessibility tree doesn't say that a plain element takes clicks.
function looksClickable(element) {
  const points = (node) => node && getComputedStyle(node).cursor === 'pointer';
  const invites = element.hasAttribute('onclick') || element.getAttribute('draggable') === 'true' || element.control;
  if (!invites && !points(element)) return false;
  if (element.matches(CONTROLS) || (element.control && isShown(element.control))) return false;
  return (invites || !points(parentOf(element))) && element !== document.body && isShown(element);
}

// [how many nodes, clickable elements, the controls from the viewport on if there are too many nodes]
function survey(_, maxNodes, maxControls, maxClickable) {
  const elements = all('*');
  const size = elements.reduce((sum, element) => sum + element.childNodes.length, 0);
  if (size <= maxNodes) {
    const clickable = elements.filter(looksClickable).slice(0, maxClickable);
    return [size, clickable.map((element) => [element, firstText(element), caption(element)]), null];
  }
  const controls = [];
  for (const element of elements) {
    if (controls.length === maxControls) break;
    if (element.matches(`${CONTROLS},iframe`) && element.getBoundingClientRect().bottom > 0) controls.push(element);
  }
  return [size, [], controls];
}

// [the best match, whether it is visible], [] without one, or null for a selector that isn't CSS
function find(_, selector) {
  try {
    document.createDocumentFragment().querySelector(selector);
  } catch {
    return null;
  }
  const matches = all(selector);
  const shown = matches.find(isShown);
  return matches.length ? [shown ?? matches[0], Boolean(shown)] : [];
}

function hasText(_, text) {
  const tops = roots().flatMap((root) => (root === document ? [document.body] : [...root.childNodes]));
  const shown = (node) => {
    if (node?.nodeType === Node.TEXT_NODE) return isShown(node.parentNode.host) ? node.data : '';
    return node?.checkVisibility?.() ? node.innerText : '';
  };
  return tidy(tops.map(shown).join(' ')).toLowerCase().includes(tidy(text).toLowerCase());
}

const theDocument = () => document;
const identify = (element) => (element.isConnected ? describe(element) : null);

// Where an element is, and whether input reaches it.

function topmost(element, x, y) {
  let hit = element.getRootNode().elementFromPoint(x, y);
  for (let inner; (inner = hit?.shadowRoot?.elementFromPoint(x, y)) && inner !== hit; ) hit = inner;
  return hit;
}

const isDisabled = (element) =>
  element.matches(':disabled') || within(element, (node) => node.getAttribute('aria-disabled') === 'true');

// A styled checkbox is often hidden behind its label.
const surfaces = (element) => [element, ...(element.labels ?? [])].filter(isShown);

function aim(element, block, mustBeEnabled) {
  const shown = surfaces(element);
  if (!shown.length) return 'hidden';
  if (mustBeEnabled && isDisabled(element)) return 'disabled';
  if (block) shown[0].scrollIntoView({ block, inline: 'center', behavior: 'instant' });
  const isPlain = !mustBeEnabled || !(element.matches(CONTROLS) || looksClickable(element));
  let cover, lastResort;
  for (const surface of shown) {
    for (const rect of piecesOf(surface).slice(0, 8)) {
      const [left, right] = [Math.max(rect.left, 0), Math.min(rect.right, innerWidth)];
      const [top, bottom] = [Math.max(rect.top, 0), Math.min(rect.bottom, innerHeight)];
      if (left >= right || top >= bottom) continue;
      const firstLine = Math.min(0.15, 8 / (bottom - top));
      for (const [across, down] of [[0.5, 0.5], [0.15, firstLine], [0.85, firstLine], [0.15, 0.85], [0.85, 0.85]]) {
        const [x, y] = [left + (right - left) * across, top + (bottom - top) * down];
        const hit = topmost(surface, x, y);
        const slotted = hit && hit === surface.getRootNode().host && surface.querySelector('slot');
        // A link inside a label, or a tree item's child, would take the click for itself.
        const inner = (node) => node !== surface && node !== element && node.matches(CONTROLS);
        const taken = within(hit, (node) => inner(node) && surface.contains(node));
        const reaches = within(hit, (node) => node === surface);
        if (slotted || (reaches && (!taken || (isPlain && surface === element)))) return { at: [x, y] };
        // A link around nothing but a button is one control.
        if (reaches && surface === element && element.querySelectorAll(CONTROLS).length === 1) lastResort ??= [x, y];
        cover ??= hit;
      }
    }
  }
  if (lastResort) return { at: lastResort };
  return cover ? { covered: describe(cover) } : 'outside';
}

// Alone, `:hover` matches only links in quirks mode.
const isHovered = (element) => surfaces(element).some((surface) => surface.matches(':hover:nth-child(n)'));

// Where a frame's content lies in the frame around it.
function inset(owner) {
  const [rect, style] = [owner.getBoundingClientRect(), getComputedStyle(owner)];
  const scale = [rect.width / (owner.offsetWidth || 1), rect.height / (owner.offsetHeight || 1)];
  const x = rect.left + (owner.clientLeft + parseFloat(style.paddingLeft)) * scale[0];
  const y = rect.top + (owner.clientTop + parseFloat(style.paddingTop)) * scale[1];
  return { area: { x, y, width: owner.clientWidth * scale[0], height: owner.clientHeight * scale[1] }, scale };
}

function aimThrough(owner, innerX, innerY) {
  if (!isShown(owner)) return 'hidden';
  const { area, scale } = inset(owner);
  const at = [area.x + innerX * scale[0], area.y + innerY * scale[1]];
  const hit = topmost(owner, ...at);
  return hit === owner ? { at } : hit ? { covered: describe(hit) } : 'outside';
}

function viewport() {
  const { offsetLeft: x, offsetTop: y, width, height } = visualViewport;
  return { x, y, width, height };
}

function isScrolledAway(element, rect) {
  let position = getComputedStyle(element).position;
  for (let node = parentOf(element); node && node !== document.body && position !== 'fixed'; node = parentOf(node)) {
    const style = getComputedStyle(node);
    if (position === 'absolute' && style.position === 'static') continue;
    position = style.position;
    if (style.overflow === 'visible' || style.display === 'contents' || !parentOf(node)) continue;
    const clip = node.getBoundingClientRect();
    if (rect.right <= clip.left || rect.left >= clip.right) return true;
    if (rect.bottom <= clip.top || rect.top >= clip.bottom) return true;
  }
  return false;
}

function boxes(_, ...elements) {
  return elements.map((element) => {
    const surface = element?.isConnected && surfaces(element)[0];
    const rect = surface && surface.getBoundingClientRect();
    if (!rect || isScrolledAway(surface, rect)) return null;
    return { x: rect.x, y: rect.y, width: rect.width, height: rect.height };
  });
}

function scrollPage(_, left, top) {
  const before = [scrollX, scrollY];
  scrollBy({ left, top, behavior: 'instant' });
  return before[0] !== scrollX || before[1] !== scrollY;
}

// [x, y, the greatest y] of the nearest box that scrolls, once it has come to rest
async function restingPlace(start) {
  const scrolls = (node) =>
    /auto|scroll/.test(getComputedStyle(node).overflow) &&
    (node.scrollHeight > node.clientHeight || node.scrollWidth > node.clientWidth);
  let box = Array.isArray(start) ? document.elementFromPoint(...start) : start;
  while (box && !scrolls(box)) box = parentOf(box);
  if (!box || box === document.body) box = document.scrollingElement ?? document.documentElement;
  const place = () => [box.scrollLeft, box.scrollTop, box.scrollHeight - box.clientHeight].map(Math.round);
  for (let still = 0, frames = 0; still < 3 && frames < 40; frames++) {
    const before = String(place());
    await new Promise((resolve) => (requestAnimationFrame(resolve), setTimeout(resolve, 100)));
    still = before === String(place()) ? still + 1 : 0;
  }
  return place();
}

const restingPlaceAt = (_, point) => restingPlace(point);

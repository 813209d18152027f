/** One file's content. Its type comes from a fixed list, so that no file can become a page of this origin. */

/** @import { Child } from "./dom.js" */
import { readFile } from "./api.js";
import { h } from "./dom.js";
import { Live } from "./live.js";
import { size } from "./text.js";
import { block, empty, loaded, name } from "./widgets.js";

const TYPES = new Map([
  ["png", "image/png"],
  ["jpg", "image/jpeg"],
  ["jpeg", "image/jpeg"],
  ["gif", "image/gif"],
  ["webp", "image/webp"],
  ["avif", "image/avif"],
  ["bmp", "image/bmp"],
  ["ico", "image/x-icon"],
  ["svg", "image/svg+xml"],
  ["mp4", "video/mp4"],
  ["m4v", "video/mp4"],
  ["mov", "video/mp4"],
  ["webm", "video/webm"],
  ["ogv", "video/ogg"],
]);
const TEXT_BYTES = 256 << 10;
const SVG_BYTES = 2 << 20;
const IMAGE_BYTES = 32 << 20;
const VIDEO_BYTES = 256 << 20;

/** A blob's address has this origin, and an SVG opened from one could run scripts there. @param {Blob} svg */
async function dataUrl(svg) {
  const bytes = new Uint8Array(await svg.arrayBuffer());
  return `data:image/svg+xml;base64,${btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))}`;
}

/** @param {Blob} content @param {string} type @param {AbortSignal} signal */
function blobUrl(content, type, signal) {
  signal.throwIfAborted();
  const url = URL.createObjectURL(content.slice(0, content.size, type));
  signal.addEventListener("abort", () => {
    URL.revokeObjectURL(url);
  });
  return url;
}

/** Null if it is no text. @param {Blob} content */
async function decode(content) {
  const bytes = new Uint8Array(await content.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()];
  const text = new TextDecoder(encoding).decode(bytes, { stream: true });
  return text.includes("\0") ? null : text.replaceAll("\r\n", "\n");
}

/** @param {string} projectId @param {string} path @param {AbortSignal} signal @returns {() => Child} */
export function preview(projectId, path, signal) {
  const type = TYPES.get(/\.(\w+)$/.exec(path)?.[1]?.toLowerCase() ?? "");
  const [isVideo, isSvg] = [type?.startsWith("video/"), type === "image/svg+xml"];
  const most = isVideo ? VIDEO_BYTES : isSvg ? SVG_BYTES : type ? IMAGE_BYTES : TEXT_BYTES;
  let isBroken = false;

  const file = new Live(async () => {
    // The size comes first, so that nothing large is fetched in vain.
    const first = await readFile(projectId, path, TEXT_BYTES, signal);
    if (!type) return { bytes: first.size, text: await decode(first.content) };
    if (first.size > most) return { bytes: first.size };
    const { content } = first.size > TEXT_BYTES ? await readFile(projectId, path, most, signal) : first;
    return { bytes: first.size, src: isSvg ? await dataUrl(content) : blobUrl(content, type, signal) };
  }).load();

  /** @param {{ bytes: number, text?: string | null, src?: string }} found */
  function content({ bytes, text, src }) {
    if (bytes === 0) return empty("An empty file", "It has no content.");
    if (text === null) return empty("No preview", "This is neither text, nor a known kind of image or video.");
    if (text !== undefined)
      return [block("Content", text), bytes > most && h("p.muted", {}, `The first ${size(most)} are shown.`)];
    if (!src) return empty("Too large to preview", `The limit for this kind of file is ${size(most)}.`);
    if (isBroken) return empty("No preview", "This browser can't show the file.");
    const onerror = () => (isBroken = true);
    return isVideo
      ? h("video", { src, controls: true, "aria-label": path, onerror })
      : h("img", { src, alt: path, onerror });
  }

  return () => [
    h("header.title", {}, h("h2", {}, name(path)), file.value && h("span.muted", {}, size(file.value.bytes))),
    loaded(file, content),
  ];
}

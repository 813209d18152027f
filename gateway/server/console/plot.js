/** The last hour's calls, refusals and latency, as three small bar charts. */

/** @import { Bucket, Summary } from "./types.js" */
import { h } from "./dom.js";
import { count, duration, time } from "./text.js";

const HOUR_MS = 3_600_000;
const HEIGHT = 40;

/** @param {Summary} summary */
export function plots({ from, bucketMs, buckets }) {
  const place = (/** @type {Bucket} */ bucket) => Math.floor((bucket.at - from) / bucketMs);
  const width = Math.max(HOUR_MS / bucketMs, ...buckets.map((bucket) => place(bucket) + 1));
  const sum = (/** @type {(bucket: Bucket) => number} */ of) => buckets.reduce((all, bucket) => all + of(bucket), 0);

  /**
   * @param {string} label
   * @param {string} figure
   * @param {(it: Bucket) => number} of
   * @param {(it: Bucket) => string} tip
   */
  function plot(label, figure, of, tip) {
    const most = Math.max(...buckets.map(of));
    const bar = (/** @type {Bucket} */ bucket) => {
      const height = Math.max(2, (of(bucket) / most) * HEIGHT);
      const title = h("title", {}, `${time(bucket.at)}: ${tip(bucket)}`);
      return h("rect", { x: place(bucket), y: HEIGHT - height, width: 0.8, height }, title);
    };
    const viewBox = [0, 0, width, HEIGHT].join(" ");
    return h(
      "figure.card.plot",
      { class: label.toLowerCase() },
      h("figcaption", {}, h("span.muted", {}, label), h("strong", {}, figure)),
      h(
        "svg",
        { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": `${label} over the last hour` },
        buckets.filter(of).map(bar),
      ),
      h("div.axis", { "aria-hidden": "true" }, h("span", {}, "1 h ago"), h("span", {}, "now")),
    );
  }

  const [calls, refusals] = [sum((it) => it.calls), sum((it) => it.refusals)];
  const mean = calls ? duration(sum((it) => (it.meanMs ?? 0) * it.calls) / calls) : "–";
  const latency = (/** @type {Bucket} */ it) =>
    `${duration(it.meanMs ?? 0)} on average, ${duration(it.maxMs ?? 0)} at most`;
  return h(
    "div.plots",
    {},
    plot(
      "Calls",
      calls.toLocaleString("en"),
      (it) => it.calls,
      (it) => count(it.calls, "call"),
    ),
    plot(
      "Refusals",
      refusals.toLocaleString("en"),
      (it) => it.refusals,
      (it) => count(it.refusals, "refusal"),
    ),
    plot("Latency", mean, (it) => it.meanMs ?? 0, latency),
  );
}

/** The audit entries that match a filter, kept up to date. */

/** @import { Entry } from "./types.js" */
import { record } from "./api.js";
import { Live } from "./live.js";

/** @typedef {{ connection?: string, projectId?: string, tool?: string, text?: string, denied?: boolean }} Filter */

const PAGE = 100;
const MOST_SHOWN = 1000;
const EXPORT_PAGE = 5000;
/** A call that has started can still end as a refusal, so that filter looks back over this many entries. */
const LOOK_BACK = 500;

export class Feed {
  /** Newest first. @type {Entry[]} */
  #entries = [];
  /** All that matches up to this id was seen. @type {number | undefined} */
  #seen;
  #room = PAGE;
  #filter;
  /** New entries are only counted, so that what the owner reads stays where it is. */
  isHeld = false;
  live = new Live(() => this.#catchUp());

  /** @param {Filter} filter */
  constructor(filter) {
    this.#filter = filter;
  }

  async #catchUp() {
    const seen = this.#seen;
    const unfinished = this.#entries.findLast((entry) => entry.reason === "started")?.id ?? Infinity;
    const after = seen && Math.max(0, Math.min(unfinished - 1, seen - (this.#filter.denied ? LOOK_BACK : 0)));
    const { audit, latest } = await record("owner_read_audit", { ...this.#filter, after, limit: this.#room });

    const isNew = (/** @type {Entry} */ entry) => entry.id > (this.#seen ?? 0);
    const held = this.isHeld ? audit.filter(isNew) : [];
    this.#merge(audit.slice(0, audit.length - held.length));
    if (!this.isHeld) this.#seen = Math.max(this.#seen ?? 0, latest ?? 0);
    const isFull = this.#entries.length >= this.#room;
    return { entries: this.#entries, held: held.length, hasOlder: isFull, canGrow: this.#room < MOST_SHOWN };
  }

  /** @param {Entry[]} entries */
  #merge(entries) {
    const byId = new Map([...this.#entries, ...entries].map((entry) => [entry.id, entry]));
    this.#entries = [...byId.values()].sort((a, b) => b.id - a.id).slice(0, this.#room);
  }

  async showOlder() {
    // From the newest on, since calls that arrive meanwhile push the oldest out and would leave a gap.
    const [before, limit] = [(this.#seen ?? 0) + 1, this.#room + PAGE];
    const { audit } = await record("owner_read_audit", { ...this.#filter, before, limit });
    this.#room = limit;
    this.#merge(audit);
  }

  /** Every match as JSON Lines, oldest first. Each page becomes a blob, which the browser can keep on disk. */
  async export() {
    /** @type {Blob[]} */
    const pages = [];
    /** @type {number | undefined} */
    let before;
    let total = 0;
    for (;;) {
      const { audit } = await record("owner_read_audit", { ...this.#filter, before, limit: EXPORT_PAGE });
      pages.unshift(new Blob(audit.map((entry) => `${JSON.stringify(entry)}\n`)));
      total += audit.length;
      before = audit[0]?.id;
      if (audit.length < EXPORT_PAGE) return { total, lines: new Blob(pages, { type: "application/jsonl" }) };
    }
  }
}

// The record browser: the newest records, a live tail, reading from a place, and searching.

import { call, repeat } from "./api.js";
import { optionalNumber } from "./dialog.js";
import { button, choice, el, field } from "./dom.js";
import { count, moment, oneLine, withZone } from "./format.js";
import { showRecord } from "./record.js";
import { table } from "./table.js";

const LIMIT = 100;
const FIELD_BYTES = 200;
const TAIL_ROWS = 500;
const TAIL_PAUSE_MS = 700;
/** How many offsets, over all partitions, are read to find the newest: without a filter, and with. */
const DEPTHS = [10000, 200000];

/** The fields that each way of looking has. */
const MODES = {
  newest: ["partition", "contains", "tags", "filter"],
  from: ["from", "partition", "contains", "tags", "filter"],
  find: ["key", "since", "until"],
};

const newestFirst = (one, other) => other.timestamp - one.timestamp || other.offset - one.offset;

function bytesColumn(label, name, style) {
  const show = (it) => oneLine(it, name) ?? el("span", { class: "muted" }, "null");
  return { label, style, value: (it) => oneLine(it, name), show };
}

const COLUMNS = [
  {
    label: "Time",
    style: "narrow",
    value: (it) => it.timestamp,
    identity: (it) => [it.partition, it.offset],
    show: (it) => button(moment(it.timestamp), () => showRecord(it), { class: "plain", title: "Show this record" }),
  },
  { label: "Partition", style: "number narrow", value: (it) => it.partition },
  { label: "Offset", style: "number narrow", value: (it) => it.offset },
  bytesColumn("Key", "key", "mono narrow"),
  bytesColumn("Value", "value", "mono wide"),
];

function searchForm(submit) {
  const form = el(
    "form",
    { class: "row", role: "search", submit, change: showFields },
    choice("Show", "mode", [["newest", "The newest"], ["from", "From a place"], ["find", "By key or time"]]),
    field("Offset or time", "from", { placeholder: "start, 1500, 2h ago" }),
    field("Partition", "partition", { type: "number", min: 0, placeholder: "all" }),
    field("Contains", "contains", { placeholder: "in key or value" }),
    field("Tags", "tags", { placeholder: "paid || shipped" }),
    field("Headers, in SQL", "filter", { placeholder: "amount > 100" }),
    field("Exact key", "key"),
    field("Since", "since", { placeholder: "2h ago" }),
    field("Until", "until", { placeholder: "2030-01-31 08:00" }),
    el("button", {}, "Search"),
  );
  function showFields() {
    for (const input of form.querySelectorAll("input")) {
      input.parentElement.hidden = input.disabled = !MODES[form.mode.value].includes(input.name);
    }
  }
  showFields();
  return form;
}

export function recordBrowser(topic, pageSignal) {
  let [partitionCount, search, records, more] = [null, new AbortController(), [], null];
  const form = searchForm((event) => {
    event.preventDefault();
    start();
  });
  const isLive = () => live.ariaPressed === "true";
  const live = button("Live tail", toggleLive, { "aria-pressed": "false" });
  const further = button("Read on", () => further.ariaDisabled === "true" || attempt(more), { hidden: true });
  const status = el("span", { class: "muted" });
  const list = table({ title: "Records", columns: COLUMNS, empty: "No records.", beside: [status, further, live] });
  pageSignal.addEventListener("abort", () => search.abort());

  function toggleLive() {
    live.ariaPressed = !isLive();
    status.textContent = "Stopped";
    if (!isLive()) return search.abort();
    form.mode.value = "newest";
    form.dispatchEvent(new Event("change"));
    start();
  }

  async function attempt(work) {
    const { signal } = search;
    [status.className, status.textContent, further.ariaDisabled] = ["muted", "Reading…", true];
    try {
      await work();
    } catch (error) {
      if (!signal.aborted) [status.className, status.textContent] = ["bad", error.message];
    }
    further.ariaDisabled = false;
  }

  async function newest(read, given) {
    const partitions = given.partition === undefined ? partitionCount : 1;
    const isFiltered = Boolean(given.contains || given.tags || given.filter);
    const depth = Math.ceil(DEPTHS[Number(isFiltered)] / partitions);
    const from = `last:${isFiltered ? depth : Math.min(LIMIT, depth)}`;
    let page = await read({ from, newest: true });
    list.show((records = page.records.sort(newestFirst)), 0);
    status.textContent = page.complete ? `The newest ${count(records.length)} of ${count(page.scanned)} read` : "Not every partition was read in time";
    if (!isLive()) return;
    repeat(search.signal, TAIL_PAUSE_MS, async () => {
      // A tail that has fallen behind skips ahead.
      const isBehind = !page.complete;
      page = await read(isBehind ? { from: "end" } : { cursor: page.cursor, newest: true });
      list.show((records = [...page.records.sort(newestFirst), ...records].slice(0, TAIL_ROWS)));
      status.textContent = isBehind || page.records.length === LIMIT ? "Live; too fast to show every record" : "Live";
    });
  }

  async function readOn(read, place, scanned) {
    const [page, shown] = [await read(place), records.length];
    list.show((records = [...records, ...page.records]), shown);
    status.textContent = `${count(records.length)} of ${count(scanned + page.scanned)} read`;
    further.hidden = page.complete;
    more = () => readOn(read, { cursor: page.cursor }, scanned + page.scanned);
  }

  async function find({ key, since, until }, signal) {
    const wanted = { key, since: withZone(since), until: withZone(until), limit: 10 * LIMIT, field_bytes: FIELD_BYTES };
    const page = await call("GET", ["topics", topic, "find"], wanted, signal);
    list.show(page.records.sort(newestFirst), 0);
    status.textContent = `${count(page.records.length)} found${page.complete ? "" : "; there may be more, so narrow the times"}`;
  }

  function start() {
    search.abort();
    if (pageSignal.aborted) return;
    search = new AbortController();
    const [{ signal }, { mode, from, ...given }] = [search, Object.fromEntries(new FormData(form))];
    given.partition = optionalNumber(given.partition);
    const read = (place) => call("POST", ["topics", topic, "read"], { ...given, ...place, limit: LIMIT, field_bytes: FIELD_BYTES }, signal);
    [records, further.hidden, live.ariaPressed] = [[], true, isLive() && mode === "newest"];
    const ways = { newest: () => newest(read, given), from: () => readOn(read, { from: withZone(from) }, 0), find: () => find(given, signal) };
    return attempt(ways[mode]);
  }

  return {
    elements: [el("section", { class: "card" }, form), list.element],
    reload: () => isLive() || start(),
    show(described) {
      const isFirst = partitionCount === null;
      partitionCount = described.partitions.length;
      if (isFirst) start();
    },
  };
}
